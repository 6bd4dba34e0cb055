"""The rows of a phenotype table with their samples and covariates, and the design that they give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from elpgv_dist.arrays import Indices, Mask, Values
from elpgv_dist.errors import InputError, quoted
from elpgv_dist.phenotypes.ids import IdColumn, positions
from elpgv_dist.phenotypes.options import PhenotypeOptions
from elpgv_dist.phenotypes.records import Design, Term
from elpgv_dist.tables.cells import NotNumeric, examples, labels, numbers
from elpgv_dist.tables.reading import columns_like, find_column


@dataclass(frozen=True)
class Joined:
    """Records as text. `sample` is each one's row in the genotypes, or -1, and `extra` its row of covariates."""

    table: pd.DataFrame
    id_columns: tuple[str, ...]
    ids: pa.Array
    sample: NDArray[np.int32]
    missing: Sequence[str]
    extra: pd.DataFrame | None = None

    def take(self, kept: Mask) -> Joined:
        """Only these records."""
        if kept.all():
            return self
        extra = None if self.extra is None else self.extra[kept]
        return replace(self, table=self.table[kept], ids=self.ids.filter(kept), sample=self.sample[kept], extra=extra)

    def with_covariates(self, table: pd.DataFrame, column: IdColumn) -> Joined:
        """Add the columns of a table that has one row a sample."""
        repeats = pd.Series(pd.arrays.ArrowStringArray(column.ids)).duplicated().to_numpy()
        if repeats.any():
            conflicts = column.ids.filter(repeats & ~table.duplicated().to_numpy())
            if conflicts := conflicts.filter(pc.is_in(conflicts, self.ids)).to_pylist():
                raise InputError(
                    f"{table.attrs['name']} (--covariate-file) has differing rows for {examples(conflicts)}; give it "
                    "one row a sample, and put what varies between a sample's records in the phenotype table"
                )
        left_out = {*column.columns, *table.attrs["unnamed"], *columns_like(table, "FID")}
        extra = table[[name for name in table if name not in left_out]]
        extra = extra.reindex(positions(self.ids, column.ids), fill_value="")
        extra.attrs = table.attrs
        return replace(self, extra=extra)

    def has(self, name: str) -> bool:
        """Whether either table has this column."""
        return any(columns_like(table, name) for table in self.tables)

    def locate(self, name: str, option: str) -> tuple[pd.DataFrame, str]:
        """The table that has a column, and the column's name there. The covariate file comes first."""
        if self.extra is not None and not self.has(name):
            raise InputError(
                f"neither {self.table.attrs['name']} nor {self.extra.attrs['name']} has a column {name!r} ({option}); "
                f"their columns are {examples([*self.table, *self.extra], 60)}"
            )
        table = next((table for table in self.tables if columns_like(table, name)), self.table)
        return table, find_column(table, name, option)

    def parts(self, term: str) -> list[str]:
        """The columns of a term such as ``site:block``."""
        return [term] if self.has(term) else [part.strip() for part in term.split(":")]

    def expand(self, patterns: Sequence[str], option: str) -> list[str]:
        """Replace patterns such as ``PC*`` by the columns that they match, other than the IDs."""
        columns = [name for table in self.tables for name in table if name not in self.id_columns]
        names = []
        for pattern in patterns:
            found = []
            if not self.has(pattern):
                found = [name for name in columns if fnmatchcase(name, pattern)]
                found = found or [name for name in columns if fnmatchcase(name.casefold(), pattern.casefold())]
            names += found or [pattern]
        for name in names:
            for part in self.parts(name):
                self.locate(part, option)
        return list(dict.fromkeys(names))

    def numbers(self, term: str, option: str) -> Values:
        """A numeric column, or for ``a:b`` the product of two."""
        try:
            return np.prod([numbers(*self.locate(part, option), self.missing) for part in self.parts(term)], axis=0)
        except NotNumeric as error:
            advice = "; for categories use --factor" if option == "--covariate" else ""
            raise InputError(f"{error}{advice}") from None

    def term(self, term: str, option: str) -> Term:
        """A categorical column, or for ``a:b`` the combinations that occur. Missing values have the code -1."""
        first, *others = (self._labels(part, option) for part in self.parts(term))
        for other in others:
            first = _cross(first, other)
        return replace(first, name=term)

    def id_term(self) -> Term:
        """The IDs as a categorical column."""
        levels = pc.unique(self.ids).sort()
        return Term(self.id_columns[-1], positions(self.ids, levels), tuple(levels.to_pylist()))

    @property
    def tables(self) -> list[pd.DataFrame]:
        """The covariate file, if there is one, and the phenotypes."""
        return [self.table] if self.extra is None else [self.extra, self.table]

    def _labels(self, name: str, option: str) -> Term:
        table, column = self.locate(name, option)
        if table is self.table and column == self.id_columns[-1]:
            return self.id_term()
        unknown_sex = ("0",) if column == "SEX" and table.attrs["name"].endswith((".fam", ".psam")) else ()
        return Term(column, *labels(table, column, (*self.missing, *unknown_sex)))


