"""The third stage: each trait's outer splits and inner folds, as the columns to fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Mask
from elpgv_dist.columns import Column, Response
from elpgv_dist.errors import InputError
from elpgv_dist.evaluation.splits import Split, outer_pool, outer_splits, single_split
from elpgv_dist.families import Continuous, Family
from elpgv_dist.phenotypes.loading import Phenotypes
from elpgv_dist.phenotypes.records import Design, Trait
from elpgv_dist.pipeline.options import ModelOptions, Options
from elpgv_dist.pipeline.reading import Inputs
from elpgv_dist.runtime.fingerprints import fingerprint

FEWEST_TRAINING_SAMPLES = 5


@dataclass(frozen=True, eq=False)
class Partition:
    """One trait and one outer split. `trainable` and `testable` mark the records that may be used on either side."""

    design: Design
    trait: Trait
    family: Family
    split: Split
    trainable: Mask
    testable: Mask

    def training(self, without: Indices | None = None) -> Mask:
        """The training records, less those of an inner fold. Ungenotyped checks are in every training set."""
        rows = self.split.training if without is None else np.setdiff1d(self.split.training, without, True)
        return self.trainable & (np.isin(self.design.individual, rows) | ~self.design.genotyped)

    def test(self) -> Mask:
        """The held-out records."""
        return self.testable & np.isin(self.design.individual, self.split.test)


def partitions_of(inputs: Inputs, passed: Mask, options: Options) -> Iterator[Partition]:
    """Split every trait. Only samples that `passed` quality control are trained or tested on."""
    phenotypes, design, wanted = inputs.phenotypes, inputs.phenotypes.design, options.splits
    for trait in phenotypes.traits:
        family, (trainable, testable) = inputs.families[trait.name], usable_records(phenotypes, trait, passed)
        rows, cases = design.genotyped_rows(trainable), family.cases(trait.values)
        strata = None if cases is None else design.sample_means(cases, trainable) > 0.5
        dealing: dict[str, Any] = {"groups": phenotypes.groups, "strata": strata, "seed": options.model.seed}
        if wanted is None:
            splits = [single_split(rows, [], **dealing)]
        elif phenotypes.test_records is not None:
            splits = [single_split(rows, design.genotyped_rows(testable), **dealing)]
        elif isinstance(wanted.splits, Mapping):
            splits = [single_split(*each, **dealing) for each in _given(wanted.splits, inputs, rows)]
        else:
            splits = outer_splits(
                rows, folds=wanted.folds, test_fraction=wanted.test_fraction, repeats=wanted.repeats, **dealing
            )
        for split in splits:
            _check_size(trait, len(split.training))
            if wanted is not None and not len(split.test):
                raise InputError(f"the split {split.name!r} holds out no usable sample with a value of {trait.name!r}")
            yield Partition(design, trait, family, split, trainable, testable)


def check_splittable(inputs: Inputs, rows: Indices, options: Options) -> None:
    """Refuse, before any genotype is read, the splits that these phenotyped samples can't have."""
    if (wanted := options.splits) is not None and isinstance(wanted.splits, Mapping):
        _given(wanted.splits, inputs, rows)
    elif wanted is not None and inputs.phenotypes.test_records is None:
        outer_pool(rows, wanted.folds, wanted.test_fraction, wanted.repeats, inputs.phenotypes.groups)


def usable_records(phenotypes: Phenotypes, trait: Trait, passed: Mask) -> tuple[Mask, Mask]:
    """The records of a trait that may be trained on, and those that may be tested."""
    design, held_out = phenotypes.design, phenotypes.test_records
    usable = ~np.isnan(trait.values) & ~np.isin(design.individual, np.flatnonzero(~passed))
    offered = usable if held_out is None else usable & ~held_out
    _check_size(trait, len(design.genotyped_rows(offered)))
    trainable = design.informative(offered)
    if len(design.genotyped_rows(trainable)) < FEWEST_TRAINING_SAMPLES:
        raise InputError(
            f"nearly every record of {trait.name!r} is alone in its level of a factor, which leaves nothing to "
            "train on; leave out that --factor or that column of the covariate file, or make it --random"
        )
    return trainable, trainable if held_out is None else usable & held_out


def _check_size(trait: Trait, samples: int) -> None:
    if samples < FEWEST_TRAINING_SAMPLES:
        raise InputError(
            f"only {samples} genotyped sample(s) are left to train {trait.name!r} on, and at least "
            f"{FEWEST_TRAINING_SAMPLES} are needed; check the IDs, the filters and the share that is held out"
        )


def _given(given: Mapping[str, Any], inputs: Inputs, rows: Indices) -> list[tuple[Indices, Indices, str]]:
    """The user's own splits: each is the IDs to hold out, or a pair of the IDs to train on and those to hold out."""
    index = pd.Index(inputs.source.samples)

    def phenotyped(name: str, ids: Any) -> Indices:
        wanted = [str(each) for each in ([ids] if np.isscalar(ids) else ids)]
        found = index.get_indexer(wanted)
        if (found < 0).any():
            raise InputError(f"the split {name!r} lists {wanted[found.argmin()]!r}, which is no genotyped sample's ID")
        return np.intersect1d(found, rows)

    if not given:
        raise InputError("splits is empty; give the IDs that each split holds out")
    splits = []
    for name, ids in given.items():
        paired = isinstance(ids, tuple | list) and len(ids) == 2 and not np.isscalar(ids[0])
        test = phenotyped(name, ids[1] if paired else ids)
        training = phenotyped(name, ids[0]) if paired else np.setdiff1d(rows, test)
        if len(both := np.intersect1d(training, test)):
            raise InputError(f"the split {name!r} both trains and tests on {index[both[0]]!r}")
        splits.append((training, test, str(name)))
    return splits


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
