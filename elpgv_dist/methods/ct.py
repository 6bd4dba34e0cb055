"""Clumping and thresholding: the polygenic score of the clumped markers whose p value passes a threshold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from elpgv_dist.arrays import Mask, Values
from elpgv_dist.columns import Adjusted
from elpgv_dist.engine.packed import Packed
from elpgv_dist.evaluation import metrics
from elpgv_dist.methods.clumped import ClumpedScore, Fold, Score
from elpgv_dist.methods.ranking import Ranking
from elpgv_dist.methods.samples import check_setting


@dataclass(frozen=True, kw_only=True)
class ClumpThreshold(ClumpedScore):
    """Sum single-marker effects up to the best of `thresholds`. `ClumpedScore` has the other settings.

    For a binary trait the effects are log odds ratios. The sum is scaled by its slope in the held-out folds, which
    puts it in the trait's units and allows for the overshoot of effects that were chosen for their size.
    """

    logistic: ClassVar[bool] = True
    name: str = "ct"
    thresholds: tuple[float, ...] = (5e-8, 1e-6, 1e-5, 1e-4, 1e-3, 0.005, 0.01, 0.05, 0.1, 0.2, 0.5, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        valid = len(self.thresholds) > 0 and all(0 < threshold <= 1 for threshold in self.thresholds)
        check_setting(self, "thresholds", valid, "one or more p values above 0")

    def candidates(self, n_markers: int) -> int:
        return n_markers

    def choose(self, genotypes: Packed, whole: Adjusted, ranking: Ranking, folds: Sequence[Fold]) -> Score:
        scores = [self._held_out_scores(genotypes, fold) for fold in folds]
        values = [fold.held_out.values - fold.held_out.values.mean() for fold in folds]
        curves = np.array([[metrics.r(x, y) for x in own.T] for own, y in zip(scores, values, strict=True)])
        passed = self._passed(ranking, len(whole.rows))
        best = int(np.argmax(np.where(passed.any(axis=0), curves.mean(axis=0), -np.inf)))
        slope = metrics.slope(np.concatenate([own[:, best] for own in scores]), np.concatenate(values))
        scale = slope if slope > 0 else 0.0
        chosen = ranking.take(passed[:, best])
        details = {
            "threshold": self.thresholds[best],
            "markers": len(chosen.markers),
            "inner_r": float(curves[:, best].mean()),
            "scale": scale,
        }
        return Score(chosen.markers, chosen.effects * scale, curves, details)

    def _passed(self, ranking: Ranking, samples: int) -> Mask:
        """(markers, thresholds). With no effect, the share that a marker explains is Beta(1/2, (n - 2) / 2)."""
        from scipy.special import betaincinv

        least = 1 - betaincinv(max(samples - 2, 1) / 2, 0.5, np.array(self.thresholds))
        return ranking.explained[:, None] >= least

    def _held_out_scores(self, genotypes: Packed, fold: Fold) -> Values:
        """(held-out samples, thresholds), centred."""
        effects = np.zeros((genotypes.n_markers, len(self.thresholds)), np.float32)
        passed = self._passed(fold.ranking, len(fold.training.rows))
        effects[fold.ranking.markers] = fold.ranking.effects[:, None] * passed
        scores = genotypes.multiply(effects, fold.held_out.rows).astype(np.float64)
        return scores - scores.mean(axis=0)
