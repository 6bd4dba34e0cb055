"""Searches for the variance ratios that maximise the restricted likelihood."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.optimize import minimize_scalar

from elpgv_dist.methods.gblup.equations import Array
from elpgv_dist.methods.gblup.training import Training

MONTE_CARLO_ERROR = 0.003
MOST_PROBES = 4096
_SMALLEST, _LARGEST = 1e-6, 1e3
_MOST_ITERATIONS = 60


@dataclass(frozen=True, eq=False)
class Variances:
    """`ratios` are the variances, the genetic one first, over the `residual` variance."""

    ratios: Array
    residual: float
    h2_se: float | None = None
    monte_carlo_error: float | None = None
    converged: bool = True

    @classmethod
    def nil(cls, n_terms: int = 0) -> Variances:
        """Those of a response that does not vary."""
        return cls(np.zeros(1 + n_terms), 0.0)

    @property
    def h2(self) -> float:
        return float(_shares(self.ratios)[0])


def _shares(ratios: Array) -> Array:
    return ratios / (1 + ratios.sum())


def best_ratio(deviance: Callable[[float], float]) -> float:
    """The single ratio with the least deviance, by Brent's search on the scale of h2."""
    bounds = 0, _LARGEST / (1 + _LARGEST)
    h2 = minimize_scalar(lambda h2: deviance(h2 / (1 - h2)), bounds=bounds, options={"xatol": 2e-4}).x
    return float(h2 / (1 - h2))


def information(products: Array, freedom: int) -> Array:
    """The ratios' average information, with the residual variance profiled out.

    `products` is F'PF, where F holds V_k P y for each ratio, and then y (Gilmour, Thompson and Cullis 1995).
    """
    squares = products[-1, -1]
    return (products[:-1, :-1] - np.outer(products[:-1, -1], products[-1, :-1]) / squares) * freedom / (2 * squares)


def summarise(ratios: Array, products: Array, freedom: int, traces: Array | None = None) -> Variances:
    """Add h2's standard error and, given (ratios, probes) estimates of tr(P V_k), its Monte Carlo error."""
    total = 1 + ratios.sum()
    gradient = (np.eye(len(ratios))[0] - ratios[0] / total) / total
    free = (ratios > 2 * _SMALLEST) | (np.arange(len(ratios)) == 0)
    sensitivity = np.zeros(len(ratios))
    sensitivity[free] = _solve(information(products, freedom)[np.ix_(free, free)], gradient[free], ratios[free])
    error = float(np.sqrt(max(gradient @ sensitivity, 0)))
    known = 0 < error < 1
    noise = None
    if traces is not None and known:
        noise = float(np.std(sensitivity @ traces / 2, ddof=1) / np.sqrt(traces.shape[1]))
    return Variances(ratios, float(products[-1, -1] / freedom), error if known else None, noise)


def _solve(information: Array, right_side: Array, ratios: Array) -> Array:
    """Solve on the scale of the ratios, and leave out directions that the design can't tell apart."""
    size = ratios + 0.1
    values, vectors = np.linalg.eigh(information * np.outer(size, size))
    told = values > 1e-9 * max(values.max(initial=0), 1)
    return size * (vectors[:, told] @ (vectors[:, told].T @ (size * right_side) / values[told]))


@dataclass(frozen=True, eq=False)
class Quadrature:
    """The likelihood of one ratio, from the spectrum of G = Z'AZ or from Gauss rules that stand for it.

    Attributes
    ----------
    total
        y'Py at a ratio of zero.
    nodes, weights
        For any f, c'f(G)c is the sum of `weights * f(nodes)`, where c = Z'S'Py at a ratio of zero.
    probe_nodes, probe_weights
        (probes, nodes): the same for responses of unit variance and no genetics, whose mean gives tr(G f(G)).
    """

    total: float
    freedom: int
    nodes: Array
    weights: Array
    probe_nodes: Array
    probe_weights: Array

    def squares(self, ratio: float) -> float:
        """y'Py."""
        return max(self.total - ratio * float(np.sum(self.weights / (1 + ratio * self.nodes))), 1e-7 * self.total)

    def deviance(self, ratio: float) -> float:
        nodes = np.maximum(self.probe_nodes, 1e-12)
        log_determinant = np.sum(self.probe_weights * np.log1p(ratio * nodes) / nodes) / len(nodes)
        return float(log_determinant + self.freedom * np.log(self.squares(ratio)))

    def fit(self) -> Variances:
        ratio = best_ratio(self.deviance)
        shrink = 1 / (1 + ratio * self.nodes)
        first, second = self.weights @ shrink**2, self.weights @ (self.nodes * shrink**3)
        products = np.array([[second, first], [first, self.squares(ratio)]])
        traces = np.sum(self.probe_weights / (1 + ratio * self.probe_nodes), axis=1)
        return summarise(np.array([ratio]), products, self.freedom, traces[None] if len(traces) > 1 else None)


