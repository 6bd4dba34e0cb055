"""Finding the table in a text: the row that heads it, and its cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from elpgv_dist import limits
from elpgv_dist.errors import InputError
from elpgv_dist.tables.cells import MISSING_LABELS, is_missing, is_number
from elpgv_dist.tables.headings import role
from elpgv_dist.tables.separators import SEPARATORS, find_separator, usual_width

_BLANKS = " \t\n\0\xa0\u200b\u3000\ufeff"
_HEAD_LINES = 200
_TITLE_LINES = 20
_NOT_DATA = re.compile(r"##|# |```|<(Phenotype|Covariate|Numeric)>\W*$", re.IGNORECASE)


@dataclass(frozen=True)
class Grid:
    """A table's cells. `top` is its first row, which usually holds the names, and `above` the rows before that."""

    separator: str
    above: list[list[str]]
    top: list[str]
    columns: list[pa.ChunkedArray]


def split_text(text: str, name: str, separator: str | None = None, sample_ids: Collection[str] = ()) -> Grid:
    """Split a text, whose lines end in LF, into trimmed cells."""
    _check_width(_head(text), name)
    separator = separator or find_separator(_head(text))
    if separator == " ":
        text = _single_spaces(text)
    lines = _head(text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    parsed = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    rows = [row for row, _ in parsed]
    if not any(map(any, rows)):
        raise InputError(f"{name} is empty")
    words = {cell for row in rows[: 2 * _TITLE_LINES] for cell in row[:20] if not is_number(cell)}
    start = top_row(rows, is_number, words.intersection(sample_ids))
    width = usual_width(len(row) for row in rows[start + 1 :] if any(row)) or len(rows[start])
    body = text[sum(map(len, lines[: parsed[start][1]])) :]
    columns = _columns(body, separator, width, name)
    return Grid(separator, rows[:start], _fit_top(rows[start], width, name), columns)


def _head(text: str) -> list[str]:
    """The first lines, with comments and markup left blank but as long as they were."""
    lines = (match.group() for match in islice(re.finditer(r".*\n|.+", text), _HEAD_LINES))
    return [" " * (len(line) - 1) + "\n" if _NOT_DATA.match(line) else line for line in lines]


def _check_width(lines: list[str], name: str) -> None:
    most = limits.TABLE_COLUMNS
    for line in lines:
        if len(line) > most and (max(map(line.count, "\t;,|")) >= most or len(line.split(None, most)) > most):
            raise InputError(f"{name} has more than {most:,} columns, which is the limit; save only those that you use")


def _single_spaces(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def top_row(
    rows: Sequence[Sequence[str]], is_value: Callable[[str], bool], samples: Set[str] = frozenset(), full: bool = False
) -> int:
    """The row that heads a table. Titles and notes fill few cells, or are followed by a better row of names.

    A header that is `full` names every column, so no row below it fills more cells.
    """
    # R and pandas leave the name of the first column empty.
    filled = [1 + sum(map(bool, row[1:])) if any(row) else 0 for row in rows]
    counts = sorted(filter(None, filled))
    usual = counts[-2:][0] if full else counts[len(counts) // 2]
    top = next(row for row, count in enumerate(filled) if 2 * count > usual)
    if sparse := [row for row in range(top) if len(rows[row]) > 1 and rows[row][0] in samples]:
        return sparse[0] - bool(sparse[0] and filled[sparse[0] - 1])
    if [cell.lower() for cell in rows[top][:1]] == ["taxa"] and {"data", "covariate", "factor"} & set(rows[top]):
        return min(top + 1, len(rows) - 1)  # TASSEL's row of column types
    if top and len(rows[top]) == 2 and len(rows[top - 1]) == filled[top - 1] == 1:
        label, value = rows[top]
        if label and not role(label) and (is_value(value) or value in MISSING_LABELS):
            return top - 1  # R's row names and one named column
    for row in range(top + 1, min(top + _TITLE_LINES, len(rows) - 1)):
        if full and filled[row] > filled[top] + 1 and role(rows[row][0]):
            return row
        numeric = any(map(is_value, rows[row]))
        if numeric and filled[row] >= usual and filled[top] >= usual and all(filled[top:row]):
            break
        if filled[row] >= usual and not samples.isdisjoint(rows[row]):
            break
        names = not numeric and not any(is_missing(cell) for cell in rows[row] if cell)
        better = filled[row] > filled[top] or (filled[row] == filled[top] and not filled[row - 1])
        if names and better and any(map(is_value, rows[row + 1])):
            return row
    return top


def _fit_top(top: list[str], width: int, name: str) -> list[str]:
    """Give the top row as many cells as the others, allowing for trailing separators."""
    if any(top[width:]):
        raise InputError(
            f"{name}: the header has {len(top)} names but the rows have {width} cells; "
            "put names that hold spaces or separators in double quotes, and write NA in empty cells"
        )
    return top[:width]


def _columns(body: str, separator: str, width: int, name: str) -> list[pa.ChunkedArray]:
    if not body:
        return [pa.chunked_array([], pa.large_string())] * width
    uneven = []
    quoted = '"' in body

    def on_uneven_row(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(f"{separator} \t`\x1a") or _NOT_DATA.match(row.text):
            return "skip"
        uneven.append(row)
        return "error"

    names = [str(column) for column in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body.encode()),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 22),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=quoted, invalid_row_handler=on_uneven_row),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if not uneven:
            raise InputError(f"{name} can't be read as a table: {str(error)[:200]}") from None
        raise InputError(
            f"{name}: the row {uneven[0].text[:80]!r} has {uneven[0].actual_columns} {SEPARATORS[separator]}-separated "
            f"cells where the others have {width}; complete or delete it, and quote text that holds a separator"
        ) from None
    if quoted:
        _check_quotes(table.columns[-1], separator, width, name)
    padded = quoted or any(blank in body for blank in _BLANKS if blank not in (separator, "\n"))
    return [_trimmed(column) if padded else column for column in table.columns]


def _check_quotes(last: pa.ChunkedArray, separator: str, width: int, name: str) -> None:
    """A quote left open in the last column swallows the rows below, and yet leaves an even table."""
    broken = last.filter(pc.match_substring(last, "\n")).to_pylist()
    for cell in broken:
        if any(line.count(separator) == width - 1 for line in cell.split("\n")[1:]):
            raise InputError(f"{name}: the double quote before {cell[:40]!r} is not closed on its row; close it")


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Strip spaces, and the quotes that a space after the separator hid from the parser."""
    column = pc.utf8_trim(column, _BLANKS)
    if pc.any(pc.starts_with(column, '"')).as_py():
        return pc.replace_substring_regex(column, r'^"([^"]*)"$', r"\1")
    return column
