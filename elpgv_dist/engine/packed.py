"""The packed genotypes on disk, which every worker reads for itself.

A folder has one file for each `span` markers. A file is a run of *tiles*, each holding `tile` samples as the
array of a `Block`, so that a range of markers of a range of samples is one read. Files are read and not mapped,
because mapped pages count against a worker's memory limit.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedReader
from itertools import pairwise
from pathlib import Path

import numpy as np

from elpgv_dist.arrays import Array, Floats, Indices, Values
from elpgv_dist.engine import codes
from elpgv_dist.engine.blocks import PAIR, Block, Dosages, HardCalls, packed_bytes, stored_rows
from elpgv_dist.engine.patterns import GROUP, MISSING
from elpgv_dist.errors import RunError
from elpgv_dist.genotypes.source import spans

_STREAMED_ROWS = 8192
_STREAMED_MARKERS = 4096
_STREAMED_DOSAGES = 1024
_GAP_WORTH_A_SEEK = 16


@functools.lru_cache(maxsize=16)
def _statistic(folder: Path, digest: str, name: str) -> Array:
    """Read once a process. The digest is part of the key, since a folder can be packed again."""
    values = np.load(folder / f"{name}.npy")
    values.flags.writeable = False
    return values


def _runs(index: Indices, size: int, gap: int | None = None) -> Iterator[tuple[int, slice]]:
    """Cut a sorted index where it crosses a multiple of `size` or leaps a gap. Yields multiple and positions."""
    if len(index) and index[0] // size == index[-1] // size and index[-1] - index[0] < len(index):
        yield int(index[0]) // size, slice(0, len(index))  # a shard's block, thousands of times a sweep
        return
    cuts = np.diff(index // size) > 0
    if gap is not None:
        cuts |= np.diff(index) > gap
    edges = [0, *(np.flatnonzero(cuts) + 1).tolist(), len(index)] if len(index) else []
    for start, stop in pairwise(edges):
        yield int(index[start]) // size, slice(start, stop)


@dataclass(frozen=True)
class Packed:
    """A small handle on a packed folder, made by `packing.pack`. All `rows` are sorted sample numbers."""

    folder: Path
    n_samples: int
    n_markers: int
    ploidy: int
    dosages: bool
    span: int
    tile: int
    digest: str = ""

    @property
    def means(self) -> Values:
        """What each marker is centred on, and what a missing call is taken to be."""
        return _statistic(self.folder, self.digest, "means")

    @property
    def variances(self) -> Values:
        """Each centred marker's mean square over all the samples; exactly 0 for a constant one."""
        return _statistic(self.folder, self.digest, "variances")

    @property
    def call_variances(self) -> Values:
        """The same over the samples that have a call."""
        return self.variances * self.n_samples / np.maximum(self.n_samples - self.marker_counts[:, MISSING], 1)

    @property
    def marker_counts(self) -> Indices:
        """(markers, 4): the samples with 0, 1, 2 and no call."""
        return _statistic(self.folder, self.digest, "marker_counts")

    @property
    def sample_missing(self) -> Indices:
        """How many calls each sample lacks."""
        return _statistic(self.folder, self.digest, "sample_missing")

    def nbytes(self, n_rows: int) -> int:
        """The memory that all the markers of so many samples take."""
        return packed_bytes(n_rows, self.n_markers, self.dosages)

    def file(self, number: int) -> Path:
        """The file of the markers from `number * span`."""
        return self.folder / f"{number}.bin"

    def _read_tile(self, file: BufferedReader, number: int, tile: int, first: int, out: Array) -> None:
        height = stored_rows(min(self.span, self.n_markers - number * self.span), self.dosages)
        file.seek((tile * self.tile * height + first * out.shape[1]) * out.itemsize)
        if file.readinto(out.data) != out.nbytes:
            raise RunError(f"{file.name} has been cut short; run the same command to rebuild it")

    def _read(self, lines: Indices, rows: Indices | None) -> Array:
        """Some sorted lines of the stored array (groups or dosage markers), for some samples."""
        rows = np.arange(self.n_samples) if rows is None else rows
        out = np.empty((len(lines), len(rows)), np.float32 if self.dosages else np.uint8)
        height, tiles = stored_rows(self.span, self.dosages), list(_runs(rows, self.tile))
        for number, down in _runs(lines, height, _GAP_WORTH_A_SEEK):
            first, extent = int(lines[down.start]), int(lines[down.stop - 1] - lines[down.start]) + 1
            with self.file(number).open("rb") as file:
                for tile, across in tiles:
                    target, start = out[down, across], tile * self.tile
                    shape = extent, min(self.tile, self.n_samples - start)
                    direct = target.shape == shape and target.flags.c_contiguous
                    piece = target if direct else np.empty(shape, out.dtype)
                    self._read_tile(file, number, tile, first - number * height, piece)
                    if not direct:
                        piece = piece if len(target) == extent else piece[lines[down] - first]
                        target[:] = piece if target.shape == piece.shape else piece.take(rows[across] - start, axis=1)
        return out

    def load(self, rows: Indices | None = None, markers: slice | None = None) -> Block:
        """Read a block into memory. For hard calls, `markers` starts at a multiple of 8."""
        start, stop, _ = (markers or slice(None)).indices(self.n_markers)
        means, complete = self.means[start:stop], self.marker_counts[start:stop, MISSING] == 0
        if self.dosages:
            return Dosages(self._read(np.arange(start, stop), rows), means, complete)
        if start % PAIR:
            raise ValueError(f"a block of hard calls starts at a multiple of {PAIR}, not at {start}")
        calls = self._read(start // GROUP + np.arange(stored_rows(stop - start, False)), rows)
        if stop < self.n_markers and (inside := (stop - start) % PAIR):  # blank the markers past the end
            kept = (1 << 2 * inside) - 1
            calls[-2:] &= np.array([[kept & 0xFF], [kept >> 8]], np.uint8)
        return HardCalls(calls, means, complete)

    def blocks(self, rows: Indices | None = None) -> Iterator[tuple[slice, slice, Block]]:
        """Go through all the markers in bounded memory: yields positions in `rows`, markers, and their block."""
        rows = np.arange(self.n_samples) if rows is None else rows
        width = _STREAMED_DOSAGES if self.dosages else _STREAMED_MARKERS
        for positions in spans(len(rows), _STREAMED_ROWS):
            for markers in spans(self.n_markers, width):
                yield positions, markers, self.load(rows[positions], markers)

    def recode(self, markers: Indices, values: Array, rows: Indices | None = None) -> Array:
        """Hard calls at any markers, as (markers, rows), with `values[k, code]` for the k-th marker's codes."""
        groups, place = np.unique(markers // GROUP, return_inverse=True)
        return codes.decode(self._read(groups, rows), place * GROUP + markers % GROUP, values)

    def raw(self, markers: Indices, rows: Indices | None = None) -> Array:
        """Any markers as a `Source` gives them: int8 counts with -1, or float32 dosages with NaN."""
        if not self.dosages:
            return self.recode(markers, np.tile(np.array([0, 1, 2, -1], np.int8), (len(markers), 1)), rows)
        lines, place = np.unique(markers, return_inverse=True)
        return self._read(lines, rows)[place]

    def decode(self, markers: Indices, rows: Indices | None = None) -> Floats:
        """The centred genotypes at any markers, in any order, as (markers, rows)."""
        markers = np.asarray(markers, np.int64)
        means = self.means[markers]
        if self.dosages:
            return Dosages(self.raw(markers, rows), means, self.marker_counts[markers, MISSING] == 0).z
        values = np.zeros((len(markers), 4), np.float32)
        values[:, :MISSING] = np.arange(MISSING) - means[:, None]
        return self.recode(markers, values, rows)

    def multiply(self, effects: Array, rows: Indices | None = None) -> Floats:
        """Z B, streamed from disk."""
        out = np.zeros((self.n_samples if rows is None else len(rows), effects.shape[1]), np.float32)
        for positions, markers, block in self.blocks(rows):
            out[positions] += block.multiply(effects[markers])
        return out

    def project(self, residuals: Array, rows: Indices | None = None) -> Floats:
        """Z'E, streamed from disk."""
        out = np.zeros((self.n_markers, residuals.shape[1]), np.float32)
        for positions, markers, block in self.blocks(rows):
            out[markers] += block.project(residuals[positions])
        return out
