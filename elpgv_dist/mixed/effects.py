"""The fitted effects that are not genetic, and phenotypes adjusted for them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from elpgv_dist.arrays import Array, Indices, Mask, Values
from elpgv_dist.columns import Adjusted
from elpgv_dist.mixed.equations import Equations, compact
from elpgv_dist.mixed.model import MixedModel, Ratios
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
    random_ratios, sample_ratio
        The variance of each random term, and of a sample (genetic or not), over the residual variance. A term whose
        levels each lie within one sample, such as sample by environment, is noise in that sample's mean and can't be
        adjusted for: it has no effects and a ratio of zero here.
    """

    average: float
    centres: Array = field(default_factory=lambda: np.empty(0))
    slopes: Array = field(default_factory=lambda: np.empty(0))
    factors: tuple[Array, ...] = ()
    random: tuple[Array, ...] = ()
    random_ratios: tuple[float, ...] = ()
    sample_ratio: float = 0.0

    def arrays(self) -> dict[str, Array]:
        """The fixed effects, as numeric arrays to store."""
        return {
            "average": np.array([self.average]),
            "centres": self.centres,
            "slopes": self.slopes,
            "level_counts": np.array([len(effects) for effects in self.factors], np.int64),
            "level_effects": np.concatenate([np.empty(0), *self.factors]),
            "ratios": np.array([self.sample_ratio]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Rebuild the effects from what `arrays` gave. Raises KeyError if an array is absent."""
        names = "average", "centres", "slopes", "level_counts", "level_effects", "ratios"
        average, centres, slopes, counts, effects, ratios = (np.asarray(arrays[name]) for name in names)
        factors = tuple(np.split(effects, np.cumsum(counts))[:-1])
        return cls(float(average[0]), centres, slopes, factors, sample_ratio=float(ratios[-1]))

    def fixed_part(self, design: Design) -> Array:
        """Each record's fixed effects, the intercept included. An unseen level or a NaN counts as average."""
        part = self.average + np.nan_to_num(design.covariates - self.centres) @ self.slopes
        for term, effects in zip(design.factors, self.factors, strict=True):
            part += np.nan_to_num(_of_records(effects, term))
        return part

    def offsets(self, design: Design, records: Mask) -> Values:
        """Each sample's fixed effects, as a departure from the average; 0 if it has none of these records."""
        return design.sample_means(self.fixed_part(design) - self.average, records)

    def offsets_with(self, design: Design | None, components: Array | None) -> Values:
        """The same over all records, where the last covariates are `components`, which need no record to be known."""
        own = len(self.slopes) - (0 if components is None else components.shape[1])
        offsets: Any = 0 if components is None else (components - self.centres[own:]) @ self.slopes[own:]
        if design is None:
            return offsets
        rest = replace(self, centres=self.centres[:own], slopes=self.slopes[:own])
        design = replace(design, covariates=design.covariates[:, :own])
        return offsets + rest.offsets(design, np.ones(len(design.individual), bool))

    def remainder(self, design: Design, values: Array) -> Array:
        """The records' values less the effects that training estimated."""
        left = values - self.fixed_part(design)
        for term, effects in zip(design.random, self.random, strict=True):
            left -= np.nan_to_num(_of_records(effects, term))
        return left

    def new_levels_parts(self, design: Design, chosen: Indices, left: Array) -> Array:
        """What the fixed and what the random levels that training never saw take of (chosen records, k).

        They are estimated from these records, beside a random sample effect, and so are for scoring only.
        """
        blocks, ratios, parts = [], [], np.zeros((2, *left.shape))
        given = [_NEARLY_FIXED] * len(self.factors) + list(self.random_ratios)
        for term, effects, ratio in zip(design.factors + design.random, self.factors + self.random, given, strict=True):
            if ratio > 0 and (unseen := np.isnan(_of_records(effects, term)[chosen])).any():
                blocks.append(compact(term.codes[chosen], unseen)[1])
                ratios.append(ratio)
        if blocks:
            samples, weight = compact(design.individual[chosen])[1], design.weight[chosen] / design.weight.mean()
            found = Equations([*blocks, samples], [*ratios, self.sample_ratio], weight).effects(left)
            for block, ratio, effects in zip(blocks, ratios, found, strict=False):
                parts[int(ratio < _NEARLY_FIXED)] += block @ effects
        return parts


def _of_records(effects: Array, term: Term) -> Array:
    """Each record's effect, or NaN."""
    known = (term.codes >= 0) & (term.codes < len(effects))
    return np.append(effects, np.nan)[np.where(known, term.codes, -1)]


class FixedContrasts:
    """Turns the equations' coefficients into effects about the average genotyped training record."""

    def __init__(self, model: MixedModel) -> None:
        design, own, weight = model.design, model.records[model.genotyped], model.weight[model.genotyped]
        self._fixed, self.centres = model.fixed, weight @ design.covariates[own] / weight.sum()
        self._shares = [
            np.bincount(term.codes[own], weight / weight.sum(), len(term.levels)) for term in design.factors
        ]

    def __call__(self, coefficients: Array) -> tuple[float, Array, tuple[Array, ...]]:
        """The average, the slopes, and each factor's effects."""
        intercept, slopes, factors = self._fixed.unpack(coefficients)
        means = [shares @ np.nan_to_num(levels) for shares, levels in zip(self._shares, factors, strict=True)]
        average = float(intercept + (self.centres - self._fixed.centres) @ slopes + sum(means))
        return average, slopes, tuple(levels - mean for levels, mean in zip(factors, means, strict=True))


def other_effects(model: MixedModel, response: Array, ratios: Ratios, genetic: Array) -> OtherEffects:
    """Solve for the effects that are not genetic, given the training samples' genetic values."""
    design, records = model.design, model.records
    values = response[records] - model.samples @ genetic
    coefficients, *predicted = model.equations(ratios).effects(values - values.mean())
    fixed = FixedContrasts(model)
    average, slopes, factors = fixed(coefficients)
    random = [
        np.empty(0) if design.within_samples(term) else np.full(len(term.levels), np.nan) for term in design.random
    ]
    for effects, term, found in zip(random, model.random, predicted, strict=False):
        if len(effects):
            effects[term.levels] = found
    kept = tuple(ratios[term.name] * bool(len(effects)) for term, effects in zip(model.random, random, strict=True))
    sample_ratio = sum(ratios[name] for name in model.genetic) + model.sample_ratio(ratios)
    return OtherEffects(values.mean() + average, fixed.centres, slopes, factors, tuple(random), kept, sample_ratio)


def adjusted_phenotypes(model: MixedModel, response: Array, ratios: Ratios, effects: OtherEffects) -> Adjusted:
    """Each training sample's mean less the other effects, and how precisely it tells the genetic value."""
    means = model.averaging @ effects.remainder(model.design, response)[model.records]
    noise = mean_noise(model, ratios, effects) + model.sample_ratio(ratios)
    return Adjusted(model.rows, means.astype(np.float64), 1 / noise / np.mean(1 / noise))


def mean_noise(model: MixedModel, ratios: Ratios, effects: OtherEffects) -> Values:
    """The variance of each adjusted mean about its sample's genetic value and own effect, over the residual one."""
    noise = 1 / model.totals
    for term, adjusted_for in zip(model.random, effects.random, strict=True):
        if not len(adjusted_for):
            noise += ratios[term.name] * (model.averaging @ term.matrix).power(2).sum(axis=1)
    return noise
