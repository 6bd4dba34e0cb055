"""The third stage: each trait's outer splits and inner folds, as the columns to fit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from elpgv_dist.arrays import Indices, Mask
from elpgv_dist.columns import Column, Response
from elpgv_dist.errors import InputError
from elpgv_dist.families import Continuous
from elpgv_dist.pipeline.options import ModelOptions, Options
from elpgv_dist.pipeline.partitions import Partition, partitions_of
from elpgv_dist.pipeline.reading import Inputs
from elpgv_dist.runtime.fingerprints import fingerprint

FEWEST_REFERENCE_SAMPLES = 20
"""With fewer held-out or unphenotyped samples than this, the reference rule fits its weights on all samples."""


@dataclass(frozen=True, eq=False)
class Splits:
    """The distinct `columns`; and for each partition, the numbers of its `outer` column and its `inner` ones."""

    partitions: list[Partition]
    columns: list[Column]
    outer: list[int]
    inner: list[list[int]]


def split(inputs: Inputs, passed: Mask, options: Options) -> Splits:
    """Deal the samples that passed. Equal columns, such as a pair of folds left out in either order, are one."""
    partitions, table = list(partitions_of(inputs, passed, options)), _ColumnTable(options.model)
    outer = [table.add(each, each.training(), _scored(each, options), options.splits is None) for each in partitions]
    inner = [
        [table.add(each, each.training(fold), fold) for fold in each.split.inner] if options.model.inner_folds else []
        for each in partitions
    ]
    return Splits(partitions, table.columns, outer, inner)


def reference_rows(partition: Partition) -> Indices:
    """The samples on which the reference rule fits its weights."""
    everyone = np.arange(partition.design.n_genotyped)
    rows = partition.split.test if len(partition.split.test) else np.setdiff1d(everyone, partition.split.training)
    return rows if len(rows) >= FEWEST_REFERENCE_SAMPLES else everyone


def _scored(partition: Partition, options: Options) -> Indices:
    """The training samples are always scored, since their mean value sets the level of every prediction."""
    if options.splits is None:
        return np.arange(partition.design.n_genotyped)
    by_reference = options.model.ensemble_rule == "reference" and len(options.model.methods) > 1
    return np.union1d(partition.split.training, reference_rows(partition) if by_reference else partition.split.test)


class _ColumnTable:
    def __init__(self, model: ModelOptions) -> None:
        self.model = model
        self.columns: list[Column] = []
        self._numbers: dict[str, int] = {}

    def add(self, partition: Partition, training: Mask, scored: Indices, keep: bool = False) -> int:
        """Return the number of the column with this training set, which will score these rows among others."""
        trait, design = partition.trait, partition.design
        number = self._numbers.setdefault(fingerprint(trait.name, np.packbits(training)), len(self.columns))
        if number < len(self.columns):
            column = self.columns[number]
            self.columns[number] = replace(column, scored=np.union1d(column.scored, scored))
            return number
        rows = design.genotyped_rows(training)
        if not np.ptp(trait.values[training & design.genotyped]):
            raise InputError(
                f"{trait.name!r} has one value in all {len(rows):,} samples of a training set, since the few that "
                "differ are held out; use more records or smaller groups, or --ensemble-rule mean (no inner folds)"
            )
        seed = int(fingerprint(self.model.seed, trait.name, rows), 16) % 2**31
        family = Continuous() if self.model.linear else partition.family
        self.columns.append(Column(trait.name, family, Response.of(design, trait.values, training), scored, seed, keep))
        return number