class MixedModel(Protocol):
    """One response's mixed model, which can be moved to any variance ratios."""

    def move_to(self, ratios: Array) -> tuple[Array, Array, Array]:
        """P y; K S'P y; and tr(P V_k) for each ratio."""

    def project(self, values: Array) -> Array:
        """P times (records, k), at the ratios last moved to."""


def climb(
    model: MixedModel, training: Training, y: Array, start: Array | None, tolerance: float
) -> tuple[Array, Array, bool]:
    """Average-information REML. Returns the ratios, at which the model is left, F'PF there, and if they converged."""
    n_ratios = 1 + len(training.terms)
    ratios = np.full(n_ratios, 1 / n_ratios) if start is None else start
    damping, last = 1.0, np.zeros(n_ratios)
    before = ratios, np.zeros(n_ratios)
    for iteration in range(1, _MOST_ITERATIONS + 1):
        projected, genetic, traces = model.move_to(ratios)
        others = (term.matrix @ (term.matrix.T @ projected) for term in training.terms)
        variates = np.column_stack([training.samples @ genetic, *others, y])
        products = variates.T @ np.column_stack([model.project(variates[:, :-1]), projected])
        products = (products + products.T) / 2
        score = (products[:-1, -1] * training.freedom / products[-1, -1] - traces) / 2
        curvature = information(products, training.freedom)
        if (np.abs(ratios - before[0]) <= 0.4 * ratios).all():
            curvature = _corrected(curvature, ratios - before[0], before[1] - score)
        before = ratios, score
        # From far above, Newton's step overshoots, and the way back up is slow: early steps fall only a little.
        target = _step(ratios, score, curvature, 3.0 ** min(iteration, 3))
        change = _shares(target) - _shares(ratios)
        if change @ last < -0.5 * (last @ last):
            damping /= 2
        converged = bool(damping * np.abs(change).max() < tolerance)
        if converged or iteration == _MOST_ITERATIONS:
            break
        ratios, last = ratios + damping * (target - ratios), change
    return ratios, products, converged


def _corrected(information: Array, step: Array, fall: Array) -> Array:
    """Match the information to the score's fall over a short step. Where the model fits badly, the two differ."""
    along = information @ step
    if (expected := step @ along) <= 0:
        return information
    return information + (np.clip(step @ fall / expected, 0.4, 2) - 1) * np.outer(along, along) / expected


def _step(ratios: Array, score: Array, information: Array, most_fall: float) -> Array:
    """Where a Newton step leads. A ratio that would go too far stops short, and the others allow for that."""
    low, high = np.maximum(ratios / most_fall, _SMALLEST), np.minimum(10 * ratios + 0.1, _LARGEST)
    step, free = np.zeros(len(ratios)), np.ones(len(ratios), bool)
    while free.any():
        pull = score[free] - information[np.ix_(free, ~free)] @ step[~free]
        step[free] = _solve(information[np.ix_(free, free)], pull, ratios[free])
        excess = np.where(free, np.maximum(step / (high - ratios + 1e-12), step / (low - ratios - 1e-12)), 0)
        if excess.max() <= 1:
            break
        worst = int(excess.argmax())
        step[worst], free[worst] = np.clip(step[worst], low[worst] - ratios[worst], high[worst] - ratios[worst]), False
    return np.clip(ratios + step, low, high)
