"""Single-marker log odds ratios, with the effects that are not genetic as an offset."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from elpgv_dist.arrays import Array, Indices, Values
from elpgv_dist.clusters.progress import report
from elpgv_dist.columns import Adjusted, Column
from elpgv_dist.genotypes.source import spans
from elpgv_dist.methods.samples import piece_rows

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed

# A normal prior on each slope, which keeps it finite where a marker separates the cases from the controls.
PRIOR_PRECISION = 0.1
_MOST_STEPS = 60
_LAST_STEP = 1e-3
_ROUNDING = 1e-6


def case_shares(column: Column) -> Values | None:
    """Each sample's weighted share of cases among its training records, or NaN; None if the trait has no cases."""
    response, design = column.response, column.response.design
    if (cases := column.family.cases(response.by_record)) is None:
        return None
    with np.errstate(invalid="ignore"):
        return design.sample_means(design.weight * cases, response.training) / design.sample_means(
            design.weight, response.training
        )


def log_odds_ratios(genotypes: Packed, markers: Indices, response: Adjusted, shares: Values) -> Values:
    """Fit an intercept and each marker alone, in the response's samples. `shares` are those of `case_shares`."""
    classes, ratios = shares[response.rows], np.zeros(len(markers))
    if classes.min() == classes.max():
        return ratios
    offset = _null_log_odds(classes, response)
    for part in spans(len(markers), piece_rows(8 * len(classes))):
        report(0)
        ratios[part] = _logistic(genotypes.decode(markers[part], response.rows), classes, response.precision, offset)[1]
    return ratios


def _null_log_odds(classes: Values, response: Adjusted) -> Values:
    """Move the part of the classes that adjusting took away from the 0/1 scale to log odds, by a logistic fit."""
    share = np.average(classes, weights=response.precision)
    flat, fitted = np.full(len(classes), np.log(share / (1 - share))), classes - response.values
    if fitted.std() < _ROUNDING:
        return flat
    fitted = (fitted - fitted.mean()) / fitted.std()
    intercept, slope = _logistic(fitted[None], classes, response.precision, flat)
    return flat + intercept + slope * fitted


def _logistic(x: Array, classes: Array, weights: Array, offset: Array) -> Array:
    """(2, lines): the intercept and the slope on each line of `x`, by Newton's method in the precision of `x`.

    A step that would move some log odds by d is cut to log(1 + d), which always raises the posterior.
    """
    classes, weights, offset = (values.astype(x.dtype) for values in (classes, weights, offset))
    coefficients, reach, moving = np.zeros((2, len(x))), np.abs(x).max(axis=1), np.arange(len(x))
    for _ in range(_MOST_STEPS):
        intercepts, slopes = coefficients[:, moving, None].astype(x.dtype)
        chances = 0.5 + 0.5 * np.tanh(0.5 * (offset + intercepts + slopes * x))
        step = _newton_step(x, classes - chances, chances * (1 - chances), weights, slopes[:, 0])
        size = np.abs(step[0]) + np.abs(step[1]) * reach[moving] + 1e-12
        coefficients[:, moving] += step * np.log1p(size) / size
        if (unsettled := size > _LAST_STEP).sum() < len(x):
            moving, x = moving[unsettled], x[unsettled]
        if not len(moving):
            break
    return coefficients


def _newton_step(x: Array, errors: Array, variances: Array, weights: Array, slopes: Array) -> Values:
    tilted = variances * x
    error, covariance, total, moment, square = np.array(
        [terms @ weights for terms in (errors, errors * x, variances, tilted, tilted * x)], np.float64
    )
    total += _ROUNDING
    spread = np.maximum(square - moment**2 / total, 0) + PRIOR_PRECISION
    step = (covariance - error * moment / total - PRIOR_PRECISION * slopes) / spread
    return np.array([(error - moment * step) / total, step])
