"""Searches for the variance ratios that maximise the restricted likelihood."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.optimize import minimize_scalar

from elpgv_dist.arrays import Array
from elpgv_dist.columns import Adjusted
from elpgv_dist.mixed.model import GENETIC, RESIDUAL, MixedModel, Ratios

MONTE_CARLO_ERROR = 0.003
MOST_PROBES = 4096
_SMALLEST, _LARGEST = 1e-6, 1e3
_MOST_ITERATIONS = 60


@dataclass(frozen=True, eq=False)
class Variances:
    """Each random term's variance is its entry in `ratios` times the `residual` variance."""

    ratios: Ratios
    residual: float
    h2_se: float | None = None
    monte_carlo_error: float | None = None
    converged: bool = True

    @classmethod
    def nil(cls, names: Iterable[str] = (GENETIC,)) -> Variances:
        """Those of a response that does not vary."""
        return cls(dict.fromkeys(names, 0.0), 0.0)

    def variance(self, name: str) -> float:
        return self.residual * (1.0 if name == RESIDUAL else self.ratios[name])

    @property
    def h2(self) -> float:
        return self.ratios[GENETIC] / (1 + sum(self.ratios.values()))


@dataclass(frozen=True, eq=False)
class DenseFit:
    """One response as a dense solver leaves it. A genetic term's values are its ratio times K times `projected`.

    `projected` is S'Py, and `precision` multiplies (the model's samples, k) by S'PS. The Cholesky solver can also give
    the `deviance`, which compares models that differ in their random terms.
    """

    model: MixedModel
    variances: Variances
    projected: Array
    precision: Callable[[Array], Array]
    deviance: Callable[[], float] = float


def _shares(ratios: Array) -> Array:
    return ratios / (1 + ratios.sum())


def best_ratio(deviance: Callable[[float], float]) -> float:
    """The single ratio with the least deviance, by Brent's search on the scale of h2."""
    bounds = 0, _LARGEST / (1 + _LARGEST)
    h2 = minimize_scalar(lambda h2: deviance(h2 / (1 - h2)), bounds=bounds, options={"xatol": 2e-4}).x
    return float(h2 / (1 - h2))


def information(products: Array, df: int) -> Array:
    """The ratios' average information, with the residual variance profiled out.

    `products` is F'PF, where F holds V_k P y for each ratio, and then y (Gilmour, Thompson and Cullis 1995).
    """
    squares = products[-1, -1]
    return (products[:-1, :-1] - np.outer(products[:-1, -1], products[-1, :-1]) / squares) * df / (2 * squares)


def summarise(named: Ratios, products: Array, df: int, traces: Array | None = None) -> Variances:
    """Add h2's standard error and, given (ratios, probes) estimates of tr(P V_k), its Monte Carlo error."""
    ratios, genetic = np.array(list(named.values())), np.array([name == GENETIC for name in named])
    total = 1 + ratios.sum()
    gradient = (genetic - named[GENETIC] / total) / total
    free = (ratios > 2 * _SMALLEST) | genetic
    sensitivity = np.zeros(len(ratios))
    sensitivity[free] = _solve(information(products, df)[np.ix_(free, free)], gradient[free], ratios[free])
    error = float(np.sqrt(max(gradient @ sensitivity, 0)))
    known = 0 < error < 1
    noise = None
    if traces is not None and known:
        noise = float(np.std(sensitivity @ traces / 2, ddof=1) / np.sqrt(traces.shape[1]))
    return Variances(named, float(products[-1, -1] / df), error if known else None, noise)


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
    df: int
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
        return float(log_determinant + self.df * np.log(self.squares(ratio)))

    def fit(self) -> Variances:
        ratio = best_ratio(self.deviance)
        shrink = 1 / (1 + ratio * self.nodes)
        first, second = self.weights @ shrink**2, self.weights @ (self.nodes * shrink**3)
        products = np.array([[second, first], [first, self.squares(ratio)]])
        traces = np.sum(self.probe_weights / (1 + ratio * self.probe_nodes), axis=1)
        return summarise({GENETIC: ratio}, products, self.df, traces[None] if len(traces) > 1 else None)


class Solver(Protocol):
    """One response's mixed model, which can be moved to any variance ratios."""

    def move_to(self, ratios: Ratios) -> tuple[Array, dict[str, Array], Array]:
        """P y; K S'P y for each genetic term; and tr(P V_k) for each of the model's `names`."""

    def project(self, values: Array) -> Array:
        """P times (records, k), at the ratios last moved to."""


def ai_reml(
    solver: Solver, model: MixedModel, y: Array, start: Ratios | None, tolerance: float
) -> tuple[Ratios, Array, bool]:
    """Average-information REML. Returns the ratios, at which the solver is left, F'PF there, and if they converged."""
    names = model.names
    ratios = np.array([1 / len(names) if start is None else start[name] for name in names])
    damping, last = 1.0, np.zeros(len(names))
    before = ratios, np.zeros(len(names))
    for iteration in range(1, _MOST_ITERATIONS + 1):
        named = dict(zip(names, ratios.tolist(), strict=True))
        projected, genetic, traces = solver.move_to(named)
        others = (term.matrix @ (term.matrix.T @ projected) for term in model.independent)
        variates = np.column_stack([*(model.samples @ genetic[name] for name in model.genetic), *others, y])
        products = variates.T @ np.column_stack([solver.project(variates[:, :-1]), projected])
        products = (products + products.T) / 2
        score = (products[:-1, -1] * model.df / products[-1, -1] - traces) / 2
        curvature = information(products, model.df)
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
    return named, products, converged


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


def fit_features(bands: Iterable[Array], rank: int, phenotypes: Adjusted) -> tuple[Variances, Array]:
    """The variances and the features' effects. `bands` are the rows of F for the phenotypes' samples, in order."""
    weight, values = phenotypes.precision, phenotypes.values
    if not np.ptp(values):
        return Variances.nil(), np.zeros(rank)
    y, done = values - np.average(values, weights=weight), 0
    gram, right_side, sums = np.zeros((rank, rank)), np.zeros(rank), np.zeros(rank)
    for features in bands:
        band, done = slice(done, done + len(features)), done + len(features)
        root = np.sqrt(weight[band])
        scaled = features * root[:, None]
        gram += scaled.T @ scaled
        right_side += (root * y[band]) @ scaled
        sums += root @ scaled
    nodes, vectors = np.linalg.eigh(gram - np.outer(sums, sums) / weight.sum())
    nodes, rotated = np.maximum(nodes, 0), right_side @ vectors
    variances = Quadrature(float(weight @ y**2), len(y) - 1, nodes, rotated**2, nodes[None], nodes[None]).fit()
    return variances, vectors @ (rotated / (nodes + 1 / variances.ratios[GENETIC]))
