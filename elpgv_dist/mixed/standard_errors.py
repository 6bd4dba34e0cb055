"""Standard errors of the effects that are not genetic, from a dense fit.

With C the equations of those effects and B = C^-1 W'RS, their errors have the covariance C^-1 + B E B', where
E = G - G S'PS G is that of the genetic values. All is in units of the residual variance.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from elpgv_dist.arrays import Values
from elpgv_dist.genotypes.source import spans
from elpgv_dist.mixed.effects import FixedContrasts
from elpgv_dist.mixed.model import GENETIC
from elpgv_dist.mixed.reliability import LANES
from elpgv_dist.mixed.reml import DenseFit

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed

MOST_EFFECTS = 1024


def standard_errors(fit: DenseFit, genotypes: Packed, scale: float) -> Values | None:
    """For the average, the slopes, and each level of the factors and then of the random terms; None if too many."""
    model, design, fixed = fit.model, fit.model.design, fit.model.fixed.matrix.shape[1]
    if fixed + sum(len(term.levels) for term in (*design.random, *design.factors)) > MOST_EFFECTS:
        return None
    equations, factor = model.equations(fit.variances.ratios), fit.variances.ratios[GENETIC] / scale
    units = (
        np.hstack([average, slopes, *levels]) for average, slopes, levels in map(FixedContrasts(model), np.eye(fixed))
    )
    blocks = [np.nan_to_num(np.array(list(units)))]
    blocks += [np.eye(len(term.levels))[own.levels] for term, own in zip(design.random, model.random, strict=True)]
    contrasts = _block_diagonal(blocks, equations.matrix.shape[1])
    variances = np.empty(contrasts.shape[1])
    for span in spans(len(variances), LANES):
        solved = equations.solve(contrasts[:, span], precise=True)
        by_sample = model.samples.T @ (model.weight[:, None] * (equations.matrix @ solved))
        related = factor * genotypes.multiply(genotypes.project(by_sample, model.rows), model.rows).astype(np.float64)
        variances[span] = np.sum(contrasts[:, span] * solved, 0) + np.sum(
            related * (by_sample - fit.precision(related)), 0
        )
    return np.sqrt(np.maximum(variances, 0) * fit.variances.residual)


def _block_diagonal(blocks: list[Values], height: int) -> Values:
    """Below the blocks come zeros, for the samples' own effects."""
    from scipy.linalg import block_diag

    matrix = block_diag(*blocks)
    return np.pad(matrix, ((0, height - len(matrix)), (0, 0)))
