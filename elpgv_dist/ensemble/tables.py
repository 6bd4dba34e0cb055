"""The two tables of `combine`: which columns are phenotypes, which are predictions, and which only pass through."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Mask, Values
from elpgv_dist.errors import InputError
from elpgv_dist.tables.cells import examples, is_number, mostly_numbers, numbers, plain_name, some_cells, spelling
from elpgv_dist.tables.headings import SUMMARY_LABEL, names_samples, role
from elpgv_dist.tables.reading import TableLike, columns_like, find_column, read_table

_PHENOTYPE_NAMES = ("obs", "observed", "phenotype", "pheno", "y")
_CELLS_TO_JUDGE = 200


@dataclass(frozen=True, eq=False)
class Predicted:
    """A table as text, its `predictions` (rows, methods) from `columns`, and its `trait` column if it has one."""

    table: pd.DataFrame
    columns: list[str]
    predictions: Values
    trait: str | None
    observed: Values

    @property
    def complete(self) -> Mask:
        """The rows that every method predicted."""
        return ~np.isnan(self.predictions.sum(axis=1))


def read_pair(
    train: TableLike, test: TableLike, trait: str | None, methods: Sequence[str], missing: Sequence[str]
) -> tuple[Predicted, Predicted]:
    """Read the training and test tables, with the same methods in the same order."""
    first, second = _read(train, "training"), _read(test, "test")
    if columns_like(second, "ensemble"):
        raise InputError(f"{second.attrs['name']} already has a column 'ensemble'; rename or remove it")
    trait = _phenotype_column(first, second, methods) if trait is None else find_column(first, trait, "--trait")
    named = methods or _method_columns(first, second, trait)
    columns = list(dict.fromkeys(find_column(first, method, "--methods") for method in named))
    if trait in columns:
        raise InputError(f"{trait!r} holds the phenotypes, so it can't be one of --methods")
    in_test = [find_column(second, column, "a method of the training table") for column in columns]
    test_trait = next(iter(columns_like(second, trait)), None)
    return _predicted(first, columns, trait, missing), _predicted(second, in_test, test_trait, missing)


def _read(source: TableLike, part: str) -> pd.DataFrame:
    table = read_table(source)
    if isinstance(source, pd.DataFrame):
        table.attrs["name"] = f"the {part} table"
    if not table.attrs["header"]:
        raise InputError(f"{table.attrs['name']} has no header; add a first row that names each method")
    if table.empty:
        raise InputError(f"{table.attrs['name']} has no rows; it needs one row a sample")
    above = table.iloc[:-1].tail(_CELLS_TO_JUDGE)
    for cell in table.iloc[-1]:
        if re.fullmatch(SUMMARY_LABEL, plain_name(cell)) and not above.eq(cell).any(axis=None):
            raise InputError(f"{table.attrs['name']} ends with a row marked {cell!r}, which is no sample; delete it")
    return table


def _predicted(table: pd.DataFrame, columns: list[str], trait: str | None, missing: Sequence[str]) -> Predicted:
    predictions = np.array([numbers(table, column, missing) for column in columns]).T
    for column, absent in zip(columns, np.isnan(predictions).all(axis=0), strict=True):
        if absent:
            raise InputError(f"{table.attrs['name']}: column {column!r} is empty; name the others with --methods")
    observed = np.full(len(table), np.nan) if trait is None else numbers(table, trait, missing)
    return Predicted(table, columns, predictions, trait, observed)


def _numeric_columns(table: pd.DataFrame) -> list[str]:
    """Those that aren't named as IDs and hold mostly numbers. A typo is then reported, and drops no method."""
    named = [column for column in table if column not in table.attrs["unnamed"] and not _is_label(column)]
    return [column for column in named if mostly_numbers(table, column)]


def _is_label(column: str) -> bool:
    return (
        names_samples(column)
        or role(column) == "family"
        or bool(re.fullmatch(r"(fold|plant|cow|bull)( ?id)?|sid|.* ids?", plain_name(column)))
    )


def _phenotype_column(train: pd.DataFrame, test: pd.DataFrame, methods: Sequence[str]) -> str:
    for name in _PHENOTYPE_NAMES:
        if name not in methods and columns_like(train, name):
            return find_column(train, name, "--trait")
    numeric = [column for column in _numeric_columns(train) if column not in methods]
    candidates = [column for column in numeric if not columns_like(test, column)]
    # As in the authors' files, the phenotypes come first: a later column is more likely a method that one table lacks.
    if candidates and candidates == numeric[:1]:
        return candidates[0]
    raise InputError(
        f"{train.attrs['name']} has no column 'obs', so name the one that holds the phenotypes with --trait; "
        f"its columns are {examples(train, 20)}"
    )


def _method_columns(train: pd.DataFrame, test: pd.DataFrame, trait: str) -> list[str]:
    """The numeric columns, less those whose different whole numbers mark them as IDs."""
    numeric = [column for column in _numeric_columns(train) if column != trait]
    whole = [column for column in numeric if _holds_whole_numbers(train, column)]
    if whole == numeric:
        whole = []
    for column in whole:
        if not train[column].is_unique and columns_like(test, column):
            raise InputError(
                f"{train.attrs['name']}: column {column!r} holds whole numbers, which could be labels or predictions; "
                "name the columns to combine with --methods"
            )
    methods = [column for column in numeric if column not in whole]
    if not methods:
        raise InputError(f"{train.attrs['name']} has no numeric column beside {trait!r}; it needs one for each method")
    for column in _numeric_columns(test):
        if not columns_like(train, column) and not _holds_whole_numbers(test, column):
            raise InputError(
                f"{train.attrs['name']} has no column {column!r}, which {test.attrs['name']} has; "
                "add it, or name the columns to combine with --methods"
            )
    return methods


def _holds_whole_numbers(table: pd.DataFrame, column: str) -> bool:
    """A column of zeros is a method that found nothing."""
    cells = [spelling(cell) for cell in some_cells(table, column) if is_number(cell)]
    return all(cell.isdigit() for cell in cells) and any(cell != "0" for cell in cells)
