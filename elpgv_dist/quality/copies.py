"""Records that were entered twice, under one ID or under two with the same genotypes."""

from __future__ import annotations

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Indices, Mask, Values
from elpgv_dist.phenotypes.records import Design

_CHANCE = 1e-3


def copied_records(design: Design, values: Values, records: Mask, duplicates: Indices, last: Mask | None) -> Indices:
    """Records that repeat an earlier value of the same genotype, unless so many ties may be chance.

    `duplicates` gives each sample the first row with its genotype. Under one ID, a copy has the same effects too.
    The records that `last` marks count as the later ones.
    """
    chosen = np.flatnonzero(records)
    chosen = chosen if last is None else chosen[np.argsort(last[chosen], kind="stable")]
    individual, values = design.individual[chosen], values[chosen]
    cells = genotype = np.append(duplicates, np.arange(design.n_genotyped, design.individual.max() + 1))[individual]
    if np.bincount(genotype).max() < 2 or np.bincount(ties := _crossed(genotype, values)).max() < 2:
        return chosen[:0]
    terms, everything = [term.codes[chosen] for term in (*design.factors, *design.random)], np.zeros(len(chosen), int)
    for labels in (*terms, *design.covariates[chosen].T):
        cells = _crossed(cells, labels)
    repeats = _earlier(ties)
    distinct, copied = repeats == 0, np.zeros(len(chosen), bool)
    usual = _tie_chance(values, distinct, everything)
    alike, pairs = _earlier(_crossed(cells, values)) > 0, _earlier(cells)
    for levels in (*terms, everything):  # one trial may have been pasted twice
        copied |= _beyond_chance(
            alike & ~copied, pairs * ~copied, levels, np.maximum(usual, _tie_chance(values, distinct, levels))
        )
    under_other_id = repeats > _earlier(_crossed(individual, values))
    copied |= _beyond_chance(under_other_id, _earlier(genotype) - _earlier(individual), everything, usual)
    return chosen[copied]


def _crossed(codes: Array, labels: Array) -> Indices:
    return pd.factorize(codes.astype(np.int64) * len(codes) + pd.factorize(labels)[0])[0]


def _earlier(labels: Array) -> Indices:
    """For each record, how many before it have its label. These sum to the number of pairs."""
    return pd.Series(labels).groupby(labels).cumcount().to_numpy()


def _tie_chance(values: Values, distinct: Mask, levels: Array) -> Values:
    """By level. Two records of one genotype are more alike than two at random, and so tie more often."""
    own, size = levels[distinct], levels.max() + 1
    ties = np.bincount(own, _earlier(_crossed(own, values[distinct])), size)
    rates = (ties + (size == 1)) / np.maximum(np.bincount(own, minlength=size) ** 2 / 2, 1)
    return np.minimum(np.minimum(10 * rates, 1.5 * np.sqrt(rates)), 1)


def _beyond_chance(tied: Mask, pairs: Indices, levels: Array, chance: Values) -> Mask:
    """The tied records of the levels where far more of the pairs tie than `chance` gives."""
    from scipy.special import bdtrc

    counts, totals = (np.bincount(levels, each).astype(np.int64) for each in (tied, pairs))
    many = counts > totals * np.minimum(3 * chance, (1 + chance) / 2)
    unlikely = bdtrc(np.maximum(counts - 1, 0), totals, chance) < _CHANCE / len(counts)
    return tied & (many & unlikely)[levels]
