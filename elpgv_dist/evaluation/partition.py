"""Deal samples into parts at random, with each group whole and each stratum spread evenly."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elpgv_dist.arrays import Array, Indices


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
