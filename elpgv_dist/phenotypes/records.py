"""Phenotype records as the methods see them: numbers and codes, each record pointing at an individual."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Array, Indices, Mask, Values


@dataclass(frozen=True, eq=False)
class Term:
    """A categorical effect: `levels[codes[r]]` is the level of record `r`."""

    name: str
    codes: NDArray[np.int32]
    levels: tuple[str, ...]


def is_nested(inner: Array, outer: Array) -> bool:
    """Whether each level of one term lies within a level of another, given the records' codes."""
    owner = np.zeros(inner.max() + 1, outer.dtype)
    owner[inner] = outer
    return bool((owner[inner] == outer).all())


@dataclass(frozen=True, eq=False)
class Design:
    """What is known of each record, apart from its traits. All the traits of a run share one design.

    Records are sorted by `individual`. The genotyped individuals, the *samples*, come first, so that each one's number
    is its row in the genotypes; the others, such as checks, follow. A record's residual variance is divided by its
    `weight`. `covariates` is (records, covariates), with no missing value. The intercept is implied.
    """

    n_genotyped: int
    individual: NDArray[np.int32]
    weight: Values
    covariates: Values
    covariate_names: tuple[str, ...] = ()
    factors: tuple[Term, ...] = ()
    random: tuple[Term, ...] = ()

    @classmethod
    def plain(cls, n_genotyped: int) -> Design:
        """One unweighted record for each genotyped sample, and no effect but the intercept."""
        samples = np.arange(n_genotyped, dtype=np.int32)
        return cls(n_genotyped, samples, np.ones(n_genotyped), np.empty((n_genotyped, 0)))

    @property
    def genotyped(self) -> Mask:
        """The records whose individuals have genotypes."""
        return self.individual < self.n_genotyped

    @property
    def ungenotyped_codes(self) -> NDArray[np.int32]:
        """The individuals without genotypes as the levels of a fixed effect, from 0; -1 for the other records."""
        return np.maximum(self.individual - self.n_genotyped, -1)

    @property
    def has_fixed_effects(self) -> bool:
        return bool(self.covariate_names or self.factors)

    @property
    def is_plain(self) -> bool:
        """Whether there is nothing to adjust for: one unweighted record a sample, and no effect but the intercept."""
        alike = np.diff(self.individual).all() and not np.ptp(self.weight)
        return bool(alike and not self.has_fixed_effects and not self.random)

    def within_samples(self, term: Term) -> bool:
        """Whether each of a term's levels belongs to one individual, as with sample by environment."""
        return is_nested(term.codes, self.individual)

    def record_counts(self, records: Mask) -> Indices:
        """How many of these records each sample has."""
        return np.bincount(self.individual[records], minlength=self.n_genotyped)[: self.n_genotyped]

    def genotyped_rows(self, records: Mask) -> Indices:
        """The sorted genotype rows that have one of these records."""
        return np.flatnonzero(self.record_counts(records))

    def sample_means(self, values: Values, records: Mask) -> Values:
        """Each sample's mean of these records' values; 0 if it has none."""
        sums = np.bincount(self.individual[records], values[records], minlength=self.n_genotyped)
        return sums[: self.n_genotyped] / np.maximum(self.record_counts(records), 1)

    def without_lone_ungenotyped(self, records: Mask) -> Mask:
        """These records, less any that is the only one of an ungenotyped individual, whose own effect fits it."""
        counts = np.bincount(self.individual[records], minlength=self.individual.max(initial=0) + 1)
        return records & (self.genotyped | (counts[self.individual] > 1))

    def informative(self, records: Mask) -> Mask:
        """These records, less those that a fixed effect of their own fits exactly, whatever their value.

        Such a record is alone in a level of a factor, is the only one of an ungenotyped sample, or alone differs in a
        covariate. Without it another may be alone, so the search is repeated.
        """
        rows = np.flatnonzero(records)
        while len(rows):
            individual = self.individual[rows]
            alone = ~self.genotyped[rows] & (np.bincount(individual)[individual] == 1)
            for codes in (term.codes[rows] for term in self.factors):
                alone |= np.bincount(codes)[codes] == 1
            for column in self.covariates.T:
                if len(first := np.sort(column[rows[:3]])) == 3 and not np.diff(first).all():
                    differs = column[rows] != first[1]  # If only one differs, the median of any three is the rest.
                    alone |= differs & (differs.sum() == 1)
            if not alone.any():
                break
            rows = rows[~alone]
        return np.bincount(rows, minlength=len(records)) > 0


@dataclass(frozen=True, eq=False)
class Trait:
    """One value a record, NaN where it is missing. `family` is "continuous", or "binary" with 1 for `case`."""

    name: str
    values: Values
    family: str = "continuous"
    case: str | None = None
    control: str | None = None
