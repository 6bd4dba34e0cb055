"""Continuous traits: the identity link, and normal errors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elpgv_dist.arrays import Values
from elpgv_dist.evaluation import metrics
from elpgv_dist.families.base import Calibration, EnsembleFit, Family, Observed, Phenotyped

# As good as flat, for a response of unit variance.
_FIXED_VARIANCE = 1e4


@dataclass(frozen=True)
class Intercept(Calibration):
    """The phenotype is `intercept` plus the genetic value."""

    intercept: float

    def prediction(self, values: Values) -> Values:
        return self.intercept + values

    def metrics(self, values: Values, adjusted: Values, test: Phenotyped) -> dict[str, float]:
        predicted = self.prediction(adjusted)
        return {"rmse": metrics.rmse(predicted, test.adjusted), "slope": metrics.slope(adjusted, test.adjusted)}


class Continuous(Family):
    """A record is its effects plus a normal residual."""

    fitness = "r"

    def latent(self, y: Values, variance: float | None) -> Observed:
        variance = variance or (float(y.var(ddof=1)) if np.ptp(y) else 0.0)
        return Observed((y - y.mean()) / np.sqrt(variance or 1.0), float(np.sqrt(variance)), 1.0, None, _FIXED_VARIANCE)

    def target(self, training: Phenotyped) -> tuple[Values, None]:
        return training.adjusted, None

    def calibrate(self, fit: EnsembleFit) -> Intercept:
        # Markers are centred on all samples, so the training samples' mean value is not 0.
        samples, values = fit.training
        return Intercept(float(np.mean(samples.adjusted - values)))
