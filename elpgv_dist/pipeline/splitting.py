"""The third stage: each trait's outer splits and inner folds, as the columns to fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist import limits
from elpgv_dist.arrays import Indices, Mask
from elpgv_dist.columns import Column, Response
from elpgv_dist.errors import InputError
from elpgv_dist.evaluation.splits import DEFAULT_FOLDS, Split, outer_pool, outer_splits, single_split
from elpgv_dist.families import Continuous, Family
from elpgv_dist.phenotypes.loading import Phenotypes
from elpgv_dist.phenotypes.records import Design, Term, Trait
from elpgv_dist.pipeline.options import ModelOptions, Options
from elpgv_dist.pipeline.reading import Inputs
from elpgv_dist.runtime.fingerprints import fingerprint

FEWEST_TRAINING_SAMPLES, FEWEST_FORWARD_SAMPLES = 5, 10
WHOLE = "all records"


@dataclass(frozen=True, eq=False)
class Partition:
    """One trait and one outer split. `trainable` and `testable` mark the records that may be used on either side.

    `dealt` is the same before any record was set aside.
    """

    design: Design
    trait: Trait
    family: Family
    split: Split
    trainable: Mask
    testable: Mask
    dealt: Partition | None = None

    def training(self, without: Indices | None = None) -> Mask:
        """The training records, less those of an inner fold. Ungenotyped checks are in every training set."""
        rows = self.split.training if without is None else np.setdiff1d(self.split.training, without, True)
        return self.trainable & (np.isin(self.design.individual, rows) | ~self.design.genotyped)

    def test(self) -> Mask:
        """The held-out records."""
        return self.testable & np.isin(self.design.individual, self.split.test)

    def without(self, untrained: Indices, untested: Indices) -> Partition:
        """The same less some records on either side, and less the samples that then have none there."""
        if not len(untrained) + len(untested):
            return self
        trainable, testable = self.trainable.copy(), self.testable.copy()
        trainable[untrained] = testable[untested] = False
        rest = replace(self, trainable=trainable_records(self.design, self.trait, trainable), testable=testable)
        training, test = (self.design.genotyped_rows(records) for records in (rest.training(), rest.test()))
        inner = [fold for whole in self.split.inner if len(fold := np.intersect1d(whole, training))]
        return replace(rest, split=Split(self.split.name, training, test, inner), dealt=self)

    def dealt_rows(self, without: Indices | None = None) -> Indices:
        """The samples that were dealt to a training set. They seed it, so setting one aside leaves the draws alike."""
        dealt = self.dealt or self
        fold = None if without is None else next(fold for fold in dealt.split.inner if without[0] in fold)
        return self.design.genotyped_rows(dealt.training(fold))


def partitions_of(inputs: Inputs, passed: Mask, options: Options) -> Iterator[Partition]:
    """Split every trait. Only samples that `passed` quality control are trained or tested on."""
    phenotypes, design, wanted = inputs.phenotypes, inputs.phenotypes.design, options.splits
    for trait in phenotypes.traits:
        family, usable = inputs.families[trait.name], usable_records(design, trait, passed)
        cases = family.cases(trait.values)
        for name, offered, tested in _record_splits(phenotypes, trait, usable, options):
            trainable = trainable_records(design, trait, offered)
            rows, testable = design.genotyped_rows(trainable), trainable if tested is None else tested
            strata = None if cases is None else design.sample_means(cases, trainable) > 0.5
            dealing: dict[str, Any] = {"groups": phenotypes.groups, "strata": strata, "seed": options.model.seed}
            if wanted is None or tested is not None:
                splits = [single_split(rows, [] if tested is None else design.genotyped_rows(tested), name, **dealing)]
            elif isinstance(wanted.splits, Mapping):
                splits = [single_split(*each, **dealing) for each in _given(wanted.splits, inputs, rows)]
            else:
                splits = outer_splits(rows, **wanted.dealing, **dealing)
            for split in splits:
                _check_size(trait, len(split.training))
                if wanted is not None and not len(split.test) and name != WHOLE:
                    raise InputError(
                        f"the split {split.name!r} holds out no usable sample with a value of {trait.name!r}"
                    )
                yield Partition(design, trait, family, split, trainable, testable)


def holds_out_records(phenotypes: Phenotypes, options: Options) -> bool:
    """Whether the outer splits are of records, so that a sample may be on both sides."""
    by_trial = phenotypes.labels.trials is not None and options.splits is not None and options.splits.splits is None
    return by_trial or phenotypes.test_records is not None or phenotypes.labels.forward is not None


def _record_splits(
    phenotypes: Phenotypes, trait: Trait, usable: Mask, options: Options
) -> Iterator[tuple[str, Mask, Mask | None]]:
    """Each split's name, and its records to train and to test on. Where samples are held out, all come as one."""
    labels, design = phenotypes.labels, phenotypes.design
    if not holds_out_records(phenotypes, options):
        yield "test", usable, None
    elif phenotypes.test_records is not None:
        yield "test", usable & ~phenotypes.test_records, usable & phenotypes.test_records
    elif labels.forward is not None:
        yield from _forward_splits(design, trait, usable, labels.forward)
    elif labels.trials is not None and options.splits is not None:
        records, seed = np.flatnonzero(usable & design.genotyped), options.model.seed
        levels, folds = len(np.unique(labels.trials.codes[records])), options.splits.folds or DEFAULT_FOLDS
        if options.splits.test_fraction is None and levels < folds:
            raise InputError(
                f"--group {labels.trials.name} has {levels} levels with {trait.name!r}; give --folds {levels}"
            )
        for split in outer_splits(records, **options.splits.dealing, groups=labels.trials.codes, seed=seed):
            tested = np.bincount(split.test, minlength=len(usable)) > 0
            hidden = tested | np.isin(labels.trials.codes, np.setdiff1d(labels.trials.codes[tested], -1))
            yield split.name, usable & ~hidden, tested


