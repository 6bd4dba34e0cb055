"""Quick residuals from the effects that are not genetic, for checks that come before the mixed model."""

from __future__ import annotations

import numpy as np

from elpgv_dist.arrays import Array, Mask, Values
from elpgv_dist.phenotypes.records import Design

_ROUNDS = 3
FEWEST_IN_A_LEVEL = 5
_HUBER_LIMIT = 3.0


def level_medians(codes: Array, values: Values) -> Values:
    """For each record, the lower median of its level."""
    counts = np.bincount(codes)
    middles = np.cumsum(counts) - counts + (counts - 1) // 2
    return values[np.lexsort((values, codes))[middles[codes]]]


def level_means(codes: Array, values: Values) -> Values:
    """For each record, the mean of its level."""
    return np.bincount(codes, values)[codes] / np.bincount(codes)[codes]


def robust_residuals(design: Design, values: Values, records: Mask) -> tuple[Values, Values]:
    """Residuals that no outlier can spoil, by Tukey's median polish and Huber's regression.

    A level too small for a median keeps its effect. For its records, the second array has how large such effects get.
    """
    left, covariates = values[records] - np.median(values[records]), _centred_covariates(design, records)
    terms = [term.codes[records] for term in (*design.factors, *design.random) if not design.within_samples(term)]
    effects, large = (
        np.zeros((len(terms), len(left))),
        [np.bincount(codes)[codes] >= FEWEST_IN_A_LEVEL for codes in terms],
    )
    for _ in range(_ROUNDS):
        for codes, own, polished in zip(terms, effects, large, strict=True):
            own += (step := level_medians(codes, left) * polished)
            left -= step
        if covariates.shape[1] > 1:
            limit = max(_HUBER_LIMIT * float(np.median(np.abs(left))), 1e-300)
            left -= _fitted(covariates, left, limit / np.maximum(np.abs(left), limit))
    kept = (
        ~polished * np.quantile(np.abs(own[polished]), 0.9)
        for own, polished in zip(effects, large, strict=True)
        if polished.any()
    )
    return left - np.median(left), sum(kept, np.zeros(len(left)))


def residuals(design: Design, values: Values, records: Mask) -> Values:
    """Least-squares residuals from the fixed effects and the random terms alike, by a few rounds of backfitting."""
    left, covariates = values[records].copy(), _centred_covariates(design, records)
    for _ in range(_ROUNDS):
        for term in (*design.factors, *design.random):
            if not design.within_samples(term):
                left -= level_means(term.codes[records], left)
        left -= _fitted(covariates, left, np.ones(len(left)))
    return left


def share_between(codes: Array, values: Array) -> float:
    """The share of the values' variance, summed over any columns, that lies between levels beyond what chance gives."""
    columns = np.reshape(values, (len(codes), -1)).T
    df = len(codes) - len(np.unique(codes))
    within = sum(np.sum((column - level_means(codes, column)) ** 2) for column in columns)
    total = columns.var(axis=1).sum() * len(codes)
    return float(1 - within / df / (total / (len(codes) - 1))) if df and total > 0 else 0.0


def _centred_covariates(design: Design, records: Mask) -> Values:
    covariates = design.covariates[records] - design.covariates[records].mean(axis=0)
    return np.column_stack([np.ones(len(covariates)), covariates / np.maximum(covariates.std(axis=0), 1e-300)])


def _fitted(predictors: Values, values: Values, weight: Values) -> Values:
    weighted = predictors.T * weight
    return predictors @ np.linalg.lstsq(weighted @ predictors, weighted @ values, rcond=1e-10)[0]
