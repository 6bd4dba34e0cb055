"""From phenotype records to what the marker kernel sees: one unweighted response a sample.

Given the genetic values g, the records are an ordinary mixed model, with fixed and random effects, a sample
effect p if records repeat, and liabilities if the trait is binary. One Gibbs pass updates all of those. The mean
of sample i's adjusted records is then g plus noise of variance v(i) = var(p) + var(e) / (its total weight), which
is infinite for a held-out sample. That noise is cut in two: a part with the least of the v(i), the same for all
samples, and the rest. The *target*, g plus the first part, is drawn given the mean, and the markers are regressed
on it. With one unweighted record a sample, the target is just the adjusted phenotype.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Floats, Indices
from elpgv_dist.engine.draws import Stream, gamma, larger, normal, normal_above, words
from elpgv_dist.engine.jit import inline, lean_kernel
from elpgv_dist.engine.vectors import Lanes, Vec, every, full, load, sqrt, store, where

RESIDUAL, SAMPLE, TERMS = range(3)  # rows of the arrays of variances; random terms follow from TERMS
_SAMPLE, _LIABILITY, _COVARIATE, _LEVEL, _VARIANCE, _TARGET = range(20, 26)


class Records(NamedTuple):
    """What does not change. Arrays of floats have one column a lane, but for `covariates`.

    Sample i has the records `starts[i]` to `starts[i + 1]`; those of ungenotyped samples come last. `weight` is
    0 for a record that a lane does not train on. `sign` is 1 for a case, -1 for a control, and else 0.
    `covariates` is (covariates, records). `codes[term]` numbers each record's level, from `level_starts[term]`.
    A variance with `df` 0 is not sampled; `scale` is its prior's.
    """

    starts: Indices
    weight: Floats
    sign: Floats
    covariates: Floats
    codes: NDArray[np.int32]
    level_starts: Indices
    level_weight: Floats
    sample_weight: Floats
    top_weight: Floats
    df: Floats
    scale: Floats
    vague: Floats


class Latent(NamedTuple):
    """The records' part of the chains' state. `errors` are the records' residuals, and `residuals` the kernel's.

    `sample_value` is g + p as `errors` has it. `variances` includes each fixed term's, which stays vague.
    """

    errors: Floats
    liability: Floats
    slopes: Floats
    levels: Floats
    level_sums: Floats
    sample_value: Floats
    variances: Floats
    target: Floats
    residuals: Floats


@inline
def _normal(stream: Stream, purpose: int, index: int, lanes: Lanes) -> Vec:
    first, second, _, _ = words(stream, purpose, index, 0, lanes)
    return normal(first, second)


@inline
def _draw_effect(sums: Vec, weight: Vec, error_variance: Vec, variance: Vec, z: Vec) -> Vec:
    """A normal effect given its records' weighted sum, in a form that allows no weight and no variance."""
    shrink = variance / (error_variance + weight * variance)
    return shrink * sums + z * sqrt(shrink * error_variance)


@inline
def _draw_variance(fixed: Records, state: Latent, row: int, squares: Vec, count: Vec, s: Stream, lanes: Lanes) -> None:
    df = load(fixed.df, row, lanes)
    drawn = (load(fixed.scale, row, lanes) + squares) / (
        2 * gamma(larger(0.5 * (df + count), 1), s, _VARIANCE, row, lanes)
    )
    store(state.variances, row, where(df > 0, drawn, load(state.variances, row, lanes)))


@inline
def _weighted_errors(fixed: Records, state: Latent, sample: int, lanes: Lanes) -> Vec:
    sums = full(0.0, lanes)
    for record in range(fixed.starts[sample], fixed.starts[sample + 1]):
        sums += load(fixed.weight, record, lanes) * load(state.errors, record, lanes)
    return sums


@inline
def _update_samples(fixed: Records, state: Latent, stream: Stream, lanes: Lanes) -> None:
    """Bring the new genetic values into the errors, and draw the sample effects."""
    error_variance, variance = load(state.variances, RESIDUAL, lanes), load(state.variances, SAMPLE, lanes)
    repeated = not every(variance == 0)
    squares = count = full(0.0, lanes)
    for i in range(len(state.target)):
        old, value = load(state.sample_value, i, lanes), load(state.target, i, lanes) - load(state.residuals, i, lanes)
        if repeated:
            weight = load(fixed.sample_weight, i, lanes)
            sums = _weighted_errors(fixed, state, i, lanes) + weight * (old - value)
            effect = _draw_effect(sums, weight, error_variance, variance, _normal(stream, _SAMPLE, i, lanes))
            squares, count = squares + where(weight > 0, effect * effect, 0), count + where(weight > 0, 1, 0)
            value += effect
        store(state.sample_value, i, value)
        for record in range(fixed.starts[i], fixed.starts[i + 1]):
            store(state.errors, record, load(state.errors, record, lanes) + (old - value))
    _draw_variance(fixed, state, SAMPLE, squares, count, stream, lanes)


