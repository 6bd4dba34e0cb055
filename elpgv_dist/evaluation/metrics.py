"""How well predictions agree with observations. Each function takes the predictions first."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from elpgv_dist.arrays import Mask, Values


def varies(values: Values) -> Mask:
    """Whether a vector, or each column of a matrix, differs by more than rounding."""
    return np.ptp(values, axis=0) > 1e-12 * np.abs(values).max(axis=0)


def _centred(values: ArrayLike) -> Values:
    """Deviations from the mean; exactly zero for a constant."""
    array = np.asarray(values, dtype=np.float64)
    if array.size == 0 or (np.isfinite(array).all() and not varies(array)):
        return np.zeros_like(array)
    return array - array.mean()


def r(predicted: ArrayLike, observed: ArrayLike) -> float:
    """Pearson's correlation; 0 if either side is constant.

    >>> r([1, 2, 3], [1, 3, 2]), r([0.1, 0.1, 0.1], [1, 3, 2])
    (0.5, 0.0)
    """
    x, y = _centred(predicted), _centred(observed)
    spread = np.sqrt((x @ x) * (y @ y))
    return float(np.clip(x @ y / spread, -1, 1)) if spread else 0.0


def rmse(predicted: ArrayLike, observed: ArrayLike) -> float:
    """The root of the mean squared difference. Neither side is centred."""
    return float(np.sqrt(np.mean(np.square(np.subtract(predicted, observed, dtype=np.float64)))))


def slope(predicted: ArrayLike, observed: ArrayLike) -> float:
    """The regression of observations on predictions: below 1 if these spread too widely, NaN if they are constant."""
    x, y = _centred(predicted), _centred(observed)
    return float(x @ y / (x @ x)) if x.any() else np.nan


def auc(predicted: ArrayLike, observed: ArrayLike) -> float:
    """The chance that a case (observed above 0.5) outscores a control. Ties count half; NaN with one class.

    >>> auc([0.1, 0.4, 0.4, 0.8], [0, 0, 1, 1])
    0.875
    """
    scores, is_case = np.asarray(predicted), np.asarray(observed) > 0.5
    cases, controls = np.sort(scores[is_case]), np.sort(scores[~is_case])
    if not (cases.size and controls.size) or np.isnan(cases[-1] + controls[-1]):
        return np.nan
    wins = controls.searchsorted(cases, "left").sum() + controls.searchsorted(cases, "right").sum()
    return float(wins / (2 * cases.size * controls.size))


def lr_statistics(partial: Values, whole: Values) -> dict[str, float]:
    """Compare candidates' values from before their records with those from after (Legarra and Reverter 2018).

    Without bias the difference of means is 0, and without dispersion the slope is 1. The correlation estimates the
    accuracy before over the accuracy after.
    """
    bias = float(np.mean(partial - whole))
    return {"lr_bias": bias, "lr_dispersion": slope(partial, whole), "lr_accuracy_ratio": r(partial, whole)}
