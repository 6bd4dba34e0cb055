"""The dense solver for any design: a Cholesky inverse of the covariance of the samples' means at each step.

Records split into a mean for each sample and deviations from it. The deviations hold no genetics, so they enter
only the equations of the other effects, and the cost follows the samples and the levels, not the records.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from elpgv_dist.arrays import Array
from elpgv_dist.genotypes.source import spans
from elpgv_dist.mixed.equations import penalties, weighted
from elpgv_dist.mixed.lapack import invert
from elpgv_dist.mixed.model import MixedModel, Ratios
from elpgv_dist.mixed.reml import DenseFit, Variances, ai_reml, summarise
from elpgv_dist.mixed.spectral import working_type

_BAND = 512


def solve(model: MixedModel, kernels: Mapping[str, Array], y: Array) -> DenseFit:
    """Fit one response, given each genetic term's covariances among the model's samples."""
    if not y.any():
        return DenseFit(model, Variances.nil(model.names), np.zeros(len(model.rows)), np.zeros_like)
    solver, single = _Cholesky(model, kernels, y), working_type(len(model.rows)) is np.float32
    ratios, products, converged = ai_reml(solver, model, y, None, 3e-4 if single else 1e-5)
    variances = replace(summarise(ratios, products, model.df), converged=converged)
    projected = model.samples.T @ solver.project(y[:, None])[:, 0]
    return DenseFit(model, variances, projected, solver.sample_precision, partial(solver.deviance, variances))


class _Cholesky:
    """A `Solver`. H is the covariance of the samples' means, and T holds the fixed effects and the design's terms."""

    def __init__(self, model: MixedModel, kernels: Mapping[str, Array], y: Array) -> None:
        self._model, self._y, n = model, y, len(model.rows)
        self._kernels = {name: kernel.astype(working_type(n), copy=False) for name, kernel in kernels.items()}
        self._inverse: Array = np.empty((n, n), working_type(n))
        # Single precision leaves a kernel with eigenvalues about this far below zero.
        self._rounding = 3e-7 * max(float(np.linalg.norm(kernel)) for kernel in kernels.values())
        self._blocks = [model.fixed.matrix, *(term.matrix for term in model.random)]
        self._matrix = sparse.hstack(self._blocks, format="csr")
        self._means = sparse.csr_array(model.averaging @ self._matrix)
        between = self._means.T @ weighted(self._means, model.totals)
        self._within = (self._matrix.T @ weighted(self._matrix, model.weight) - between).toarray()

    def move_to(self, ratios: Ratios) -> tuple[Array, dict[str, Array], Array]:
        model = self._model
        noise = 1 / model.totals + model.sample_ratio(ratios)
        self._invert(ratios, noise)
        bands = (self._inverse[:, start : start + _BAND] for start in range(0, len(noise), _BAND))
        self._solved = np.vstack([(self._means.T @ band).T for band in bands])
        left = self._within + self._means.T @ self._solved
        random = [ratios[term.name] for term in model.random]
        left[np.diag_indices(len(left))] += penalties(self._blocks, [np.inf, *random])
        self._errors = invert(left)
        projected = self.project(self._y[:, None])[:, 0]
        genetic = {name: _times(kernel, model.samples.T @ projected) for name, kernel in self._kernels.items()}
        return projected, genetic, self._traces(random)

    def _invert(self, ratios: Ratios, noise: Array) -> None:
        """Markers in complete LD round alike, which can take a kernel further below zero than is usual."""
        for band in spans(len(noise), _BAND):
            self._inverse[band] = sum(ratios[name] * kernel[band] for name, kernel in self._kernels.items())
        least = self._rounding * sum(ratios[name] for name in self._kernels)
        self._inverse[np.diag_indices(len(noise))] += np.maximum(noise, least)
        try:
            self._inverse = invert(self._inverse)
        except np.linalg.LinAlgError:
            if not 0 < self._rounding < 1:
                raise
            self._rounding *= 4
            self._invert(ratios, noise)

    def _traces(self, random: list[float]) -> Array:
        """tr(P V_k), from S'PS = H^-1 - H^-1 T C^-1 T'H^-1 and from the diagonal of C^-1."""
        spread = self._solved @ self._errors
        traces = [
            np.einsum("ij,ij->i", self._inverse, kernel).sum(dtype=np.float64)
            - np.vdot(spread, _times(kernel, self._solved))
            for kernel in self._kernels.values()
        ]
        edges = np.cumsum([block.shape[1] for block in self._blocks])[:-1]
        for errors, ratio in zip(np.split(self._errors.diagonal(), edges)[1:], random, strict=True):
            traces.append(np.sum(1 - errors / ratio) / ratio)
        if self._model.sample_effect:
            traces.append(self._inverse.diagonal().sum(dtype=np.float64) - np.vdot(spread, self._solved))
        return np.array(traces)

    def project(self, values: Array) -> Array:
        model = self._model
        weight, samples = model.weight[:, None], model.samples
        means = model.averaging @ values
        effects = self._errors @ (self._matrix.T @ (weight * (values - samples @ means)) + self._solved.T @ means)
        left = means - self._means @ effects
        dual = _times(self._inverse, left)
        return weight * (values - self._matrix @ effects + samples @ (dual / model.totals[:, None] - left))

    def deviance(self, variances: Variances) -> float:
        """Twice the negative restricted log-likelihood at the ratios last moved to, but for a constant."""
        inverses = sum(np.linalg.slogdet(each.astype(np.float64))[1] for each in (self._inverse, self._errors))
        priors = sum(len(term.levels) * np.log(variances.ratios[term.name]) for term in self._model.random)
        return float(priors - inverses + self._model.df * np.log(variances.residual))

    def sample_precision(self, values: Array) -> Array:
        """S'PS times (samples, k)."""
        return _times(self._inverse, values) - self._solved @ (self._errors @ (self._solved.T @ values))


def _times(matrix: Array, values: Array) -> Array:
    """A product in the matrix's own precision, which spares a copy of it."""
    return (matrix @ values.astype(matrix.dtype, copy=False)).astype(np.float64, copy=False)
