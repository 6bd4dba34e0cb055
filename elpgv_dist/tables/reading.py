"""Users' tables, from text files, workbooks and DataFrames, as columns of text."""

from __future__ import annotations

import csv
import difflib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from elpgv_dist.errors import InputError, quoted
from elpgv_dist.runtime.files import PathLike
from elpgv_dist.tables.cells import examples, is_number, plain_name
from elpgv_dist.tables.grid import Grid, split_text
from elpgv_dist.tables.separators import SEPARATORS
from elpgv_dist.tables.text import read_text
from elpgv_dist.tables.workbooks import read_sheet

TableLike: TypeAlias = PathLike | pd.DataFrame
TEXT = pd.StringDtype("pyarrow")
_PEDIGREE = ("FID", "IID", "PAT", "MAT", "SEX")
_PLINK_SUFFIXES = (".phe", ".phen", ".pheno", ".cov", ".covar", ".qcovar", ".eigenvec", ".psam")
_FORMAT_CODES = {"PLINK": ("-9", "NONE"), "TASSEL": ("-999",)}


def read_table(
    source: TableLike, sample_ids: Collection[str] = (), stem: str = "PHENO", wanted: Collection[str] = ()
) -> pd.DataFrame:
    """Read a table as trimmed text, so that an ID such as 007 stays as it is.

    Parameters
    ----------
    source
        A DataFrame, an Excel workbook, or a UTF-8 text file, compressed or not.
    sample_ids
        IDs that the table may hold. They tell a first row of data from a header.
    stem
        The columns of a file with no header are called FID, IID, then `stem` and a number.
    wanted
        Names of columns. They tell a workbook's sheets apart.

    Returns
    -------
    A table with no empty row or unnamed empty column, and "" in empty cells. Its `attrs` say how it was read:
    `name`, `format`, `sheet`, `separator`, `header`, `short_header`, `decimal_commas`, the format's `missing` codes,
    the columns that were `unnamed`, the names that were `repeated`, and the columns that are `not_traits`.
    """
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, with_index=len(sample_ids) > 0)
    path = Path(source)
    workbook = path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods")
    sheet, text = read_sheet(path, sample_ids, wanted) if workbook else (None, read_text(path))
    try:
        grid = split_text(text, str(path), "\t" if workbook else None, sample_ids)
    except csv.Error as error:
        raise InputError(f"{path} can't be read as a table: {error}; look for a quote that is not closed") from None
    names, columns, header = _name_columns(grid, path, sample_ids, stem)
    form, not_traits = _format(grid, names, header)
    return _assemble(
        names,
        columns,
        name=str(path),
        format=form or ("Excel" if workbook else "text"),
        separator=None if workbook else SEPARATORS[grid.separator],
        sheet=sheet,
        header=header,
        short_header=len(names) > len(grid.top),
        not_traits=not_traits,
    )


def columns_like(table: pd.DataFrame, name: str) -> list[str]:
    """The column with this name, or else those whose names differ from it only in case and word separators."""
    return [name] if name in table else [column for column in table if plain_name(column) == plain_name(name)]


def find_column(table: pd.DataFrame, name: str, option: str) -> str:
    """The column that the user means by `name`, which was given to `option`."""
    found = columns_like(table, name)
    if len(found) == 1 and found[0] not in table.attrs["repeated"]:
        return found[0]
    if found:
        raise InputError(f"{table.attrs['name']} has several columns called {name!r} ({option}); rename all but one")
    close = difflib.get_close_matches(name, list(table), 1)
    raise InputError(
        f"{table.attrs['name']} has no column {name!r} ({option}); "
        + (f"did you mean {quoted(close[0])}? Its" if close else "its")
        + f" columns are {examples(table, 60)}"
    )


def _name_columns(
    grid: Grid, path: Path, sample_ids: Collection[str], stem: str
) -> tuple[list[str], list[pa.ChunkedArray], bool]:
    """The names, the columns, and whether the file has a header."""
    top, columns = list(grid.top), grid.columns
    while len(columns) > len(top) and not pc.any(pc.not_equal(columns[-1], "")).as_py():
        columns = columns[:-1]
    if len(columns) > len(top) + 1:
        raise InputError(
            f"{path}: the header has {len(top)} names but the rows have {len(columns)} cells; "
            "name every column, and put text that holds a separator in double quotes"
        )
    top = [""] * (len(columns) - len(top)) + top  # R's write.table gives its row names no name.
    leading = _headerless_ids(top, columns, path, sample_ids)
    if leading is not None:
        stem = "PC" if path.suffix == ".eigenvec" else stem
        names = [*leading, *(f"{stem}{number + 1}" for number in range(len(top) - len(leading)))]
        whole = [pa.chunked_array([[cell], *rest.chunks], rest.type) for cell, rest in zip(top, columns, strict=True)]
        return names, whole, False
    if top[:2] == ["ID_1", "ID_2"] and path.suffix == ".sample":
        return ["FID", "IID", *top[2:]], [column[1:] for column in columns], True  # Its second row holds types.
    return [re.sub(r"^#(?=[FI]?ID1?$)", "", top[0]), *top[1:]], columns, True


