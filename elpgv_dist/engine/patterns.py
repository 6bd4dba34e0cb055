"""Z'E and Z B on hard calls, by pattern tables.

A byte holds one sample's calls at a *group* of four markers, two bits each, lowest first: the count, or 3 for a
missing call. For Z B, a table lists what each byte value contributes, and a sample adds the row that its byte
selects. For Z'E, a sample's residuals are added to the bucket that its byte selects, and the buckets are then
folded into four sums. Either way a byte costs one vector addition, whatever the markers. Groups go in *bundles*, so
that a residual is fetched once for several bytes, and additions to one bucket need not wait for each other.

`calls` is (groups, samples). `values[marker, code]` is the centred genotype, with zeros to fill the last bundle.
A group that is `complete` has no missing call, and touches only 81 of its 256 rows.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Floats, Mask
from elpgv_dist.engine.jit import inline, lean_kernel
from elpgv_dist.engine.vectors import Lanes, Vec, aligned, full, load, store, to_float, total, where

GROUP = 4
_GROUPS = 4
BUNDLE = _GROUPS * GROUP
MISSING = 3
# The rows in use fall on some cache sets only. Tables that start at odd distances spread over the rest.
_STRIDE = 256 + 11
_BUCKETS = _GROUPS * _STRIDE
# More rows spread the cost of building and folding the tables, until their residuals no longer stay in the cache.
_ROWS_IN_CACHE = 8192
_ACROSS = (True,) * 16
_ALONE = (True,)


class Patterns(NamedTuple):
    """Hard calls as the kernels take them."""

    calls: NDArray[np.uint8]
    values: Floats
    complete: Mask


def new_tables(width: int) -> Floats:
    """Room for a bundle's tables and its buckets, which are zero between uses."""
    return aligned(3 * _BUCKETS, width)


@inline
def _tabulate(values: Floats, effects: Floats, tables: Floats, start: int, codes: int, lanes: Lanes) -> None:
    b0, b1, b2, b3 = load(effects, 0, lanes), load(effects, 1, lanes), load(effects, 2, lanes), load(effects, 3, lanes)
    for c3 in range(codes):
        sum3 = b3 * values[3, c3]
        for c2 in range(codes):
            sum2 = sum3 + b2 * values[2, c2]
            for c1 in range(codes):
                sum1 = sum2 + b1 * values[1, c1]
                for c0 in range(codes):
                    store(tables, start + 64 * c3 + 16 * c2 + 4 * c1 + c0, sum1 + b0 * values[0, c0])


@inline
def _fold(values: Floats, tables: Floats, start: int, sums: Floats, codes: int, lanes: Lanes) -> None:
    zero = full(0.0, lanes)
    r0, r1, r2, r3 = load(sums, 0, lanes), load(sums, 1, lanes), load(sums, 2, lanes), load(sums, 3, lanes)
    for c3 in range(codes):
        sum3 = zero
        for c2 in range(codes):
            sum2 = part0 = zero
            for c1 in range(codes):
                sum1 = part = zero
                for c0 in range(codes):
                    row = start + 64 * c3 + 16 * c2 + 4 * c1 + c0
                    bucket = load(tables, row, lanes)
                    store(tables, row, zero)
                    sum1 += bucket
                    part += bucket * values[0, c0]
                part0 += part
                r1 += sum1 * values[1, c1]
                sum2 += sum1
            r0 += part0
            r2 += sum2 * values[2, c2]
            sum3 += sum2
        r3 += sum3 * values[3, c3]
    store(sums, 0, r0)
    store(sums, 1, r1)
    store(sums, 2, r2)
    store(sums, 3, r3)


@lean_kernel
def tabulate(z: Patterns, bundle: int, effects: Floats, tables: Floats, lanes: Lanes) -> None:
    """Fill the tables with what a bundle's `effects` add to a sample, for every byte value."""
    for part in range(_GROUPS):
        group = _GROUPS * bundle + part
        values, own = z.values[GROUP * group :], effects[GROUP * part :]
        if z.complete[group]:
            _tabulate(values, own, tables, part * _STRIDE, 3, lanes)
        else:
            _tabulate(values, own, tables, part * _STRIDE, 4, lanes)


@lean_kernel
def fold(z: Patterns, bundle: int, tables: Floats, sums: Floats, lanes: Lanes) -> None:
    """Empty the buckets, adding their share of Z'E to a bundle's `sums`."""
    for part in range(_GROUPS):
        group = _GROUPS * bundle + part
        values, own = z.values[GROUP * group :], sums[GROUP * part :]
        for start in range(_BUCKETS + part * _STRIDE, 3 * _BUCKETS, _BUCKETS):
            if z.complete[group]:
                _fold(values, tables, start, own, 3, lanes)
            else:
                _fold(values, tables, start, own, 4, lanes)


@inline
def _line(calls: NDArray[np.uint8], bundle: int, part: int) -> np.uintp:
    """The row of `calls` for a group. The last row stands in for those past the end, whose values are zero."""
    return np.uintp(min(_GROUPS * bundle + part, len(calls) - 1))


@inline
def _look_up(calls: NDArray[np.uint8], bundle: int, i: int, tables: Floats, lanes: Lanes) -> Vec:
    sums = load(tables, calls[_line(calls, bundle, 0), i], lanes)
    for part in range(1, _GROUPS):
        sums += load(tables, part * _STRIDE + calls[_line(calls, bundle, part), i], lanes)
    return sums


@inline
def _drop(calls: NDArray[np.uint8], bundle: int, i: int, residual: Vec, tables: Floats, lanes: Lanes) -> None:
    """Odd and even samples have their own buckets, since neighbours often share a byte and would wait in line."""
    for part in range(_GROUPS):
        bucket = _BUCKETS + _BUCKETS * (np.intp(i) & 1) + part * _STRIDE + calls[_line(calls, bundle, part), i]
        store(tables, bucket, load(tables, bucket, lanes) + residual)


