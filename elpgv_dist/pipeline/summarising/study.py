"""What the stages returned, and what a fit and a cross-validation both make of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Texts, Values
from elpgv_dist.families import Phenotyped
from elpgv_dist.pipeline.checking import Checked
from elpgv_dist.pipeline.fitted import SplitFit
from elpgv_dist.pipeline.held_out import HeldOut
from elpgv_dist.pipeline.options import Options
from elpgv_dist.pipeline.reading import Inputs
from elpgv_dist.quality.flags import Flag
from elpgv_dist.results.blend import Blend


@dataclass(frozen=True, eq=False)
class Study:
    """`record` is the part of the summary that is about no one trait."""

    inputs: Inputs
    checked: Checked
    options: Options
    flags: list[Flag]
    fits: list[tuple[SplitFit, Blend]]
    record: dict[str, Any]

    def description(self, fit: SplitFit) -> dict[str, Any]:
        """The trait's type and counts, and how the user wants it shown."""
        name, options = fit.column.trait, self.options.model
        return self.inputs.phenotypes.report["traits"][name] | {
            "lower_is_better": name.casefold() in map(str.casefold, options.lower_is_better),
            "report_ids": options.report_ids or not fit.partition.family.sensitive,
        }

    def common_tables(self, by_level: Sequence[pd.DataFrame]) -> dict[str, pd.DataFrame]:
        """`flagged`, `samples` and, with `--by`, `by_level`."""
        first, second = self.checked.structure.leading[:, :2].T.astype(np.float64).round(4)
        samples = {"sample": self.inputs.source.samples, "family": self._families(), "PC1": first, "PC2": second}
        tables = {"flagged": pd.DataFrame(self.flags, columns=Flag._fields), "samples": pd.DataFrame(samples)}
        return tables | ({"by_level": stacked(by_level)} if by_level else {})

    def _families(self) -> Texts:
        """Those of the phenotypes, or else of the genotypes, unless each sample is a family of its own."""
        for families in (self.inputs.phenotypes.labels.families, self.inputs.source.families):
            if families is not None and pd.Series(families[families != ""]).duplicated().any():
                return families
        return np.full(len(self.inputs.source.samples), "", object)

    def within(self, held_out: HeldOut, folds: Indices | None = None) -> tuple[dict[str, float], pd.DataFrame | None]:
        """Each method's `r_within`; and with `--by`, the cells that it comes from."""
        if (by := self.inputs.phenotypes.labels.by) is None:
            return held_out.accuracy_beyond(self.checked.structure.leading), None
        return held_out.accuracy_within(cells := held_out.cells(by, folds)), cells

    def held_out_table(
        self, fit: SplitFit, blend: Blend, rows: Indices, values: Mapping[str, Values], samples: Phenotyped
    ) -> pd.DataFrame:
        """Rows of `out_of_fold.csv`, given some samples' genetic values and their phenotypes."""
        columns = {
            "sample": self.inputs.source.samples[rows],
            "trait": fit.column.trait,
            "phenotype_adjusted": samples.adjusted,
            "prediction": blend.calibration.prediction(values["ensemble"]),
            **values,
        }
        return pd.DataFrame(
            columns | blend.calibration.columns(values["ensemble"], samples.offsets, samples.phenotypes)
        )


def heritability(fit: SplitFit) -> dict[str, Any]:
    return fit.partition.family.heritability(fit.model_details.get("h2"), fit.model_details.get("h2_se"), fit.mean)


def by_record(fit: SplitFit, rows: Indices, values: Values) -> Values:
    """Some samples' values, for each of their records; NaN for the other records."""
    individual = fit.partition.design.individual
    every = np.full(max(individual.max(), rows.max()) + 1, np.nan)
    every[rows] = values
    return every[individual]


def stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True)