def _headerless_ids(
    top: list[str], columns: list[pa.ChunkedArray], path: Path, sample_ids: Collection[str]
) -> Sequence[str] | None:
    """The names of the leading columns if the top row is data, and None if it is a header."""
    if top[0].lstrip("#").upper() in ("FID", "IID"):
        return None
    if path.suffix in (".fam", ".psam") and len(top) >= len(_PEDIGREE):
        return _PEDIGREE
    known = set(sample_ids)
    rows = [top[:2], *zip(*(column[:5000].to_pylist() for column in columns[:2]), strict=True)]
    keys = [[row[0] for row in rows], [row[-1] for row in rows], ["_".join(row) for row in rows]]
    matches = [len(known.intersection(key)) for key in keys]
    paired = len(top) > 2 and max(matches[1:]) >= matches[0]
    best = max((1, 2), key=matches.__getitem__) if paired else 0
    measured = is_number(top[-1]) and (
        path.suffix in _PLINK_SUFFIXES or all(map(is_number, top)) or (len(top) > 2 and top[0] == top[1])
    )
    if keys[best][0] not in known and not measured:
        return None
    if not known:
        return ()
    return ("FID", "IID") if paired else ("IID",)


def _format(grid: Grid, names: list[str], header: bool) -> tuple[str | None, list[str]]:
    """Recognise the formats that define a missing code, and the columns that they say are not traits."""
    types = next((row for row in grid.above if row[:1] and row[0].lower() == "taxa"), [])
    if types or names[0].lower() == "<trait>":
        return "TASSEL", [name for name, kind in zip(names, types, strict=False) if kind != "data"]
    if [name.upper() for name in names[:2]] == ["FID", "IID"] or (header and names[0] == "IID"):
        return "PLINK", [name for name in names if name.upper() in (*_PEDIGREE, "SID", "MISSING")]
    return None, []


def _from_frame(frame: pd.DataFrame, with_index: bool) -> pd.DataFrame:
    """The index becomes a column if it may hold IDs. One that merely counts the rows from 0 never does."""
    names = [str(name).strip() for name in frame.columns]
    series = [frame.iloc[:, column] for column in range(frame.shape[1])]
    for level in reversed(range(frame.index.nlevels)):
        index = frame.index.get_level_values(level)
        counts = isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1
        wanted = index.name is not None or index.dtype.kind not in "iu" or (with_index and not counts)
        if wanted and str(index.name) not in names:
            names.insert(0, "" if index.name is None else str(index.name))
            series.insert(0, index.to_series())
    if not names:
        raise InputError("the DataFrame is empty")
    columns = [_as_text(column) for column in series]
    return _assemble(names, columns, name="the DataFrame", format="DataFrame")


def _as_text(values: pd.Series) -> pa.Array:
    """Numbers are written so that they read back exactly, and whole ones with no point or exponent."""
    values = values.infer_objects()
    if values.dtype.kind not in "biuf":
        text = pc.utf8_trim_whitespace(pa.array(values.astype(TEXT)))
    else:
        whole = values.dtype.kind == "b" or ((values.abs() < 2**53) & (values.round() == values))[values.notna()].all()
        text = pa.array(values.astype("Int64") if whole else values, from_pandas=True)
    return pc.fill_null(pc.cast(text, pa.large_string()), "")


def _assemble(names: list[str], columns: list[pa.ChunkedArray], **attrs: Any) -> pd.DataFrame:
    cells, unnamed = {}, []
    seen: Counter[str] = Counter()
    used = pa.scalar(False)
    for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        filled = pc.not_equal(column, "")
        used = pc.or_(used, filled)
        if not name:
            if not pc.any(filled).as_py():
                continue
            name = f"column_{number}"
            unnamed.append(name)
        seen[name] += 1
        cells[name if seen[name] == 1 else f"{name} ({seen[name]})"] = pd.arrays.ArrowStringArray(column)
    table = pd.DataFrame(cells, copy=False)
    if cells and pc.all(used).as_py() is False:
        table = table[used.to_numpy(zero_copy_only=False)].reset_index(drop=True)
    top_cells = (cell for column in columns for cell in column[:100].to_pylist())
    table.attrs = {
        **{"sheet": None, "separator": None, "header": True, "short_header": False, "not_traits": []},
        **attrs,
        "missing": _FORMAT_CODES.get(attrs["format"], ()),
        "decimal_commas": any(
            cell.count(",") == 1 and "." not in cell.partition(",")[2] and is_number(cell) for cell in top_cells
        ),
        "unnamed": unnamed,
        "repeated": [name for name, count in seen.items() if count > 1],
    }
    return table
