"""Outer splits, which measure accuracy, and the inner folds on which the ensemble's weights are fitted."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from elpgv_dist import limits
from elpgv_dist.arrays import Array, Indices
from elpgv_dist.errors import InputError
from elpgv_dist.evaluation.partition import Pool

logger = logging.getLogger(__name__)

Labels = Array | None

DEFAULT_FOLDS = 5
INNER_FOLDS = 5
# Fewer outer folds leave too little to train on once two are out; with more, their pairs cost more than new folds.
SHARED_FOLDS = range(4, 12)
# From this many training samples on, one part of at most LARGEST_HOLD_OUT is enough to fit a few weights.
HOLD_OUT_FROM = 20_000
LARGEST_HOLD_OUT = 10_000


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted genotype rows. Each array of `inner` is held out of `training` in turn, to fit the weights."""

    name: str
    training: Indices
    test: Indices
    inner: list[Indices]


def outer_splits(
    rows: ArrayLike,
    *,
    folds: int | None = None,
    test_fraction: float | None = None,
    repeats: int = 1,
    groups: Labels = None,
    strata: Labels = None,
    seed: int,
) -> list[Split]:
    """Split samples for cross-validation. The result depends on nothing but these arguments.

    Parameters
    ----------
    rows
        The genotype rows that have a phenotype.
    folds, test_fraction
        K-fold or Monte Carlo splits; with neither, 5 folds.
    repeats
        How many times the samples are dealt out. More repeats leave the earlier ones as they were.
    groups, strata
        One label a genotyped sample, indexed by genotype row. A group stays whole, in inner folds too; a stratum,
        such as the cases, is spread evenly.
    seed
        Decides the deal.
    """
    check_split_options(folds, test_fraction, repeats)
    rows = np.unique(np.asarray(rows, dtype=np.int64))
    pool, parts = outer_pool(rows, folds, test_fraction, repeats, groups, strata)
    splits = []
    for repeat in range(1, repeats + 1):
        random = np.random.default_rng([seed, repeat])
        if test_fraction is None:
            tests = pool.folds(parts, random)
            names = [f"{f'repeat{repeat}_' if repeats > 1 else ''}fold{fold}" for fold in range(1, parts + 1)]
        else:
            tests, names = [pool.hold_out(test_fraction, random)], [f"split{repeat}"]
        for name, test in zip(names, tests, strict=True):
            training = np.setdiff1d(rows, test, assume_unique=True)
            if len(tests) in SHARED_FOLDS:
                inner = [other for other in tests if other is not test]
            else:
                inner = _inner_folds(training, groups, strata, random.spawn(1)[0])
            splits.append(Split(name, training, test, inner))
    return splits


def single_split(
    training_rows: ArrayLike,
    test_rows: ArrayLike,
    name: str = "test",
    *,
    groups: Labels = None,
    strata: Labels = None,
    seed: int,
) -> Split:
    """Add inner folds to a given split. `test_rows` may be empty; the options are those of `outer_splits`."""
    training, test = (np.unique(np.asarray(rows, dtype=np.int64)) for rows in (training_rows, test_rows))
    return Split(name, training, test, _inner_folds(training, groups, strata, np.random.default_rng([seed, 0])))


def check_split_options(folds: int | None, test_fraction: float | None, repeats: int) -> None:
    """Raise InputError for options that no data could meet."""
    if folds is not None and test_fraction is not None:
        raise InputError("give either --folds or --test-fraction, not both")
    if folds is not None and folds < 2:
        raise InputError(f"--folds must be at least 2, not {folds}")
    if test_fraction is not None and not 0 < test_fraction < 1:
        raise InputError(f"--test-fraction must lie between 0 and 1, not {test_fraction}")
    if not 1 <= repeats <= limits.REPEATS:
        raise InputError(f"--repeats must be at least 1 and at most {limits.REPEATS:,}, not {repeats}")


def outer_pool(
    rows: Indices, folds: int | None, test_fraction: float | None, repeats: int, groups: Labels, strata: Labels = None
) -> tuple[Pool, int]:
    """The samples to deal, and into how many parts. Raises `InputError` if they can't be."""
    parts = 2 if test_fraction is not None else folds or DEFAULT_FOLDS
    count = repeats * (1 if test_fraction is not None else parts)
    if count * len(rows) > limits.HELD_OUT_SETS:
        raise InputError(
            f"{count:,} splits of {len(rows):,} samples are past the limit of {limits.HELD_OUT_SETS:,} for their "
            "product; use fewer --folds or --repeats"
        )
    if len(rows) < parts:
        raise InputError(f"{len(rows)} phenotyped samples can't be split into {parts} parts; use fewer folds")
    pool = Pool.of(rows, groups, strata)
    if pool.n_groups < parts:
        raise InputError(
            f"the phenotyped samples form {pool.n_groups} group(s), which can't be split into {parts} parts; "
            "use fewer folds or smaller groups"
        )
    return pool, parts


def _inner_folds(training: Indices, groups: Labels, strata: Labels, random: np.random.Generator) -> list[Indices]:
    if len(training) < 2:
        raise InputError(f"a split leaves {len(training)} sample(s) to train on; hold out fewer")
    pool = Pool.of(training, groups, strata)
    if pool.n_groups == 1:
        logger.info("A training set is a single group, so its inner folds divide that group")
        pool = Pool.of(training, None, strata)
    if len(training) >= HOLD_OUT_FROM:
        return [pool.hold_out(min(1 / INNER_FOLDS, LARGEST_HOLD_OUT / len(training)), random)]
    return pool.folds(min(INNER_FOLDS, pool.n_groups), random)
