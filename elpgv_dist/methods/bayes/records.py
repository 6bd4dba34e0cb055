"""Laying out a batch's phenotype records for the latent step, one column a lane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Array, Floats, Indices, Mask, Values
from elpgv_dist.engine.vectors import aligned
from elpgv_dist.families.base import Observed
from elpgv_dist.methods.bayes.latent import RESIDUAL, SAMPLE, TERMS, Latent, Records
from elpgv_dist.methods.bayes.settings import Chain
from elpgv_dist.phenotypes.records import Design


class LaneUnits(NamedTuple):
    """A chain works on (y - mean) / `unit`, where var(y) is `variance`, with weights divided by `weight`."""

    unit: float
    variance: float
    weight: float


def _by_group(groups: Array, values: Floats, size: int) -> Floats:
    sums = aligned(size, values.shape[1])
    for lane in range(values.shape[1]):
        sums[:, lane] = np.bincount(groups, values[:, lane], minlength=size)[:size]
    return sums


def _basis(covariates: Values) -> Floats:
    """The intercept and uncorrelated combinations of the covariates, of unit size, so that single draws mix well."""
    centred = covariates - covariates.mean(axis=0)
    varying = np.ptp(covariates, axis=0) > 0
    left, sizes, _ = np.linalg.svd(centred[:, varying] / centred[:, varying].std(axis=0), full_matrices=False)
    basis = left[:, sizes > 1e-7 * sizes.max(initial=0)].T * np.sqrt(len(covariates))
    return np.vstack([np.ones(len(covariates)), basis]).astype(np.float32, order="C")


def _terms(design: Design, used: Mask) -> tuple[NDArray[np.int32], Indices]:
    """The level numbers of the random terms and then of the fixed ones, with where each term's numbers start."""
    terms = [term.codes[used] for term in (*design.random, *design.factors)]
    if not design.genotyped[used].all():
        terms.append(design.ungenotyped_codes[used] + 1)
    codes, starts = np.empty((len(terms), used.sum()), np.int32), np.zeros(len(terms) + 1, np.int64)
    for k, term in enumerate(terms):
        levels, own = np.unique(term, return_inverse=True)
        codes[k], starts[k + 1] = starts[k] + own, starts[k] + len(levels)
    return codes, starts


def _fill_lane(chain: Chain, seen: Observed, lane: int, random: list[int], fixed: Records, state: Latent) -> None:
    """Put in a lane's starting values and its priors.

    The errors take the prior's whole share that is not genetic, and each other random effect a part of it.
    """
    training, df, other = fixed.weight[:, lane] > 0, chain.settings.df, seen.variance * (1 - chain.settings.r2)
    state.errors[training, lane] = seen.start
    fixed.vague[0, lane] = state.variances[TERMS:, lane] = seen.fixed_variance
    modes = {row: other / (len(random) + 1) for row in random}
    if seen.signs is None:
        modes[RESIDUAL] = other
    else:
        fixed.sign[training, lane], state.liability[training, lane] = seen.signs, seen.start
    state.variances[RESIDUAL, lane] = 1
    for row, mode in modes.items():
        fixed.df[row, lane], fixed.scale[row, lane], state.variances[row, lane] = df, mode * (df + 2), mode


def lay_out(chains: Sequence[Chain], rows: Indices) -> tuple[Records, Latent, list[LaneUnits]]:
    """The fixed arrays, the starting state, and each lane's scale. `rows` are the batch's genotyped samples."""
    design = chains[0].column.response.design
    masks = [design.without_lone_ungenotyped(chain.column.response.training) for chain in chains]
    observed = [
        chain.column.family.latent(chain.column.response.by_record[mask], chain.settings.phenotypic_variance)
        for chain, mask in zip(chains, masks, strict=True)
    ]
    used = np.any(masks, axis=0)
    width, n_records, n = len(chains), int(used.sum()), len(rows)
    sample = np.searchsorted(rows, design.individual[used])  # n for the ungenotyped
    weight, mean_weights = aligned(n_records, width), [float(design.weight[mask].mean()) for mask in masks]
    for lane, mask in enumerate(masks):
        weight[:, lane] = (design.weight * mask)[used] / mean_weights[lane]
    covariates, (codes, level_starts) = _basis(design.covariates[used]), _terms(design, used)
    n_levels, n_variances = level_starts[-1], TERMS + len(codes)
    level_weight, sample_weight = aligned(n_levels, width), _by_group(sample, weight, n)
    for term in codes:
        level_weight += _by_group(term, weight, n_levels)
    n_signs = n_records if any(seen.signs is not None for seen in observed) else 0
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
    for lane, (chain, seen) in enumerate(zip(chains, observed, strict=True)):
        repeated = np.bincount(sample[weight[:, lane] > 0], minlength=n)[:n].max() > 1
        random = [SAMPLE] * int(repeated) + list(range(TERMS, TERMS + len(design.random)))
        _fill_lane(chain, seen, lane, random, fixed, state)
        scales.append(LaneUnits(seen.unit, seen.variance, mean_weights[lane]))
    return fixed, state, scales
