"""REML on any kernel or features, for methods that fit the adjusted phenotypes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elpgv_dist.genotypes.reading import spans
from elpgv_dist.methods.gblup import spectral
from elpgv_dist.methods.gblup.equations import Array, Rows
from elpgv_dist.methods.gblup.reml import Quadrature, Variances
from elpgv_dist.methods.protocol import Adjusted

_BAND = 4096


@dataclass(frozen=True, eq=False)
class KernelFit:
    """Genetic values are the kernel's rows, or the features, times `weights`."""

    weights: Array
    genetic_variance: float
    residual_variance: float


def _result(weights: Array, variances: Variances) -> KernelFit:
    return KernelFit(weights, float(variances.ratios[0] * variances.residual), variances.residual)


def _centred(values: Array, weight: Array | None = None) -> Array:
    return values - np.average(values, weights=weight) if np.ptp(values) else np.zeros(len(values))


def fit_kernel(spectrum: spectral.Spectrum, rows: Rows, phenotypes: Sequence[Adjusted]) -> list[KernelFit]:
    """Fit an intercept and a kernel to many columns, on one decomposition.

    Parameters
    ----------
    spectrum
        `Spectrum.of(kernel)`. Its weights serve all the columns, whose own precisions are not used.
    rows
        The kernel's sorted genotype rows, which include those of every column.

    Returns
    -------
    Dual coefficients, one for each of `rows`, and zero where a column has no phenotype.
    """
    cases = [
        spectral.Case(np.searchsorted(rows, own.rows), np.ones((len(own.rows), 1)), _centred(own.values))
        for own in phenotypes
    ]
    fits, duals = spectral.solve(spectrum, cases)
    return [_result(duals[:, k].copy(), variances) for k, variances in enumerate(fits)]


def fit_features(features: Array, rows: Rows, phenotypes: Sequence[Adjusted]) -> list[KernelFit]:
    """Fit an intercept and the kernel F F' to many columns, each with its own precisions.

    Parameters
    ----------
    features
        F, as (rows, features).
    rows
        The features' sorted genotype rows, which include those of every column.
    """
    return [_fit_features(features, np.searchsorted(rows, own.rows), own) for own in phenotypes]


def _fit_features(features: Array, positions: Rows, phenotypes: Adjusted) -> KernelFit:
    weight, rank = phenotypes.precision, features.shape[1]
    y = _centred(phenotypes.values, weight)
    gram, right_side, sums = np.zeros((rank, rank)), np.zeros(rank), np.zeros(rank)
    for band in spans(len(positions), _BAND):
        root = np.sqrt(weight[band])
        scaled = features[positions[band]] * root[:, None]
        gram += scaled.T @ scaled
        right_side += (root * y[band]) @ scaled
        sums += root @ scaled
    if not y.any():
        return _result(np.zeros(rank), Variances.nil())
    nodes, vectors = np.linalg.eigh(gram - np.outer(sums, sums) / weight.sum())
    nodes, rotated = np.maximum(nodes, 0), right_side @ vectors
    variances = Quadrature(float(weight @ y**2), len(y) - 1, nodes, rotated**2, nodes[None], nodes[None]).fit()
    return _result(vectors @ (rotated / (nodes + 1 / variances.ratios[0])), variances)
