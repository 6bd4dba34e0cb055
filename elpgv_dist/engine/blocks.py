"""Genotypes in memory, and the few operations through which methods reach them.

Z is samples by markers and centred: a call less its marker's mean, and zero where it is missing. An optional
`shift` comes off every value after that, which lets a sampler centre within its own rows.
"""

from __future__ import annotations

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Array, Floats, Indices, Mask, Values
from elpgv_dist.engine import codes, patterns
from elpgv_dist.engine.patterns import BUNDLE, GROUP, MISSING, Patterns
from elpgv_dist.engine.vectors import MOST_LANES, aligned, as_aligned, lanes_of

Markers = slice | Indices | None
PAIR = 2 * GROUP  # blocks are stored, and start, in whole pairs of groups
_WIDTHS = (4, 16, MOST_LANES)
_DECODED_AT_ONCE = 1 << 21
_scratch = threading.local()


class Operator(Protocol):
    """Products with Z, wherever its rows are held."""

    @property
    def n_samples(self) -> int: ...

    @property
    def n_markers(self) -> int: ...

    def multiply(self, effects: Array) -> Floats:
        """Z B: (markers, k) to (samples, k)."""

    def project(self, residuals: Array) -> Floats:
        """Z'E: (samples, k) to (markers, k)."""


