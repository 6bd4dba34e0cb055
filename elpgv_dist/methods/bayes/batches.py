"""Which chains share a pass over the genotypes, and what a pass costs. Only shapes decide, never workers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from elpgv_dist.arrays import Indices, Mask
from elpgv_dist.columns import Column, training_rows
from elpgv_dist.engine.blocks import packed_bytes
from elpgv_dist.engine.shards import fits_in_task
from elpgv_dist.engine.vectors import MOST_LANES
from elpgv_dist.methods.bayes.settings import Chain

# A chain imputes the rows that it does not train on, and mixes badly if they are many more than this.
_LEAST_TRAINING_SHARE = 0.58
# Nanoseconds a sweep, by lanes: for each hard call, for each dosage, and for each marker.
_NANOSECONDS = {1: (0.065, 0.25, 60.0), 16: (0.36, 1.0, 110.0), MOST_LANES: (0.46, 1.45, 220.0)}


@dataclass(frozen=True, eq=False)
class Batch:
    """Chains that run side by side in `width` lanes, on the genotyped samples `rows`."""

    chains: list[Chain]
    width: int
    rows: Indices
    sharded: bool

    def repeats(self) -> list[tuple[int, Chain]]:
        """Further chains for the spare lanes, each with the position of the one that it repeats.

        They go to the models that are kept. One chain can stay with one of several sets of linked markers that
        explain a large QTL, and the mean of several depends less on that luck.
        """
        kept = [position for position, chain in enumerate(self.chains) if chain.column.keep]
        turns = (self.width - len(self.chains)) // len(kept) if kept else 0
        return [(k, replace(self.chains[k], repeat=turn + 1)) for turn in range(turns) for k in kept]


def sweep_seconds(width: int, n_rows: int, n_markers: int, dosages: bool) -> float:
    """The time of one sweep on one core of a recent server."""
    per_call, per_dosage, per_marker = _NANOSECONDS[width]
    return 1e-9 * n_markers * (per_marker + n_rows * (per_dosage if dosages else per_call))


def state_bytes(width: int, n_rows: int, n_markers: int, n_records: int) -> int:
    """The memory of a batch's chains, running sums and scratch arrays included."""
    return 4 * width * (12 * n_markers + 7 * n_rows + 4 * n_records)


def is_sharded(n_rows: int, n_markers: int, n_records: int, dosages: bool, memory: int) -> bool:
    """Whether a full batch is too large for one task."""
    needed = packed_bytes(n_rows, n_markers, dosages) + state_bytes(MOST_LANES, n_rows, n_markers, n_records)
    return needed > memory or not fits_in_task(n_rows, n_markers, dosages, memory)


def widths(n_chains: int, most_alone: int) -> list[int]:
    """Full batches, and then the rest: each alone if they are few enough, or else in one narrower batch."""
    whole, rest = divmod(n_chains, MOST_LANES)
    return [MOST_LANES] * whole + ([1] * rest if rest <= most_alone else [16 if rest <= 16 else MOST_LANES])


def most_alone(n_rows: int, n_markers: int, dosages: bool, sharded: bool, kept: bool) -> int:
    """The most chains that had better run alone than together.

    On shards each would pay for its own round trips. Together, chains whose models are `kept` gain repeats, which
    is worth twice the time.
    """
    ratio = sweep_seconds(16, n_rows, n_markers, dosages) / sweep_seconds(1, n_rows, n_markers, dosages)
    return 0 if sharded else min(int(ratio), 2 if kept else 16)


def alike_columns(columns: Sequence[Column]) -> list[list[Column]]:
    """Group columns so that each trains on most of the samples that its group trains on."""
    groups: list[tuple[list[Column], Mask, int]] = []
    for column in columns:
        own = column.response.design.record_counts(column.response.training) > 0
        size = int(own.sum())
        for position, (members, union, least) in enumerate(groups):
            if min(size, least) >= _LEAST_TRAINING_SHARE * np.count_nonzero(union | own):
                members.append(column)
                groups[position] = members, union | own, min(size, least)
                break
        else:
            groups.append(([column], own, size))
    return [members for members, _, _ in groups]


def _rows(chains: Sequence[Chain]) -> Indices:
    return training_rows([chain.column for chain in chains])


def batches(chains: list[Chain], n_markers: int, dosages: bool, memory: int) -> list[Batch]:
    """Cut chains with alike columns into batches. Sharded ones keep the same rows, and so share Gram matrices."""
    rows, records = _rows(chains), len(chains[0].column.response.training)
    sharded = is_sharded(len(rows), n_markers, records, dosages, memory)
    planned, done = [], 0
    alone = most_alone(len(rows), n_markers, dosages, sharded, any(chain.column.keep for chain in chains))
    for width in widths(len(chains), alone):
        own, done = chains[done : done + width], done + width
        planned.append(Batch(own, width, rows if sharded else _rows(own), sharded))
    return planned
