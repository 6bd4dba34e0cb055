"""The rows of a text file in batches, with each cell as a number in the batch's list of distinct texts.

Arrow splits and numbers the cells, so Python only ever looks at each distinct text, however wide the file is.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.errors import InputError, quoted
from elpgv_dist.genotypes.spool import BATCH_CELLS
from elpgv_dist.genotypes.text.layout import Layout
from elpgv_dist.tables.headings import SUMMARY_LABEL
from elpgv_dist.tables.separators import split
from elpgv_dist.tables.text import numbered_lines

_SUMMARY = re.compile(SUMMARY_LABEL)
# Of the summary labels, these may also be an animal's name.
_NAMES = ("min", "max", "sd", "std", "count", "median")
_MAP_ROWS = {"chr", "chrom", "chromosome", "pos", "position", "cm", "maf", "callrate", "call rate", "call_rate"}


@dataclass(frozen=True)
class Cells:
    """A batch of rows: their line numbers and labels, and `texts[codes]`, of shape (rows, width)."""

    path: Path
    layout: Layout
    lines: list[int]
    labels: list[list[str]]
    codes: Array
    texts: list[str]

    def fault(self, code: int, problem: str) -> InputError:
        """An error that points to the first cell with a certain text."""
        row, column = np.argwhere(self.codes == code)[0]
        names, text = self.layout.names, quoted(self.texts[code], 40)
        place = f"column {names[column][:40]}" if names else f"field {self.layout.lead + column + 1}"
        return InputError(
            f"{self.path}, line {self.lines[row]}, {place}: {text} {problem}. "
            "Correct it, or remove its row or column if that holds no calls. "
            f"If it stands for a missing call, give --missing {text}"
        )


def read_cells(path: Path, layout: Layout) -> Iterator[Cells]:
    """Yield the rows below the header, in bounded memory."""
    lead = _lead_pattern(layout)
    size = min(8192, max(1, BATCH_CELLS // max(layout.width, 1)))
    lines, labels, calls, held = [], [], [], 0
    for number, line in numbered_lines(path, progress=True):
        if number < layout.first_line or (line.startswith("# ") and not lead.match(line)):
            continue
        match = lead.match(line)
        if match is None:
            raise _ragged(path, layout, number, len(split(line, layout.separator)))
        row = [_unquoted(text) for text in match.groups()]
        if _SUMMARY.fullmatch(row[0].lower()) and row[0].lower() not in _NAMES:
            raise InputError(f"{path}, line {number}: '{row[0]}' is a summary, not a row of genotypes; remove it")
        if layout.format == "table" and row[0].lower() in _MAP_ROWS:
            raise InputError(
                f"{path}, line {number}: '{row[0]}' describes the markers or samples, and is none; remove it"
            )
        lines.append(number)
        labels.append(row)
        calls.append(_without_quoted_separators(line[match.end() :], layout))
        held += len(line)
        if len(lines) == size or held > 8 * BATCH_CELLS:
            yield _named_only(Cells(path, layout, lines, labels, *_encode(path, layout, lines, calls)))
            lines, labels, calls, held = [], [], [], 0
    if lines:
        yield _named_only(Cells(path, layout, lines, labels, *_encode(path, layout, lines, calls)))


def _named_only(cells: Cells) -> Cells:
    """Leave out the empty columns, notes and statistics that lie among or after the columns of calls."""
    skipped = cells.layout.skipped
    if not skipped:
        return cells
    unnamed = [place for place, heading in skipped.items() if not heading]
    if any(cells.texts[code] for code in np.unique(cells.codes[:, unnamed])):
        raise InputError(
            f"{cells.path} has a column of calls with no heading; name it or remove it. "
            "If each call takes two columns, one an allele, join them into one, such as AG"
        )
    codes = np.delete(cells.codes, list(skipped), axis=1)
    used = np.zeros(len(cells.texts), bool)
    used[codes] = True
    return replace(
        cells, codes=codes, texts=[text if kept else "" for text, kept in zip(cells.texts, used, strict=True)]
    )


def _without_quoted_separators(calls: str, layout: Layout) -> str:
    """Notes may hold the separator, in quotes, and Arrow would split them there."""
    if not layout.skipped or '"' not in calls:
        return calls
    return re.sub(r'"[^"]*"', lambda note: note[0].replace(layout.separator, "_"), calls)


def _lead_pattern(layout: Layout) -> re.Pattern[str]:
    quoted = r'"(?:[^"]|"")*+"'
    if layout.separator == " ":
        return re.compile(r"\s*+" + rf"({quoted}|\S++)\s++" * layout.lead)
    separator = re.escape(layout.separator)
    return re.compile(rf"((?> *{quoted} *(?={separator})|[^{separator}]*)){separator}" * layout.lead)


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1].replace('""', '"').strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


def _ragged(path: Path, layout: Layout, line: int, count: int) -> InputError:
    return InputError(
        f"{path}, line {line}: {count:,} fields, where {layout.lead + layout.width:,} are expected. "
        "The file is cut short, or the line is not a row of genotypes; correct or remove it"
    )


def _encode(path: Path, layout: Layout, lines: list[int], calls: list[str]) -> tuple[Array, list[str]]:
    import pyarrow as pa
    import pyarrow.compute as pc

    if layout.separator == " ":
        rows = pc.ascii_split_whitespace(pa.array([line.rstrip() for line in calls], pa.large_string()))
    else:
        rows = pc.split_pattern(pa.array(calls, pa.large_string()), layout.separator)
    encoded = rows.flatten().dictionary_encode()
    codes, offsets = encoded.indices.to_numpy(), rows.offsets.to_numpy()
    texts = [_unquoted(text) for text in encoded.dictionary.to_pylist()]
    counts = np.diff(offsets)
    if (counts == layout.width).all():
        return codes.reshape(len(calls), layout.width), texts
    # Spreadsheets pad rows with empty cells.
    blank = np.array([not text for text in texts])
    for line, start, count in zip(lines, offsets, counts, strict=False):
        if count < layout.width or not blank[codes[start + layout.width : start + count]].all():
            raise _ragged(path, layout, line, layout.lead + count)
    return codes[offsets[:-1, None] + np.arange(layout.width)], texts
