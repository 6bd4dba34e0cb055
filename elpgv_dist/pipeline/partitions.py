"""Each trait's outer splits, as the records that are trained on and those that are tested."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Mask
from elpgv_dist.errors import InputError
from elpgv_dist.evaluation.splits import Split, outer_pool, outer_splits, single_split
from elpgv_dist.families import Family
from elpgv_dist.phenotypes.loading import Phenotypes
from elpgv_dist.phenotypes.records import Design, Trait
from elpgv_dist.pipeline.options import Options
from elpgv_dist.pipeline.reading import Inputs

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
