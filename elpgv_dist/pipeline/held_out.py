"""Predictions beside the records that they never saw, and the measures of their accuracy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Indices, Mask, Values
from elpgv_dist.evaluation import metrics
from elpgv_dist.families import Calibration, Phenotyped
from elpgv_dist.mixed.equations import compact
from elpgv_dist.phenotypes.records import Term
from elpgv_dist.pipeline.fitted import SplitFit
from elpgv_dist.quality.residuals import level_means

GROUP_MEAN, OWN_MEAN = "group_mean", "own_mean"
_SPARE_DF = 3


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Some `records` and their predictions. The arrays have the observed values in column 0, then one column a method.

    Levels that training never saw are estimated from these records, and take some genetic merit with them. So the same
    is done to the predictions: all columns are the `values` less `fixed` levels, and then less `random` ones too.
    """

    fit: SplitFit
    methods: list[str]
    records: Indices
    values: Values
    fixed: Values
    random: Values

    @classmethod
    def of(cls, fit: SplitFit, records: Mask, predicted: Mapping[str, Values]) -> Self:
        """`predicted` has a value for each record of the design, as a departure from the training samples' mean."""
        design, chosen = fit.partition.design, np.flatnonzero(records)
        observed = fit.effects.remainder(design, fit.partition.trait.values)[chosen]
        expected = (each[chosen] / fit.link_slope + fit.adjusted.values.mean() for each in predicted.values())
        values = np.column_stack([observed, *expected])
        fixed, random = fit.effects.new_levels_parts(design, chosen, values)
        # Of a prediction that only follows the fixed levels, rounding alone is left.
        whole = (values - fixed).std(axis=0) < 1e-3 * values.std(axis=0)
        whole[0] = False
        left = (np.where(whole, fit.adjusted.values.mean(), values - part) for part in (fixed, fixed + random))
        return cls(fit, list(predicted), chosen, values, *left)

    def of_samples(self, rows: Indices, without: Sequence[str] = ()) -> Self:
        """The part that is about some samples, less some methods."""
        kept = np.isin(self.fit.partition.design.individual[self.records], rows)
        columns = np.array([True, *(name not in without for name in self.methods)])
        arrays = (each[kept][:, columns] for each in (self.values, self.fixed, self.random))
        return type(self)(self.fit, [name for name in self.methods if name not in without], self.records[kept], *arrays)

    @property
    def rows(self) -> Indices:
        return np.unique(self.fit.partition.design.individual[self.records])

    def _means(self, values: Array, cells: Array | None = None) -> Array:
        """Weighted means by sample, or by other cells."""
        design = self.fit.partition.design
        if (np.diff(cells := design.individual[self.records] if cells is None else cells) > 0).all():
            return values
        sums = compact(cells)[1].T * design.weight[self.records]
        return ((sums @ values).T / sums.sum(axis=1)).T

    @cached_property
    def _sample_means(self) -> list[Values]:
        return [self._means(each).T for each in (self.values, self.fixed, self.random)]

    @cached_property
    def _regressions(self) -> dict[str, tuple[Values, float]]:
        return {name: self._regression(column) for column, name in enumerate(self.methods, 1)}

    def _regression(self, column: int) -> tuple[Values, float]:
        """Regress the records on one method with the new levels in the model. Gives the slope b, after b x + e.

        The residuals e are those of generalised least squares, at the size that they have without the levels' variance.
        """
        _, fixed, random = self._sample_means
        x, y, x_left, y_left = (each - each.mean() for each in (fixed[column], fixed[0], random[column], random[0]))
        slope = float(x @ y_left / (x @ x_left)) if metrics.varies(fixed[column]) and x @ x_left > 0 else 0.0
        whole, left = y - slope * x, y_left - slope * x_left
        size = np.sqrt(max(whole @ left, 0) / (left @ left)) if left.any() else 1.0
        return random[0].mean() + slope * x + size * left, slope

    def phenotyped(self, method: str) -> Phenotyped:
        """The samples' phenotypes, with new levels as they are estimated beside one method's predictions."""
        column, (values, fixed, _) = 1 + self.methods.index(method), self._sample_means
        observed, slope = self._regressions[method]
        taken = values[column] - fixed[column]
        return self._raw._replace(adjusted=self.fit.effects.average + observed + slope * taken)

    @cached_property
    def _raw(self) -> Phenotyped:
        design, rows = self.fit.partition.design, self.rows
        records = np.bincount(self.records, minlength=len(design.individual)) > 0
        phenotypes = design.sample_means(self.fit.partition.trait.values, records)[rows]
        return Phenotyped(phenotypes, phenotypes, self.fit.effects.offsets(design, records)[rows])

    def accuracy(self) -> dict[str, float]:
        """Each method's r."""
        fixed = self._sample_means[1]
        return {name: metrics.r(fixed[k], self._regressions[name][0]) for k, name in enumerate(self.methods, 1)}

    def errors(self, calibration: Calibration, level: float) -> dict[str, dict[str, float]]:
        """Each method's metrics on the trait's own scale, once it is put at the ensemble's `level`."""
        fit, found = self.fit, {}
        values, fixed = (
            level + fit.link_slope * (each - fit.adjusted.values.mean()) for each in self._sample_means[:2]
        )
        for k, name in enumerate(self.methods, 1):
            test = self._raw._replace(adjusted=fit.effects.average + self._regressions[name][0])
            found[name] = calibration.metrics(values[k], fixed[k], test)
        return found

    def accuracy_beyond(self, components: Array) -> dict[str, float]:
        """Each method's r, once both sides are regressed on the principal components of all samples."""
        predictors = np.column_stack([np.ones(len(self.rows)), components[self.rows]])
        both = self._sample_means[2].T
        found, _, rank, _ = np.linalg.lstsq(predictors, both)
        return _correlations(self.methods, both, both - predictors @ found, rank)

    def cells(self, by: Term, folds: Array | None = None) -> pd.DataFrame:
        """One row a sample and level. Column 0, observed, and those of the methods are centred in each level and fold.

        A family's mean in the other folds runs against its mean in one, so folds are never pooled without that.
        """
        design, levels = self.fit.partition.design, by.codes[self.records].astype(np.int64)
        own = (levels + 1) * design.n_genotyped + design.individual[self.records]
        cells, first = np.unique(own, return_index=True)
        rows, levels, width = cells % design.n_genotyped, levels[first], len(self.methods)
        strata = pd.factorize(levels * design.n_genotyped + (0 if folds is None else folds[rows]))[0]
        both = self._means(self.random, own)
        centred = np.column_stack([column - level_means(strata, column) for column in both.T])
        table = pd.DataFrame(np.where(np.abs(centred) > 1e-9 * np.abs(both).max(axis=0), centred, 0))
        table = table.assign(level=levels, row=rows, stratum=strata)
        if (cases := self.fit.partition.family.cases(self.fit.partition.trait.values)) is not None:
            table[[f"risk {k + 1}" for k in range(width)]] = self._means(self.values[:, 1:], own)
            table["case"] = self._means(cases[self.records], own)
        return table[levels >= 0]

    def accuracy_within(self, cells: pd.DataFrame) -> dict[str, float]:
        """Each method's r within the levels of some `cells`."""
        centred = cells[list(range(len(self.methods) + 1))].to_numpy()
        return _correlations(self.methods, centred, centred, cells["stratum"].nunique())


