"""Laying out a batch's phenotype records for the latent step, one column a lane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.engine.vectors import Floats, aligned
from elpgv_dist.methods.bayes.latent import RESIDUAL, SAMPLE, TERMS, Latent, Records
from elpgv_dist.methods.bayes.settings import Chain
from elpgv_dist.phenotypes.records import Design

# Prior variances of fixed effects. They are as good as flat, but keep a probit level with no cases finite.
_VAGUE = 1e4
_VAGUE_PROBIT = 25.0


class Scale(NamedTuple):
    """A chain works on (y - mean) / `unit`, where var(y) is `variance`, with weights divided by `weight`."""

    unit: float
    variance: float
    weight: float


def _by_group(groups: NDArray[Any], values: Floats, size: int) -> Floats:
    sums = aligned(size, values.shape[1])
    for lane in range(values.shape[1]):
        sums[:, lane] = np.bincount(groups, values[:, lane], minlength=size)[:size]
    return sums


def _training(design: Design, chain: Chain) -> NDArray[np.bool_]:
    """An ungenotyped sample is a fixed effect, so it tells nothing unless it has several records."""
    training = chain.column.training
    repeats = np.bincount(design.sample[training], minlength=design.sample.max() + 1)[design.sample] > 1
    return training & ((design.sample < design.n_genotyped) | repeats)


def _basis(covariates: NDArray[np.float64]) -> Floats:
    """The intercept and uncorrelated combinations of the covariates, of unit size, so that single draws mix well."""
    centred = covariates - covariates.mean(axis=0)
    varying = np.ptp(covariates, axis=0) > 0
    left, sizes, _ = np.linalg.svd(centred[:, varying] / centred[:, varying].std(axis=0), full_matrices=False)
    basis = left[:, sizes > 1e-7 * sizes.max(initial=0)].T * np.sqrt(len(covariates))
    return np.vstack([np.ones(len(covariates)), basis]).astype(np.float32, order="C")


def _terms(design: Design, used: NDArray[np.bool_]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The level numbers of the random terms and then of the fixed ones, with where each term's numbers start."""
    terms = [term.codes[used] for term in (*design.random, *design.factors)]
    if design.sample[used].max() >= design.n_genotyped:
        terms.append(np.maximum(design.sample[used] - design.n_genotyped + 1, 0))
    codes, starts = np.empty((len(terms), used.sum()), np.int32), np.zeros(len(terms) + 1, np.int64)
    for k, term in enumerate(terms):
        levels, own = np.unique(term, return_inverse=True)
        codes[k], starts[k + 1] = starts[k] + own, starts[k] + len(levels)
    return codes, starts


def _fill_response(
    chain: Chain, response: NDArray[Any], lane: int, fixed: Records, state: Latent
) -> tuple[float, float]:
    """Put in a lane's standardised response, or its starting liabilities. Returns its unit and variance."""
    training = fixed.weight[:, lane] > 0
    y = response[training]
    given, varies = chain.settings.phenotypic_variance, bool(np.ptp(y) > 0)
    if chain.column.trait.binary:
        fixed.sign[training, lane] = state.liability[training, lane] = state.errors[training, lane] = 2 * y - 1
        return float(varies), given or 1.0  # BGLR takes var(y) from standard normal liabilities
    variance = given or (float(y.var(ddof=1)) if varies else 0.0)
    state.errors[training, lane] = (y - y.mean()) / np.sqrt(variance or 1.0)
    return float(np.sqrt(variance)), 1.0


def _fill_variances(chain: Chain, variance: float, lane: int, random: list[int], fixed: Records, state: Latent) -> None:
    """The errors take the prior's whole share that is not genetic, and each other random effect a part of it."""
    df, binary = chain.settings.df, chain.column.trait.binary
    other = variance * (1 - chain.settings.r2)
    fixed.vague[0, lane] = state.variances[TERMS:, lane] = _VAGUE_PROBIT if binary else _VAGUE
    modes = {row: other / (len(random) + 1) for row in random} | ({} if binary else {RESIDUAL: other})
    state.variances[RESIDUAL, lane] = 1
    for row, mode in modes.items():
        fixed.df[row, lane], fixed.scale[row, lane], state.variances[row, lane] = df, mode * (df + 2), mode


def lay_out(design: Design, chains: Sequence[Chain], rows: NDArray[np.int64]) -> tuple[Records, Latent, list[Scale]]:
    """The fixed arrays, the starting state, and each lane's scale. `rows` are the batch's genotyped samples."""
    masks = [_training(design, chain) for chain in chains]
    used = np.any(masks, axis=0)
    width, n_records, n = len(chains), int(used.sum()), len(rows)
    sample = np.searchsorted(rows, design.sample[used])  # n for the ungenotyped
    weight, mean_weights = aligned(n_records, width), [float(design.weight[mask].mean()) for mask in masks]
    for lane, mask in enumerate(masks):
        weight[:, lane] = (design.weight * mask)[used] / mean_weights[lane]
    covariates, (codes, level_starts) = _basis(design.covariates[used]), _terms(design, used)
    n_levels, n_variances = level_starts[-1], TERMS + len(codes)
    level_weight, sample_weight = aligned(n_levels, width), _by_group(sample, weight, n)
    for term in codes:
        level_weight += _by_group(term, weight, n_levels)
    n_signs = n_records if any(chain.column.trait.binary for chain in chains) else 0
    fixed = Records(
        np.searchsorted(sample, np.arange(n + 1)),
        weight,
        aligned(n_signs, width),
        covariates,
        codes,
        level_starts,
        level_weight,
        sample_weight,
        sample_weight.max(axis=0, keepdims=True),
        *(aligned(size, width) for size in (n_variances, n_variances, 1)),
    )
    sizes = n_records, n_signs, len(covariates), n_levels, n_levels, n, n_variances, n, n
    state, scales = Latent(*(aligned(size, width) for size in sizes)), []
    for lane, chain in enumerate(chains):
        unit, variance = _fill_response(chain, chain.column.response[used], lane, fixed, state)
        repeated = np.bincount(sample[weight[:, lane] > 0], minlength=n)[:n].max() > 1
        random = [SAMPLE] * int(repeated) + list(range(TERMS, TERMS + len(design.random)))
        _fill_variances(chain, variance, lane, random, fixed, state)
        scales.append(Scale(unit, variance, mean_weights[lane]))
    return fixed, state, scales
