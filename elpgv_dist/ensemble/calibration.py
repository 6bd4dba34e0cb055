"""Binary traits: the liability scale, and probabilities that mean what they say."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.ensemble.depso import Array
from elpgv_dist.errors import InputError
from elpgv_dist.evaluation.metrics import varies

# A normal prior on the standardised coefficients, which keeps them finite when the classes are separated.
PRIOR_PRECISION = 0.1


@dataclass(frozen=True)
class Calibration:
    """A probit of the class on a genetic score and an offset. All fields are plain numbers, to be saved as JSON.

    `log_odds_shift` moves the probabilities from the share of cases in the training set to the prevalence.
    """

    intercept: float
    slope: float
    offset_slope: float = 0.0
    log_odds_shift: float = 0.0

    def probability(self, scores: Array, offset: Array | float | None = None) -> Array:
        """The chance that each sample is a case. `offset` is on the scale that it had in `calibrate`."""
        from scipy.special import expit, log_ndtr

        liability = self.intercept + self.slope * scores + self.offset_slope * (0.0 if offset is None else offset)
        return expit(log_ndtr(liability) - log_ndtr(-liability) + self.log_odds_shift)


def calibrate(
    scores: Array, target: Array, offset: Array | None = None, prevalence: float | None = None
) -> Calibration:
    """Fit probabilities to out-of-fold scores.

    Parameters
    ----------
    scores
        Genetic values, each predicted without its own sample's phenotype. If they point the wrong way they get
        a slope of 0.
    target
        1 for a case, 0 for a control.
    offset
        The covariates' part of each sample's prediction, on any scale: it gets a slope of its own.
    prevalence
        The share of cases in the population, where that differs from their share here.
    """
    is_case = np.asarray(target) > 0.5
    predictors = np.column_stack([scores, np.zeros(len(scores)) if offset is None else offset]).astype(np.float64)
    coefficients = _probit(predictors, is_case)
    if coefficients[1] < 0:
        coefficients = _probit(predictors * [0, 1], is_case)
    shift = 0.0
    if prevalence is not None:
        check_prevalence(prevalence)
        shift = np.log(prevalence / (1 - prevalence) * max((~is_case).sum(), 0.5) / max(is_case.sum(), 0.5))
    intercept, slope, offset_slope = coefficients.tolist()
    return Calibration(intercept, slope, offset_slope, float(shift))


def check_prevalence(prevalence: float) -> None:
    """Raise InputError unless this is a share."""
    if not 0 < prevalence < 1:
        raise InputError(f"--prevalence is a share between 0 and 1, such as 0.05 for 5%, not {prevalence}")


def liability_factor(case_share: float) -> float:
    """What a linear model's genetic values of 0/1 codes are multiplied by, to put them on the liability scale.

    >>> round(liability_factor(0.5), 3)
    2.507
    """
    normal = NormalDist()
    return 1 / normal.pdf(normal.inv_cdf(case_share))


def liability_h2(h2: float, case_share: float, prevalence: float) -> float:
    """Move the heritability of 0/1 codes, or its standard error, to the liability scale (Lee et al. 2011).

    >>> round(liability_h2(0.2, case_share=0.5, prevalence=0.01), 3)
    0.11
    """
    check_prevalence(prevalence)
    return h2 * (prevalence * (1 - prevalence) * liability_factor(prevalence)) ** 2 / (case_share * (1 - case_share))


def _probit(predictors: Array, is_case: NDArray[np.bool_]) -> Array:
    """The intercept and slopes, by Newton's method. A constant predictor gets the slope 0."""
    from scipy.special import log_ndtr

    means, spreads = predictors.mean(axis=0), np.where(varies(predictors), predictors.std(axis=0), np.inf)
    signed = np.column_stack([np.ones(len(is_case)), (predictors - means) / spreads])
    signed *= np.where(is_case, 1.0, -1.0)[:, None]
    coefficients = np.zeros(signed.shape[1])
    for _ in range(50):
        margins = signed @ coefficients
        hazards = np.exp(-(margins**2) / 2 - log_ndtr(margins)) / np.sqrt(2 * np.pi)
        curvature = (signed.T * (hazards * (hazards + margins))) @ signed + PRIOR_PRECISION * np.eye(len(coefficients))
        step = np.linalg.solve(curvature, hazards @ signed - PRIOR_PRECISION * coefficients)
        coefficients += step
        if np.abs(step).max() < 1e-9:
            break
    slopes = coefficients[1:] / spreads
    return np.array([coefficients[0] - means @ slopes, *slopes])
