"""What weights are fitted to, and the result."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elpgv_dist.arrays import Array, Mask, Values


@dataclass(frozen=True, eq=False)
class WeightCase:
    """The members' `predictions` (samples, methods) and the `target` that their weighted sum should follow.

    The target is the phenotype under the out-of-fold rule (1 and 0 if `fitness` is "auc"), and the reference method's
    predictions under the reference rule. Samples with a NaN target are left out. `offset` is the part of each
    phenotype that covariates explain: the weights are then fitted to what the members add to it. `erratic` marks
    the methods whose shares have a prior under the out-of-fold rule.
    """

    predictions: Array
    target: Array
    seed: int
    fitness: str = "r"
    offset: Array | None = None
    erratic: Mask | None = None


@dataclass(frozen=True, eq=False)
class Weights:
    """One weight a method, summing to 1, and the `scale` that gives their sum a slope of 1 on the phenotype.

    For a binary trait that slope is a probit's. `signal` is False where the members predicted no better than
    chance, and got equal weights. `fitness` is the r or AUC that was reached; NaN under the mean rule.
    """

    weights: Values
    scale: float = 1.0
    signal: bool = True
    fitness: float = np.nan

    def apply(self, predictions: Array) -> Values:
        """The ensemble of predictions that have the methods on their last axis (Gu et al., equation 2)."""
        return predictions @ (self.scale * self.weights)
