"""What the text of a cell means: a number, a label, or a missing value."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from elpgv_dist.arrays import Mask, Values
from elpgv_dist.errors import InputError, quoted

MISSING_LABELS = frozenset({"", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL"})
# Where numbers or calls are due, more texts mean a gap, and in any letter case.
_GAPS = frozenset({*map(str.upper, MISSING_LABELS), "NONE", "?", "??", "-", "--", "---", "./.", ".|."})
_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_ANY_NUMBER = re.compile(_NUMBER.replace(r"\.", "[.,]").replace("[-+]", "[-+\u2212]"))
_GROUPED = r"^[-+]?([0-9]+|[1-9][0-9]{{0,2}}({0}[0-9]{{3}})+)({1}[0-9]*)?$"
# Each thousands separator, and the decimal mark that goes with it.
_GROUPINGS = ((",", "[.]"), ("[.]", ","), ("[ '\xa0\u2009\u2019\u202f]", "[.,]"))
_ANY_GROUPED = re.compile("|".join(_GROUPED.format(*marks) for marks in _GROUPINGS))
_NEGATIVE_CODES = (-9, -99, -999, -9999, -99999)
_DECIMAL_CODES = (-99.9, -99.99, -999.9, -999.99, -9999.9, -9999.99)
_POSITIVE_CODES = (99, 999, 9999, 99999, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99)


class NotNumeric(InputError):
    """A column holds text where numbers are needed."""


def is_missing(text: str, codes: Sequence[str] = ()) -> bool:
    """Whether a cell of numbers or calls is a gap, or one of the `codes`, which are in capitals."""
    return text.upper() in _GAPS or text.upper() in codes


def is_plain_number(text: str) -> bool:
    """Whether a cell is a number, with a decimal point or a decimal comma."""
    return _ANY_NUMBER.match(text) is not None


def plain_number(text: str) -> float:
    """The value of such a cell."""
    return float(text.replace("\u2212", "-").replace(",", "."))


def is_number(text: str) -> bool:
    """Whether a cell is a plain number, or one with thousands separators."""
    return is_plain_number(text) or _ANY_GROUPED.match(text.replace("\u2212", "-")) is not None


def some_cells(table: pd.DataFrame, column: str) -> list[str]:
    """Up to a thousand cells from all over a column, less the gaps."""
    cells = table[column][~table[column].str.upper().isin(_GAPS)]
    return cells.iloc[:: len(cells) // 1000 + 1].tolist()


def mostly_numbers(table: pd.DataFrame, column: str) -> bool:
    """Whether most of a column's values are numbers. A stray word doesn't make it a column of categories."""
    cells = some_cells(table, column)
    return 2 * sum(map(is_number, cells)) > len(cells)


def examples(values: Iterable[object], limit: int = 5) -> str:
    """The first few values, for a message."""
    values = list(values)
    return ", ".join(quoted(value) for value in values[:limit]) + (", ..." if len(values) > limit else "")


def spelling(text: str) -> str:
    """One spelling for texts that differ only in how they were saved: composed accents, and 7 for 7.0."""
    if not text.isascii():
        return unicodedata.normalize("NFC", text)
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text) if text.endswith("0") else text


def likeness(text: str) -> str:
    """What is left of a label without its letter case, its spaces and a full stop."""
    return "".join(unicodedata.normalize("NFKC", spelling(text)).casefold().split()).rstrip(".")


def numbers(table: pd.DataFrame, column: str, missing: Sequence[str] = ()) -> Values:
    """Read a column of `read_table` as numbers.

    Parameters
    ----------
    table, column
        The table, or some of its rows, and the exact name of a column.
    missing
        Codes for missing values, beyond NA, the empty cell and those of the table's format. Undeclared codes such
        as -9 and -999 are an error, unless "none" is among these. ``COLUMN=CODE`` holds for one column.

    Returns
    -------
    A finite number or NaN for each row.
    """
    missing = _for_column(missing, column)
    codes = _codes(table, missing)
    text = pa.array(table[column])
    absent = pa.array(sorted(_GAPS), text.type)
    text = pc.if_else(
        pc.or_(pc.is_in(pc.ascii_upper(text), absent), pc.is_in(text, pa.array(codes, text.type))), None, text
    )
    try:
        parsed = pc.cast(text, pa.float64())
    except pa.ArrowInvalid:
        parsed = pc.cast(_plain_numbers(table, column, text), pa.float64())
    else:
        _check_points(table, column, text)
    values = np.array(parsed.to_numpy(zero_copy_only=False), dtype=np.float64)
    values[np.isin(values, [float(code) for code in codes if re.match(_NUMBER, code)])] = np.nan
    if np.isinf(values).any():
        raise InputError(f"{_cell(table, column, np.isinf(values))}, which is not finite; correct it, or write NA")
    _check_codes(table, column, values, missing)
    return values


def labels(table: pd.DataFrame, column: str, missing: Sequence[str] = ()) -> tuple[NDArray[np.int32], tuple[str, ...]]:
    """Read a column of `read_table` as categories: each row's code, or -1 if missing, and the sorted levels."""
    missing = _for_column(missing, column)
    codes, found = pd.factorize(table[column])
    absent = MISSING_LABELS.union(map(spelling, _codes(table, missing)))
    texts = [spelling(text) for text in found.tolist()]
    levels = sorted(set(texts) - absent)
    _check_codes(table, column, np.array([int(code) for code in _NEGATIVE_CODES if str(code) in levels]), missing)
    check_spellings(table, column, levels)
    return pd.Index(levels, dtype=object).get_indexer(texts).astype(np.int32)[codes], tuple(levels)


