"""The CSV files that we write, in which users' text stays text when a spreadsheet opens them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from elpgv_dist.runtime.files import PathLike, atomic

# A spreadsheet runs a cell that starts with one of these signs, unless an apostrophe comes first. Text that already
# has apostrophes there gets one more, so that reading can always take one away.
_FORMULA = r"^'*\s*[=+\-@]"
_GUARDED = re.compile(r"^'(?='*\s*[=+\-@])", re.ASCII)
_NUMBER = r"^\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*$"


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a table as UTF-8 CSV, whole or not at all, and for its owner alone.

    Text that a spreadsheet would run as a formula gets a leading apostrophe; all other text is unchanged.
    Numbers keep every digit, and missing values are empty cells.
    """
    columns = [_cells(column) for _, column in frame.items()]
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(_guard(pa.array(map(str, frame.columns), pa.string())).to_pylist())
    quoting = "needed" if any(_needs_quotes(column) for column in columns) else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    with atomic(path) as draft, draft.open("wb") as file:
        file.write(header.getvalue().encode())
        pyarrow.csv.write_csv(pa.table(columns, names=[str(i) for i in range(len(columns))]), file, options)


def read_written_table(path: PathLike, text: Collection[str]) -> pd.DataFrame:
    """Read a file from `write_table`, giving back the original text of its header and of the `text` columns."""
    with Path(path).open("rb") as file:
        file.seek(max(Path(path).stat().st_size - 1, 0))
        if file.read() != b"\n":
            raise ValueError(f"{Path(path).name} is cut short")
    frame = pd.read_csv(path, converters=dict.fromkeys(text, _unguard), float_precision="round_trip")
    return frame.rename(columns=_unguard)


def _cells(column: pd.Series) -> pa.Array:
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column, from_pandas=True)
    return _guard(pa.array(column.astype("string[pyarrow]")).cast(pa.string()))


def _guard(text: pa.Array) -> pa.Array:
    formulas = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(formulas, pc.binary_join_element_wise("'", text, ""), text)


def _unguard(text: str) -> str:
    return _GUARDED.sub("", text)


def _needs_quotes(column: pa.Array) -> bool:
    # Some spreadsheets also split at semicolons and tabs, which would start a new cell in the middle of the text.
    return pa.types.is_string(column.type) and bool(pc.any(pc.match_substring_regex(column, '[",;\t\r\n]')).as_py())
