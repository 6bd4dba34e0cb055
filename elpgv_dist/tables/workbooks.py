"""The text of the sheet of a workbook that holds a table."""

from __future__ import annotations

import csv
import io
import zipfile
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from elpgv_dist import limits
from elpgv_dist.errors import InputError, quoted
from elpgv_dist.tables.cells import examples, is_number, plain_name
from elpgv_dist.tables.text import check_expansion

_HEAD_ROWS = 200
_EXCEL_ROWS = 2**20
Sheet = list[dict[int, str]]
"""The filled cells of each row, by column."""


def read_sheet(path: Path, sample_ids: Collection[str], wanted: Collection[str]) -> tuple[str, str]:
    """The name and the tab-separated text of the one sheet that names the samples and has the `wanted` columns."""
    sheets = _read_workbook(path)
    name = _choose_sheet(path, sheets, set(sample_ids), set(map(plain_name, wanted)))
    columns = sorted({column for row in sheets[name] for column in row})
    text = io.StringIO()
    rows = ([row.get(column, "") for column in columns] for row in sheets[name])
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(rows)
    return name, text.getvalue()


def _read_workbook(path: Path) -> dict[str, Sheet]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            expanded = sum(part.file_size for part in archive.infolist())
        check_expansion(path, expanded, path.stat().st_size)
        sheets = {}
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # or each row is padded to the width that the file claims
                sheets[sheet.title] = _filled_cells(sheet.values, f"{path}: the sheet {quoted(sheet.title)}")
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in zipfile, zlib, the XML parser or openpyxl itself.
        raise InputError(
            f"{path} can't be read as an .xlsx workbook ({quoted(error)}); save it as .xlsx or CSV"
        ) from None
    return sheets or {"": []}


def _filled_cells(rows: Iterable[Sequence[object]], title: str) -> Sheet:
    """A sheet's cells as text, less formula errors. A run of empty rows becomes one."""
    from openpyxl.cell.cell import ERROR_CODES

    sheet: Sheet = []
    height = width = visited = 0
    for number, row in enumerate(rows, 1):
        cells = {k: _text(cell) for k, cell in enumerate(row) if cell not in (None, "") and cell not in ERROR_CODES}
        if cells:
            height, width = number, max(width, max(cells) + 1)
        visited += len(row)
        if max(height * width, visited) > limits.SHEET_CELLS or number > _EXCEL_ROWS:
            raise InputError(
                f"{title} reaches row {number:,} and column {max(width, len(row)):,}, past the limit of "
                f"{limits.SHEET_CELLS:,} cells; delete any stray cells (Ctrl+End finds the last), or save it as CSV"
            )
        if cells or (sheet and sheet[-1]):
            sheet.append(cells)
    return sheet


def _text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _choose_sheet(path: Path, sheets: dict[str, Sheet], known: set[str], wanted: set[str]) -> str:
    """Of the sheets that name samples, prefer those with the wanted columns, then those with more than IDs."""
    named = {
        name: len(known & {cell.strip() for row in rows for cell in row.values()}) for name, rows in sheets.items()
    }
    if known and not any(named.values()):
        return max(sheets, key=lambda name: sum(map(len, sheets[name])))
    ranks = {}
    for name, sheet in sheets.items():
        if 10 * named[name] >= max(named.values()):
            head = [cell for row in sheet[:_HEAD_ROWS] for cell in row.values()]
            rows = [row.values() for row in sheet if len(row) > 1]
            ids = ((row, known.intersection(row)) for row in rows)
            measured = any(sum(map(is_number, row)) > any(map(is_number, own)) for row, own in ids if own or not known)
            table = 2 * len(rows) > sum(map(bool, sheet))
            ranks[name] = (len(wanted.intersection(map(plain_name, head))), table, table and measured)
    first, *others = (name for name, rank in ranks.items() if rank == max(ranks.values()))
    if others:
        raise InputError(
            f"{path}: the sheets {examples([first, *others])} all fit. Save the one that you mean as a file of its "
            "own or, to use them all, stack them in one sheet with a column that tells them apart"
        )
    return first