def check_spellings(table: pd.DataFrame, column: str, levels: Iterable[str]) -> None:
    """Stop at two levels that may be one, typed in two ways."""
    seen: dict[str, str] = {}
    for level in levels:
        if (other := seen.setdefault(likeness(level), level)) != level:
            raise InputError(
                f"{table.attrs['name']}: column {quoted(column)} holds both {quoted(other)} and {quoted(level)}, "
                "which differ only in letter case, spaces or a full stop; "
                "spell them alike or, if they do differ, rename one"
            )


def plain_name(name: str) -> str:
    """A column's name without its letter case and its choice of word separator."""
    return re.sub(r"[\s_.-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def _for_column(missing: Sequence[str], column: str) -> list[str]:
    """The codes that hold for all columns, and those given as ``COLUMN=CODE`` for this one."""
    parts = (code.rpartition("=") for code in missing)
    return [*missing, *(code for name, _, code in parts if name and plain_name(name) == plain_name(column))]


def _codes(table: pd.DataFrame, missing: Sequence[str]) -> list[str]:
    """The missing codes in force. "none" sets aside those of the format."""
    if "none" in missing:
        return [code for code in missing if code != "none"]
    return [*missing, *table.attrs["missing"]]


def _cell(table: pd.DataFrame, column: str, faulty: Mask) -> str:
    row = int(np.argmax(faulty))
    cell = quoted(table[column].iloc[row])
    return f"{table.attrs['name']}: column {quoted(column)} holds {cell} in data row {table.index[row] + 1}"


def _matches(text: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.fill_null(pc.match_substring_regex(text, pattern), False))


def _could_be_thousands(text: pa.Array, mark: str) -> bool:
    marked = _matches(text, re.escape(mark))
    return bool(marked.any() and _matches(text, rf"^[-+]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$")[marked].all())


def _has_hundreds(text: pa.Array) -> bool:
    """A bare 950 beside 1.234 suggests that the mark is for thousands."""
    return bool(_matches(text, r"^-?[1-9][0-9]{2}$").any())


def _without_thousands(text: pa.Array) -> pa.Array:
    """Drop the thousands separators where a cell, such as 1,234.5 or 1,234,567, shows that they are no decimal mark."""
    present = np.asarray(pc.is_valid(text))
    for separator, decimal in _GROUPINGS:
        proof = f"{separator}[0-9]{{3}}[.,]" if separator in (",", "[.]") else separator
        if _matches(text, proof).any() and _matches(text, _GROUPED.format(separator, decimal))[present].all():
            return pc.replace_substring_regex(pc.replace_substring_regex(text, separator, ""), ",", ".")
    return text


def _plain_numbers(table: pd.DataFrame, column: str, text: pa.Array) -> pa.Array:
    """Rewrite decimal commas, thousands and typeset minus signs, and refuse whatever else is not a number."""
    text = _without_thousands(pc.replace_substring(text, "\u2212", "-"))
    plain = pc.replace_substring(text, ",", ".")
    faulty = np.asarray(pc.is_valid(plain)) & ~_matches(plain, _NUMBER)
    if faulty.any():
        if not (words := faulty & ~_matches(text, _ANY_GROUPED.pattern)).any():
            raise InputError(
                f"{_cell(table, column, faulty)}, with a thousands separator, but other cells are written otherwise; "
                "save the numbers with one decimal mark and no thousands separator"
            )
        raise NotNumeric(
            f"{_cell(table, column, words)}, which is not a plain number; correct it, "
            f"or give --missing {quoted(table[column].iloc[int(np.argmax(words))])} if it marks a missing value"
        )
    commas = _matches(text, ",")
    thousands = (table.attrs["separator"] != "semicolon" or _has_hundreds(text)) and _could_be_thousands(text, ",")
    if commas.any() and (thousands or _matches(text, r"\.").any()):
        raise InputError(
            f"{_cell(table, column, commas)}, where the comma could mark decimals or thousands; "
            "save the numbers with decimal points and no thousands separator"
        )
    return plain


def _check_points(table: pd.DataFrame, column: str, text: pa.Array) -> None:
    """In a table that was saved for decimal commas, the point in 1.234 may mark thousands."""
    for_commas = table.attrs["decimal_commas"] or (table.attrs["separator"] == "semicolon" and _has_hundreds(text))
    if for_commas and _could_be_thousands(text, "."):
        raise InputError(
            f"{_cell(table, column, _matches(text, '[.]'))}, though the table has decimal commas or semicolons, so the "
            "point could mark thousands; save the numbers with one decimal mark and no thousands separator"
        )


def _check_codes(table: pd.DataFrame, column: str, values: NDArray, missing: Sequence[str]) -> None:
    """Stop at -9 and its kin, and at -1, 0, 99 and its kin where they stand apart from all other values."""
    if "none" in missing or not len(values):
        return
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    suspects = values[np.isin(values, [*_NEGATIVE_CODES, *(code for code in _DECIMAL_CODES if code == lowest)])]
    if not len(suspects) and highest in _POSITIVE_CODES:
        others = values[values < highest]
        if len(others) >= 10 and highest > others.max() + 5 * max(np.ptp(others), abs(others.max())):
            suspects = values[values == highest]
    if not len(suspects) and lowest == -1 and _minus_one_stands_apart(values):
        suspects = values[values == lowest]
    if len(suspects):
        code = f"{suspects.min():g}"
        raise InputError(
            f"{table.attrs['name']}: column {quoted(column)} holds {code}, a common code for a missing value; "
            f"give --missing={code} if it is one, or --missing none if it is a real value"
        )
    if (lowest == 0 or highest == 0) and _zero_stands_apart(values):
        # "none" sets aside the format's codes too, and a bare 0 would also blank the zeros of other columns.
        codes = "".join(f" --missing={code}" for code in table.attrs["missing"][:1])
        raise InputError(
            f"{_cell(table, column, values == 0)}, far from all its other values, so 0 may stand for a missing value; "
            f"give --missing {quoted(f'{column}=0')} if it does, or --missing {quoted(f'{column}=none')}{codes} if it "
            "is a real value"
        )


def _zero_stands_apart(values: NDArray) -> bool:
    """Whether 0 is no part of the scale of the others, as it is of counts, doses and amounts that can be small."""
    others = np.abs(values[(values != 0) & ~np.isnan(values)])
    levels = np.unique(others)
    if len(levels) < 3 or (levels[0] < 10 and not (levels % 1).any()):
        return False
    return bool(levels[0] > (2 if len(levels) >= 10 else 10) * others.std())


def _minus_one_stands_apart(values: NDArray) -> bool:
    """Whether -1, the lowest value, is no part of the scale of the others, as it is of -1/1 or of -1, 0, 1, 2."""
    others, repeats = values[values > -1], np.sum(values == -1)
    levels = np.unique(others)
    if len(levels) < 2 or levels[0] < 0:
        return False
    if repeats == 1:
        return bool(len(others) >= 10 and levels[0] > 2 * others.std())
    measured = len(levels) >= 5 and ((levels % 1).any() or repeats > max(np.sum(others <= 2), 2))
    return bool(levels[0] >= 1 or measured)
