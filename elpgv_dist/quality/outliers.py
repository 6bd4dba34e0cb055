"""Gross outliers, such as a weight typed ten times too large.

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
from elpgv_dist.engine.vectors import MOST_LANES
from elpgv_dist.errors import quoted
from elpgv_dist.genotypes.source import as_dosages, spans
from elpgv_dist.phenotypes.records import Design
from elpgv_dist.quality.residuals import FEWEST_IN_A_LEVEL, level_medians, robust_residuals

NORMAL_LIMIT = 6.0
"""The standard deviations at which a normal trait's outliers begin."""
_TAIL, _TAIL_SCORE = 0.05, 1.645
_SD_A_MEDIAN = 1.48
_FEWEST_RECORDS = 20
_GAP, _MOST_WIDENING, _OTHER_UNITS = 2.5, 4.0, 6.0
_MOST_TYPOS, _SHARE_OF_TYPOS = 5, 0.02
# A value that so many individuals have is a part of the trait's scale.
_USUAL_VALUE = 3
# Beyond so many standard deviations it takes an allele to explain a record, as a whole litter may be mistyped.
_MOST_BY_ANCESTRY = 24.0
_RELATED, _CHANCE = 0.2, 0.01
_MARKERS_A_TASK = 4096


class Outliers(NamedTuple):
    """The `records` that are past the limit, what is `usual` for each, and which of them are `inherited`.

    A `doubt` describes records that may be a sound group or may be in other units, which only the user can tell.
    """

    records: Indices
    usual: Values
    inherited: Mask
    doubt: str = ""


def find_outliers(
    design: Design, values: Values, records: Mask, genotypes: Packed, survey: Packed, runner: Runner
) -> Outliers:
    """Judge some records among themselves. `survey` has enough of the markers to show who is related."""
    chosen = np.flatnonzero(records)
    none = Outliers(chosen[:0], np.empty(0), np.empty(0, bool))
    if len(chosen) < _FEWEST_RECORDS or not sum(_sides(values[chosen])):
        return none
    residuals, kept_effects = robust_residuals(design, values, records)
    # No weight shrinks genetic values.
    weighted = residuals * np.sqrt(np.minimum(design.weight[chosen] / np.median(design.weight[chosen]), 1))
    if doubt := _level_in_other_units(design, chosen, values[chosen], weighted):
        return none._replace(doubt=doubt)
    excess = _excess(design, chosen, values[chosen], weighted, kept_effects)
    past = np.flatnonzero(np.abs(excess) > 1)
    inherited, trained = np.zeros(len(past), bool), design.genotyped_rows(records)
    farthest = _MOST_BY_ANCESTRY * _SD_A_MEDIAN * _usual_size(residuals)
    for sign in (-1, 1):
        extreme = np.intersect1d(design.individual[chosen[sign * excess > 0.5]], trained)
        own = np.flatnonzero((sign * excess[past] > 0) & design.genotyped[chosen[past]])
        if len(own) and len(extreme) > 1:
            rows, near = design.individual[chosen[past[own]]], np.abs(residuals[past[own]]) < farthest
            related = _with_extreme_relatives(survey, np.unique(rows[near]), extreme, trained, runner)
            carriers = _with_shared_allele(genotypes, extreme, len(trained), runner)
            inherited[own] = np.isin(rows, carriers) | (near & np.isin(rows, related))
    found, usual = values[chosen[past]], values[chosen[past]] - residuals[past]
    if doubt := _group_apart(found[~inherited], usual[~inherited], len(chosen)):
        return none._replace(doubt=doubt)
    return Outliers(chosen[past], usual, inherited)


def _level_in_other_units(design: Design, chosen: Indices, values: Values, residuals: Values) -> str:
    """A level whose records are far larger, and spread far more widely, than those of the median level."""
    for term in (*design.factors, *design.random) if min(_sides(values, 0.25)) > 0 else ():
        levels, first, counts = np.unique(codes := term.codes[chosen], return_index=True, return_counts=True)
        levels, first = levels[counts >= FEWEST_IN_A_LEVEL], first[counts >= FEWEST_IN_A_LEVEL]
        if len(levels) > 1 and np.median(spreads := level_medians(codes, np.abs(residuals))[first]) > 0:
            sizes = np.abs(level_medians(codes, values))[first]
            spread, size = (
                np.quantile(each, 0.5, method="lower")
                for each in (spreads, level_medians(codes, np.abs(values))[first])
            )
            for k in np.flatnonzero((spreads > _OTHER_UNITS * spread) & (sizes > _OTHER_UNITS * size))[:1]:
                level = quoted(term.levels[levels[k]])
                return f"the records of {term.name} {level} are about {sizes[k]:.3g}, where {size:.3g} is usual"
    return ""


