"""Where a text file keeps its labels and its calls, worked out from its first lines."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from elpgv_dist.errors import InputError, quoted
from elpgv_dist.genotypes.text import signatures
from elpgv_dist.genotypes.text.letters import is_letter_call, is_no_call
from elpgv_dist.genotypes.text.numbers import Hints
from elpgv_dist.tables import headings
from elpgv_dist.tables.cells import is_missing, is_plain_number
from elpgv_dist.tables.grid import top_row
from elpgv_dist.tables.separators import find_separator, split
from elpgv_dist.tables.text import numbered_lines, uncompressed

_ID_ROLES = ("marker", "sample", "name")
# The head is at least so many lines and characters, unless it is already long.
_HEAD_LINES, _HEAD_CHARACTERS, _LONG_HEAD = 40, 1 << 16, 1 << 22
_MANY_CELLS = 1 << 20
# GenomeStudio and Axiom put these after a sample's name, to head its calls.
_CALLS_OF = re.compile(r"(\.GType|_call_code)$")
_PLINK_TEXT = {".ped": ("PLINK ped", 6), ".tped": ("PLINK tped", 4)}


@dataclass(frozen=True)
class Layout:
    """Rows of `lead` labels, then calls. `roles` gives the places of the labels that we use."""

    format: str
    separator: str  # a space stands for any run of white space
    first_line: int
    lead: int
    width: int  # fields after the labels
    roles: dict[str, int] = field(default_factory=dict)
    names: Sequence[str] | None = None  # of the fields after the labels
    markers_in_rows: bool | None = None  # None if the headings don't tell
    paired: bool = False  # each call takes two fields, one an allele
    # The places and headings of the fields after the labels that hold no calls, and are not among `names`.
    skipped: dict[int, str] = field(default_factory=dict)


def find_layout(path: Path, hints: Hints) -> Layout:
    """The layout of a ped, tped, raw, HapMap or BIMBAM file, or of a table with a header."""
    suffix = uncompressed(path).suffix.lower()
    if suffix in (".xlsx", ".xls", ".xlsm", ".ods", ".zip"):
        raise InputError(f"{path} is a workbook or an archive; save the genotypes as a CSV file, gzipped if you like")
    head, missing = _head(path), hints.missing
    if suffix in _PLINK_TEXT:
        return _plink_layout(head, *_PLINK_TEXT[suffix])
    separator = find_separator([line for _, line in head if not line.startswith("# ")][-5:])
    rows = [(number, _shared(split(line, separator))) for number, line in head]
    # An Illumina report has a section of settings, and then markers in rows.
    data = next((place + 1 for place, (_, fields) in enumerate(rows[:-1]) if fields[0] == "[Data]"), 0)
    rows = rows[data:]
    signatures.refuse_other_layouts(path, [fields for _, fields in rows[:_HEAD_LINES]])
    rows = rows[top_row([fields for _, fields in rows], _is_value, full=True) :][:_HEAD_LINES]
    if data and not rows[0][1][0]:
        rows[0][1][0] = "marker"
    if _is_bimbam(rows[0][1], missing):
        return _bimbam_layout(head, rows[0][0])
    if len(rows) < 2 or len(rows[1][1]) < 2:
        raise InputError(f"{path} is not a genotype table: it needs a header, then rows with an ID and calls")
    signatures.refuse_other_layouts(path, [fields for _, fields in rows])
    return _table_layout(path, separator, rows, hints)


def _shared(fields: list[str]) -> list[str]:
    """Millions of cells take little memory if the equal ones are one object."""
    return list(map(sys.intern, fields)) if len(fields) > _MANY_CELLS else fields


def _head(path: Path) -> list[tuple[int, str]]:
    """The first lines. Of the comments at the top, only the last is kept, as it may be the header."""
    head: list[tuple[int, str]] = []
    size = 0
    for number, line in numbered_lines(path):
        if line.startswith("##fileformat=VCF"):
            raise InputError(f"{path} is a VCF file; give it a name that ends in .vcf or .vcf.gz")
        if len(head) == 1 and head[0][1].startswith(("#%", "##", "# ")) and line.startswith("#"):
            head, size = [], 0
        head.append((number, line))
        size += len(line)
        if (size > _HEAD_CHARACTERS and len(head) >= _HEAD_LINES) or (size > _LONG_HEAD and len(head) > 4):
            break
    if not head:
        raise InputError(f"{path} is empty; export the genotypes again")
    return head


def _is_call(text: str, missing: Sequence[str]) -> bool:
    return is_missing(text, missing) or _is_value(text) or is_no_call(text)


def _is_value(text: str) -> bool:
    return is_plain_number(text) or is_letter_call(text)


def _filled(fields: Sequence[str]) -> int:
    """The number of fields up to the last that is not empty."""
    return next((place + 1 for place in range(len(fields) - 1, -1, -1) if fields[place]), 0)


def _plink_layout(head: Sequence[tuple[int, str]], name: str, lead: int) -> Layout:
    # An ID too may start with #.
    width = len(head[-1][1].split())
    number, line = next(row for row in head if not row[1].startswith("#") or len(row[1].split()) == width)
    fields = line.split()
    in_rows = lead == 4
    roles = {"contig": 0, "marker": 1, "position": 3} if in_rows else {"family": 0, "sample": 1}
    # With compound genotypes, a ped file has both alleles of a call in one field.
    paired = in_rows or not all(len(text) == 2 for text in fields[lead:])
    return Layout(name, " ", number, lead, len(fields) - lead, roles, markers_in_rows=in_rows, paired=paired)


def _is_bimbam(fields: Sequence[str], missing: Sequence[str]) -> bool:
    """No header: a name, two alleles, then dosages."""
    alleles = len(fields) > 3 and all(re.fullmatch(r"[A-Za-z]|[ACGT]+|[-+]", text) for text in fields[1:3])
    return alleles and all(is_plain_number(text) or is_missing(text, missing) for text in fields[3:200])


def _bimbam_layout(head: Sequence[tuple[int, str]], number: int) -> Layout:
    line = dict(head)[number]
    separator = "," if "," in line else " "
    width = _filled(split(line, separator)) - 3
    return Layout("BIMBAM", separator, number, 3, width, {"marker": 0, "alt": 1, "ref": 2}, markers_in_rows=True)


def _table_layout(path: Path, separator: str, rows: Sequence[tuple[int, list[str]]], hints: Hints) -> Layout:
    header, body = rows[0][1][: _filled(rows[0][1])], [fields for _, fields in rows[1:]]
    widths = sorted(_filled(fields) for fields in body)
    if widths[len(widths) // 2] == len(header) + 1 or all(len(row) == len(rows[0][1]) + 1 and row[-1] for row in body):
        # R writes no heading above its row names.
        header = ["", *header]
    columns = _Columns(header, body, hints.missing)
    if not columns.letters and not hints.all_calls:
        signatures.refuse_dart_scores(path, [header, *body])
    lead, skipped = columns.lead_and_skipped()
    names = [_CALLS_OF.sub("", name) for place, name in enumerate(header[lead:]) if place not in skipped]
    if len(header) < 2 or _is_row_of_calls(header[0], header[lead:], hints.missing):
        raise InputError(f"{path}, line {rows[0][0]}: the table needs a header that names its markers or samples")
    roles = _roles(header[:lead], body)
    _check_columns(path, columns, roles, names, skipped)
    words = [re.sub(r"\W", "", heading.lower()) for heading in header[:lead]]
    name = "PLINK raw" if "phenotype" in words and "iid" in words else "HapMap" if "qccode" in words else "table"
    of_markers = roles.keys() & {"marker", "contig", "position", "alleles", "alt"}
    in_rows = True if of_markers or columns.marked else False if roles.keys() & {"sample", "family"} else None
    return Layout(name, separator, rows[1][0], lead, len(header) - lead, roles, names, in_rows, False, skipped)


class _Columns:
    """Tells a table's columns of calls from the others, by their headings and their first cells."""

    def __init__(self, header: Sequence[str], body: Sequence[Sequence[str]], missing: Sequence[str]) -> None:
        self.header, self._body, self._missing = header, body, missing
        self.marked = [place for place, heading in enumerate(header) if _CALLS_OF.search(heading)]
        # The middle of a table is the part most surely made of calls.
        middle = self.marked[:20] or range(len(header) // 2, len(header))[:20]
        texts = [text for place in middle if not headings.role(header[place]) for text in self.filled(place)]
        letters, numbers = sum(map(is_letter_call, texts)), sum(map(is_plain_number, texts))
        self.letters = letters > numbers
        self._of_one_kind = len(middle) > 4 and max(letters, numbers) > 3 * min(letters, numbers)

    def filled(self, place: int) -> list[str]:
        """A column's cells that are not missing."""
        texts = (fields[place] for fields in self._body if place < len(fields))
        return [text for text in texts if not is_missing(text, self._missing)]

    def lead_and_skipped(self) -> tuple[int, dict[int, str]]:
        """The number of leading labels, and the later columns that hold no calls, counted from there."""
        header, lead, end = self.header, 1, len(self.header)
        if self.marked:
            lead, marked = max(self.marked[0], 1), set(self.marked)
            return lead, {place - lead: header[place] for place in range(lead, end) if place not in marked}
        while lead < end - 1 and self._is_leading_label(lead):
            lead += 1
        while end > lead and self._is_later_label(end - 1):
            end -= 1
        # Names of markers and samples mostly end in a digit, which spares a wide table the closer look.
        inner = [place for place in range(lead, end) if not header[place][-1:].isdigit()]
        inner = [place for place in inner if not header[place] or headings.role(header[place]) == "statistic"]
        return lead, {place - lead: header[place] for place in (*inner, *range(end, len(header)))}

    def _is_leading_label(self, place: int) -> bool:
        heading, role = self.header[place], headings.role(self.header[place])
        if re.fullmatch(r"a[12]", heading.lower()):
            # A1 and A2 also name samples and markers.
            return all(text.isalpha() for text in self.filled(place)) and not self.letters
        if role == "relative" and headings.role(self.header[0]) == "marker":
            return False  # the parents of a cross
        return bool(role) or not heading or self._strange_share(place) > 0.5

    def _is_later_label(self, place: int) -> bool:
        heading, role = self.header[place], headings.role(self.header[place])
        if role in ("statistic", "other", "contig", "position") or (role and heading.lower().startswith("allele")):
            return True
        # Nothing but a heading tells an empty column of notes from a sample that failed.
        return not heading or self._strange_share(place) > 0.9

    def _strange_share(self, place: int) -> float:
        texts = [
            text
            for text in self.filled(place)
            if not (is_no_call(text) and (self.letters or not is_plain_number(text)))
        ]
        return sum(map(self._is_strange, texts)) / max(len(texts), 1)

    def _is_strange(self, text: str) -> bool:
        if is_plain_number(text):
            return (self.letters and self._of_one_kind) or re.match(r"[1-9]\d{3,}|[2-8]\d\b", text) is not None
        return not is_letter_call(text) or (self._of_one_kind and not self.letters)


def _check_columns(
    path: Path, columns: _Columns, roles: dict[str, int], names: Sequence[str], skipped: dict[int, str]
) -> None:
    """Refuse a table of one call a row, a map with no calls, and a table whose IDs come after its calls."""
    ids = columns.filled(roles.get("id", 0))
    repeats = len(names) < 10 and any(
        len(set(texts := columns.filled(roles[role]))) < len(texts) for role in ("marker", "name") if role in roles
    )
    if {"sample", "marker"} <= roles.keys() or (repeats and {"name", "marker"} <= roles.keys()):
        raise InputError(f"{path} has one row a sample and marker; turn it into a table of samples by markers")
    if not names:
        what = "is a map of markers, with no calls" if any(map(_is_place, columns.header)) else "has no column of calls"
        raise InputError(f"{path} {what}; give only the files that hold genotypes")
    for heading in skipped.values():
        if headings.role(heading) in _ID_ROLES and all(_is_call(text, ()) for text in ids):
            raise InputError(f"{path} has its column {quoted(heading)} after the calls; move it to the front")


def _is_place(heading: str) -> bool:
    return headings.role(heading) in ("contig", "position")


def _is_row_of_calls(corner: str, names: Sequence[str], missing: Sequence[str]) -> bool:
    """Whether a supposed header is a first row of genotypes. Markers and samples may be named by numbers."""
    distinct = set(names)
    if not all(_is_call(name, missing) for name in distinct):
        return False
    small = all(not is_plain_number(name) or re.fullmatch(r"-?[0-4]([.,]\d+)?", name) for name in distinct)
    return len(distinct) < len(names) or (small and bool(corner) and not headings.role(corner))


def _roles(names: Sequence[str], body: Sequence[Sequence[str]]) -> dict[str, int]:
    roles: dict[str, int] = {}
    for place, heading in enumerate(names):
        roles.setdefault(headings.role(heading) or ("unknown" if heading else "unnamed"), place)
    if "sample" in roles and "marker" in roles and names[roles["marker"]].lower() == "site":
        del roles["marker"]  # where the sample was taken
    if "iid" in (lower := [heading.lower().lstrip("#") for heading in names]):
        roles["sample"] = lower.index("iid")
    if "counted" in roles:
        # PLINK's traw calls the other allele ALT.
        roles["ref"], roles["alt"] = roles.get("alt", roles.get("ref", 0)), roles["counted"]
    filled = [place for place in range(len(names)) if any(fields[place : place + 1] != [""] for fields in body)]
    row_numbers = [fields[0] for fields in body] in ([str(first + n) for n in range(len(body))] for first in (0, 1))
    unnamed = [place for place in filled if not names[place] and not (row_numbers and "unknown" in roles)]
    choices = [roles[role] for role in _ID_ROLES if role in roles]
    choices += [*unnamed, *([roles["unknown"]] if "unknown" in roles else [])]
    if not choices:
        return roles
    # A column of names beside the IDs, which may be no more than a numbering of the rows.
    others = [place for place, heading in enumerate(names) if place != choices[0] and _holds_names(body, place)]
    for role, of_heading in (("second_id", ("sample", "name")), ("other_names", (None,))):
        if "iid" not in lower and (places := [place for place in others if headings.role(names[place]) in of_heading]):
            roles[role] = places[0]
    return {**roles, "id": choices[0]}


def _holds_names(body: Sequence[Sequence[str]], place: int) -> bool:
    """Whether most of a column's cells differ, and are neither small numbers nor measurements."""
    texts = {
        text
        for fields in body
        for text in fields[place : place + 1]
        if not re.fullmatch(r"\d{,3}|-?\d*[.,]\d+|NA", text)
    }
    return len(body) > 2 and len(texts) > 0.75 * len(body)
