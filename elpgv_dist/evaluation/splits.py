"""Outer splits, which measure accuracy, and the inner folds on which the ensemble's weights are fitted."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from elpgv_dist import limits
from elpgv_dist.arrays import Array, Indices
from elpgv_dist.errors import InputError


@dataclass(frozen=True, eq=False)
class Pool:
    """Rows to deal out. `group` numbers each row's group; `counts` is (groups, strata), rarest stratum first."""

    rows: Indices
    group: Indices
    counts: Indices

    @classmethod
    def of(cls, rows: Indices, groups: Array | None, strata: Array | None) -> Pool:
        """Look up the rows in `groups` and `strata`. A row with no group, or a negative one, stands alone."""
        labels = -1 - np.arange(len(rows))
        if groups is not None:
            labels = np.where(groups[rows] < 0, labels, groups[rows])
        group = np.unique(labels, return_inverse=True)[1]
        stratum = np.zeros_like(group) if strata is None else np.unique(strata[rows], return_inverse=True)[1]
        width = stratum.max() + 1
        counts = np.bincount(group * width + stratum, minlength=(group.max() + 1) * width).reshape(-1, width)
        return cls(rows, group, counts[:, np.argsort(counts.sum(axis=0), kind="stable")])

    @property
    def n_groups(self) -> int:
        return len(self.counts)

    def folds(self, count: int, random: np.random.Generator) -> list[Indices]:
        """Parts of about equal size. None is empty, given as many groups as parts."""
        if self.n_groups == len(self.rows):
            fold = np.empty(self.n_groups, dtype=np.int64)
            fold[np.concatenate(self._shuffled_strata(random))] = np.arange(self.n_groups) % count
        else:
            fold = self._balanced(count, random)
        of_row = fold[self.group]
        return [self.rows[of_row == part] for part in range(count)]

    def hold_out(self, share: float, random: np.random.Generator) -> Indices:
        """About this share of the rows. Given two groups, it is never none of them and never all."""
        sizes = self.counts.sum(axis=1)
        chosen = np.zeros(self.n_groups, dtype=bool)
        for members in self._shuffled_strata(random):
            wanted = share * sizes[members].sum()
            fitting = members[sizes[members] / 2 <= wanted]
            chosen[fitting[sizes[fitting].cumsum() - sizes[fitting] / 2 <= wanted]] = True
        if chosen.all() or not chosen.any():
            chosen[random.integers(self.n_groups)] ^= True
        return self.rows[chosen[self.group]]

    def _shuffled_strata(self, random: np.random.Generator) -> list[Indices]:
        """The groups of each stratum in random order. A group goes with the rarest stratum that it holds."""
        order = random.permutation(self.n_groups)
        rarest = (self.counts[order] > 0).argmax(axis=1)
        return [order[rarest == stratum] for stratum in range(self.counts.shape[1])]

    def _balanced(self, count: int, random: np.random.Generator) -> Indices:
        """Give each group, large ones first, to the part that has least of its stratum, and then least in all."""
        fold = np.full(self.n_groups, -1)
        sizes = self.counts.sum(axis=1)
        for stratum, members in enumerate(self._shuffled_strata(random)):
            dealt, amounts = fold >= 0, self.counts[:, stratum]
            held = (np.bincount(fold[dealt], each[dealt], count).tolist() for each in (amounts, sizes))
            loads = list(zip(*held, strict=True))
            # The jitter lets repeats differ even where no two groups have the same size.
            members = members[np.argsort(-amounts[members] * random.uniform(0.3, 1, len(members)))]
            for member, amount, size in np.column_stack([members, amounts[members], sizes[members]]).tolist():
                fold[member] = part = loads.index(min(loads))
                loads[part] = (loads[part][0] + amount, loads[part][1] + size)
        return fold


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
    """Split the phenotyped genotype `rows` by the options of `cross_validate`, and by nothing else.

    `groups` and `strata` have one label a genotype row. A group stays whole, in inner folds too; a stratum, such as
    the cases, is spread evenly. More `repeats` leave the earlier ones as they were.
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
