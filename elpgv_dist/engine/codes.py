"""Moving hard calls into and out of their two-bit codes, and counting them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Array, Indices
from elpgv_dist.engine.jit import kernel
from elpgv_dist.engine.patterns import GROUP, MISSING


@kernel
def encode(counts: NDArray[np.int8], out: NDArray[np.uint8]) -> None:
    """Set the bits of `out` (groups, samples), which starts as zeros, from counts that are -1 where missing."""
    for marker in range(len(counts)):
        row, calls, shift = counts[marker], out[marker // GROUP], np.uint8(2 * (marker % GROUP))
        for i in range(len(row)):
            calls[i] |= np.uint8((np.uint8(row[i]) & np.uint8(MISSING)) << shift)


@kernel
def decode(calls: NDArray[np.uint8], markers: Indices, values: Array) -> Array:
    """(markers, samples): for the k-th of `markers`, `values[k, code]`."""
    out = np.empty((len(markers), calls.shape[1]), values.dtype)
    for k in range(len(markers)):
        row, target, shift = calls[markers[k] // GROUP], out[k], 2 * (markers[k] % GROUP)
        low, high = np.uint8(1 << shift), np.uint8(2 << shift)
        v0, v1, v2, v3 = values[k, 0], values[k, 1], values[k, 2], values[k, 3]
        for i in range(len(row)):
            odd = np.uint8(row[i] & low) != 0
            target[i] = (v3 if odd else v2) if np.uint8(row[i] & high) != 0 else (v1 if odd else v0)
    return out


@kernel
def count_by_marker(calls: NDArray[np.uint8]) -> Indices:
    """(markers, 4): how many samples have each code."""
    out = np.empty((GROUP * len(calls), 4), np.int64)
    for marker in range(len(out)):
        row, shift = calls[marker // GROUP], np.uint32(2 * (marker % GROUP))
        low = high = both = np.uint32(0)
        for i in range(len(row)):
            code = np.uint32(np.uint32(row[i]) >> shift)
            low = np.uint32(low + np.uint32(code & 1))
            high = np.uint32(high + np.uint32(code & 2))
            both = np.uint32(both + np.uint32(code & np.uint32(code >> 1) & 1))
        ones, twos = np.int64(low) - both, np.int64(high) // 2 - both
        out[marker, 0], out[marker, 1], out[marker, 2], out[marker, 3] = len(row) - ones - twos - both, ones, twos, both
    return out


@kernel
def missing_by_sample(calls: NDArray[np.uint8]) -> NDArray[np.int32]:
    """How many calls each sample lacks."""
    out = np.zeros(calls.shape[1], np.int32)
    for group in range(len(calls)):
        row = calls[group]
        for i in range(len(row)):
            flags = np.uint8(row[i] & (row[i] >> 1) & 0x55)
            halves = np.uint8((flags & 0x11) + ((flags >> 2) & 0x11))
            out[i] += np.uint8((halves & 0xF) + (halves >> 4))
    return out
