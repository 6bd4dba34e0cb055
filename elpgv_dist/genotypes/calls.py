"""Between calls as allele numbers, as VCF has them, and counts of one allele."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

# VCF Zarr and cyvcf2 pad a call of lower ploidy with this; -1 is a missing allele.
_PADDING = -2
_CALLS_IN_CACHE = 1 << 16


def count_alleles(calls: NDArray[Any], alleles: NDArray[Any]) -> NDArray[Any]:
    """Count each row's allele in calls of shape (markers, samples, ploidy).

    A call with any allele missing is -1, and one of lower ploidy is scaled up. Counts are int8, or float32 if
    that scaling can give fractions.

    >>> count_alleles(np.array([[[0, 1], [1, -2], [-1, 1]]]), np.array([1]))
    array([[ 1,  2, -1]], dtype=int8)
    """
    step = max(_CALLS_IN_CACHE // max(calls.shape[1], 1), 1)
    starts = range(0, max(len(calls), 1), step)
    return np.concatenate([_count(calls[start : start + step], alleles[start : start + step]) for start in starts])


def _copies(calls: NDArray[Any]) -> list[NDArray[Any]]:
    if calls.shape[2] == 2 and calls.dtype == np.int8:
        # Splitting 16-bit words is several times faster than picking out every other byte.
        words = np.ascontiguousarray(calls).view("<i2")[:, :, 0]
        return [words.astype(np.int8), (words >> 8).astype(np.int8)]
    return [np.ascontiguousarray(calls[:, :, copy]) for copy in range(calls.shape[2])]


def _count(calls: NDArray[Any], alleles: NDArray[Any]) -> NDArray[Any]:
    ploidy, copies = calls.shape[2], _copies(calls)
    wanted = alleles.astype(calls.dtype)[:, None]
    counts = (copies[0] == wanted).view(np.int8)
    for copy in copies[1:]:
        counts += (copy == wanted).view(np.int8)
    lowest = min(copy.min(initial=0) for copy in copies)
    if lowest >= 0:
        return counts
    missing = copies[0] < 0
    for copy in copies[1:]:
        missing |= copy == -1
    if lowest <= _PADDING:
        present = sum((copy >= 0).view(np.int8) for copy in copies)
        scaled = counts.astype(np.float32) * ploidy / np.maximum(present, 1)
        counts = scaled if ploidy > 2 else scaled.astype(np.int8)
    return counts * ~missing - missing


def as_calls(counts: NDArray[np.int8], ploidy: int) -> NDArray[np.int8]:
    """Unphased calls of shape (markers, samples, ploidy) from counts of allele 1."""
    calls = np.empty((*counts.shape, ploidy), np.int8)
    # A few rows at a time, so that the temporaries stay in the processor's cache.
    for start in range(0, len(counts), 16):
        rows, target = counts[start : start + 16], calls[start : start + 16]
        copies = [((rows >= ploidy - copy).view(np.int8) | rows >> 7).view(np.uint8) for copy in range(ploidy)]
        if ploidy == 2:
            # Building each pair as one 16-bit word is several times faster than interleaving bytes.
            np.bitwise_or(copies[1].astype("<u2") << 8, copies[0], out=target.view("<u2")[:, :, 0])
        else:
            target[...] = np.stack(copies, axis=2).view(np.int8)
    return calls
