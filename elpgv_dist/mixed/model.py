"""The mixed model of one training set: its named terms, and how its records reduce to one equation a sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from elpgv_dist.arrays import Array, Indices
from elpgv_dist.columns import Response
from elpgv_dist.mixed.equations import Equations, compact, weighted
from elpgv_dist.mixed.fixed import FixedEffects

GENETIC, SAMPLE, RESIDUAL = "genetic", "sample", "residual"

Ratios = Mapping[str, float]
"""Each random term's variance over the residual variance, by the term's name."""


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """A random effect at the `levels` that a training set has. `matrix` is the incidence of the records in them."""

    name: str
    levels: Indices
    matrix: sparse.csr_array


class MixedModel:
    """All that a fit needs of its training records but their values.

    Attributes
    ----------
    rows, samples, totals
        The genotype rows that have records; S, the incidence of records in them; and each one's total weight.
    genetic
        The names of the terms whose levels are those rows, related by a covariance that the solver is given.
    random, sample_effect
        The terms with independent levels: the design's, and one for the samples if any has repeated records.
    """

    def __init__(self, response: Response, genetic: Sequence[str] = (GENETIC,)) -> None:
        self.design, self.genetic = (design := response.design), tuple(genetic)
        self.records = np.flatnonzero(design.without_lone_ungenotyped(response.training))
        # Over their mean, so that no result depends on the unit of the weights.
        self.weight = design.weight[self.records] / design.weight.mean()
        self.genotyped = design.genotyped[self.records]
        self.rows, self.samples = compact(design.individual[self.records], self.genotyped)
        self.totals = self.samples.T @ self.weight
        self.fixed = FixedEffects(design, self.records, self.weight)
        self.df = len(self.records) - self.fixed.matrix.shape[1]
        self.sample_effect = RandomTerm(SAMPLE, self.rows, self.samples) if self.samples.nnz > len(self.rows) else None
        taken = {*genetic, RESIDUAL, self.sample_effect and SAMPLE}
        self.random = [
            RandomTerm(f"random {term.name}" if term.name in taken else term.name, *compact(term.codes[self.records]))
            for term in design.random
        ]

    @property
    def independent(self) -> list[RandomTerm]:
        """The random terms that are not genetic."""
        return [*self.random, self.sample_effect] if self.sample_effect else self.random

    @property
    def names(self) -> list[str]:
        """Those of all the random terms."""
        return [*self.genetic, *(term.name for term in self.independent)]

    def sample_ratio(self, ratios: Ratios) -> float:
        """The sample effect's ratio; 0 if the model has none."""
        return ratios[SAMPLE] if self.sample_effect else 0.0

    @cached_property
    def least_squares(self) -> Equations:
        """The equations of the fixed effects alone."""
        return Equations([self.fixed.matrix], [np.inf], self.weight)

    def equations(self, ratios: Ratios) -> Equations:
        """The equations of all that is not genetic: the fixed effects, and then each independent term."""
        if not (terms := self.independent):
            return self.least_squares
        blocks = [self.fixed.matrix, *(term.matrix for term in terms)]
        return Equations(blocks, [np.inf, *(ratios[term.name] for term in terms)], self.weight)

    @cached_property
    def averaging(self) -> sparse.csr_array:
        """(samples, records): turns records into each sample's weighted mean."""
        return weighted(sparse.csr_array(weighted(self.samples, self.weight).T), 1 / self.totals)

    def contrasts(self, response: Response) -> Array:
        """The response less its least-squares fixed effects, which REML ignores. Zero if nothing is left."""
        values = response.by_record[self.records]
        left = self.least_squares.residuals(values - values.mean())
        if self.independent:  # Then nothing else uses these equations, whose factor can be large.
            del self.least_squares
        rounding = 1e-18 * values.var() + 1e-28 * values.mean() ** 2
        return left if self.df > 0 and np.mean(left**2) > rounding else np.zeros_like(left)


class Absorbed:
    """A = S'PS for the model without genetics: how precisely the records tell the samples' genetic values."""

    def __init__(self, model: MixedModel, ratios: Ratios) -> None:
        self.model, self.equations = model, model.equations(ratios)
        self._cross = sparse.csr_array(self.equations.right @ model.samples)

    def times(self, values: Array) -> Array:
        """A times (samples, k), at a cost that does not grow with the records."""
        return self.model.totals[:, None] * values - self._cross.T @ self.equations.solve(self._cross @ values)

    def right_side(self, values: Array) -> Array:
        """S'P times (records, k)."""
        return self.model.samples.T @ self.equations.project(values)
