"""The fitness of many sets of weights at once. Weights have the methods on their first axis."""

from __future__ import annotations

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from elpgv_dist.arrays import Array, Mask
from elpgv_dist.evaluation.metrics import auc, r, slope, varies
from elpgv_dist.families.binary import fit_probit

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


@dataclass(frozen=True, eq=False)
class Moments:
    """The fitness `w'signal / sqrt(w' covariance w)`, whose cost is free of the number of samples."""

    signal: Array
    covariance: Array
    prior: SharePrior | None = None

    @classmethod
    def pearson(cls, predictions: Array, target: Array) -> Moments:
        """The correlation of the weighted sum with the target (Gu et al., equation 3)."""
        deviations = target - target.mean()
        return cls(deviations @ predictions / (len(target) * target.std()), _covariance(predictions))

    @classmethod
    def binormal(cls, predictions: Array, target: Array) -> Moments:
        """The normal quantile of the AUC, if scores are normal within the cases and within the controls."""
        cases, controls = predictions[target > 0.5], predictions[target <= 0.5]
        return cls(cases.mean(axis=0) - controls.mean(axis=0), _covariance(cases) + _covariance(controls))

    def __call__(self, weights: Array) -> Array:
        flat = weights.reshape(len(weights), -1)
        variances = np.einsum("ij,ij->j", self.covariance @ flat, flat)
        return _with_prior(self.signal @ flat / np.sqrt(np.maximum(variances, 1e-100)), weights, self.prior)


@dataclass(frozen=True, eq=False)
class RankAuc:
    """The normal quantile of the exact AUC, which costs a sort of the samples for each set of weights."""

    predictions: Array
    target: Array
    prior: SharePrior | None = None

    def sample(self, limit: int, random: np.random.Generator) -> RankAuc:
        """The same on at most `limit` cases and `limit` controls."""
        is_case = self.target > 0.5
        rows = np.concatenate([random.permutation(np.flatnonzero(side))[:limit] for side in (is_case, ~is_case)])
        return replace(self, predictions=self.predictions[rows], target=self.target[rows])

    def __call__(self, weights: Array) -> Array:
        scores = weights.reshape(len(weights), -1).T @ self.predictions.T
        areas = np.clip([auc(each, self.target) for each in scores], 1e-9, 1 - 1e-9)
        return _with_prior(np.array([NormalDist().inv_cdf(area) for area in areas]), weights, self.prior)


def _with_prior(fitness: Array, weights: Array, prior: SharePrior | None) -> Array:
    if prior is not None:
        fitness = prior.posterior(fitness, weights.reshape(len(weights), -1))
    return fitness.reshape(weights.shape[1:])


def _covariance(predictions: Array) -> Array:
    deviations = predictions - predictions.mean(axis=0)
    return deviations.T @ deviations / len(deviations)


class Correlation:
    """Weights that maximise Pearson's r with what the covariates leave of the target."""

    exact: ClassVar[type[RankAuc] | None] = None
    moments, score = Moments.pearson, staticmethod(r)

    def __init__(self, target: Array, offset: Array | None) -> None:
        self.target, self.offset = np.asarray(target, np.float64) - (0 if offset is None else offset), offset
        self.case_share: float | None = None

    def beyond_offset(self, members: Array) -> Array:
        """The (samples, members) predictions that the fitness is taken of."""
        return members

    def slope(self, ensemble: Array) -> float:
        """The factor that gives an ensemble a slope of 1."""
        return slope(ensemble, self.target)


class Auc(Correlation):
    """Weights that maximise the AUC of what the members add to the covariates: binormal at first, and then `exact`."""

    exact = RankAuc
    moments, score = Moments.binormal, staticmethod(auc)

    def __init__(self, target: Array, offset: Array | None) -> None:
        self.target, self.offset = (target > 0.5).astype(np.float64), offset
        self.case_share = float(self.target.mean()) if len(target) else None

    def beyond_offset(self, members: Array) -> Array:
        if self.offset is None or not members.size or not varies(self.offset):
            return members
        return members - np.outer(self.offset, [slope(self.offset, member) for member in members.T])

    def slope(self, ensemble: Array) -> float:
        return fit_probit(ensemble, self.target, self.offset).slope


OBJECTIVES = {"r": Correlation, "auc": Auc}