def _forward_splits(design: Design, trait: Trait, usable: Mask, time: Term) -> list[tuple[str, Mask, Mask]]:
    """The values that have enough samples, and enough before them. All records follow, for the LR statistics."""
    splits = []
    for code in np.unique(time.codes[usable]):
        earlier, tested = usable & (time.codes < code), usable & (time.codes == code)
        sizes = (len(design.genotyped_rows(records)) for records in (design.informative(earlier), tested))
        if min(sizes) >= FEWEST_FORWARD_SAMPLES:
            splits.append((time.levels[code], earlier, tested))
    if not splits:
        raise InputError(
            f"--forward: no value of {time.name!r} has {FEWEST_FORWARD_SAMPLES} genotyped samples with {trait.name!r}, "
            "and as many before it; give a column of longer periods, such as the year"
        )
    if len(splits) > limits.FORWARD_VALUES:
        raise InputError(
            f"--forward: {time.name!r} has {len(splits):,} values to test on, and the limit is "
            f"{limits.FORWARD_VALUES:,}; give a column of longer periods, such as the year"
        )
    return [*splits, (WHOLE, splits[-1][1] | splits[-1][2], np.zeros(len(usable), bool))]


def check_splittable(inputs: Inputs, trait: Trait, options: Options) -> Mask:
    """Refuse, before any genotype is read, the splits that a trait can't have. Returns the most records to train on."""
    phenotypes, design, wanted = inputs.phenotypes, inputs.phenotypes.design, options.splits
    usable = usable_records(design, trait, np.ones(design.n_genotyped, bool))
    offered = max((own for _, own, _ in _record_splits(phenotypes, trait, usable, options)), key=np.count_nonzero)
    rows = design.genotyped_rows(trainable := trainable_records(design, trait, offered))
    if wanted is not None and isinstance(wanted.splits, Mapping):
        _given(wanted.splits, inputs, rows)
    elif wanted is not None and not holds_out_records(phenotypes, options):
        outer_pool(rows, wanted.folds, wanted.test_fraction, wanted.repeats, phenotypes.groups)
    return trainable


def usable_records(design: Design, trait: Trait, passed: Mask) -> Mask:
    """The records that have a value, and whose samples did not fail quality control."""
    return ~np.isnan(trait.values) & ~np.isin(design.individual, np.flatnonzero(~passed))


def trainable_records(design: Design, trait: Trait, offered: Mask) -> Mask:
    """Those of some records that inform the model."""
    _check_size(trait, len(design.genotyped_rows(offered)))
    trainable = design.informative(offered)
    if len(design.genotyped_rows(trainable)) < FEWEST_TRAINING_SAMPLES:
        raise InputError(
            f"nearly every record of {trait.name!r} is alone in its level of a factor, which leaves nothing to "
            "train on; leave out that --factor or that column of the covariate file, or make it --random"
        )
    return trainable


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


def split(partitions: list[Partition], options: Options) -> Splits:
    """The partitions' columns. Equal ones, such as a pair of folds left out in either order, are one."""
    table, model = _ColumnTable(options.model), options.model
    outer = [table.add(each, None, _scored(each, options), options.splits is None) for each in partitions]
    inner = [
        [table.add(each, fold, fold) for fold in each.split.inner if model.has_inner_folds(each.family)]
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
    if options.splits is None or options.phenotypes.forward:
        return np.arange(partition.design.n_genotyped)
    by_reference = options.model.ensemble_rule == "reference" and len(options.model.methods) > 1
    return np.union1d(partition.split.training, reference_rows(partition) if by_reference else partition.split.test)


class _ColumnTable:
    def __init__(self, model: ModelOptions) -> None:
        self.model = model
        self.columns: list[Column] = []
        self._numbers: dict[str, int] = {}

    def add(self, partition: Partition, fold: Indices | None, scored: Indices, keep: bool = False) -> int:
        """Return the number of the column that trains without this fold, and will score these rows among others."""
        trait, design, training = partition.trait, partition.design, partition.training(fold)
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
        seed = int(fingerprint(self.model.seed, trait.name, partition.dealt_rows(fold)), 16) % 2**31
        family = Continuous() if self.model.linear else partition.family
        self.columns.append(Column(trait.name, family, Response.of(design, trait.values, training), scored, seed, keep))
        return number
