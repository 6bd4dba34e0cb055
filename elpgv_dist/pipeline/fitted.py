"""What the members made of one partition, and the phenotypes that they are held against."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from elpgv_dist.arrays import Array, Indices
from elpgv_dist.columns import Adjusted, Column
from elpgv_dist.families import Phenotyped
from elpgv_dist.mixed.effects import OtherEffects
from elpgv_dist.mixed.gblup import Blup
from elpgv_dist.pipeline.adjusting import mean_alone
from elpgv_dist.pipeline.members import Estimates
from elpgv_dist.pipeline.splitting import Partition, Splits


@dataclass(frozen=True, eq=False)
class Predictions:
    """Each member's own values for some sorted genotype rows."""

    rows: Indices
    members: dict[str, Array]

    @classmethod
    def joined(cls, parts: Sequence[Predictions]) -> Predictions:
        """The predictions of several folds, which share no row."""
        rows = np.concatenate([part.rows for part in parts])
        order = np.argsort(rows)
        members = {name: np.concatenate([part.members[name] for part in parts])[order] for name in parts[0].members}
        return cls(rows[order], members)

    def at(self, rows: Indices) -> Predictions:
        """The predictions for some of the rows."""
        if len(rows) == len(self.rows):
            return self
        places = np.searchsorted(self.rows, rows)
        return Predictions(rows, {name: values[places] for name, values in self.members.items()})


@dataclass(frozen=True, eq=False)
class SplitFit:
    """A partition's outer `column`, its adjustment and its `estimates`; their values, and those from inner folds.

    All here comes from the partition's training records alone.
    """

    partition: Partition
    column: Column
    blup: Blup | None
    adjusted: Adjusted
    effects: OtherEffects
    estimates: Estimates
    scored: Predictions
    out_of_fold: Predictions | None

    @property
    def mean(self) -> float:
        """The mean of the training records."""
        return float(self.column.response.values.mean())

    @property
    def link_slope(self) -> float:
        """What puts the trait's own units on the ensemble's scale, which is that of the family's link."""
        return self.partition.family.link_slope(self.mean)

    def on_link_scale(self, member: str) -> bool:
        return self.estimates[member].family == self.partition.family

    @property
    def units(self) -> dict[str, float]:
        """What puts each member on the ensemble's scale."""
        return {name: 1.0 if self.on_link_scale(name) else self.link_slope for name in self.estimates}

    @property
    def model_details(self) -> dict[str, Any]:
        """The mixed model's heritability, variances and so on; empty if it was not needed."""
        return self.blup.details if self.blup else {}

    def trained(self, rows: Indices) -> Phenotyped:
        """The phenotypes of some training samples."""
        design, records = self.partition.design, self.column.response.training
        return Phenotyped(
            design.sample_means(self.column.response.by_record, records)[rows],
            self.effects.average + self.adjusted.values[np.searchsorted(self.adjusted.rows, rows)],
            self.effects.offsets(design, records)[rows],
        )


def by_partition(
    splits: Splits, adjusted: Mapping[Column, Blup | None], estimates: Sequence[Estimates]
) -> list[SplitFit]:
    """Gather the columns' results for each partition."""
    columns, fits = list(adjusted), []
    values = [
        Predictions(column.scored, {name: estimate.values for name, estimate in own.items()})
        for column, own in zip(columns, estimates, strict=True)
    ]
    for partition, outer, inner in zip(splits.partitions, splits.outer, splits.inner, strict=True):
        folds = [values[number].at(fold) for number, fold in zip(inner, partition.split.inner, strict=False)]
        blup = adjusted[column := columns[outer]]
        adjustment = (blup.adjusted, blup.effects) if blup else mean_alone(column)
        out_of_fold = Predictions.joined(folds) if folds else None
        fits.append(SplitFit(partition, column, blup, *adjustment, estimates[outer], values[outer], out_of_fold))
    return fits