def _correlations(methods: Sequence[str], whole: Array, left: Array, df_used: int) -> dict[str, float]:
    """Of the first column with each of the others; NaN if too few rows are left to tell."""
    if len(left) < df_used + _SPARE_DF:
        return dict.fromkeys(methods, np.nan)
    left = left * (left.std(axis=0) > 1e-9 * np.abs(whole).max(axis=0))
    return {name: metrics.r(own, left[:, 0]) for name, own in zip(methods, left.T[1:], strict=True)}


def accuracy_by_level(cells: pd.DataFrame, methods: Sequence[str], by: Term) -> pd.DataFrame:
    """Rows of `by_level.csv`, from the `cells` of any number of splits."""
    levels, tables = cells.groupby("level"), []
    sizes = levels["row"].nunique()
    for k, method in enumerate(methods, 1):
        xy, xx, yy = ((cells[a] * cells[b]).groupby(cells["level"]).sum() for a, b in ((0, k), (0, 0), (k, k)))
        r = (xy / np.sqrt(xx * yy)).fillna(0).where((sizes >= _SPARE_DF) & (xx > 0))
        columns: dict[str, Any] = {"level": [by.levels[code] for code in sizes.index], "method": method}
        columns |= {"samples": sizes, "r": r}
        if "case" in cells:
            risks, cases = cells[f"risk {k}"].to_numpy(), cells["case"].to_numpy()
            columns["auc_genetic"] = [metrics.auc(risks[own], cases[own]) for _, own in sorted(levels.indices.items())]
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables).sort_index(kind="stable")


def baselines(fit: SplitFit, by: Term | None, duplicates: Indices | None) -> dict[str, Values]:
    """Predictions of every record that use no markers: the training mean of its level, and of its own genotype."""
    design, found = fit.partition.design, {}
    centre, training = fit.adjusted.values.mean(), fit.column.response.training & design.genotyped
    if by is not None:
        left = fit.effects.remainder(design, fit.column.response.by_record) - centre
        cells = pd.Series(left[training]).groupby([by.codes[training], design.individual[training]]).mean()
        found[GROUP_MEAN] = cells.groupby(level=0).mean().drop(-1, errors="ignore").reindex(by.codes, fill_value=0)
    if duplicates is not None:
        means = pd.Series(fit.adjusted.values - centre).groupby(duplicates[fit.adjusted.rows]).mean()
        found[OWN_MEAN] = means.reindex(duplicates[np.where(design.genotyped, design.individual, 0)], fill_value=0)
    return {name: fit.link_slope * values.to_numpy() for name, values in found.items()}
