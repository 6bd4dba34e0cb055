"""The tables and the figures of a cross-validation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Values
from elpgv_dist.evaluation import metrics
from elpgv_dist.evaluation.comparison import compare
from elpgv_dist.pipeline.fitted import SplitFit
from elpgv_dist.pipeline.held_out import OWN_MEAN, HeldOut, accuracy_by_level, baselines
from elpgv_dist.pipeline.sample_effects import sample_effects
from elpgv_dist.pipeline.splitting import holds_out_records
from elpgv_dist.pipeline.summarising.study import Study, by_record, heritability, stacked
from elpgv_dist.results.analyses import CrossValidation
from elpgv_dist.results.blend import Blend
from elpgv_dist.results.traits import TraitResult

# Of many splits, a cohort with fewer samples than this would only add noise to the mean.
_SMALLEST_COHORT = 5


def summarise_cv(study: Study) -> CrossValidation:
    phenotypes, tested = study.inputs.phenotypes, _Tested(study)
    by_trait: dict[str, list[tuple[SplitFit, Blend]]] = {}
    for number, (fit, blend) in enumerate(study.fits):
        if len(fit.partition.split.test):
            by_trait.setdefault(fit.column.trait, []).append((fit, blend))
            tested.add(fit, blend, study.fits[number + 1] if phenotypes.labels.forward else None)
    traits = {name: _mean_of_splits(study, *zip(*splits, strict=True)) for name, splits in by_trait.items()}
    measured, shares = pd.DataFrame(tested.scores), {name: trait.test_share or 0.0 for name, trait in traits.items()}
    if key := tested.cohort_column:
        # The two cohorts answer different questions, so they are not averaged.
        cohorts = {name: compare(rows, shares) for name, rows in measured.groupby(key, sort=False)}
        comparison = pd.concat(cohorts, names=[key]).reset_index(key).reset_index(drop=True)
        comparison.insert(0, "trait", comparison.pop("trait"))
    else:
        comparison = compare(measured, shares)
    weights = [
        blend.weight_table().assign(trait=name, split=fit.partition.split.name)
        for name, splits in by_trait.items()
        for fit, blend in splits
    ]
    weight_table = stacked(weights)[["trait", "split", "method", "weight", "gebv_weight"]]
    tables = measured, comparison, weight_table, stacked(tested.predictions)
    return CrossValidation(study.record, traits, *tables, **study.common_tables(tested.by_level()))


class _Tested:
    """Gathers the rows of the tables, split by split."""

    def __init__(self, study: Study) -> None:
        self.study, self.scores, self.predictions = study, list[dict[str, Any]](), list[pd.DataFrame]()
        self._cells: dict[tuple[str, str, tuple[str, ...]], list[pd.DataFrame]] = {}
        one_test = study.inputs.phenotypes.test_records is not None
        by_cohort = holds_out_records(study.inputs.phenotypes, study.options)
        self.cohort_column = ("split" if one_test else "cohort") if by_cohort else None

    def add(self, fit: SplitFit, blend: Blend, later: tuple[SplitFit, Blend] | None) -> None:
        """`later` is the fit that also has this one's test records."""
        study, split = self.study, fit.partition.split
        values = _values(fit, blend, split.test)
        # Markers are centred on all samples, so the training samples' mean value is not 0, and differs by member.
        levels = _mean_values(fit, blend, split.training)
        names = [*blend.units, *(name for name in ("ensemble", "gebv") if name in values and len(blend.units) > 1)]
        predicted = {name: by_record(fit, split.test, values[name] - levels[name]) for name in names}
        # A lone method stands for the ensemble, which has the samples' own effects.
        lead = "ensemble" if names[1:] else names[0]
        predicted[lead] = by_record(fit, split.test, values["ensemble"] - levels["ensemble"])
        duplicates = study.checked.structure.duplicates if self.cohort_column else None
        predicted |= baselines(fit, study.inputs.phenotypes.labels.by, duplicates)
        whole = HeldOut.of(fit, fit.partition.test(), predicted)
        for cohort, rows in self._cohorts(split.training, split.test):
            held_out, places = whole.of_samples(rows, [OWN_MEAN] * (cohort == "new")), np.searchsorted(split.test, rows)
            labels = {"split": split.name} | ({self.cohort_column: cohort} if self.cohort_column else {})
            own = {name: column[places] for name, column in values.items()}
            self.predictions.append(table := study.held_out_table(fit, blend, rows, own, held_out.phenotyped(lead)))
            for place, (name, label) in enumerate(labels.items(), 2):
                table.insert(place, name, label)
            (within, cells), errors = study.within(held_out), held_out.errors(blend.calibration, levels["ensemble"])
            if cells is not None:
                self._cells.setdefault((fit.column.trait, cohort, tuple(held_out.methods)), []).append(cells)
            lr = _lr_statistics((fit, blend), later, rows) if later else {}
            for name, r in held_out.accuracy().items():
                figures = {
                    "method": name,
                    "r": r,
                    "r_within": within[name],
                    **errors[name],
                    **lr.get("ensemble" if name == lead else name, {}),
                }
                self.scores.append({"trait": fit.column.trait, **labels, **figures})

    def _cohorts(self, training: Indices, test: Indices) -> list[tuple[str, Indices]]:
        """The test samples that are scored together. Those whose genotypes were trained on are easier to predict."""
        if not self.cohort_column:
            return [("", test)]
        duplicates = self.study.checked.structure.duplicates
        seen = np.isin(duplicates[test], duplicates[training])
        least = 1 if self.cohort_column == "split" else min(_SMALLEST_COHORT, max(seen.sum(), (~seen).sum()))
        return [(name, test[mask]) for name, mask in (("new", ~seen), ("already_tested", seen)) if mask.sum() >= least]

    def by_level(self) -> list[pd.DataFrame]:
        if (by := self.study.inputs.phenotypes.labels.by) is None:
            return []
        tables = []
        for (trait, cohort, methods), cells in self._cells.items():
            tables.append(table := accuracy_by_level(stacked(cells), methods, by))
            if cohort:
                table.insert(0, "cohort", cohort)
            table.insert(0, "trait", trait)
        return tables


