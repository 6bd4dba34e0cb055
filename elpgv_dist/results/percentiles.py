"""A score's percentile among people of the same ancestry, by its mean and its variance along the components."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from elpgv_dist.arrays import Array, Mask, Values

_LEAST_VARIANCE = 0.25


def fit_percentiles(fitted: Values, components: Array, unseen: Values, unseen_components: Array) -> dict[str, Array]:
    """Regress the mean on the training samples' `fitted` scores, and the variance on those from the inner folds.

    A fitted score has seen its own phenotype, and so spreads more widely than a new sample's: by `widening`.
    """
    predictors = _predictors(unseen_components)
    squares = (unseen - predictors @ np.linalg.lstsq(predictors, unseen)[0]) ** 2
    slopes = np.linalg.lstsq(predictors, squares - squares.mean())[0]
    # Slopes are shrunk by the share of them that chance explains.
    explained = np.sum((predictors @ slopes) ** 2)
    slopes *= max(1 - (len(slopes) - 1) * squares.var() / explained, 0) if explained else 0
    mean = np.linalg.lstsq(_predictors(components), fitted)[0]
    widening = np.var(fitted - _predictors(components) @ mean) / (squares.mean() or 1.0)
    return {
        "mean": mean,
        "variance": np.array([squares.mean()]),
        "variance_slopes": slopes,
        "widening": np.array([widening]),
    }


def percentiles(saved: Mapping[str, Array], scores: Values, components: Array, trained: Mask) -> Values:
    """From 0 to 100."""
    from scipy.special import ndtr

    predictors, usual = _predictors(components), saved["variance"][0]
    variances = np.maximum(usual + predictors @ saved["variance_slopes"], max(_LEAST_VARIANCE * usual, 1e-300))
    variances *= np.where(trained, saved["widening"][0] or 1.0, 1.0)
    return 100 * ndtr((scores - predictors @ saved["mean"]) / np.sqrt(variances))


def _predictors(components: Array) -> Values:
    return np.column_stack([np.ones(len(components)), components])