def _cross(first: Term, second: Term) -> Term:
    known = (first.codes >= 0) & (second.codes >= 0)
    width = len(second.levels)
    pairs, inverse = np.unique(first.codes[known].astype(np.int64) * width + second.codes[known], return_inverse=True)
    codes = np.full(len(known), -1, dtype=np.int32)
    codes[known] = inverse
    # Escaping keeps ("a:b", "c") apart from ("a", "b:c").
    endings = [level.replace(":", r"\:") for level in second.levels]
    return Term(first.name, codes, tuple(f"{first.levels[p // width]}:{endings[p % width]}" for p in pairs.tolist()))


def draft_design(records: Joined, n_genotyped: int, options: PhenotypeOptions) -> Design:
    """The design of all records in the file's order, with NaN and -1 where values are missing."""
    sample = records.sample.copy()
    if (checks := sample < 0).any():
        sample[checks] = n_genotyped + records.take(checks).id_term().codes
    covariates = np.empty((len(sample), len(options.covariates)))
    for column, name in enumerate(options.covariates):
        covariates[:, column] = records.numbers(name, "--covariate")
    return Design(
        n_genotyped,
        sample,
        _weights(records, options.record_weight),
        covariates,
        tuple(options.covariates),
        tuple(records.term(name, "--factor") for name in options.factors),
        tuple(records.term(name, "--random") for name in options.random),
    )


def gaps(draft: Design) -> dict[str, Mask]:
    """For each covariate and term, the records that lack it."""
    numeric = dict(zip(draft.covariate_names, np.isnan(draft.covariates).T, strict=True))
    return numeric | {term.name: term.codes < 0 for term in (*draft.factors, *draft.random)}


def canonical_order(draft: Design, kept: Mask, ties: Sequence[NDArray] = ()) -> Indices:
    """The kept records, sorted by sample, then by what the design knows of them, then by `ties`."""
    rows = np.flatnonzero(kept)
    rows = rows[np.argsort(draft.individual[rows], kind="stable")]
    if np.diff(draft.individual[rows]).all():
        return rows
    terms = (term.codes for term in (*draft.factors, *draft.random))
    keys = [draft.individual, *terms, *draft.covariates.T, draft.weight, *ties]
    return rows[np.lexsort([key[rows] for key in reversed(keys)])]


def take_records(draft: Design, rows: Indices) -> Design:
    """These records, without the levels and the ungenotyped samples that none of them has."""
    sample = draft.individual[rows]
    checks = sample >= draft.n_genotyped
    sample[checks] = draft.n_genotyped + np.unique(sample[checks], return_inverse=True)[1]
    return replace(
        draft,
        individual=sample,
        weight=draft.weight[rows],
        covariates=draft.covariates[rows],
        factors=tuple(_take_levels(term, rows) for term in draft.factors),
        random=tuple(_take_levels(term, rows) for term in draft.random),
    )


def recode(term: Term, levels: Sequence[str]) -> Term:
    """A term in the codes of other levels, with -1 for what is not among them."""
    code = {level: number for number, level in enumerate(levels)}
    codes = np.array([*(code.get(level, -1) for level in term.levels), -1], dtype=np.int32)
    return Term(term.name, codes[term.codes], tuple(levels))


def _take_levels(term: Term, rows: Indices) -> Term:
    used, codes = np.unique(term.codes[rows], return_inverse=True)
    return Term(term.name, codes.astype(np.int32), tuple(term.levels[level] for level in used.tolist()))


def _weights(records: Joined, name: str | None) -> Values:
    if name is None:
        return np.ones(len(records.sample))
    weights = replace(records, missing=(*records.missing, "0")).numbers(name, "--record-weight")
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise InputError(
            f"{records.table.attrs['name']}: column {name!r} (--record-weight) holds {weights[row]:g} for "
            f"{quoted(records.ids[row].as_py())}; a weight can't be negative"
        )
    return weights
