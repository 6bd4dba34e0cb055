"""Thin a run of markers by r2: with bit counts for hard calls, and with matrix products for dosages.

As in PLINK, r2 is the squared correlation of allele counts in the samples that have both calls.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Array, Floats, Indices, Mask
from elpgv_dist.engine.jit import kernel
from elpgv_dist.engine.vectors import popcount

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed

READ_CALLS = 2**22
_STRIP = 256
_HOMOZYGOUS, _TWO, _CALLED = range(3)


def thin(packed: Packed, markers: Indices, rows: Indices, ends: Indices, merit: Array, r2: float) -> Mask:
    """Visit markers by falling `merit`; each one still there removes its neighbours whose r2 with it is above `r2`.

    The neighbours after marker i of `markers` run up to, and not including, `ends[i]`. Returns who is left.
    """
    order = np.argsort(-merit, kind="stable")
    if not packed.dosages:
        starts = np.searchsorted(ends, np.arange(len(ends)), side="right")
        kept: Mask = _thin_bits(_bit_planes(packed, markers, rows), len(rows), order, starts, ends, r2)
        return kept
    linked = _linked_dosages(packed, markers, rows, ends, r2)
    kept = np.ones(len(markers), bool)
    for marker in order:
        if kept[marker]:
            kept &= ~linked[marker]
    return kept


def _calls(packed: Packed, markers: Indices, rows: Indices) -> Iterator[Array]:
    """Raw calls (markers, samples), for a multiple of 64 samples at a time."""
    step = max(1, READ_CALLS // len(markers) // 64) * 64
    for start in range(0, len(rows), step):
        yield packed.raw(markers, rows[start : start + step])


def _bit_planes(packed: Packed, markers: Indices, rows: Indices) -> NDArray[np.uint64]:
    """Three bits a call, (markers, 3, words): it is 0 or 2; it is 2; it is not missing."""
    planes = np.zeros((len(markers), 3, -(-len(rows) // 64) * 8), np.uint8)
    start = 0
    for calls in _calls(packed, markers, rows):
        two = np.packbits(calls == 2, axis=1)
        part = planes[:, :, start : start + two.shape[1]]
        part[:, _HOMOZYGOUS] = two | np.packbits(calls == 0, axis=1)
        part[:, _TWO] = two
        part[:, _CALLED] = np.packbits(calls >= 0, axis=1)
        start += two.shape[1]
    return planes.view(np.uint64)


@kernel
def _thin_bits(
    planes: NDArray[np.uint64], n_samples: int, order: Indices, starts: Indices, ends: Indices, r2: float
) -> Mask:
    own = np.empty((len(planes), 3), np.int64)
    for i in range(len(planes)):
        own[i, 0], own[i, 1], own[i, 2] = _sums(planes, i, i)
    kept = np.ones(len(planes), np.bool_)
    visited = np.zeros(len(planes), np.bool_)
    for i in order:
        visited[i] = True
        if not kept[i]:
            continue
        for j in range(starts[i], ends[i]):
            if visited[j] or not kept[j]:
                continue
            n, x, xx = (own[i, 0], own[i, 1], own[i, 2]) if own[j, 0] == n_samples else _sums(planes, i, j)
            _, y, yy = (own[j, 0], own[j, 1], own[j, 2]) if own[i, 0] == n_samples else _sums(planes, j, i)
            covariance = float(n * _product(planes, i, j) - x * y)
            kept[j] = covariance**2 <= r2 * float(n * xx - x * x) * float(n * yy - y * y)
    return kept


@kernel
def _sums(planes: NDArray[np.uint64], i: int, j: int) -> tuple[int, int, int]:
    """The count, sum and sum of squares of marker i, coded -1, 0, 1, where marker j is called too."""
    called = twos = squares = 0
    for word in range(planes.shape[2]):
        mask = planes[j, _CALLED, word]
        called += popcount(planes[i, _CALLED, word] & mask)
        twos += popcount(planes[i, _TWO, word] & mask)
        squares += popcount(planes[i, _HOMOZYGOUS, word] & mask)
    return called, 2 * twos - squares, squares


@kernel
def _product(planes: NDArray[np.uint64], i: int, j: int) -> int:
    """The sum of products of two markers, coded -1, 0, 1."""
    both = opposite = 0
    for word in range(planes.shape[2]):
        homozygous = planes[i, _HOMOZYGOUS, word] & planes[j, _HOMOZYGOUS, word]
        both += popcount(homozygous)
        opposite += popcount(homozygous & (planes[i, _TWO, word] ^ planes[j, _TWO, word]))
    return both - 2 * opposite


def _linked_dosages(packed: Packed, markers: Indices, rows: Indices, ends: Indices, r2: float) -> Mask:
    """A symmetric (markers, markers) mask of the neighbours whose r2 is above the threshold."""
    linked = np.zeros((len(markers), len(markers)), bool)
    for start in range(0, len(markers), _STRIP):
        left = np.arange(start, min(start + _STRIP, len(markers)))
        right = np.arange(start, ends[left[-1]])
        sums = np.zeros((6, len(left), len(right)))
        means = packed.means[markers[right], None].astype(np.float32)
        for calls in _calls(packed, markers[right], rows):
            for total, part in zip(sums, _pair_sums(calls - means, len(left)), strict=True):
                total += part
        n, x, xx, y, yy, xy = sums
        spread_x, spread_y = n * xx - x * x, n * yy - y * y
        # A marker can be constant where the other is called, and its spread is then only rounding error.
        varies = (spread_x > 1e-5 * n * xx) & (spread_y > 1e-5 * n * yy)
        high = varies & ((n * xy - x * y) ** 2 > r2 * spread_x * spread_y)
        high &= (right > left[:, None]) & (right < ends[left, None])
        linked[start : left[-1] + 1, start : right[-1] + 1] = high
    return linked | linked.T


def _pair_sums(calls: Floats, n_left: int) -> tuple[Any, ...]:
    """The count, and the sums of x, x2, y, y2 and xy, for x among the first `n_left` markers and y among all."""
    missing = np.isnan(calls)
    values = np.where(missing, np.float32(0), calls)
    squares = values * values
    products = values[:n_left] @ values.T
    if not missing.any():
        y, yy = values.sum(axis=1), squares.sum(axis=1)
        return calls.shape[1], y[:n_left, None], yy[:n_left, None], y, yy, products
    called = (~missing).astype(np.float32)
    of_left = [array[:n_left] @ called.T for array in (called, values, squares)]
    return *of_left, called[:n_left] @ values.T, called[:n_left] @ squares.T, products