def _group_apart(found: Values, usual: Values, records: int) -> str:
    """Too many outliers on one side to be typos, unless their decimal point has plainly slipped."""
    for side in (found > usual, found < usual):
        with np.errstate(divide="ignore", invalid="ignore"):
            powers = np.log10(found[side] / usual[side])
            slipped = (np.abs(powers) > 0.5) & (np.abs(powers - np.rint(powers)) < 0.25)
        if side.sum() > max(_MOST_TYPOS, _SHARE_OF_TYPOS * records) and slipped.mean() < 0.75:
            middle, expected = np.median(found[side]), np.median(usual[side])
            return (
                f"{side.sum():,} of {records:,} records lie apart at about {middle:.3g}, where {expected:.3g} is usual"
            )
    return ""


def _sides(values: Values, share: float = _TAIL) -> tuple[float, float]:
    """How far the median is from the points that cut off this share on either side."""
    ordered, tail = np.sort(values), int(np.ceil(share * (len(values) - 1)))
    middle = float(np.median(ordered))
    return middle - ordered[tail], ordered[-1 - tail] - middle


def _usual_size(residuals: Values) -> float:
    """The median size, but not less than it would be without ties."""
    return max(
        float(np.median(np.abs(residuals))), min(_sides(residuals)) / 5, sum(_sides(residuals, 0.25)) / 4, 1e-300
    )


def _limit(side: float, other: float) -> float:
    """Where the normal score reaches `NORMAL_LIMIT`, in the shifted log-normal law that has these two sides."""
    skew, power = side / max(other, 1e-6 * side, 1e-300), NORMAL_LIMIT / _TAIL_SCORE
    if skew < 1.001:
        return power * (side + other) / 2 or np.inf
    return side * (skew**power - 1) / (skew - 1)


def _excess(design: Design, chosen: Indices, values: Values, residuals: Values, kept_effects: Values) -> Values:
    """Each residual over its limit, which is wider for a level or an individual that varies more.

    What lies beyond a wide empty gap is past the limit in any case, and has no say in it.
    """
    sizes, usual = np.abs(residuals), _usual_size(residuals)
    widening = np.maximum(1, kept_effects / (_TAIL_SCORE * _SD_A_MEDIAN * usual))
    groups = [(term.codes, np.inf) for term in design.factors] + [
        (term.codes, _MOST_WIDENING) for term in design.random
    ]
    for codes, most in (*groups, (design.individual, _MOST_WIDENING)) if sizes.max() > NORMAL_LIMIT * usual else ():
        if (several := np.bincount(codes[chosen])[codes[chosen]] > 1).any():
            widening = np.maximum(widening, np.minimum(several * level_medians(codes[chosen], sizes) / usual, most))
    scaled, apart = residuals / widening, np.zeros(len(chosen), bool)
    if min(_sides(values, 0.25)) > 0:
        apart = _beyond_gap(scaled, usual) | _beyond_gap(-scaled, usual)
    low, high = _sides(residuals[~apart])
    excess = scaled / np.where(scaled < 0, _limit(low, high), _limit(high, low))
    if (np.abs(excess) > 1).any():
        shared = pd.Series(design.individual[chosen]).groupby(values).transform("nunique").to_numpy() >= _USUAL_VALUE
        excess = np.where(shared, np.clip(excess, -1, 1), excess)
    return np.where(apart, np.sign(scaled) * np.maximum(np.abs(excess), 1.01), excess)


def _beyond_gap(residuals: Values, usual: float) -> Mask:
    """The highest residuals, at most a quarter of all, if they start `_GAP` times as far out as the others end."""
    top = np.sort(residuals)[-max(len(residuals) // 4, 2) :]
    starts = top[1:][(top[1:] > _GAP * top[:-1]) & (top[1:] > NORMAL_LIMIT * _SD_A_MEDIAN * usual)]
    return residuals >= starts.min(initial=np.inf)


def _with_extreme_relatives(
    survey: Packed, rows: Indices, extreme: Indices, trained: Indices, runner: Runner
) -> Indices:
    """Those of the rows that have more relatives among the `extreme` ones than chance gives."""
    tasks = [partial(_relatives_agree, survey, rows[span], extreme, trained) for span in spans(len(rows), MOST_LANES)]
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
