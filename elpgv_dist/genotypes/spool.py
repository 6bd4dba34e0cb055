"""A matrix that arrives row by row, kept on disk in compressed tiles so that any rectangle can be read back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from elpgv_dist.arrays import Array, Indices
from elpgv_dist.genotypes.source import Read, spans

# The cells that a reader gathers before it appends them, which bounds its memory.
BATCH_CELLS = 1 << 21
_TYPES = (np.dtype(np.int8), np.dtype(np.int16), np.dtype(np.int32), np.dtype(np.float32))


@dataclass(frozen=True)
class Spool:
    """The index of a spool file. Tile (i, j) holds `rows[i]:rows[i + 1]` and `columns[j]:columns[j + 1]`."""

    rows: Indices
    columns: Indices
    tiles: Indices  # (i, j, 3): offset, bytes and number in `_TYPES`

    def block(self, path: Path, rows: slice, columns: slice) -> Read:
        """A call that reads a rectangle, in the widest type of the tiles that it touches."""
        down, across = _touched(self.rows, rows), _touched(self.columns, columns)
        part = Spool(
            self.rows[down.start : down.stop + 1] - rows.start,
            self.columns[across.start : across.stop + 1] - columns.start,
            self.tiles[down, across],
        )
        return partial(_read, path, part, (rows.stop - rows.start, columns.stop - columns.start))


def _touched(edges: Indices, span: slice) -> slice:
    return slice(int(np.searchsorted(edges, span.start, "right")) - 1, int(np.searchsorted(edges, span.stop)))


def _codec() -> Any:
    from numcodecs import Blosc, blosc

    blosc.use_threads = False
    return Blosc("lz4", 5, Blosc.BITSHUFFLE)


def _read(path: Path, part: Spool, shape: tuple[int, int]) -> Array:
    codec = _codec()
    block = np.empty(shape, _TYPES[part.tiles[:, :, 2].max(initial=0)])
    with path.open("rb") as file:
        for i, j in np.ndindex(part.tiles.shape[:2]):
            offset, size, kind = part.tiles[i, j]
            file.seek(offset)
            (top, bottom), (left, right) = part.rows[i : i + 2], part.columns[j : j + 2]
            tile = np.frombuffer(codec.decode(file.read(size)), _TYPES[kind]).reshape(bottom - top, right - left)
            inside = tile[max(-top, 0) : shape[0] - top, max(-left, 0) : shape[1] - left]
            block[max(top, 0) : bottom, max(left, 0) : right] = inside
    return block


class SpoolWriter:
    """Appends batches of rows to an open file. Each batch may have its own type."""

    def __init__(self, file: BinaryIO, n_columns: int, tile_width: int = 8192) -> None:
        self._file = file
        self._columns = spans(n_columns, tile_width)
        self._rows = [0]
        self._tiles: list[Indices] = []
        self._codec = _codec()

    def append(self, batch: Array) -> None:
        """Add rows."""
        tiles = []
        for columns in self._columns:
            data = self._codec.encode(np.ascontiguousarray(batch[:, columns]))
            tiles.append((self._file.tell(), len(data), _TYPES.index(batch.dtype)))
            self._file.write(data)
        self._tiles.append(np.array(tiles, np.int64))
        self._rows.append(self._rows[-1] + len(batch))

    def finish(self) -> Spool:
        """The index of all that was appended."""
        self._file.flush()
        edges = np.array([0, *(columns.stop for columns in self._columns)])
        return Spool(np.array(self._rows), edges, np.array(self._tiles, np.int64).reshape(-1, len(self._columns), 3))