@inline
def _update_liabilities(fixed: Records, state: Latent, stream: Stream, lanes: Lanes) -> None:
    """A liability is normal about its record's fitted value, on its class's side of zero (Albert and Chib 1993)."""
    for record in range(len(fixed.sign)):
        sign, error = load(fixed.sign, record, lanes), load(state.errors, record, lanes)
        root = sqrt(where(sign == 0, 1, load(fixed.weight, record, lanes)))
        fitted = load(state.liability, record, lanes) - error
        bound = where(sign == 0, -10, 0 - sign * fitted * root)
        liability = sign * normal_above(bound, stream, _LIABILITY, record, lanes) / root
        store(state.liability, record, liability)
        store(state.errors, record, where(sign == 0, error, liability - fitted))


@inline
def _update_covariate(fixed: Records, state: Latent, k: int, stream: Stream, lanes: Lanes) -> None:
    x, old = fixed.covariates[k], load(state.slopes, k, lanes)
    sums = weight = full(0.0, lanes)
    for record in range(len(x)):
        weighted = load(fixed.weight, record, lanes) * x[record]
        sums, weight = sums + weighted * load(state.errors, record, lanes), weight + weighted * x[record]
    error_variance, z = load(state.variances, RESIDUAL, lanes), _normal(stream, _COVARIATE, k, lanes)
    new = _draw_effect(sums + weight * old, weight, error_variance, load(fixed.vague, 0, lanes), z)
    store(state.slopes, k, new)
    for record in range(len(x)):
        store(state.errors, record, load(state.errors, record, lanes) + (old - new) * x[record])


@inline
def _update_term(fixed: Records, state: Latent, term: int, stream: Stream, lanes: Lanes) -> None:
    """The levels of one term share no record, so they are drawn together."""
    codes, levels = fixed.codes[term], range(fixed.level_starts[term], fixed.level_starts[term + 1])
    error_variance, variance = load(state.variances, RESIDUAL, lanes), load(state.variances, TERMS + term, lanes)
    squares = count = full(0.0, lanes)
    for level in levels:
        store(state.level_sums, level, load(fixed.level_weight, level, lanes) * load(state.levels, level, lanes))
    for record in range(len(codes)):
        weighted = load(fixed.weight, record, lanes) * load(state.errors, record, lanes)
        store(state.level_sums, codes[record], load(state.level_sums, codes[record], lanes) + weighted)
    for level in levels:
        weight, z = load(fixed.level_weight, level, lanes), _normal(stream, _LEVEL, level, lanes)
        new = where(
            weight > 0, _draw_effect(load(state.level_sums, level, lanes), weight, error_variance, variance, z), 0
        )
        squares, count = squares + new * new, count + where(weight > 0, 1, 0)
        store(state.level_sums, level, load(state.levels, level, lanes) - new)
        store(state.levels, level, new)
    for record in range(len(codes)):
        store(state.errors, record, load(state.errors, record, lanes) + load(state.level_sums, codes[record], lanes))
    _draw_variance(fixed, state, TERMS + term, squares, count, stream, lanes)


@inline
def _update_error_variance(fixed: Records, state: Latent, stream: Stream, lanes: Lanes) -> None:
    squares = count = full(0.0, lanes)
    for record in range(len(state.errors)):
        weight, error = load(fixed.weight, record, lanes), load(state.errors, record, lanes)
        squares, count = squares + weight * error * error, count + where(weight > 0, 1, 0)
    _draw_variance(fixed, state, RESIDUAL, squares, count, stream, lanes)


@inline
def _update_targets(fixed: Records, state: Latent, noise: Floats, stream: Stream, lanes: Lanes) -> None:
    """The sample effects are integrated out here, which is sound because the next pass draws them first."""
    error_variance, variance = load(state.variances, RESIDUAL, lanes), load(state.variances, SAMPLE, lanes)
    least = variance + error_variance / load(fixed.top_weight, 0, lanes)
    store(noise, 0, least)
    for i in range(len(state.target)):
        weight = load(fixed.sample_weight, i, lanes)
        genetic = load(state.target, i, lanes) - load(state.residuals, i, lanes)
        sums = _weighted_errors(fixed, state, i, lanes) + weight * (load(state.sample_value, i, lanes) - genetic)
        gain = least / (error_variance + weight * variance)
        residual = gain * sums + _normal(stream, _TARGET, i, lanes) * sqrt(least * larger(1 - gain * weight, 0))
        store(state.residuals, i, residual)
        store(state.target, i, genetic + residual)


@lean_kernel
def update_latent(fixed: Records, state: Latent, noise: Floats, stream: Stream, lanes: Lanes) -> None:
    """One Gibbs pass over all that is not genetic. Leaves the kernel's residuals, and their variance in `noise`."""
    _update_samples(fixed, state, stream, lanes)
    _update_liabilities(fixed, state, stream, lanes)
    for k in range(len(fixed.covariates)):
        _update_covariate(fixed, state, k, stream, lanes)
    for term in range(len(fixed.codes)):
        _update_term(fixed, state, term, stream, lanes)
    _update_error_variance(fixed, state, stream, lanes)
    _update_targets(fixed, state, noise, stream, lanes)
