"""Milton's cumulative scores: for every N at once, the score of the top N markers and the ensemble of scores 1 to N.

Score N is the sum of the first N genotypes, each times its `weight`: +1 or -1 to count trait-raising alleles, or its
effect. Model N regresses the trait on score N, and ensemble N is the mean of models 1 to N.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from elpgv_dist.arrays import Floats, Indices, Values
from elpgv_dist.engine.jit import kernel


class Piece(NamedTuple):
    """Some samples: `z[lines[j]]` holds their genotypes at the j-th best marker."""

    z: Floats
    lines: Indices
    values: Values
    precision: Values


def fit_slopes(training: Iterable[Piece], weights: Values) -> Values:
    """The slope of the trait on each score."""
    covariance, variance, _ = _moments(training, weights, None)
    return np.divide(covariance, variance, out=np.zeros_like(variance), where=variance > 0)


def accuracy(held_out: Iterable[Piece], weights: Values, slopes: Values, *, ensemble: bool) -> Values:
    """The correlation of the trait with each model's or each ensemble's predictions; 0 where either is constant."""
    covariance, variance, trait_variance = _moments(held_out, weights, slopes if ensemble else None)
    spread = np.sqrt(variance * trait_variance)
    r = np.divide(covariance, spread, out=np.zeros_like(spread), where=spread > 0)
    return r if ensemble else r * np.sign(slopes)


def marker_effects(weights: Values, slopes: Values, *, ensemble: bool) -> Values:
    """The last model, or the ensemble of all, as one effect a marker.

    >>> marker_effects(np.array([1.0, -1.0]), np.array([4.0, 2.0]), ensemble=True)
    array([ 3., -1.])
    """
    return weights * (np.cumsum(slopes[::-1])[::-1] / len(slopes) if ensemble else slopes[-1:])


def _moments(pieces: Iterable[Piece], weights: Values, slopes: Values | None) -> tuple[Values, Values, float]:
    """Each predictor's covariance with the trait and its variance, and the trait's variance."""
    sums, trait = np.zeros((3, len(weights))), np.zeros(3)
    for piece in pieces:
        weighted = piece.precision * piece.values
        trait += piece.precision.sum(), weighted.sum(), weighted @ piece.values
        _add_sums(piece.z, piece.lines, weights, slopes, piece.precision, weighted, sums)
    (mean, square, product), (_, trait_mean, trait_square) = sums / trait[0], trait / trait[0]
    return product - mean * trait_mean, _variance(mean, square), float(_variance(trait_mean, trait_square))


def _variance(mean: Values, square: Values) -> Values:
    variance = square - mean**2
    return np.where(variance > 1e-11 * square, variance, 0)


@kernel(fastmath={"reassoc", "contract"})
def _add_sums(
    z: Floats,
    lines: Indices,
    weights: Values,
    slopes: Values | None,
    precision: Values,
    weighted_values: Values,
    sums: Values,
) -> None:
    """Add the weighted sums of x, x squared and x times the trait. x is a score or, with `slopes`, an ensemble."""
    scores, totals = np.zeros(len(precision)), np.zeros(len(precision))
    for j in range(len(weights)):
        calls, weight = z[lines[j]], weights[j]
        slope = 0.0 if slopes is None else slopes[j]
        first = square = product = 0.0
        for i in range(len(precision)):
            x = scores[i] + weight * calls[i]
            scores[i] = x
            if slopes is not None:
                x = totals[i] + slope * x
                totals[i] = x
            first += precision[i] * x
            square += precision[i] * x * x
            product += weighted_values[i] * x
        sums[0, j] += first
        sums[1, j] += square
        sums[2, j] += product
