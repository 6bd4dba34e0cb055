"""The dense solver for one variance ratio: one eigendecomposition serves every trait and split.

A row that a column does not train on gets a fixed effect of its own, which is the same as deleting it. So held-out
rows and fixed effects both leave by one Schur complement.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy import linalg

from elpgv_dist.arrays import Array, Indices
from elpgv_dist.mixed.lapack import decompose
from elpgv_dist.mixed.model import GENETIC, MixedModel
from elpgv_dist.mixed.reml import DenseFit, Variances, best_ratio, summarise

SINGLE_PRECISION_FROM = 2500


def working_type(n_samples: int) -> type[np.floating]:
    """Large matrices stay in single precision, as the kinship is made: half the time and half the memory."""
    return np.float32 if n_samples >= SINGLE_PRECISION_FROM else np.float64


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The eigendecomposition of a kernel between samples, after scaling it on both sides by `root_weight`."""

    values: Array
    vectors: Array
    root_weight: Array

    @classmethod
    def of(cls, kernel: Array, weight: Array | None = None) -> Self:
        """Decompose a symmetric kernel, which may be overwritten. A residual's variance is divided by its weight."""
        root = np.ones(len(kernel)) if weight is None else np.sqrt(weight)
        kernel = np.ascontiguousarray(kernel, working_type(len(kernel)))
        kernel *= root.astype(kernel.dtype)
        kernel *= root.astype(kernel.dtype)[:, None]
        values, vectors = decompose(kernel)
        return cls(np.maximum(values, 0).astype(np.float64), np.ascontiguousarray(vectors), root)

    def rotate(self, values: Array) -> Array:
        """(samples, k) to (k, eigenvectors)."""
        return values.T.astype(self.vectors.dtype) @ self.vectors

    def restore(self, rotated: Array) -> Array:
        """(k, eigenvectors) to (samples, k), in the units of the unscaled kernel's dual coefficients."""
        return self.root_weight[:, None] * (self.vectors @ rotated.T.astype(self.vectors.dtype))


@dataclass(frozen=True, eq=False)
class _Case:
    """A response on some rows of a spectrum, with dense fixed effects of full rank. All zeros are not fitted."""

    positions: Indices
    fixed: Array
    y: Array


class _Rotated:
    """One case on the eigenvectors, where V is diagonal. `removed` has an orthonormal row for each effect."""

    def __init__(self, spectrum: Spectrum, case: _Case, rotated_fixed: Array) -> None:
        held_out = np.ones(len(spectrum.values), bool)
        held_out[case.positions] = False
        self.values, self.removed = spectrum.values, np.vstack([rotated_fixed, spectrum.vectors[held_out]])
        self.df = len(self.values) - len(self.removed)
        self._ratio = -1.0

    def move_to(self, ratio: float) -> None:
        if ratio != self._ratio:
            self._ratio, self._inverse = ratio, 1 / (1 + ratio * self.values)
            scaled = self.removed * np.sqrt(self._inverse).astype(self.removed.dtype)
            self._factor = np.linalg.cholesky((scaled @ scaled.T).astype(np.float64, copy=False)).T

    def _solve(self, right_side: Array) -> Array:
        return linalg.lapack.dpotrs(self._factor, right_side)[0]

    def project(self, rotated: Array) -> Array:
        """P times each row."""
        kind = self.removed.dtype
        effects = self._solve(self.removed @ (rotated * self._inverse).astype(kind).T)
        return (rotated - effects.T.astype(kind) @ self.removed) * self._inverse

    def deviance(self, ratio: float, y: Array) -> float:
        self.move_to(ratio)
        right_side = (self.removed @ (y * self._inverse).astype(self.removed.dtype)).astype(np.float64)
        total = y @ (y * self._inverse)
        squares = max(total - right_side @ self._solve(right_side), 1e-12 * total)
        log_determinant = 2 * np.log(self._factor.diagonal()).sum() - np.log(self._inverse).sum()
        return float(log_determinant + self.df * np.log(squares))

    def fit(self, y: Array) -> tuple[Variances, Array]:
        """The variances, and P y at them."""
        ratio = best_ratio(lambda ratio: self.deviance(ratio, y))
        self.move_to(ratio)
        projected = self.project(y)
        variates = np.stack([self.values * projected, y])
        return summarise({GENETIC: ratio}, variates @ self.project(variates).T, self.df), projected


def _scaled(spectrum: Spectrum, case: _Case) -> Array:
    """An orthonormal basis of the fixed effects, then the response at unit length, on all the spectrum's rows."""
    root = spectrum.root_weight[case.positions]
    full = np.zeros((len(spectrum.values), case.fixed.shape[1] + 1))
    full[case.positions, :-1] = np.linalg.qr(root[:, None] * case.fixed)[0]
    full[case.positions, -1] = root * case.y / (np.linalg.norm(case.y) or 1)
    return full


def solve(
    spectrum: Spectrum, rows: Indices, models: Sequence[MixedModel], responses: Sequence[Array]
) -> list[DenseFit]:
    """Fit responses with one record a sample, on the spectrum of these sorted genotype rows."""
    cases = [
        _Case(np.searchsorted(rows, model.rows), model.fixed.matrix.toarray(), y)
        for model, y in zip(models, responses, strict=True)
    ]
    rotated = spectrum.rotate(np.hstack([_scaled(spectrum, case) for case in cases]))
    edges = np.cumsum([case.fixed.shape[1] + 1 for case in cases])[:-1]
    found, projected = [Variances.nil()] * len(cases), np.zeros((len(cases), len(rows)))
    sizes = [float(np.linalg.norm(case.y)) for case in cases]
    for k, own in enumerate(np.split(rotated, edges)):
        if sizes[k]:
            variances, projected[k] = _Rotated(spectrum, cases[k], own[:-1]).fit(own[-1].astype(np.float64))
            found[k] = replace(variances, residual=variances.residual * sizes[k] ** 2)
    restored = (spectrum.restore(projected) * sizes).T
    return [
        DenseFit(model, own, values[case.positions], _sample_precision(spectrum, case, own.ratios[GENETIC]))
        for model, own, values, case in zip(models, found, restored, cases, strict=True)
    ]


def _sample_precision(spectrum: Spectrum, case: _Case, ratio: float) -> Callable[[Array], Array]:
    """The function that multiplies (the case's samples, k) by S'PS. It does no work until it is called."""

    @cache
    def model() -> _Rotated:
        rotated = _Rotated(spectrum, case, spectrum.rotate(_scaled(spectrum, case)[:, :-1]))
        rotated.move_to(ratio)
        return rotated

    def times(values: Array) -> Array:
        full = np.zeros((len(spectrum.values), values.shape[1]))
        full[case.positions] = spectrum.root_weight[case.positions, None] * values
        return spectrum.restore(model().project(spectrum.rotate(full)))[case.positions]

    return times
