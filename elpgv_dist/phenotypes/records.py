"""Phenotype records as the methods see them: numbers and codes, joined to the genotyped samples."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Term:
    """A categorical effect: `levels[codes[r]]` is the level of record `r`."""

    name: str
    codes: NDArray[np.int32]
    levels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Design:
    """What is known of each record, apart from its traits. All the traits of a run share one design.

    Records are sorted by `sample`, which is the row in the genotypes. Values from `n_genotyped` up number the
    samples without genotypes, such as checks. A record's residual variance is divided by its `weight`.
    `covariates` is (records, covariates), with no missing value. The intercept is implied.
    """

    n_genotyped: int
    sample: NDArray[np.int32]
    weight: NDArray[np.float64]
    covariates: NDArray[np.float64]
    covariate_names: tuple[str, ...] = ()
    factors: tuple[Term, ...] = ()
    random: tuple[Term, ...] = ()

    @classmethod
    def plain(cls, n_genotyped: int) -> Design:
        """One unweighted record for each genotyped sample, and no effect but the intercept."""
        samples = np.arange(n_genotyped, dtype=np.int32)
        return cls(n_genotyped, samples, np.ones(n_genotyped), np.empty((n_genotyped, 0)))

    def genotyped_rows(self, records: NDArray[np.bool_]) -> NDArray[np.int64]:
        """The sorted genotype rows that have one of these records."""
        return np.flatnonzero(np.bincount(self.sample[records], minlength=self.n_genotyped)[: self.n_genotyped])

    def informative(self, records: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """These records, less those that a fixed effect of their own fits exactly, whatever their value.

        Such a record is alone in a level of a factor, is the only one of an ungenotyped sample, or alone differs in a
        covariate. Without it another may be alone, so the search is repeated.
        """
        rows = np.flatnonzero(records)
        while len(rows):
            sample = self.sample[rows]
            alone = (sample >= self.n_genotyped) & (np.bincount(sample)[sample] == 1)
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
    """One value a record, NaN where it is missing. A binary trait is 1 for `case` and 0 for `control`."""

    name: str
    values: NDArray[np.float64]
    binary: bool = False
    case: str | None = None
    control: str | None = None