@lean_kernel
def add_product(z: Patterns, effects: Floats, out: Floats, tables: Floats, lanes: Lanes) -> None:
    """out += Z effects."""
    for start in range(0, len(out), _ROWS_IN_CACHE):
        for bundle in range(len(z.values) // BUNDLE):
            tabulate(z, bundle, effects[BUNDLE * bundle :], tables, lanes)
            for i in range(np.uintp(start), np.uintp(min(start + _ROWS_IN_CACHE, len(out)))):
                store(out, i, load(out, i, lanes) + _look_up(z.calls, bundle, i, tables, lanes))


@lean_kernel
def add_projection(z: Patterns, residuals: Floats, out: Floats, tables: Floats, lanes: Lanes) -> None:
    """out += Z' residuals."""
    for start in range(0, len(residuals), _ROWS_IN_CACHE):
        for bundle in range(len(z.values) // BUNDLE):
            for i in range(np.uintp(start), np.uintp(min(start + _ROWS_IN_CACHE, len(residuals)))):
                _drop(z.calls, bundle, i, load(residuals, i, lanes), tables, lanes)
            fold(z, bundle, tables, out[BUNDLE * bundle :], lanes)


@inline
def _counts(byte: Vec, marker: int, values: Floats, complete: bool) -> Vec:
    """A marker's counts times 4 ** marker, which saves a shift. A missing call takes the mean."""
    mask = MISSING << 2 * marker
    bits = byte & mask
    if complete:
        return to_float(bits)
    return where(bits == mask, (values[marker, MISSING] - values[marker, 0]) * np.float32(4**marker), to_float(bits))


@inline
def _add_group(
    calls: NDArray[np.uint8], v: Floats, b: Floats, e: Floats, span: range, complete: bool, w: Lanes
) -> None:
    offset = full(v[0, 0] * b[0, 0] + v[1, 0] * b[1, 0] + v[2, 0] * b[2, 0] + v[3, 0] * b[3, 0], w)
    b0, b1, b2, b3 = full(b[0, 0], w), full(b[1, 0] / 4, w), full(b[2, 0] / 16, w), full(b[3, 0] / 64, w)
    for i in span:
        byte = load(calls, i, w)
        change = offset + b0 * _counts(byte, 0, v, complete) + b1 * _counts(byte, 1, v, complete)
        change = change + b2 * _counts(byte, 2, v, complete) + b3 * _counts(byte, 3, v, complete)
        store(e, i, load(e, i, w) + change)


@inline
def _dot_group(
    calls: NDArray[np.uint8], v: Floats, e: Floats, r: Floats, span: range, complete: bool, w: Lanes
) -> None:
    plain = r0 = r1 = r2 = r3 = full(0.0, w)
    for i in span:
        byte, residual = load(calls, i, w), load(e, i, w)
        plain += residual
        r0 += residual * _counts(byte, 0, v, complete)
        r1 += residual * _counts(byte, 1, v, complete)
        r2 += residual * _counts(byte, 2, v, complete)
        r3 += residual * _counts(byte, 3, v, complete)
    for marker, scaled in enumerate((total(r0), total(r1), total(r2), total(r3))):
        r[marker, 0] += scaled / np.float32(1 << 2 * marker) + v[marker, 0] * total(plain)


@lean_kernel
def _exchange_alone(z: Patterns, done: int, change: Floats, bundle: int, residuals: Floats, sums: Floats) -> None:
    """`exchange` for one chain. Tables would waste the lanes, so here they hold samples."""
    whole = len(residuals) // len(_ACROSS)
    vectors, rest = range(whole), range(whole * len(_ACROSS), len(residuals))
    for part in range(_GROUPS):
        group, own = _GROUPS * done + part, change[GROUP * part :]
        calls, values = z.calls[min(group, len(z.calls) - 1)], z.values[GROUP * group :]
        if own[0, 0] == 0 and own[1, 0] == 0 and own[2, 0] == 0 and own[3, 0] == 0:
            continue
        if z.complete[group]:
            _add_group(calls, values, own, residuals, vectors, True, _ACROSS)
        else:
            _add_group(calls, values, own, residuals, vectors, False, _ACROSS)
        _add_group(calls, values, own, residuals, rest, False, _ALONE)
    for part in range(_GROUPS):
        group, own = _GROUPS * bundle + part, sums[GROUP * part :]
        calls, values = z.calls[min(group, len(z.calls) - 1)], z.values[GROUP * group :]
        if z.complete[group]:
            _dot_group(calls, values, residuals, own, vectors, True, _ACROSS)
        else:
            _dot_group(calls, values, residuals, own, vectors, False, _ACROSS)
        _dot_group(calls, values, residuals, own, rest, False, _ALONE)


@lean_kernel
def exchange(
    z: Patterns, done: int, change: Floats, bundle: int, residuals: Floats, sums: Floats, tables: Floats, lanes: Lanes
) -> None:
    """In one pass over the samples: residuals += Z[done] change, then sums = Z[bundle]' residuals."""
    for marker in range(BUNDLE):
        store(sums, marker, full(0.0, lanes))
    if len(lanes) == 1:
        _exchange_alone(z, done, change, bundle, residuals, sums)
        return
    tabulate(z, done, change, tables, lanes)
    for i in range(np.uintp(len(residuals))):
        residual = load(residuals, i, lanes) + _look_up(z.calls, done, i, tables, lanes)
        store(residuals, i, residual)
        _drop(z.calls, bundle, i, residual, tables, lanes)
    fold(z, bundle, tables, sums, lanes)
