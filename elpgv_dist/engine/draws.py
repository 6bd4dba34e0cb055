"""Random draws across SIMD lanes, with no state.

Each lane has a key, and a draw is a function of that key and of a counter: the sweep, what the draw is for, and
which marker or sample it belongs to. So a chain's draws do not depend on its lane, its batch or its worker, and a
sweep can be repeated after a failure. The generator is Threefry-4x32 with 13 rounds (Salmon et al. 2011).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.engine.jit import inline
from elpgv_dist.engine.vectors import Lanes, Vec, every, full, load, reinterpret, sqrt, to_float, where
from elpgv_dist.runtime.fingerprints import fingerprint

_LOG_2 = 0.6931471805599453
_ROOT_HALF_BITS = 0x3F3504F3
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float's low bits
_EXP_LIMIT = 40.0


class Stream(NamedTuple):
    """The draws of one sweep. `keys` is (2, lanes)."""

    keys: NDArray[np.uint32]
    sweep: int


def keys_of(names: Sequence[object]) -> NDArray[np.uint32]:
    """One key a lane, from whatever names its chain."""
    words = [np.frombuffer(bytes.fromhex(fingerprint(name))[:8], "<u4") for name in names]
    return np.ascontiguousarray(np.transpose(words), np.uint32)


@inline
def _mix(a: Vec, b: Vec, turn: int) -> tuple[Vec, Vec]:
    a = a + b
    return a, ((b << turn) | (b >> (32 - turn))) ^ a


@inline
def _two_rounds(x: tuple[Vec, Vec, Vec, Vec], r0: int, r1: int, r2: int, r3: int) -> tuple[Vec, Vec, Vec, Vec]:
    (a, b), (c, d) = _mix(x[0], x[1], r0), _mix(x[2], x[3], r1)
    (a, d), (c, b) = _mix(a, d, r2), _mix(c, b, r3)
    return a, b, c, d


@inline
def words(stream: Stream, purpose: int, index: int, attempt: int, lanes: Lanes) -> tuple[Vec, Vec, Vec, Vec]:
    """Four random words a lane. The upper half of Threefry's key is zero."""
    k0, k1 = load(stream.keys, 0, lanes), load(stream.keys, 1, lanes)
    parity = k0 ^ k1 ^ 0x1BD11BDA
    x = k0 + index, k1 + stream.sweep, full(purpose, lanes), full(attempt, lanes)
    a, b, c, d = _two_rounds(_two_rounds(x, 10, 26, 11, 21), 13, 27, 23, 5)
    a, b, c, d = _two_rounds(_two_rounds((a + k1, b, c, d + parity + 1), 6, 20, 17, 11), 25, 10, 18, 20)
    a, b, c, d = _two_rounds(_two_rounds((a, b, c + parity, d + k0 + 2), 10, 26, 11, 21), 13, 27, 23, 5)
    (a, b), (c, d) = _mix(a, b + parity, 6), _mix(c + k0, d + k1 + 3, 20)
    return a, b, c, d


@inline
def larger(a: Vec, b: Vec) -> Vec:
    return where(a > b, a, b)


@inline
def magnitude(x: Vec) -> Vec:
    return reinterpret(reinterpret(x) & 0x7FFFFFFF)


@inline
def log(x: Vec) -> Vec:
    """The logarithm of positive numbers, from the series of atanh on a mantissa near 1."""
    bits = reinterpret(x) + (0x3F800000 - _ROOT_HALF_BITS)
    mantissa = reinterpret((bits & 0x7FFFFF) + _ROOT_HALF_BITS)
    s = (mantissa - 1) / (mantissa + 1)
    t = s * s
    return to_float((bits >> 23) - 127) * _LOG_2 + s * (2 + t * (2 / 3 + t * (2 / 5 + t * (2 / 7))))


@inline
def exp(x: Vec) -> Vec:
    """The exponential, clipped to e ** ±40 so that no product of ours overflows or turns subnormal."""
    x = larger(where(x < _EXP_LIMIT, x, _EXP_LIMIT), -_EXP_LIMIT)
    shifted = x * (1 / _LOG_2) + _ROUNDER
    r = x - (shifted - _ROUNDER) * _LOG_2
    t = r * r
    series = (1 + r) + t * ((1 / 2 + r * (1 / 6)) + t * (1 / 24 + r * (1 / 120) + t * (1 / 720)))
    return reinterpret(reinterpret(series) + (reinterpret(shifted) << 23))


@inline
def uniform(word: Vec) -> Vec:
    """Strictly between 0 and 1."""
    return to_float(word >> 9) * 2.0**-23 + 2.0**-24


@inline
def normal(first: Vec, second: Vec) -> Vec:
    """Box and Muller's transform; half a turn of the sine has the distribution of a whole one."""
    x = to_float(second) * (np.pi * 2.0**-32)
    t = x * x
    sine = x * (1 + t * (-1 / 6 + t * (1 / 120 + t * (-1 / 5040 + t * (1 / 362880 - t * (1 / 39916800))))))
    return sine * sqrt(-2 * log(uniform(first)))


@inline
def gamma(shape: Vec, stream: Stream, purpose: int, index: int, lanes: Lanes) -> Vec:
    """Gamma draws of rate 1 and shape 1 or more (Marsaglia and Tsang 2000). A lane keeps its first success."""
    d = shape - 1 / 3
    c = (1 / 3) / sqrt(d)
    result = full(0.0, lanes)
    for attempt in range(64):
        first, second, third, _ = words(stream, purpose, index, attempt, lanes)
        w = c * normal(first, second)
        # Their bound is 3 d times what log(1 + w) has beyond its third term; float32 needs the series for small w.
        series = w * w * w * w * (-1 / 4 + w * (1 / 5 + w * (-1 / 6 + w * (1 / 7))))
        direct = log(larger(1 + w, 1e-30)) - w * (1 + w * (-1 / 2 + w * (1 / 3)))
        accepted = (w > -1) & (log(uniform(third)) < 3 * d * where(magnitude(w) < 0.125, series, direct))
        result = where(accepted & (result == 0), d * (1 + w) * (1 + w) * (1 + w), result)
        if every(result > 0):
            break
    return result


@inline
def normal_above(bound: Vec, stream: Stream, purpose: int, index: int, lanes: Lanes) -> Vec:
    """How far above `bound` a standard normal lies, given that it is above it.

    Far to the left, plain normals are tried; elsewhere, Robert's (1995) exponential. Both succeed two times in three.
    """
    rate = 0.5 * (bound + sqrt(bound * bound + 4))
    excess = full(0.0, lanes)
    for attempt in range(64):
        first, second, third, _ = words(stream, purpose, index, attempt, lanes)
        step = (0 - log(uniform(first))) / rate
        miss = bound + step - rate
        tail = where(log(uniform(third)) < -0.5 * miss * miss, step, 0)
        tried = where(bound < -0.47, larger(normal(first, second) - bound, 0), tail)
        excess = where(excess > 0, excess, tried)
        if every(excess > 0):
            break
    return excess
