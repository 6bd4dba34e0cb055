"""The matrix-free solver for one variance ratio: stochastic Lanczos REML (Border and Becker 2019).

The Krylov space of I + ratio G is the same for every ratio, so one run of Lanczos steps gives the whole likelihood.
Responses and random probes share the kernel's 32 lanes. The lanes' layout follows the training sets alone, and
each response stops at its own tolerance, so that none can change another's result.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.mixed.conjugate import MOST_STEPS, dots
from elpgv_dist.mixed.model import GENETIC, Absorbed
from elpgv_dist.mixed.products import Products, signs
from elpgv_dist.mixed.reliability import LANES
from elpgv_dist.mixed.reml import MONTE_CARLO_ERROR, MOST_PROBES, Quadrature, Variances

_TOLERANCE = 0.01
# A quadratic form converges twice as fast as the solution, so later probes need fewer steps.
_PROBE_STEPS = 0.7


class _Recurrence:
    """Lanczos steps on many lanes at once. Only the last two vectors of each are held."""

    def __init__(self, products: Products, lanes: Sequence[tuple[Absorbed, int]], start: Array) -> None:
        self._products, self._lanes = products, lanes
        self.lengths = np.sqrt(dots(start, start))
        self.vectors, self._previous = start * _reciprocal(self.lengths), np.zeros_like(start)
        self._diagonal: list[Array] = []
        self.beside: list[Array] = []

    def step(self) -> None:
        moved = self._products.gram(self._lanes, self.vectors)
        if self.beside:
            self._previous *= self.beside[-1].astype(np.float32)
            moved -= self._previous
        self._diagonal.append(dots(moved, self.vectors))
        moved -= np.multiply(self.vectors, self._diagonal[-1].astype(np.float32), out=self._previous)
        length = np.sqrt(dots(moved, moved))
        # What is left is rounding error once a lane's Krylov space is exhausted.
        self.beside.append(np.where(length > 1e-6 * np.max(self._diagonal, axis=0), length, 0))
        moved *= _reciprocal(self.beside[-1])
        self._previous, self.vectors = self.vectors, moved

    def decompose(self, lanes: slice, steps: int) -> tuple[Array, Array]:
        """The eigenvalues and eigenvectors of some lanes' tridiagonal matrices after so many steps."""
        diagonal, beside = (np.array(part[:steps])[:, lanes].T for part in (self._diagonal, self.beside))
        matrices, along = np.zeros((len(diagonal), steps, steps)), np.arange(steps)
        matrices[:, along, along], matrices[:, along[1:], along[:-1]] = diagonal, beside[:, :-1]
        values, vectors = np.linalg.eigh(matrices)
        return np.maximum(values, 0), vectors

    def rule(self, lanes: slice, steps: int) -> tuple[Array, Array]:
        """The nodes and weights of some lanes' Gauss rules."""
        values, vectors = self.decompose(lanes, steps)
        return values, (self.lengths[lanes, None] * vectors[:, 0]) ** 2


def _reciprocal(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0).astype(np.float32)


@dataclass(eq=False)
class _Response:
    """One response, at unit length, on its way to a fit. `steps` is where its Lanczos steps stopped, or 0."""

    lane: int
    group: int
    size: float
    df: int
    variances: Variances = field(default_factory=Variances.nil)
    steps: int = 0
    converged: bool = True
    rules: list[tuple[Array, Array]] = field(default_factory=list)

    def refit(self, first: _Recurrence, steps: int) -> tuple[Array, bool]:
        """Estimate the ratio from the probes so far. Returns the solution in the basis, and whether it is accurate."""
        values, vectors = (part[0] for part in first.decompose(slice(self.lane, self.lane + 1), steps))
        start = first.lengths[self.lane] * vectors[0]
        nodes, weights = (
            np.vstack([np.pad(rule[k], ((0, 0), (0, steps - rule[k].shape[1]))) for rule in self.rules]) for k in (0, 1)
        )
        quadrature = Quadrature(1.0, self.df, values, start**2, nodes, weights)
        self.variances = quadrature.fit()
        ratio = self.variances.ratios[GENETIC]
        solution, left = vectors @ (start / (1 + ratio * values)), quadrature.squares(ratio)
        residual = ratio * first.beside[steps - 1][self.lane] * solution[-1]
        return solution, bool(ratio * residual**2 <= _TOLERANCE**2 * min(1 - left, left))

    @property
    def needs_probes(self) -> bool:
        return (self.variances.monte_carlo_error or 0) > MONTE_CARLO_ERROR


