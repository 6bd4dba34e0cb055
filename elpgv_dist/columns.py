"""Everything to be fitted is a column: one trait on one training set. Here too are the sizes that plans go by."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np

from elpgv_dist.arrays import Indices, Mask, Values
from elpgv_dist.families import Family
from elpgv_dist.phenotypes.records import Design
from elpgv_dist.runtime.fingerprints import fingerprint


@dataclass(frozen=True)
class Outline:
    """The size of one training set, which depends on who has records and never on their values.

    Attributes
    ----------
    samples, records
        The genotyped individuals that have a record, and all the records.
    levels
        The levels of each term that is not genetic: factors, ungenotyped individuals and random terms.
    covariates
        The numeric fixed effects, with the intercept.
    variances
        How many variances there are, besides the genetic and the residual one.
    equal_precision
        Whether each sample has one record, and all have the same weight.
    key
        Equal for equal training sets.
    """

    samples: int
    records: int
    levels: tuple[int, ...] = ()
    covariates: int = 1
    variances: int = 0
    equal_precision: bool = True
    key: str = ""

    @property
    def effects(self) -> int:
        return self.covariates + sum(self.levels)

    @property
    def single_records(self) -> bool:
        """Whether each sample has one record, and there are no others and no random terms."""
        return self.records == self.samples and not self.variances


@dataclass(frozen=True, eq=False)
class Response:
    """The `values` of the records that `training` marks. No held-out value is in the object, so none can leak."""

    design: Design
    training: Mask
    values: Values

    @classmethod
    def of(cls, design: Design, values: Values, training: Mask) -> Self:
        """Take the training records from the values of all the records."""
        return cls(design, training, values[training])

    @property
    def by_record(self) -> Values:
        """One value a record of the design, NaN outside the training set."""
        values = np.full(len(self.training), np.nan)
        values[self.training] = self.values
        return values

    @property
    def rows(self) -> Indices:
        """The genotype rows that have a training record."""
        return self.design.genotyped_rows(self.training)

    @cached_property
    def outline(self) -> Outline:
        design, records = self.design, self.design.without_lone_ungenotyped(self.training)
        counts = design.record_counts(records)
        codes = [design.ungenotyped_codes, *(term.codes for term in design.factors + design.random)]
        levels = [np.count_nonzero(np.bincount(own[records] + 1)[1:]) for own in codes]
        sizes = int(np.count_nonzero(counts)), int(records.sum()), tuple(int(count) for count in levels if count)
        variances = len(design.random) + int(counts.max() > 1)
        alike = counts.max() == 1 and not np.ptp(design.weight[records & design.genotyped])
        key = fingerprint(np.packbits(self.training))
        return Outline(*sizes, 1 + design.covariates.shape[1], variances, bool(alike), key)


@dataclass(frozen=True, eq=False)
class Adjusted:
    """Training phenotypes less the effects that are not genetic, one mean a genotyped sample.

    `rows` are sorted genotype rows. `precision` is each mean's inverse error variance, scaled to average 1.
    """

    rows: Indices
    values: Values
    precision: Values


@dataclass(frozen=True, eq=False)
class Column:
    """A response to fit, and the sorted genotype rows to predict, `scored`.

    With `keep`, methods also return their models. `adjusted` is filled in by the stage that adjusts the records.
    """

    trait: str
    family: Family
    response: Response
    scored: Indices
    seed: int
    keep: bool = False
    adjusted: Adjusted | None = None


def training_records(columns: Sequence[Column]) -> Mask:
    """The records that any of these columns trains on."""
    return reduce(np.logical_or, (column.response.training for column in columns))


def training_rows(columns: Sequence[Column]) -> Indices:
    """The genotype rows that any of these columns trains on."""
    return columns[0].response.design.genotyped_rows(training_records(columns))


@dataclass(frozen=True)
class Shape:
    """The size of some columns, known before any genotype is read.

    Attributes
    ----------
    samples, markers, dosages
        The genotypes.
    training_samples, training_records
        The genotyped samples that any column trains on, and their records.
    records
        All the records of the design.
    outlines, kept
        Each column's training set, and whether its model is kept.
    memory
        The bytes that one task may use.
    """

    samples: int
    markers: int
    dosages: bool
    training_samples: int
    training_records: int
    records: int
    outlines: tuple[Outline, ...]
    kept: tuple[bool, ...]
    memory: int

    @classmethod
    def of(cls, columns: Sequence[Column], markers: int, dosages: bool, memory: int) -> Self:
        design = columns[0].response.design
        counts = design.record_counts(training_records(columns))
        sizes = int(np.count_nonzero(counts)), int(counts.sum()), len(design.individual)
        outlines, kept = zip(*((column.response.outline, column.keep) for column in columns), strict=True)
        return cls(design.n_genotyped, markers, dosages, *sizes, outlines, kept, memory)

    @property
    def columns(self) -> int:
        return len(self.outlines)


@dataclass(frozen=True)
class Cost:
    """How a step will run, and what it takes: seconds on one core, and bytes at the peak."""

    solver: str
    seconds: float
    task_memory: int
    driver_memory: int = 0
    disk: int = 0
