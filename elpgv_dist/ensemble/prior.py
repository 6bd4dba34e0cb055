"""A prior on the shares of the members that are not additive, which steadies them in small training sets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.ensemble.depso import Array

SHARE_SD = 0.25
# Together, the additive members are expected to get as much as so many of the others.
ADDITIVE_PARTS = 2


@dataclass(frozen=True, eq=False)
class SharePrior:
    """A factor on a fitness that is 0 by chance, such as r. It is 1 at the expected shares, and less away from them.

    With n samples, dividing r by sqrt(1 + x) costs x n r² / (2 (1 - r²)) in log likelihood. `strength` makes that the
    cost of a normal prior, so the factor fades as samples or accuracy grow.

    Attributes
    ----------
    departures, totals
        For weights w, `departures @ w / (totals @ w)` is how far each share is from the expected one.
    """

    departures: Array
    totals: Array
    strength: float

    @classmethod
    def of(cls, shares: Array, unlike: NDArray[np.bool_], samples: int, r: float) -> SharePrior | None:
        """The prior for members whose best weighted sum reaches `r`; None if all are additive.

        `shares` (methods, members) turns the members' weights into the methods', and `unlike` marks the methods that
        are not additive. Identical methods are one member.
        """
        totals, chosen = shares.sum(axis=0), shares[unlike].any(axis=0)
        if not chosen.any():
            return None
        expected = 1 / (chosen.sum() + (0 if chosen.all() else ADDITIVE_PARTS))
        departures = (np.eye(len(totals))[chosen] - expected) * totals
        return cls(departures, totals, max(1 - r**2, 0) / (samples * r**2 * SHARE_SD**2))

    def __call__(self, weights: Array) -> Array:
        """The factor for each column of (members, sets) weights."""
        departures = self.departures @ weights / np.maximum(self.totals @ weights, 1e-100)
        return 1 / np.sqrt(1 + self.strength * np.einsum("ij,ij->j", departures, departures))
