"""Binary traits: a probit liability, and probabilities that mean what they say."""

from __future__ import annotations

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import ClassVar

import numpy as np

from elpgv_dist.arrays import Mask, Values
from elpgv_dist.errors import InputError
from elpgv_dist.evaluation import metrics
from elpgv_dist.families.base import Calibration, EnsembleFit, Family, Observed, Phenotyped

# A normal prior on the standardised coefficients, which keeps them finite when the classes are separated.
_PRIOR_PRECISION = 0.1
# As good as flat, but it keeps the effect of a level with no cases finite.
_FIXED_VARIANCE = 25.0
_HIGHEST_LIABILITY_H2 = 0.8


@dataclass(frozen=True)
class Probit(Calibration):
    """P(case) = Phi(intercept + slope x genetic value + offset_slope x the covariates' part).

    `log_odds_shift` moves the probabilities from the share of cases in the training set to the prevalence.
    """

    uses_covariates: ClassVar[bool] = True
    intercept: float
    slope: float
    offset_slope: float = 0.0
    log_odds_shift: float = 0.0

    def prediction(self, values: Values, offsets: Values | None = None) -> Values:
        from scipy.special import expit, log_ndtr

        liability = self.intercept + self.slope * values + self.offset_slope * (0.0 if offsets is None else offsets)
        return expit(log_ndtr(liability) - log_ndtr(-liability) + self.log_odds_shift)

    def columns(self, values: Values, offsets: Values | None, phenotypes: Values | None = None) -> dict[str, Values]:
        observed = {} if phenotypes is None else {"case": (phenotypes > 0.5).astype(float)}
        return observed | {"probability": self.prediction(values, offsets)}

    def metrics(self, values: Values, adjusted: Values, test: Phenotyped) -> dict[str, float]:
        # A liability is unbounded, so errors are those of probabilities, at the samples' own share of cases.
        chances = replace(self, log_odds_shift=0.0).prediction(values, test.offsets)
        covariates = self.offset_slope * test.offsets
        risks = {"genetic": values, "covariates": covariates, "full": (self.slope or 1.0) * values + covariates}
        errors = {"rmse": metrics.rmse(chances, test.phenotypes), "slope": metrics.slope(chances, test.phenotypes)}
        return errors | {f"auc_{name}": metrics.auc(risk, test.phenotypes) for name, risk in risks.items()}


class Binary(Family):
    """A record is 1, a case, if its liability is above zero, and otherwise 0."""

    fitness, sensitive, needs_calibration = "auc", True, True

    def cases(self, values: Values) -> Values:
        return values

    def link_slope(self, mean: float) -> float:
        return liability_factor(mean)

    def heritability(self, h2: float | None, se: float | None, mean: float) -> dict[str, float | None]:
        observed = super().heritability(h2, se, mean)
        if (prevalence := self.prevalence) is None:
            return observed
        return observed | {
            name.replace("h2", "h2_liability"): value and liability_h2(value, mean, prevalence)
            for name, value in observed.items()
        }

    def latent(self, y: Values, variance: float | None) -> Observed:
        # BGLR takes var(y) from standard normal liabilities.
        return Observed(2 * y - 1, float(np.ptp(y) > 0), variance or 1.0, 2 * y - 1, _FIXED_VARIANCE)

    def target(self, training: Phenotyped) -> tuple[Values, Values]:
        return training.phenotypes, training.offsets

    def calibrate(self, fit: EnsembleFit) -> Probit:
        if fit.out_of_fold is not None:
            samples, values = fit.out_of_fold
            return fit_probit(values, samples.phenotypes, samples.offsets, self.prevalence)
        # With no inner folds, the slope follows from the model: if the liability is g + e, with var(e) = v, then
        # P(case | g) = Phi(a + g / sqrt(v)). Leaving g out divides the other coefficients by sqrt(1 + var(g) / v).
        samples, values = fit.training
        marginal = fit_probit(np.zeros(len(values)), samples.phenotypes, samples.offsets, self.prevalence)
        covariate_variance = float(np.var(marginal.offset_slope * samples.offsets))
        slope = 1 / np.sqrt(_unpredicted_variance(fit, covariate_variance))
        widening = np.sqrt(1 + slope**2 * values.var())
        intercept = marginal.intercept * widening - slope * values.mean()
        return Probit(float(intercept), float(slope), float(marginal.offset_slope * widening), marginal.log_odds_shift)


def _unpredicted_variance(fit: EnsembleFit, covariate_variance: float) -> float:
    """The variance of the liability that neither the covariates nor the ensemble explain, in the ensemble's units.

    A probit member's liability has a residual variance of 1. A linear member's has a total variance of 1, of which
    the covariates take their part: `covariate_variance` for each unit that they leave.
    """
    assert fit.h2 is not None
    h2 = min(liability_h2(fit.h2, fit.mean, fit.mean), _HIGHEST_LIABILITY_H2)
    variance = (fit.link_share / np.sqrt(1 - h2) + (1 - fit.link_share) / np.sqrt(1 + covariate_variance)) ** 2
    return float(max(variance - fit.training[1].var(), variance * (1 - h2)))


def fit_probit(scores: Values, target: Values, offset: Values | None = None, prevalence: float | None = None) -> Probit:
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
    coefficients = _newton(predictors, is_case)
    if coefficients[1] < 0:
        coefficients = _newton(predictors * [0, 1], is_case)
    shift = 0.0
    if prevalence is not None:
        check_prevalence(prevalence)
        shift = np.log(prevalence / (1 - prevalence) * max((~is_case).sum(), 0.5) / max(is_case.sum(), 0.5))
    intercept, slope, offset_slope = coefficients.tolist()
    return Probit(intercept, slope, offset_slope, float(shift))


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
    return h2 * (prevalence * (1 - prevalence) * liability_factor(prevalence)) ** 2 / (case_share * (1 - case_share))


def _newton(predictors: Values, is_case: Mask) -> Values:
    """The intercept and slopes, by Newton's method. A constant predictor gets the slope 0."""
    from scipy.special import log_ndtr

    means, spreads = predictors.mean(axis=0), np.where(metrics.varies(predictors), predictors.std(axis=0), np.inf)
    signed = np.column_stack([np.ones(len(is_case)), (predictors - means) / spreads])
    signed *= np.where(is_case, 1.0, -1.0)[:, None]
    coefficients = np.zeros(signed.shape[1])
    for _ in range(50):
        margins = signed @ coefficients
        hazards = np.exp(-(margins**2) / 2 - log_ndtr(margins)) / np.sqrt(2 * np.pi)
        curvature = (signed.T * (hazards * (hazards + margins))) @ signed + _PRIOR_PRECISION * np.eye(len(coefficients))
        step = np.linalg.solve(curvature, hazards @ signed - _PRIOR_PRECISION * coefficients)
        coefficients += step
        if np.abs(step).max() < 1e-9:
            break
    slopes = coefficients[1:] / spreads
    return np.array([coefficients[0] - means @ slopes, *slopes])
