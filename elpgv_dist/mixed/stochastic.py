"""The matrix-free solver for any design: Monte Carlo average-information REML (Loh et al. 2015).

For responses simulated at the current variances, the mean of y'P V_k P y is tr(P V_k). One real response and 31
simulated ones share the kernel's lanes, and each solve starts from the last one's solution.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.mixed.conjugate import dots
from elpgv_dist.mixed.model import GENETIC, Absorbed, MixedModel, Ratios
from elpgv_dist.mixed.products import Products, signs
from elpgv_dist.mixed.reliability import LANES
from elpgv_dist.mixed.reml import MONTE_CARLO_ERROR, MOST_PROBES, Variances, ai_reml, summarise

_TOLERANCE = 2e-3
_VARIATE_TOLERANCE = 1e-2
_CHANGE = 1e-3


class _Stochastic:
    """A `Solver` whose traces come from probes, and are multiplied by `correction`."""

    def __init__(self, products: Products, model: MixedModel, y: Array) -> None:
        self._products, self._model, self._y = products, model, y[:, None]
        self.solution: Array | None = None
        self._variates: Array | None = None
        self.correction: Array = np.ones(len(model.names))

    def move_to(self, ratios: Ratios) -> tuple[Array, dict[str, Array], Array]:
        self._ratios, self._absorbed = ratios, Absorbed(self._model, ratios)
        values = np.hstack([self._y, self._simulate(LANES - 1, 0)])
        self.solution, genetic, projected = self._solve(values, _TOLERANCE, self.solution)
        self.traces = self._squares(self.solution, projected)[:, 1:]
        return projected[:, 0], {GENETIC: genetic[:, 0]}, self.correction * self.traces.mean(axis=1)

    def project(self, values: Array) -> Array:
        self._variates, _, projected = self._solve(values, _VARIATE_TOLERANCE, self._variates)
        return projected

    def further_traces(self, turn: int) -> Array:
        """(ratios, 32): estimates of the traces from new probes."""
        solution, _, projected = self._solve(self._simulate(LANES, turn), _TOLERANCE)
        return self._squares(solution, projected)

    def _simulate(self, count: int, turn: int) -> Array:
        model, roots = self._model, {name: np.sqrt(ratio) for name, ratio in self._ratios.items()}
        genetic = self._products.multiply(self._absorbed, signs((self._products.n_markers, count), turn, 0))
        values = signs((len(model.weight), count), turn, 1) / np.sqrt(model.weight[:, None])
        values += model.samples @ (roots[GENETIC] * genetic)
        for k, term in enumerate(model.independent, 1):
            values += term.matrix @ (roots[term.name] * signs((len(term.levels), count), turn, 1 + k))
        return values

    def _solve(self, values: Array, tolerance: float, start: Array | None = None) -> tuple[Array, Array, Array]:
        """Z'S'P, K S'P and P, each times the values."""
        absorbed, ratio = self._absorbed, self._ratios[GENETIC]
        right_side = self._products.project([(absorbed, absorbed.right_side(values))])
        solution, self.solved = self._products.solve(absorbed, ratio, right_side, tolerance, start)
        genetic = self._products.multiply(absorbed, solution).astype(np.float64)
        return solution, genetic, absorbed.equations.project(values - self._model.samples @ (ratio * genetic))

    def _squares(self, solution: Array, projected: Array) -> Array:
        parts = [solution, *(term.matrix.T @ projected for term in self._model.independent)]
        return np.array([dots(part, part) for part in parts])


def solve(products: Products, model: MixedModel, y: Array) -> tuple[Variances, Array]:
    """One response's variances and marker effects."""
    if not y.any():
        return Variances.nil(model.names), np.zeros(products.n_markers, np.float32)
    size = float(np.sqrt(np.mean(y**2)))
    solver = _Stochastic(products, model, y / size)
    ratios, forms, converged = ai_reml(solver, model, y / size, None, _CHANGE)
    traces = solver.traces
    for turn in range(1, MOST_PROBES // LANES):
        error = summarise(ratios, forms, model.df, traces).monte_carlo_error
        if (error or 0) <= MONTE_CARLO_ERROR:
            break
        traces = np.hstack([traces, solver.further_traces(turn)])
    if traces is not solver.traces:
        # The first probes' relative error changes slowly with the ratios, so the others need not be solved again.
        first = solver.traces.mean(axis=1)
        solver.correction = np.divide(traces.mean(axis=1), first, out=np.ones(len(first)), where=first > 0)
        ratios, forms, converged = ai_reml(solver, model, y / size, ratios, _CHANGE)
    fit = summarise(ratios, forms, model.df)
    # Records with next to no noise leave a residual variance that is lost in rounding, and can be below zero.
    converged = converged and solver.solved and fit.residual > 0 and (error or 0) <= MONTE_CARLO_ERROR
    assert solver.solution is not None
    effects = products.marker_effects(size * solver.solution[:, 0].astype(np.float64), ratios[GENETIC])
    return replace(fit, residual=abs(fit.residual) * size**2, monte_carlo_error=error, converged=converged), effects
