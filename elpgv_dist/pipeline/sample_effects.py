"""What a sample's repeated records say of it beyond its genotypes."""

from __future__ import annotations

import numpy as np

from elpgv_dist.arrays import Values
from elpgv_dist.pipeline.fitted import SplitFit
from elpgv_dist.results.blend import Blend


def sample_effects(fit: SplitFit, blend: Blend) -> Values:
    """What to add to each sample's ensemble; 0 unless it was trained on, and some samples have repeated records.

    Its value is m + v / (v + e) (y - m), for its adjusted mean y with the error variance e. m is its prediction from
    the inner folds, which never saw its records, and v the variance of what such predictions miss. Without inner folds
    for all, m is its fitted value and v the mixed model's variance of the sample effect.
    """
    counts = fit.partition.design.record_counts(fit.column.response.training)
    effects, rows = np.zeros(len(counts)), fit.adjusted.rows
    if fit.blup is None or counts.max() < 2 or not fit.blup.mean_errors.all():
        return effects
    y, errors = fit.link_slope * fit.adjusted.values, fit.link_slope**2 * fit.blup.mean_errors
    predicted = fitted = blend.genetic_values(fit.scored.at(rows).members)["ensemble"]
    variance = fit.link_slope**2 * fit.blup.sample_variance
    if fit.out_of_fold is not None and len(fit.out_of_fold.rows) == len(rows):
        predicted = blend.genetic_values(fit.out_of_fold.members)["ensemble"]
        for _ in range(3):
            weights = 1 / (variance + errors)
            left = y - predicted - np.average(y - predicted, weights=weights)
            variance = max(float(np.average(left**2 - errors, weights=weights**2)), 0.0)
    weights = 1 / (variance + errors)
    left, level = y - predicted - np.average(y - predicted, weights=weights), np.average(y - fitted, weights=weights)
    effects[rows] = y - errors * weights * left - level - fitted
    return effects
