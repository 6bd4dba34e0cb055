"""A training set's records, and how they reduce to one equation a genotyped sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from elpgv_dist.methods.gblup.equations import Array, Equations, Rows, compact, weighted
from elpgv_dist.methods.gblup.fixed import FixedEffects
from elpgv_dist.methods.protocol import Column
from elpgv_dist.phenotypes.records import Design


def informative(design: Design, training: NDArray[np.bool_]) -> Rows:
    """The training records, less the only record of an ungenotyped sample, which its own effect fits exactly."""
    records = np.flatnonzero(training)
    samples = design.sample[records]
    return records[(samples < design.n_genotyped) | (np.bincount(samples)[samples] > 1)]


def relative_weights(design: Design) -> Array:
    """The record weights over their mean, so that no result depends on their unit."""
    return design.weight / design.weight.mean()


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """A random effect that is not genetic, at the levels that a training set has."""

    name: str
    levels: Rows
    matrix: sparse.csr_array


class Training:
    """All that a fit needs of its training records but their values.

    Attributes
    ----------
    rows, samples, totals
        The genotype rows that have records; S, the incidence of records in them; and each one's total weight.
    terms
        The design's random terms, then the sample effect if any genotyped sample has repeated records.
    """

    def __init__(self, design: Design, training: NDArray[np.bool_]) -> None:
        self.design, self.records = design, informative(design, training)
        self.weight = relative_weights(design)[self.records]
        owners = design.sample[self.records]
        self.genotyped = owners < design.n_genotyped
        self.rows, self.samples = compact(owners, self.genotyped)
        self.totals = self.samples.T @ self.weight
        self.fixed = FixedEffects(design, self.records, self.weight)
        self.freedom = len(self.records) - self.fixed.matrix.shape[1]
        self.terms = [RandomTerm(term.name, *compact(term.codes[self.records])) for term in design.random]
        self.repeated = self.samples.nnz > len(self.rows)
        if self.repeated:
            self.terms.append(RandomTerm("sample", self.rows, self.samples))

    @cached_property
    def least_squares(self) -> Equations:
        """The equations of the fixed effects alone."""
        return Equations([self.fixed.matrix], [np.inf], self.weight)

    def equations(self, ratios: Array) -> Equations:
        """The equations of all that is not genetic. The first ratio is the genetic one, and is not used."""
        if not self.terms:
            return self.least_squares
        blocks = [self.fixed.matrix, *(term.matrix for term in self.terms)]
        return Equations(blocks, [np.inf, *ratios[1:]], self.weight)

    @cached_property
    def averaging(self) -> sparse.csr_array:
        """(samples, records): turns records into each sample's weighted mean."""
        return weighted(sparse.csr_array(weighted(self.samples, self.weight).T), 1 / self.totals)

    def contrasts(self, column: Column) -> Array:
        """The response less its least-squares fixed effects, which REML ignores. Zero if nothing is left."""
        values = column.response[self.records]
        left = self.least_squares.residuals(values - values.mean())
        rounding = 1e-18 * values.var() + 1e-28 * values.mean() ** 2
        return left if self.freedom > 0 and np.mean(left**2) > rounding else np.zeros_like(left)


def trainings_of(design: Design, columns: Sequence[Column]) -> list[Training]:
    """Each column's training set. Columns with the same records get the same object."""
    masks = {column.training.tobytes(): column.training for column in columns}
    built = {key: Training(design, mask) for key, mask in masks.items()}
    return [built[column.training.tobytes()] for column in columns]


class Absorbed:
    """A = S'PS for the model without genetics: how precisely the records tell the samples' genetic values."""

    def __init__(self, training: Training, ratios: Array) -> None:
        self.training, self.equations = training, training.equations(ratios)
        self._cross = sparse.csr_array(self.equations.right @ training.samples)

    def times(self, values: Array) -> Array:
        """A times (samples, k), at a cost that does not grow with the records."""
        return self.training.totals[:, None] * values - self._cross.T @ self.equations.solve(self._cross @ values)

    def right_side(self, values: Array) -> Array:
        """S'P times (records, k)."""
        return self.training.samples.T @ self.equations.project(values)
