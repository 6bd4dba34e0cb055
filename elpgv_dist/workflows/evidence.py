"""What the members made of one partition, and the phenotypes that they are held against."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.ensemble.calibration import liability_factor
from elpgv_dist.methods.gblup import GblupEstimate, OtherEffects
from elpgv_dist.methods.protocol import Estimate
from elpgv_dist.phenotypes.records import Design
from elpgv_dist.workflows.partitions import Mask, Partition, Rows, sample_means

Values = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Predictions:
    """Each member's own values for some sorted genotype rows."""

    rows: Rows
    members: dict[str, NDArray[Any]]

    @classmethod
    def joined(cls, parts: Sequence[Predictions]) -> Predictions:
        """The predictions of several folds, which share no row."""
        rows = np.concatenate([part.rows for part in parts])
        order = np.argsort(rows)
        members = {name: np.concatenate([part.members[name] for part in parts])[order] for name in parts[0].members}
        return cls(rows[order], members)

    def at(self, rows: Rows) -> Predictions:
        """The predictions for some of the rows."""
        if len(rows) == len(self.rows):
            return self
        places = np.searchsorted(self.rows, rows)
        return Predictions(rows, {name: values[places] for name, values in self.members.items()})


@dataclass(frozen=True, eq=False)
class Evidence:
    """A partition's outer fit: the members' `estimates`, their values where `scored`, and those from inner folds.

    `gblup` is None where the phenotypes needed no adjusting. Apart from `observed`, all here comes from the
    partition's training records alone.
    """

    partition: Partition
    seed: int
    estimates: dict[str, Estimate]
    gblup: GblupEstimate | None
    scored: Predictions
    out_of_fold: Predictions | None

    @cached_property
    def mean(self) -> float:
        """The mean of the training records; for a binary trait, the share of cases."""
        return float(self.partition.trait.values[self.partition.training()].mean())

    @property
    def average(self) -> float:
        """The trait's mean at average fixed effects."""
        return self.mean if self.gblup is None else float(self.gblup.effects.average)

    @property
    def unit(self) -> float:
        """What puts the trait's own units on the ensemble's scale."""
        return liability_factor(self.mean) if self.partition.trait.binary else 1.0

    @property
    def units(self) -> dict[str, float]:
        """What puts each member on the ensemble's scale."""
        return {name: 1.0 if estimate.liability else self.unit for name, estimate in self.estimates.items()}

    def adjusted(self, rows: Rows) -> Values:
        """Some training samples' phenotypes, less the effects that are not genetic."""
        if self.gblup is None:
            return self.phenotypes(self.partition.training())[rows] - self.mean
        return self.gblup.adjusted.values[np.searchsorted(self.gblup.adjusted.rows, rows)]

    def observed(self, rows: Rows) -> Values:
        """The same for some test samples, from their held-out records. For scoring only."""
        records = self.partition.test()
        if self.gblup is None:
            return self.phenotypes(records)[rows] - self.mean
        tested, means = self.gblup.effects.adjusted_means(self.partition.design, self.partition.trait.values, records)
        return means[np.searchsorted(tested, rows)]

    def phenotypes(self, records: Mask) -> Values:
        """Each genotyped sample's plain mean over these records."""
        return sample_means(self.partition.design, self.partition.trait.values, records)

    def offsets(self, records: Mask) -> Values:
        """What the covariates of these records add to each genotyped sample's phenotype."""
        if self.gblup is None:
            return np.zeros(self.partition.design.n_genotyped)
        return covariate_offsets(self.gblup.effects, self.partition.design, records)


def covariate_offsets(effects: OtherEffects, design: Design, records: Mask) -> Values:
    """Each genotyped sample's fixed effects, as a departure from the average; 0 if it has none of these records."""
    return sample_means(design, effects.fixed_part(design) - effects.average, records)
