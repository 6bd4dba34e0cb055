"""The exact test of Hardy-Weinberg proportions (Wigginton, Cutler and Abecasis 2005)."""

from __future__ import annotations

import numpy as np

from elpgv_dist.arrays import Indices, Values
from elpgv_dist.engine.jit import kernel


def hardy_weinberg_p(counts: Indices) -> Values:
    """The two-sided p of each marker, as PLINK gives it without `midp`.

    Parameters
    ----------
    counts
        One row a marker: the diploid samples with 0, 1 and 2 copies of an allele.

    Examples
    --------
    >>> hardy_weinberg_p(np.array([[25, 50, 25], [2, 0, 1]])).round(3).tolist()
    [1.0, 0.2]
    """
    p: Values = _test_markers(np.ascontiguousarray(counts, np.int64))
    return p


@kernel
def _test_markers(counts: Indices) -> Values:
    p = np.ones(len(counts))
    for marker in range(len(counts)):
        hets = counts[marker, 1]
        rare = 2 * min(counts[marker, 0], counts[marker, 2]) + hets
        common = 2 * max(counts[marker, 0], counts[marker, 2]) + hets
        if rare > 1:
            p[marker] = _test(hets, rare, common)
    return p


@kernel
def _test(observed: int, rare: int, common: int) -> float:
    """Sum the chances of heterozygote counts, relative to the expected count's, until the terms vanish."""
    centre = rare * common // (rare + common)
    centre += (centre + rare) % 2
    chance, hets = 1.0, centre
    while hets != observed:
        step = 2 if observed > centre else -2
        chance *= _ratio(hets, step, rare, common)
        hets += step
        if chance < 1e-290:
            return 0.0
    # Counts that are exactly as likely as the observed one belong to the tail, whatever the rounding.
    limit = chance * (1 + 1e-9)
    total, tail = 1.0, 1.0 if limit >= 1 else 0.0
    for step in (-2, 2):
        term, hets = 1.0, centre
        while term > chance * 1e-17:
            term *= _ratio(hets, step, rare, common)
            hets += step
            total += term
            if term <= limit:
                tail += term
    return tail / total


@kernel
def _ratio(hets: int, step: int, rare: int, common: int) -> float:
    """The chance of `hets + step` heterozygotes over that of `hets`; 0 beyond the possible counts."""
    if step > 0:
        return (rare - hets) * (common - hets) / ((hets + 2) * (hets + 1))
    return hets * (hets - 1) / ((rare - hets + 2) * (common - hets + 2))
