"""Gross outliers, such as a weight typed ten times too large; and records that were entered twice.

An outlier is judged on a robust scale that follows the trait's skew. It is kept if others who share its level, its
ancestry or a rare allele lie far out too.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Mask, Values
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.engine.packed import Packed
from elpgv_dist.genotypes.source import as_dosages, spans
from elpgv_dist.phenotypes.records import Design
from elpgv_dist.quality.residuals import level_medians, robust_residuals

NORMAL_LIMIT = 6.0
"""The standard deviations at which a normal trait's outliers begin."""
_TAIL, _TAIL_SCORE = 0.05, 1.645
_FEWEST_RECORDS = 20
# A value that so many individuals have is a part of the trait's scale.
_USUAL_VALUE = 3
# Beyond so many limits, it takes an allele to explain a record, since a whole litter may be typed in the wrong unit.
_MOST_BY_ANCESTRY = 4.0
_RELATED, _CHANCE = 0.2, 0.01
_LANES, _MARKERS_A_TASK = 32, 4096


class Outliers(NamedTuple):
    """The `records` that are past the limit, their `residuals`, and which of them are `inherited`."""

    records: Indices
    residuals: Values
    inherited: Mask


def find_outliers(
    design: Design, values: Values, records: Mask, genotypes: Packed, survey: Packed, runner: Runner
) -> Outliers:
    """Judge some records among themselves. `survey` has enough of the markers to show who is related."""
    chosen = np.flatnonzero(records)
    if len(chosen) < _FEWEST_RECORDS or not sum(_sides(values[chosen])):
        return Outliers(chosen[:0], np.empty(0), np.empty(0, bool))
    residuals = robust_residuals(design, values, records)
    excess = _excess(design, chosen, residuals)
    past = np.flatnonzero(np.abs(excess) > 1)
    alike = pd.Series(design.individual[chosen]).groupby(values[chosen]) if len(past) else None
    past = past if alike is None else past[alike.transform("nunique").to_numpy()[past] < _USUAL_VALUE]
    inherited, trained = np.zeros(len(past), bool), design.genotyped_rows(records)
    for sign in (-1, 1):
        extreme = np.intersect1d(design.individual[chosen[sign * excess > 0.5]], trained)
        own = np.flatnonzero((sign * excess[past] > 0) & design.genotyped[chosen[past]])
        if len(own) and len(extreme) > 1:
            rows, near = design.individual[chosen[past[own]]], np.abs(excess[past[own]]) < _MOST_BY_ANCESTRY
            related = _with_extreme_relatives(survey, np.unique(rows[near]), extreme, trained, runner)
            carriers = _with_shared_allele(genotypes, extreme, len(trained), runner)
            inherited[own] = np.isin(rows, carriers) | (near & np.isin(rows, related))
    return Outliers(chosen[past], residuals[past], inherited)


def _sides(values: Values) -> tuple[float, float]:
    """How far the 5% and the 95% point are from the median."""
    ordered, tail = np.sort(values), int(np.ceil(_TAIL * (len(values) - 1)))
    middle = float(np.median(ordered))
    return middle - ordered[tail], ordered[-1 - tail] - middle


def _limit(side: float, other: float) -> float:
    """Where the normal score reaches `NORMAL_LIMIT`, in the shifted log-normal law that has these two sides."""
    skew, power = side / max(other, 1e-6 * side, 1e-300), NORMAL_LIMIT / _TAIL_SCORE
    if skew < 1.001:
        return power * (side + other) / 2 or np.inf
    return side * (skew**power - 1) / (skew - 1)


def _excess(design: Design, chosen: Indices, residuals: Values) -> Values:
    """Each residual over the limit on its side. That is wider for a level or an individual that varies more."""
    residuals = residuals * np.sqrt(design.weight[chosen] / design.weight[chosen].mean())
    low, high = _sides(residuals)
    excess = residuals / np.where(residuals < 0, _limit(low, high), _limit(high, low))
    if np.abs(excess).max() <= 1:
        return excess
    sizes, widening = np.abs(residuals), np.ones(len(chosen))
    usual = max(float(np.median(sizes)), (low + high) / 10)
    for codes in (design.individual, *(term.codes for term in (*design.factors, *design.random))):
        several = np.bincount(codes[chosen])[codes[chosen]] > 1
        widening = np.maximum(widening, several * level_medians(codes[chosen], sizes) / usual)
    return excess / widening


