"""A prior on the shares of erratic members, whose luck in a few inner folds would otherwise decide the weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elpgv_dist.arrays import Array, Mask

# Heavy tails let a member that is far ahead, as boosting is under dominance, take all the weight.
DF = 4


@dataclass(frozen=True, eq=False)
class SharePrior:
    """Each erratic member's share is Student's t, with the mean and spread that it has if all weightings are as likely.

    Attributes
    ----------
    departures, totals
        For weights w, `departures @ w / (totals @ w)` is how many such spreads each is from an equal share.
    case_share
        That of a binary trait; None for any other.
    """

    departures: Array
    totals: Array
    samples: int
    case_share: float | None

    @classmethod
    def of(cls, shares: Array, erratic: Mask, samples: int, case_share: float | None) -> SharePrior | None:
        """None if the prior would change nothing.

        `shares` (methods, members) turns the members' weights into the methods', and `erratic` marks methods.
        """
        totals, chosen = shares.sum(axis=0), shares[erratic].any(axis=0)
        count = len(totals)
        if count < 2 or not chosen.any():
            return None
        spread = np.sqrt((count - 1) / (count + 1)) / count  # of one part of a flat Dirichlet
        departures = (np.eye(count)[chosen] - 1 / count) * totals / spread
        return cls(departures, totals, samples, case_share)

    def posterior(self, fitness: Array, weights: Array) -> Array:
        """Twice the log posterior a sample, of (members, sets) weights with this r, or this normal quantile of AUC."""
        if self.case_share is None:
            likelihood = -np.log1p(-np.minimum(fitness**2, 1 - 1e-12))
        else:
            # The same -log(1 - r²), for the point-biserial r of normal scores.
            likelihood = np.log1p(2 * self.case_share * (1 - self.case_share) * fitness**2)
        departures = self.departures @ weights / np.maximum(self.totals @ weights, 1e-100)
        penalty = (DF + 1) * np.log1p(departures**2 / DF).sum(axis=0)
        return np.sign(fitness) * likelihood - penalty / self.samples
