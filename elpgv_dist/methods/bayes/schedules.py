"""The orders in which a sweep visits the genotypes. They hold no statistics, and draw the same chain.

Each centres the markers within its own rows. That leaves the model as it is, since the intercept is free, and
keeps the markers from trading off against the intercept.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from elpgv_dist.arrays import Array, Floats
from elpgv_dist.engine.blocks import Block, HardCalls, Operator
from elpgv_dist.engine.draws import Stream
from elpgv_dist.engine.jit import lean_kernel
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.patterns import BUNDLE, Patterns, exchange, new_tables
from elpgv_dist.engine.shards import Shards
from elpgv_dist.engine.vectors import Lanes, aligned, lanes_of
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.errors import RunError
from elpgv_dist.genotypes.source import spans
from elpgv_dist.methods.bayes.mixture import Mixture, sample_block
from elpgv_dist.runtime.files import is_intact, write_cache

STRIP = 128  # markers that `sample_block` takes at once; BLAS carries their change to the rest of a wide block


class Schedule(Protocol):
    @property
    def genotypes(self) -> Operator: ...

    def sweep(self, residuals: Floats, state: Mixture, stream: Stream) -> None:
        """Draw every marker's effect once, in order, and leave the residuals up to date."""


def _row_means(genotypes: Operator) -> Floats:
    return genotypes.project(np.ones((genotypes.n_samples, 1)))[:, 0] / np.float32(genotypes.n_samples)


@lean_kernel
def _fused_sweep(
    z: Patterns, grams: Floats, e: Floats, state: Mixture, stream: Stream, work: Floats, tables: Floats, lanes: Lanes
) -> None:
    sums, change = work[:BUNDLE], work[BUNDLE:]
    change[:] = 0
    for bundle in range(len(grams)):
        exchange(z, max(bundle - 1, 0), change, bundle, e, sums, tables, lanes)
        sample_block(sums, grams[bundle], BUNDLE * bundle, change, state, stream, lanes)
    exchange(z, len(grams) - 1, change, 0, e, sums, tables, lanes)


class Fused:
    """Hard calls in this process: one pass over the samples ends a bundle of markers and starts the next."""

    def __init__(self, genotypes: HardCalls, width: int) -> None:
        genotypes.shift(_row_means(genotypes))
        self.genotypes, self._grams = genotypes, genotypes.diagonal_grams(BUNDLE)
        self._room = aligned(2 * BUNDLE, width), new_tables(width), lanes_of(width)

    def sweep(self, residuals: Floats, state: Mixture, stream: Stream) -> None:
        _fused_sweep(self.genotypes.patterns, self._grams, residuals, state, stream, *self._room)


def _sample_wide(
    sums: Floats, strips: Iterable[tuple[Floats, Floats]], first: int, state: Mixture, s: Stream
) -> Floats:
    """Sample a wide block. Each strip of its Gram matrix comes as the part left of the diagonal and the square."""
    change, lanes, done = np.empty_like(sums), lanes_of(sums.shape[1]), 0
    for left, square in strips:
        own = slice(done, done + len(square))
        if done:
            sums[own] += left @ change[:done]
        sample_block(sums[own], square, first + done, change[own], state, s, lanes)
        done += len(square)
    return change


class Blocked:
    """Dosages in this process: two matrix products a block."""

    def __init__(self, genotypes: Block) -> None:
        genotypes.shift(_row_means(genotypes))
        self.genotypes, self._grams = genotypes, genotypes.diagonal_grams(STRIP)

    def sweep(self, residuals: Floats, state: Mixture, stream: Stream) -> None:
        for number, gram in enumerate(self._grams):
            z = self.genotypes.decode(slice(number * STRIP, (number + 1) * STRIP))
            residuals += z.T @ _sample_wide(z @ residuals, [(gram[:, :0], gram)], number * STRIP, state, stream)


def in_memory(genotypes: Block, width: int) -> Schedule:
    """The schedule for a block, which it takes over."""
    return Fused(genotypes, width) if isinstance(genotypes, HardCalls) else Blocked(genotypes)


def _write_gram(packed: Packed, markers: slice, shift: Array, path: Path) -> None:
    """Write the lower triangle of one wide block's Z'Z, strip by strip."""
    gram = np.zeros((len(shift), len(shift)), np.float32)
    for rows in spans(packed.n_samples, packed.tile):
        block = packed.load(np.arange(rows.start, rows.stop), markers)
        block.shift(shift)
        gram += block.gram()
    with write_cache(path) as file:
        for start in range(0, len(gram), STRIP):
            file.write(gram[start : start + STRIP, :start].tobytes())
            file.write(gram[start : start + STRIP, start : start + STRIP].tobytes())


class Sharded:
    """Samples spread over workers: a round trip a wide block, whose Gram matrix is streamed from disk."""

    def __init__(self, shards: Shards, workspace: Workspace) -> None:
        self.genotypes, shift = shards, _row_means(shards)
        shards.shift(shift)
        folder = shards.folder / "grams"
        self._blocks = [(block, folder / f"{block.start}.bin") for block in spans(shards.n_markers, shards.width)]
        tasks: list[Callable[[], None]] = [
            partial(_write_gram, shards.packed, markers, shift[markers], path)
            for markers, path in self._blocks
            if not is_intact(path)
        ]
        list(workspace.runner.run("Gram matrices of the marker blocks", tasks))
        self._buffer = np.empty(STRIP * shards.width, np.float32)

    def _strips(self, path: Path, size: int) -> Iterator[tuple[Floats, Floats]]:
        with path.open("rb") as file:
            for start in range(0, size, STRIP):
                height = min(STRIP, size - start)
                strip = self._buffer[: height * (start + height)]
                if file.readinto(strip.data) != strip.nbytes:
                    raise RunError(f"{path} has been cut short; run the same command to rebuild it")
                yield strip[: height * start].reshape(height, start), strip[height * start :].reshape(height, height)

    def sweep(self, residuals: Floats, state: Mixture, stream: Stream) -> None:
        effects = state.effects.copy()

        def whole_pass() -> None:
            state.effects[:] = effects  # with the keyed draws, a pass that starts again goes the same way
            work: dict[str, Any] = {"start": residuals}
            for markers, path in self._blocks:
                sums = self.genotypes.step(summed=markers, **work)
                change = _sample_wide(sums, self._strips(path, len(sums)), markers.start, state, stream)
                work = {"changed": markers, "change": change}
            self.genotypes.step(into=residuals, **work)

        self.genotypes.persist(whole_pass)