def _with_extreme_relatives(
    survey: Packed, rows: Indices, extreme: Indices, trained: Indices, runner: Runner
) -> Indices:
    """Those of the rows that have more relatives among the `extreme` ones than chance gives."""
    tasks = [partial(_relatives_agree, survey, rows[span], extreme, trained) for span in spans(len(rows), _LANES)]
    return np.concatenate([rows[:0], *(found for _, found in runner.run("Checking outliers' relatives", tasks))])


def _relatives_agree(survey: Packed, rows: Indices, extreme: Indices, trained: Indices) -> Indices:
    from scipy.special import bdtrc

    own = survey.decode(np.arange(survey.n_markers), rows)
    related = (survey.multiply(own, trained) > _RELATED * np.sum(own**2, axis=0)) & (trained[:, None] != rows)
    agreeing, rate = related[np.isin(trained, extreme)].sum(axis=0), (len(extreme) - 1) / (len(trained) - 1)
    return rows[(agreeing > 0) & (bdtrc(np.maximum(agreeing - 1, 0), related.sum(axis=0), rate) < _CHANCE)]


def _with_shared_allele(genotypes: Packed, extreme: Indices, trained: int, runner: Runner) -> Indices:
    """Those of the `extreme` rows with a rare genotype that makes at least half of its carriers extreme."""
    none, one, two = genotypes.marker_counts[:, :3].T / genotypes.n_samples
    shares = np.stack([none, none + one, one + two, two])
    rare = np.flatnonzero(((shares > 0) & (shares * trained <= 2 * len(extreme))).any(axis=0))
    tasks = [
        partial(_carriers, genotypes, rare[span], shares[:, rare[span]], extreme, trained)
        for span in spans(len(rare), _MARKERS_A_TASK)
    ]
    return np.concatenate([extreme[:0], *(found for _, found in runner.run("Checking outliers' alleles", tasks))])


def _carriers(genotypes: Packed, markers: Indices, shares: Values, extreme: Indices, trained: int) -> Indices:
    from scipy.special import bdtrc

    calls = as_dosages(genotypes.raw(markers, extreme))
    carries = np.stack([calls < 0.5, calls <= 1.5, calls >= 0.5, calls > 1.5])
    counts = carries.sum(axis=2)
    chance = bdtrc(np.maximum(counts - 1, 0), len(extreme), np.minimum(shares, 1))
    telling = (counts > 1) & (2 * counts >= shares * trained) & (chance < _CHANCE / genotypes.n_markers)
    return extreme[carries[telling].any(axis=0)]


def copied_records(design: Design, values: Values, records: Mask, duplicates: Indices) -> Indices:
    """Records that repeat the value and the levels of an earlier one of the same genotype, unless that may be chance.

    `duplicates` gives each sample the first row with its genotype.
    """
    from scipy.special import pdtrc

    chosen = np.flatnonzero(records)
    genotype = np.append(duplicates, np.arange(design.n_genotyped, design.individual.max() + 1))
    cells = genotype[design.individual[chosen]]
    if np.bincount(cells).max() < 2:
        return chosen[:0]
    for term in (*design.factors, *design.random):
        cells = pd.factorize(cells * len(term.levels) + term.codes[chosen])[0]
    copied = pd.DataFrame({"cell": cells, "value": values[chosen]}).duplicated().to_numpy()
    # Two records of one genotype are more alike than two at random, so they are allowed ten times the ties.
    ties = 10 * (_pairs(values[chosen[~copied]]) + 1) / max(np.sum(~copied) ** 2 / 2, 1)
    expected, count = ties * _pairs(cells), int(copied.sum())
    return chosen[copied] if count > 3 * expected and pdtrc(count - 1, expected) < 1e-3 else chosen[:0]


def _pairs(labels: Indices | Values) -> float:
    counts = np.unique(labels, return_counts=True)[1]
    return float(counts @ (counts - 1) / 2)
