"""Each trait's outer splits, as the records that are trained on and those that are tested."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from elpgv_dist.errors import InputError
from elpgv_dist.evaluation.splits import Split, outer_splits, single_split
from elpgv_dist.phenotypes.loading import Phenotypes
from elpgv_dist.phenotypes.records import Design, Trait
from elpgv_dist.workflows.options import Options

Mask = NDArray[np.bool_]
Rows = NDArray[np.int64]

FEWEST_TRAINING_SAMPLES = 5


@dataclass(frozen=True, eq=False)
class Partition:
    """One trait and one outer split. `trainable` and `testable` mark the records that may be used on either side."""

    design: Design
    trait: Trait
    split: Split
    trainable: Mask
    testable: Mask

    def training(self, without: Rows | None = None) -> Mask:
        """The training records, less those of an inner fold. Ungenotyped checks are in every training set."""
        rows = self.split.training if without is None else np.setdiff1d(self.split.training, without, True)
        return self.trainable & (np.isin(self.design.sample, rows) | (self.design.sample >= self.design.n_genotyped))

    def test(self) -> Mask:
        """The held-out records."""
        return self.testable & np.isin(self.design.sample, self.split.test)


def partitions_of(
    phenotypes: Phenotypes, samples: NDArray[np.object_], passed: Mask, options: Options
) -> list[Partition]:
    """Split every trait. Only samples that `passed` quality control are trained or tested on."""
    design, held_out = phenotypes.design, phenotypes.test_records
    partitions = []
    for trait in phenotypes.traits:
        usable = ~np.isnan(trait.values) & ~np.isin(design.sample, np.flatnonzero(~passed))
        offered = usable if held_out is None else usable & ~held_out
        _check_size(trait, len(design.genotyped_rows(offered)))
        trainable = design.informative(offered)
        testable = trainable if held_out is None else usable & held_out
        rows = design.genotyped_rows(trainable)
        if len(rows) < FEWEST_TRAINING_SAMPLES:
            raise InputError(
                f"nearly every record of {trait.name!r} is alone in its level of a factor, which leaves nothing to "
                "train on; leave out that --factor or that column of the covariate file, or make it --random"
            )
        strata = sample_means(design, trait.values, trainable) > 0.5 if trait.binary else None
        dealing: dict[str, Any] = {"groups": phenotypes.groups, "strata": strata, "seed": options.model.seed}
        if (wanted := options.splits) is None:
            splits = [single_split(rows, [], **dealing)]
        elif held_out is not None:
            splits = [single_split(rows, design.genotyped_rows(testable), **dealing)]
        elif isinstance(wanted.splits, Mapping):
            splits = _given_splits(wanted.splits, samples, rows, dealing)
        else:
            counts: dict[str, Any] = {name: getattr(wanted, name) for name in ("folds", "test_fraction", "repeats")}
            splits = outer_splits(rows, **counts, **dealing)
        for split in splits:
            _check_size(trait, len(split.training))
            if wanted is not None and not len(split.test):
                raise InputError(f"the split {split.name!r} holds out no usable sample with a value of {trait.name!r}")
        partitions += [Partition(design, trait, split, trainable, testable) for split in splits]
    return partitions


def record_counts(design: Design, records: Mask) -> NDArray[np.int64]:
    """How many of these records each genotyped sample has."""
    return np.bincount(design.sample[records], minlength=design.n_genotyped)[: design.n_genotyped]


def sample_means(design: Design, values: NDArray[np.float64], records: Mask) -> NDArray[np.float64]:
    """Each genotyped sample's mean over these records; 0 if it has none."""
    sums = np.bincount(design.sample[records], values[records], minlength=design.n_genotyped)[: design.n_genotyped]
    return sums / np.maximum(record_counts(design, records), 1)


def _check_size(trait: Trait, samples: int) -> None:
    if samples < FEWEST_TRAINING_SAMPLES:
        raise InputError(
            f"only {samples} genotyped sample(s) are left to train {trait.name!r} on, and at least "
            f"{FEWEST_TRAINING_SAMPLES} are needed; check the IDs, the filters and the share that is held out"
        )


def _given_splits(
    given: Mapping[str, Any], samples: NDArray[np.object_], rows: Rows, dealing: dict[str, Any]
) -> list[Split]:
    """Each is the IDs to hold out, or a pair of the IDs to train on and those to hold out."""
    index = pd.Index(samples)

    def phenotyped(name: str, ids: Any) -> Rows:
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
            raise InputError(f"the split {name!r} both trains and tests on {samples[both[0]]!r}")
        splits.append(Split(str(name), training, test, single_split(training, test, **dealing).inner))
    return splits