def _start(
    products: Products, groups: Sequence[Absorbed], given: Sequence[Array], probes: int, turn: int
) -> _Recurrence:
    """Begin with each training set's given responses, followed by its probes of this turn."""
    parts = []
    for absorbed, own in zip(groups, given, strict=True):
        weight = absorbed.model.weight[:, None]
        noise = signs((len(weight), probes), turn) / np.sqrt(weight)
        parts.append((absorbed, absorbed.right_side(np.hstack([own, noise]))))
    return _Recurrence(products, [(absorbed, values.shape[1]) for absorbed, values in parts], products.project(parts))


def _first_turn(
    run: _Recurrence, responses: Sequence[_Response], probe_lanes: Sequence[slice], basis: IO[bytes]
) -> None:
    """Step until every response is solved, and write the responses' basis vectors to a file."""
    check = 4
    for steps in range(1, MOST_STEPS + 1):
        if not (waiting := [own for own in responses if own.size and not own.steps]):
            return
        basis.write(np.ascontiguousarray(run.vectors[:, [own.lane for own in responses]].T).data)
        run.step()
        if steps == min(check, MOST_STEPS):
            check += 2 + steps // 16
            rules = {group: run.rule(probe_lanes[group], steps) for group in {own.group for own in waiting}}
            for own in waiting:
                own.rules = [rules[own.group]]
                own.converged = own.refit(run, steps)[1]
                own.steps = steps if own.converged or steps == MOST_STEPS else 0


def _add_probes(
    products: Products, groups: Sequence[Absorbed], responses: Sequence[_Response], first: _Recurrence
) -> None:
    """Run further turns of probes for the responses whose h2 is still too noisy."""
    width = LANES // len(groups)
    nothing = [np.empty((len(absorbed.model.weight), 0)) for absorbed in groups]
    for turn in range(1, MOST_PROBES // width):
        if not (waiting := {own: int(np.ceil(_PROBE_STEPS * own.steps)) for own in responses if own.needs_probes}):
            return
        run = _start(products, groups, nothing, width, turn)
        for _ in range(max(waiting.values())):
            run.step()
        for own, steps in waiting.items():
            own.rules.append(run.rule(slice(own.group * width, (own.group + 1) * width), steps))
            own.refit(first, own.steps)


def solve(
    products: Products, groups: Sequence[Absorbed], values: Sequence[Array], folder: Path
) -> list[tuple[Variances, Array]]:
    """Each response's variances and marker effects, given (records, responses) for each training set."""
    probes = (LANES - sum(own.shape[1] for own in values)) // len(groups)
    responses, probe_lanes, scaled, lane = [], [], [], 0
    for group, (absorbed, own) in enumerate(zip(groups, values, strict=True)):
        sizes = np.sqrt(dots(own, absorbed.equations.project(own)))
        scaled.append(own / np.where(sizes > 0, sizes, 1))
        responses += [_Response(lane + k, group, float(size), absorbed.model.df) for k, size in enumerate(sizes)]
        lane += len(sizes) + probes
        probe_lanes.append(slice(lane - probes, lane))
    first = _start(products, groups, scaled, probes, 0)
    with tempfile.TemporaryFile(dir=folder) as basis:
        _first_turn(first, responses, probe_lanes, basis)
        _add_probes(products, groups, responses, first)
        return [_result(products, own, first, basis, k, len(responses)) for k, own in enumerate(responses)]


def _result(
    products: Products, response: _Response, first: _Recurrence, basis: IO[bytes], position: int, count: int
) -> tuple[Variances, Array]:
    solution, nbytes = np.zeros(products.n_markers), 4 * products.n_markers
    for step, share in enumerate(response.refit(first, response.steps)[0] if response.steps else []):
        basis.seek((step * count + position) * nbytes)
        solution += share * np.frombuffer(basis.read(nbytes), np.float32)
    fit = response.variances
    converged = response.converged and not response.needs_probes
    variances = replace(fit, residual=fit.residual * response.size**2, converged=converged)
    return variances, products.marker_effects(response.size * solution, fit.ratios[GENETIC])
