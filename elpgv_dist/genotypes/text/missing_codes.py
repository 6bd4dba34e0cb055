"""Whether a number in a table behaves as a call or as a code for a missing one.

Each function takes some calls, of shape (markers, samples), with NaN for those known to be missing.
"""

from __future__ import annotations

import math

import numpy as np

from elpgv_dist.arrays import Array, Mask

_FEWEST = 10


def follows_frequency(calls: Array, top: int) -> bool:
    """Whether a value is commonest at markers whose other calls are high, as a count is and a missing code is not."""
    return _likeness(calls, top) > _chance(calls)


def two_is_code(calls: Array) -> bool:
    """Whether calls of 0, 1 and 2 behave as 0/1, with 2 for a missing one."""
    low, middle, high = ((calls == count).mean(axis=1) for count in range(3))
    if len(calls) < 30 or follows_frequency(calls, 2):
        return False
    # Few markers with both homozygotes are heterozygous in most samples, but many 0/1 markers are mostly 1.
    if np.mean((low > 0) & (high > 0) & (middle > 0.7)) > 0.1 and high.mean() < middle.mean() / 2:
        return True
    # Where heterozygotes are common, and more so at some markers, so are homozygotes at those.
    if calls.shape[1] < 30 or middle.mean() < max(0.1, high.mean()) or np.mean(high > 0) < 0.6:
        return False
    called = (low + middle) * calls.shape[1] >= _FEWEST
    shares, counts = middle[called] / (low + middle)[called], (low + middle)[called] * calls.shape[1]
    return bool(len(shares) >= 30 and shares.var() - np.mean(0.25 / counts) > 0.01 and _likeness(calls, 2) < 0.1)


def minus_one_is_call(calls: Array) -> bool:
    """Whether calls of -1, 0 and 1 are plainly centred counts, and not 0/1 with -1 for a missing one."""
    inbred = bool(np.sum(calls == -1) > 3 * np.sum(calls == 0))
    return follows_frequency(-calls, 1) or _balanced(calls, -1, 1) or (inbred and not two_is_code(1 - calls))


def could_be_centred(calls: Array, expected: bool | None) -> bool:
    """Whether calls from -1 to 2 may be -1/0/1, with 2 for a missing one or in a part of the table.

    If not, they are 0/1/2 with -1 for a missing one. `expected` is what the user or the training said.
    """
    if min(calls.shape) >= _FEWEST and any(_apart((calls == -1).any(axis), (calls == 2).any(axis)) for axis in (0, 1)):
        return True
    if _balanced(calls, -1, 1) != _balanced(calls, 0, 2):
        return _balanced(calls, -1, 1)
    as_low = _likeness(np.where(calls == 2, np.nan, -calls), 1)
    as_high = _likeness(np.where(calls == -1, np.nan, calls), 2)
    if calls.shape[1] >= _FEWEST and max(as_low, as_high) > _chance(calls) and as_low != as_high:
        return as_low > as_high
    low, zero, one, two = (np.mean(calls == value) for value in (-1, 0, 1, 2))
    if min(calls.shape) >= _FEWEST and zero > low and one < 0.05 * (low + zero):
        # Centred, that is many heterozygotes and one kind of homozygote, as only a backcross has.
        return _balanced(calls, -1, 0)
    if expected is not None:
        return bool(expected or low > max(zero, two))
    # Centred, 0 is the heterozygote, which is seldom much over half of the calls.
    return bool(zero < 1.5 * (low + one) and (low > two or min(low, one) > zero))


def _apart(first: Mask, second: Mask) -> bool:
    """Whether two marks never meet, though by chance they often would."""
    return bool(first.mean() * second.sum() > _FEWEST and not (first & second).any())


def _balanced(calls: Array, low: int, high: int) -> bool:
    """Whether two values are about as common as each other at every marker, as the homozygotes of a cross are."""
    first, second = ((calls == value).sum(axis=1) for value in (low, high))
    return bool(min(calls.shape) >= _FEWEST and np.abs(first - second).sum() < 0.2 * (first + second).sum())


def _chance(calls: Array) -> float:
    return max(0.3, 3 / math.sqrt(len(calls)))


def _likeness(calls: Array, top: int) -> float:
    """The correlation, over markers, of a value's share with the mean of the other calls; 1 if those never vary."""
    others = ~np.isnan(calls) & (calls != top)
    usable = others.any(axis=1)
    calls, others = calls[usable], others[usable]
    share, means = (calls == top).mean(axis=1), calls.mean(axis=1, where=others)
    if len(means) < _FEWEST or not share.std():
        return 0
    return float(np.corrcoef(share, means)[0, 1]) if means.std() else 1