class Block(ABC):
    """Some markers of some samples."""

    n_samples: int
    n_markers: int
    nbytes: int

    @abstractmethod
    def multiply(self, effects: Array) -> Floats:
        """Z B: (markers, k) to (samples, k)."""

    @abstractmethod
    def project(self, residuals: Array) -> Floats:
        """Z'E: (samples, k) to (markers, k)."""

    @abstractmethod
    def decode(self, markers: Markers = None) -> Floats:
        """The centred genotypes, as (markers, samples). Not to be written to."""

    @abstractmethod
    def raw(self) -> Floats:
        """The counts or dosages, as (markers, samples), with NaN where missing."""

    @abstractmethod
    def counts(self) -> Indices:
        """(markers, 4): the samples with 0, 1, 2 and no call. Dosages go to the nearest of these."""

    @abstractmethod
    def missing_by_sample(self) -> NDArray[np.int32]:
        """How many calls each sample lacks."""

    @abstractmethod
    def moments(self) -> Values:
        """(markers, 2): the sum and the sum of squares of the uncentred calls."""

    @abstractmethod
    def shift(self, amounts: Array) -> None:
        """Take a further amount off each marker's centred values."""

    def gram(self, markers: Markers = None) -> Floats:
        """Z'Z of some markers."""
        z = self.decode(markers)
        return z @ z.T

    def diagonal_grams(self, width: int) -> Floats:
        """(blocks, width, width): Z'Z of each run of `width` markers, the last filled up with zeros."""
        grams = np.zeros((-(-self.n_markers // width), width, width), np.float32)
        step = max(_DECODED_AT_ONCE // (width * self.n_samples), 1)
        for first in range(0, len(grams), step):
            z = self.decode(slice(first * width, (first + step) * width))
            if len(z) % width:
                z = np.pad(z, ((0, -len(z) % width), (0, 0)))
            z = z.reshape(-1, width, self.n_samples)
            np.matmul(z, z.transpose(0, 2, 1), out=grams[first : first + step])
        return grams


def _tables(width: int) -> Floats:
    """This thread's tables. Making them anew would cost a tenth of the work on a shard's block."""
    if (name := f"tables{width}") not in vars(_scratch):
        setattr(_scratch, name, patterns.new_tables(width))
    return getattr(_scratch, name)


class HardCalls(Block):
    """Counts of 0, 1 and 2, four to a byte. `complete` marks the markers that are known to lack no call."""

    def __init__(self, calls: NDArray[np.uint8], means: Array, complete: Mask) -> None:
        self.n_samples, self.n_markers, self.nbytes = calls.shape[1], len(means), calls.nbytes
        padded = len(means) + -len(means) % BUNDLE
        values, whole = np.zeros((padded, 4), np.float32), np.ones(padded, bool)
        for code in range(MISSING):
            values[: len(means), code] = code - means
        whole[: len(means)] = complete
        whole[GROUP * len(calls) :] = False  # these read another group's bytes
        self.patterns = Patterns(calls, values, whole.view(np.uint32) == 0x01010101)

    def _in_lanes(self, add: Callable[..., None], given: Array, rows_in: int, rows_out: int) -> Floats:
        """Apply a kernel to any number of columns, a vector's worth at a time."""
        parts = []
        for first in range(0, given.shape[1], MOST_LANES):
            columns = given[:, first : first + MOST_LANES]
            width = next(width for width in _WIDTHS if width >= columns.shape[1])
            out = aligned(rows_out, width)
            add(self.patterns, as_aligned(columns, rows_in, width), out, _tables(width), lanes_of(width))
            parts.append(out[:, : columns.shape[1]])
        return parts[0] if len(parts) == 1 else np.hstack([np.empty((rows_out, 0), np.float32), *parts])

    def multiply(self, effects: Array) -> Floats:
        return self._in_lanes(patterns.add_product, effects, len(self.patterns.values), self.n_samples)

    def project(self, residuals: Array) -> Floats:
        sums = self._in_lanes(patterns.add_projection, residuals, self.n_samples, len(self.patterns.values))
        return sums[: self.n_markers]

    def decode(self, markers: Markers = None) -> Floats:
        chosen = np.ascontiguousarray(np.arange(self.n_markers)[slice(None) if markers is None else markers])
        return codes.decode(self.patterns.calls, chosen, self.patterns.values[chosen])

    def raw(self) -> Floats:
        values = np.tile(np.array([0, 1, 2, np.nan], np.float32), (self.n_markers, 1))
        return codes.decode(self.patterns.calls, np.arange(self.n_markers), values)

    @functools.cached_property
    def _counts(self) -> Indices:
        return codes.count_by_marker(self.patterns.calls)[: self.n_markers]

    def counts(self) -> Indices:
        return self._counts

    def missing_by_sample(self) -> NDArray[np.int32]:
        return codes.missing_by_sample(self.patterns.calls)

    def moments(self) -> Values:
        return (self._counts @ np.array([[0, 0], [1, 1], [2, 4], [0, 0]])).astype(np.float64)

    def shift(self, amounts: Array) -> None:
        self.patterns.values[: self.n_markers] -= np.repeat(amounts, 4).reshape(-1, 4)


class Dosages(Block):
    """Any real values, as float32 (markers, samples), for BLAS. Takes over `values`, and centres it in place."""

    def __init__(self, values: Floats, means: Array, complete: Mask) -> None:
        (self.n_markers, self.n_samples), self.nbytes = values.shape, values.nbytes
        self._means, self.z = means.astype(np.float32), values
        values -= self._means[:, None]
        self._gaps = {}
        for marker in np.flatnonzero(~complete):
            gaps = np.isnan(values[marker])
            values[marker, gaps] = 0
            self._gaps[marker] = np.packbits(gaps)

    def multiply(self, effects: Array) -> Floats:
        return self.z.T @ effects.astype(np.float32, copy=False)

    def project(self, residuals: Array) -> Floats:
        return self.z @ residuals.astype(np.float32, copy=False)

    def decode(self, markers: Markers = None) -> Floats:
        return self.z if markers is None else self.z[markers]

    def raw(self) -> Floats:
        values = self.z + self._means[:, None]
        for marker, gaps in self._gaps.items():
            values[marker, np.unpackbits(gaps, count=self.n_samples).view(bool)] = np.nan
        return values

    def counts(self) -> Indices:
        values = self.raw()
        low, high, missing = ((mask).sum(axis=1) for mask in (values < 0.5, values > 1.5, np.isnan(values)))
        return np.column_stack([low, self.n_samples - low - high - missing, high, missing])

    def missing_by_sample(self) -> NDArray[np.int32]:
        missing = np.zeros(self.n_samples, np.int32)
        for gaps in self._gaps.values():
            missing += np.unpackbits(gaps, count=self.n_samples)
        return missing

    def moments(self) -> Values:
        values = np.nan_to_num(self.raw(), copy=False)
        squares = np.einsum("ms,ms->m", values, values, dtype=np.float64)
        return np.column_stack([values.sum(axis=1, dtype=np.float64), squares])

    def shift(self, amounts: Array) -> None:
        self.z -= amounts[:, None]
        self._means = self._means + amounts.astype(np.float32)


def stored_rows(n_markers: int, dosages: bool) -> int:
    """The rows of the array that holds these markers: one a dosage, or whole pairs of groups."""
    return n_markers if dosages else -(-n_markers // PAIR) * (PAIR // GROUP)


def packed_bytes(n_samples: int, n_markers: int, dosages: bool) -> int:
    """The size of a block, in memory or on disk."""
    return n_samples * stored_rows(n_markers, dosages) * (4 if dosages else 1)
