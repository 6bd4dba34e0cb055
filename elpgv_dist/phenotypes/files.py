"""The text of a file or of a workbook's sheet, within the limits on their size."""

from __future__ import annotations

import csv
import io
import zipfile
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from elpgv_dist import limits
from elpgv_dist.errors import InputError, quoted
from elpgv_dist.phenotypes.cells import examples, is_number, plain_name

_COMPRESSION = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_BLOCK_BYTES = 2**22
_HEAD_ROWS = 200
_EXCEL_ROWS = 2**20
Sheet = list[dict[int, str]]
"""The filled cells of each row, by column."""


def read_text(path: Path) -> str:
    """The text of a file, compressed or not, with LF line ends."""
    try:
        text = _read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror or error}") from None
    if "\0" in text[:2]:  # UTF-16 without a byte-order mark passes for UTF-8.
        raise InputError(f"{path} is not UTF-8 text; save it with that encoding, which Excel calls 'CSV UTF-8'")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_bytes(path: Path) -> bytearray:
    content, line = bytearray(), 0
    with path.open("rb") as file, pa.input_stream(file, _COMPRESSION.get(path.suffix.lower())) as stream:
        while block := stream.read(_BLOCK_BYTES):
            content += block
            end = max(block.rfind(b"\n"), block.rfind(b"\r"))
            line = line + len(block) if end < 0 else len(block) - end - 1
            if line > limits.LINE_BYTES:
                raise InputError(
                    f"{path} has a line of more than {limits.LINE_BYTES >> 20} MiB, which is the limit; "
                    "check that it is the right file, and that its rows end in line breaks"
                )
            if len(content) > limits.TABLE_BYTES and file.seekable():
                _check_expansion(path, len(content), file.tell())
    return content


def _check_expansion(path: Path, expanded: int, compressed: int) -> None:
    if expanded > max(limits.TABLE_BYTES, limits.TABLE_EXPANSION * compressed):
        raise InputError(
            f"{path} expands to more than {limits.TABLE_BYTES >> 20} MiB and {limits.TABLE_EXPANSION} times its size, "
            "which is the limit; if it is the right file, give it as uncompressed text"
        )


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
        _check_expansion(path, expanded, path.stat().st_size)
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
