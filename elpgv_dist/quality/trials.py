"""Doubts about a trial's design: levels with one record, terms that can't be told apart, trials that disagree."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import combinations
from statistics import NormalDist

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Indices, Mask, Texts, Values
from elpgv_dist.errors import quoted
from elpgv_dist.phenotypes.records import Design, Term, Trait, is_nested
from elpgv_dist.quality.flags import KEPT, SET_ASIDE, Flag
from elpgv_dist.quality.residuals import level_means, residuals, share_between

_MOST_SUGGESTIONS, _MOST_COMPARED_LEVELS = 20, 2000
_RARE_SINGLES = 0.05
_FALSE_ALARMS = 0.001
_WITHIN_FAMILIES, _OF_RELATIVES = 0.9, 0.5
_FEWEST_SHARED_SAMPLES, _FEWEST_TRIALS, _LEAST_USUAL_AGREEMENT = 20, 3, 0.25


def lone_levels(design: Design, records: Mask, ids: Texts) -> Iterator[Flag]:
    """Levels with one record, as after a typo. Those of a random term count only where they are rare."""
    for term in (*design.factors, *design.random):
        counts, fixed = np.bincount(term.codes[records], minlength=len(term.levels)), term in design.factors
        if design.within_samples(term) or not (fixed or np.sum(counts == 1) <= max(_RARE_SINGLES * len(counts), 1)):
            continue
        common = [term.levels[level] for level in np.flatnonzero(counts > 1)[:_MOST_COMPARED_LEVELS]]
        for number, record in enumerate(np.flatnonzero(records & (counts[term.codes] == 1))):
            level = term.levels[term.codes[record]]
            close = get_close_matches(level, common, 1, 0.75) if number < _MOST_SUGGESTIONS else []
            detail = f"the only record with {term.name} {quoted(level)}" + "".join(
                f"; is it {quoted(c)}?" for c in close
            )
            yield Flag("lone level", ids[design.individual[record]], "", detail, SET_ASIDE if fixed else KEPT)


def inseparable_terms(design: Design, records: Mask, trait: str) -> Iterator[Flag]:
    """Pairs of terms that group the records alike, so that only the sum of their variances is known."""
    individual = design.individual[records]
    terms = {f"--random {term.name}": term.codes[records] for term in design.random}
    if not terms:
        return
    if np.bincount(individual).max() > 1:
        terms["the samples' own effects"] = individual
    terms |= {f"--factor {term.name}": term.codes[records] for term in design.factors}
    terms["the residual"] = np.arange(len(individual))
    for (name, codes), (other_name, other) in combinations(terms.items(), 2):
        fixed = other_name.startswith("--factor")
        if name.startswith("--random") and is_nested(other, codes) and (fixed or is_nested(codes, other)):
            detail = f"{name} can't be told from {other_name}, so its variance, and the other's share, mean nothing"
            yield Flag("inseparable terms", "", trait, detail, KEPT)


def terms_within_families(design: Design, families: Indices, components: Array) -> Iterator[Flag]:
    """Terms whose levels each hold one family, by the samples' `families` (-1 if unknown) or their `components`."""
    for term in (*design.factors, *design.random):
        cells = pd.DataFrame({"level": term.codes, "row": design.individual})[design.genotyped].drop_duplicates()
        cells = cells[cells.duplicated("level", keep=False)].assign(family=lambda table: families[table["row"]])
        known = cells[cells["family"] >= 0]
        largest = known.value_counts(["level", "family"]).groupby("level").max().sum()
        mixed = len(known) and known["family"].value_counts().max() < 0.7 * len(known)
        by_name = mixed and largest >= _WITHIN_FAMILIES * len(known)
        by_genotype = len(cells) and share_between(cells["level"].to_numpy(), components[cells["row"]]) > _OF_RELATIVES
        if by_name or by_genotype:
            detail = (
                f"the levels of {term.name} each hold {'one family' if by_name else 'close relatives'}, so "
                f"{'all' if term in design.factors else 'a part'} of what sets families apart is taken as its effect"
            )
            yield Flag("confounded with family", "", "", detail, KEPT)


def disagreeing_trials(design: Design, trait: Trait, records: Mask) -> Iterator[Flag]:
    """Levels whose samples rank unlike they do in all the others, as when a trial's IDs are out of order."""
    if design.record_counts(records).max() < 2:
        return
    left = residuals(design, trait.values, records)
    for term in (*design.factors, *design.random):
        agreement, sizes = _agreement(term, design.individual[records], records, left)
        judged = np.flatnonzero(sizes >= _FEWEST_SHARED_SAMPLES)
        if len(judged) < _FEWEST_TRIALS or (usual := np.median(agreement[judged])) < _LEAST_USUAL_AGREEMENT:
            continue
        # Fisher's z, in standard errors. A level must be near 0 itself, and clearly below the usual.
        below = (np.arctanh(usual) - np.arctanh(agreement[judged])) * np.sqrt(sizes[judged] - 3)
        for level in judged[
            (below > -NormalDist().inv_cdf(_FALSE_ALARMS / len(judged))) & (agreement[judged] < usual / 3)
        ]:
            detail = (
                f"{term.name} {quoted(term.levels[level])} correlates {agreement[level]:z.2f} with the other records "
                f"of its {sizes[level]:,} samples, where {usual:.2f} is usual; check its IDs, or drop it with --where"
            )
            yield Flag("disagreeing trial", "", trait.name, detail, KEPT)


def _agreement(term: Term, individual: Array, records: Mask, left: Values) -> tuple[Values, Indices]:
    """By level, the correlation of its samples' means with their means in the other levels, and how many there are."""
    cells = pd.Series(left).groupby([term.codes[records], individual]).mean()
    levels, rows = (cells.index.get_level_values(k).to_numpy() for k in (0, 1))
    others, own = np.bincount(rows)[rows] - 1, cells.to_numpy()
    elsewhere = (np.bincount(rows, own)[rows] - own) / np.maximum(others, 1)
    levels, own, elsewhere = levels[others > 0], own[others > 0], elsewhere[others > 0]
    own, elsewhere = own - level_means(levels, own), elsewhere - level_means(levels, elsewhere)
    xy, xx, yy = (np.bincount(levels, each, len(term.levels)) for each in (own * elsewhere, own**2, elsewhere**2))
    agreement = np.clip(xy / np.maximum(np.sqrt(xx * yy), 1e-300), -0.999, 0.999)
    return agreement, np.bincount(levels, minlength=len(term.levels))
