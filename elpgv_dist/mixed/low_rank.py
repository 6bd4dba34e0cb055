"""REML for a kernel of low rank, K = F F', with an intercept and one weighted value a sample."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.columns import Adjusted
from elpgv_dist.mixed.model import GENETIC
from elpgv_dist.mixed.reml import Quadrature, Variances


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
