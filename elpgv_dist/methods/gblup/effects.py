"""The fitted effects that are not genetic, and phenotypes adjusted for them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.methods.gblup.equations import Array, Equations, Rows, compact
from elpgv_dist.methods.gblup.training import Training
from elpgv_dist.methods.protocol import Adjusted
from elpgv_dist.phenotypes.records import Design, Term

# A fixed level that training never saw gets this ratio, which is as good as infinite but allows aliased levels.
_NEARLY_FIXED = 1e7


@dataclass(frozen=True, eq=False)
class OtherEffects:
    """Fixed and random effects, as a training set estimates them.

    Attributes
    ----------
    average
        The intercept: the trait's mean at the average fixed effects of the genotyped training records.
    centres, slopes
        Each covariate's average, and its effect.
    factors, random
        Each term's effects by level, NaN for a level that training never saw. A factor's effects average zero.
    ratios
        The variance of each random term and, last, of a sample (genetic or not), over the residual variance.
        A term whose levels each lie within one sample, such as sample by environment, is noise in that sample's
        mean and can't be adjusted for: it has no effects and a ratio of zero here.
    """

    average: float
    centres: Array
    slopes: Array
    factors: tuple[Array, ...]
    random: tuple[Array, ...]
    ratios: Array

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Numeric arrays to store."""
        terms = (*self.factors, *self.random)
        return {
            "average": np.array([self.average]),
            "centres": self.centres,
            "slopes": self.slopes,
            "level_counts": np.array([len(effects) for effects in terms], np.int64),
            "level_effects": np.concatenate([np.empty(0), *terms]),
            "ratios": self.ratios,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Rebuild the effects from what `arrays` gave. Raises KeyError if an array is absent."""
        names = "average", "centres", "slopes", "level_counts", "level_effects", "ratios"
        average, centres, slopes, counts, effects, ratios = (np.asarray(arrays[name]) for name in names)
        terms = tuple(np.split(effects, np.cumsum(counts))[:-1])
        n_factors = len(terms) - len(ratios) + 1
        return cls(float(average[0]), centres, slopes, terms[:n_factors], terms[n_factors:], ratios)

    def fixed_part(self, design: Design) -> Array:
        """Each record's fixed effects, the intercept included. An unseen level or a NaN counts as average."""
        part = self.average + np.nan_to_num(design.covariates - self.centres) @ self.slopes
        for term, effects in zip(design.factors, self.factors, strict=True):
            part += np.nan_to_num(_of_records(effects, term))
        return part

    def remainder(self, design: Design, values: Array) -> Array:
        """The records' values less the effects that training estimated."""
        left = values - self.fixed_part(design)
        for term, effects in zip(design.random, self.random, strict=True):
            left -= np.nan_to_num(_of_records(effects, term))
        return left

    def adjusted_means(self, design: Design, values: Array, records: NDArray[np.bool_]) -> tuple[Rows, Array]:
        """The genotype rows that have a value among some records, and their means less the other effects.

        Levels that training never saw are estimated from these records, so the result is for scoring only.
        """
        chosen = np.flatnonzero(records & ~np.isnan(values))
        left, owners = self.remainder(design, values)[chosen], design.sample[chosen]
        weight = design.weight[chosen] / design.weight.mean()
        left -= self._unseen_part(design, chosen, left, weight)
        rows, samples = compact(owners, owners < design.n_genotyped)
        return rows, (samples.T @ (weight * left)) / (samples.T @ weight)

    def _unseen_part(self, design: Design, chosen: Rows, left: Array, weight: Array) -> Array:
        """Fit new levels beside a random sample effect, so that they take little of what belongs to the samples."""
        blocks, ratios = [], []
        given = [_NEARLY_FIXED] * len(self.factors) + self.ratios[:-1].tolist()
        for term, effects, ratio in zip(design.factors + design.random, self.factors + self.random, given, strict=True):
            if ratio > 0 and (unseen := np.isnan(_of_records(effects, term)[chosen])).any():
                blocks.append(compact(term.codes[chosen], unseen)[1])
                ratios.append(ratio)
        if not blocks:
            return np.zeros(len(chosen))
        equations = Equations([*blocks, compact(design.sample[chosen])[1]], [*ratios, self.ratios[-1]], weight)
        return np.sum([block @ own for block, own in zip(blocks, equations.effects(left), strict=False)], axis=0)


def _of_records(effects: Array, term: Term) -> Array:
    """Each record's effect, or NaN."""
    known = (term.codes >= 0) & (term.codes < len(effects))
    return np.append(effects, np.nan)[np.where(known, term.codes, -1)]


def _within_samples(design: Design, term: Term) -> bool:
    owner = np.zeros(len(term.levels), design.sample.dtype)
    owner[term.codes] = design.sample
    return bool((owner[term.codes] == design.sample).all())


def other_effects(training: Training, response: Array, ratios: Array, genetic: Array) -> OtherEffects:
    """Solve for the effects that are not genetic, given the training samples' genetic values."""
    design, records = training.design, training.records
    values = response[records] - training.samples @ genetic
    coefficients, *predicted = training.equations(ratios).effects(values - values.mean())
    intercept, slopes, factors = training.fixed.unpack(coefficients)

    own, weight = records[training.genotyped], training.weight[training.genotyped]
    centres = weight @ design.covariates[own] / weight.sum()
    means = [
        weight @ levels[term.codes[own]] / weight.sum() for term, levels in zip(design.factors, factors, strict=True)
    ]
    average = float(values.mean() + intercept + (centres - training.fixed.centres) @ slopes + sum(means))

    random: list[Array] = []
    kept = np.append(ratios[1 : 1 + len(design.random)], ratios[0] + (ratios[-1] if training.repeated else 0))
    for k, term in enumerate(design.random):
        if _within_samples(design, term):
            random.append(np.empty(0))
            kept[k] = 0
        else:
            random.append(np.full(len(term.levels), np.nan))
            random[k][training.terms[k].levels] = predicted[k]
    centred = tuple(levels - mean for levels, mean in zip(factors, means, strict=True))
    return OtherEffects(average, centres, slopes, centred, tuple(random), kept)


def adjusted_phenotypes(training: Training, response: Array, ratios: Array, effects: OtherEffects) -> Adjusted:
    """Each training sample's mean less the other effects, and how precisely it tells the genetic value."""
    means = training.averaging @ effects.remainder(training.design, response)[training.records]
    noise = 1 / training.totals
    for k, (term, ratio) in enumerate(zip(training.terms, ratios[1:], strict=True)):
        if k == len(effects.random) or not len(effects.random[k]):
            noise += ratio * (training.averaging @ term.matrix).power(2).sum(axis=1)
    return Adjusted(training.rows, means.astype(np.float64), 1 / noise / np.mean(1 / noise))