def _values(fit: SplitFit, blend: Blend, rows: Indices) -> dict[str, Values]:
    values = blend.genetic_values(fit.scored.at(rows).members)
    return values | {"ensemble": values["ensemble"] + sample_effects(fit, blend)[rows]}


def _mean_values(fit: SplitFit, blend: Blend, rows: Indices) -> dict[str, float]:
    return {name: float(own.mean()) for name, own in blend.genetic_values(fit.scored.at(rows).members).items()}


def _lr_statistics(
    before: tuple[SplitFit, Blend], after: tuple[SplitFit, Blend], rows: Indices
) -> dict[str, dict[str, float]]:
    """By method. Both fits' values are taken from their means in the earlier training samples."""
    values, base = [], before[0].partition.split.training
    for fit, blend in (before, after):
        levels = _mean_values(fit, blend, base)
        values.append({name: own - levels[name] for name, own in _values(fit, blend, rows).items()})
    return {name: metrics.lr_statistics(own, values[1][name]) for name, own in values[0].items()}


def _mean_of_splits(study: Study, fits: Sequence[SplitFit], blends: Sequence[Blend]) -> TraitResult:
    def means(rows: Iterable[dict[str, Any]]) -> dict[str, Any]:
        numbers = [{key: value for key, value in row.items() if isinstance(value, int | float)} for row in rows]
        return pd.DataFrame(numbers, dtype=float).mean().to_dict()

    design, splits = fits[0].partition.design, [fit.partition.split for fit in fits]
    trained = [len(design.genotyped_rows(design.informative(fit.column.response.training))) for fit in fits]
    return TraitResult(
        **study.description(fits[0]),
        **heritability(fits[0]) | means(map(heritability, fits)),
        h2_of=fits[0].model_details.get("h2_of"),
        variances=means(fit.model_details.get("variances", {}) for fit in fits),
        training_samples=float(np.mean(trained)),
        weights=means(blend.ensemble.weights for blend in blends),
        gebv_weights=means(blend.gebv.weights for blend in blends if blend.gebv),
        signal=any(blend.ensemble.signal for blend in blends),
        diagnostics={name: means(fit.estimates[name].details for fit in fits) for name in fits[0].estimates},
        splits=len(fits),
        test_share=sum(len(each.test) for each in splits) / sum(len(each.test) + len(each.training) for each in splits),
        splits_without_signal=sum(not blend.ensemble.signal for blend in blends),
    )
