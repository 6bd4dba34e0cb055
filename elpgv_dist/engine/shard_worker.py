"""The worker's side of the shards: what it keeps between steps, and the one step that it runs."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from elpgv_dist.arrays import Floats, Indices, Values
from elpgv_dist.engine.blocks import Block, packed_bytes
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.vectors import aligned, as_aligned


@dataclass(frozen=True)
class Lease:
    """An owner's shards. `name` is unique to one use of them, and `width` markers make a block."""

    name: str
    packed: Packed
    shards: tuple[int, ...]
    width: int
    threads: int
    cache_bytes: int


@dataclass(frozen=True)
class ShardStep:
    """In order: take up `residuals`; add Z[changed] change to them; sum Z[summed]' residuals; hand them back.

    `tag` is the pass and the position in it. `changed` and `summed` start on a block's edge.
    """

    tag: tuple[int, int]
    residuals: list[Floats] | int | None = None  # an int asks for so many columns of zeros
    shift: Floats | None = None
    changed: slice = field(default_factory=lambda: slice(0, 0))
    change: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))
    summed: slice = field(default_factory=lambda: slice(0, 0))
    collect: bool = False


@dataclass
class _Shard:
    """A range of samples: the blocks that fit in its share of the cache, and its rows of the residuals."""

    rows: Indices
    room: int
    residuals: Floats = field(default_factory=lambda: aligned(0, 0))
    cached: dict[int, Block] = field(default_factory=dict)
    latest: dict[int, Block] = field(default_factory=dict)


@dataclass
class _Cache:
    lease: Lease
    shards: list[_Shard]
    tag: tuple[int, int] = (-1, -1)
    shift: Floats | None = None

    def block(self, shard: _Shard, start: int) -> Block:
        """Passes go round in a cycle, so the first blocks stay for good and the rest are streamed.

        Room for one is set aside for the latest, which the next step of a sweep needs again.
        """
        if (block := shard.cached.get(start) or shard.latest.get(start)) is None:
            shard.latest.clear()
            markers = slice(start, start + self.lease.width)
            block = self.lease.packed.load(shard.rows, markers)
            if self.shift is not None:
                block.shift(self.shift[markers])
            widest = packed_bytes(len(shard.rows), self.lease.width, self.lease.packed.dosages)
            if block.nbytes + widest <= shard.room:
                shard.cached[start], shard.room = block, shard.room - block.nbytes
            elif block.nbytes <= shard.room:
                shard.latest[start] = block
        return block

    def work(self, step: ShardStep, shards: list[_Shard]) -> Values:
        """Sums of float32 terms are all but exact in float64, so it does not matter who holds which shard."""
        sums = np.zeros((step.summed.stop - step.summed.start, shards[0].residuals.shape[1]))
        change = as_aligned(step.change, *step.change.shape)
        for shard in shards:
            for offset in range(0, len(change), self.lease.width):
                block = self.block(shard, step.changed.start + offset)
                shard.residuals += block.multiply(change[offset : offset + block.n_markers])
            for offset in range(0, len(sums), self.lease.width):
                block = self.block(shard, step.summed.start + offset)
                sums[offset : offset + block.n_markers] += block.project(shard.residuals)
        return sums


_HELD: dict[Path, _Cache] = {}


def shard_rows(packed: Packed, shard: int) -> slice:
    """A shard is one tile of samples."""
    return slice(shard * packed.tile, min((shard + 1) * packed.tile, packed.n_samples))


def _take_up(lease: Lease, step: ShardStep) -> _Cache:
    cache = _HELD.get(lease.packed.folder)
    if cache is None or cache.lease != lease:
        spans = (shard_rows(lease.packed, shard) for shard in lease.shards)
        shards = [_Shard(np.arange(span.start, span.stop), lease.cache_bytes // len(lease.shards)) for span in spans]
        cache = _HELD[lease.packed.folder] = _Cache(lease, shards, shift=step.shift)
    for position, shard in enumerate(cache.shards):
        if isinstance(step.residuals, int):
            shard.residuals = aligned(len(shard.rows), step.residuals)
        elif step.residuals is not None:
            shard.residuals = aligned(*step.residuals[position].shape)
            shard.residuals[:] = step.residuals[position]
    return cache


def run_step(lease: Lease, step: ShardStep) -> tuple[Any, list[Floats]] | None:
    """Return the sums and any collected residuals, or None, with nothing changed, if the step is out of turn."""
    if step.residuals is not None:
        cache = _take_up(lease, step)
    elif (
        (held := _HELD.get(lease.packed.folder)) and held.lease == lease and held.tag == (step.tag[0], step.tag[1] - 1)
    ):
        cache = held
    else:
        return None
    cache.tag = (-1, -1)  # until the step is whole
    threads = min(lease.threads, len(cache.shards))
    with ThreadPoolExecutor(threads) as pool:
        shares = [cache.shards[first::threads] for first in range(threads)]
        parts = list((pool.map if threads > 1 else map)(partial(cache.work, step), shares))
    cache.tag = step.tag
    return sum(parts[1:], parts[0]), [shard.residuals for shard in cache.shards] if step.collect else []


def release(folder: Path) -> None:
    """Free what this process holds of a packed folder."""
    _HELD.pop(folder, None)
