"""Where a text file keeps its labels and its calls, worked out from its first lines."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.reading import uncompressed
from elpgv_dist.genotypes.text.letters import is_letter_call
from elpgv_dist.genotypes.text.lines import numbered_lines
from elpgv_dist.genotypes.text.numbers import is_missing, is_number

# The headings of columns that hold labels, in lower case and without punctuation.
_ROLES = {
    "sample": "iid sample samples sampleid samplename taxa taxon line lines lineid linename individual individuals "
    "individualid ind indiv indid animal animalid gid accession clone strain variety cultivar germplasm "
    "germplasmname entry subject subjectid hybrid",
    "marker": "marker markers markerid markername snp snps snpid snpname rs rsid locus loci variant variantid "
    "probesetid alleleid site",
    "name": "id ids name names genotype genotypes",
    "family": "fid family familyid",
    "contig": "chr chrom chromosome contig scaffold lg linkagegroup",
    "position": "pos position bp positionbp posbp physicalposition basepair",
    "ref": "ref reference refallele a2 allele2 allelea",
    "alt": "alt alternate altallele a1 allele1 alleleb",
    "counted": "counted",
    "alleles": "allele alleles",
    "other": "cm strand assembly center protlsid assaylsid panel panellsid qccode pat mat sex phenotype sire dam "
    "father mother population pop breed index unnamed0 maf callrate missing missingrate freq frequency heterozygosity",
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}
_HEAD_LINES, _HEAD_CHARACTERS = 40, 1 << 22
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
    spacers: Sequence[int] = ()  # the fields after the labels that have no heading, and are not among `names`


def split(line: str, separator: str) -> list[str]:
    """A line's fields, without quotes or the spaces around them."""
    if separator == " ":
        line = line.strip().replace("\t", " ")
    if '"' not in line:
        return line.split() if separator == " " else [text.strip() for text in line.split(separator)]
    try:
        return [text.strip() for text in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:  # a quote that is never closed, or a huge cell
        return line.split(separator)


def find_layout(path: Path, missing: Sequence[str]) -> Layout:
    """The layout of a ped, tped, raw, HapMap or BIMBAM file, or of a table with a header."""
    suffix = uncompressed(path).suffix.lower()
    if suffix in (".xlsx", ".xls", ".xlsm", ".ods", ".zip"):
        raise InputError(f"{path} is a workbook or an archive; save the genotypes as a CSV file, gzipped if you like")
    head = _head(path)
    if suffix in _PLINK_TEXT:
        return _plink_layout(head, *_PLINK_TEXT[suffix])
    if head[0][1].startswith("##fileformat=VCF"):
        raise InputError(f"{path} is a VCF file; give it a name that ends in .vcf or .vcf.gz")
    separator = _separator([line for _, line in head])
    rows = [(number, split(line, separator)) for number, line in head]
    rows = rows[_title_rows([fields for _, fields in rows], missing) :]
    if _is_bimbam(rows[0][1], missing):
        return _bimbam_layout(head, rows[0][0])
    if len(rows) < 2 or len(rows[1][1]) < 2:
        raise InputError(f"{path} is not a genotype table: it needs a header, then rows with an ID and calls")
    return _table_layout(path, separator, rows, missing)


def _head(path: Path) -> list[tuple[int, str]]:
    head: list[tuple[int, str]] = []
    size = 0
    for number, line in islice(numbered_lines(path), _HEAD_LINES):
        head.append((number, line))
        size += len(line)
        if size > _HEAD_CHARACTERS and len(head) > 4:
            break
    if not head:
        raise InputError(f"{path} is empty; export the genotypes again")
    return head


def _separator(lines: Sequence[str]) -> str:
    """The first separator that splits the last lines; a decimal comma thus loses to a semicolon or a tab."""
    last = lines[-5:]
    for separator in "\t;,|":
        if separator == "|" and any(re.search(r"\s\w\|\w(\s|$)", line) for line in last):
            break  # phased calls, separated by spaces
        counts = sorted(line.count(separator) for line in last)[-2:]
        # A few tabs may set off labels from calls that spaces separate, and a few commas may be part of names.
        words = min(len(line.replace(separator, "").split()) for line in last[-2:])
        if counts[0] and 4 * (counts[0] + 1) >= words:
            return separator
    return " "


def _is_call(text: str, missing: Sequence[str]) -> bool:
    return is_missing(text, missing) or is_number(text) or is_letter_call(text)


def _filled(fields: Sequence[str]) -> int:
    """The number of fields up to the last that is not empty."""
    return next((place + 1 for place in range(len(fields) - 1, -1, -1) if fields[place]), 0)


def _title_rows(rows: Sequence[Sequence[str]], missing: Sequence[str]) -> int:
    """The number of rows above the header, which is the first row that is about as wide as the calls below it."""
    widths = sorted(_filled(fields) for fields in rows)
    usual = widths[-2] if len(widths) > 2 else widths[-1]
    for place, fields in enumerate(rows[:-1]):
        below = rows[place + 1]
        above_calls = not _role(below[0]) and _is_call(below[_filled(below) - 1], missing)
        if _filled(fields) >= usual or (above_calls and 2 * _filled(fields) > usual):
            return place
    return len(rows) - 1


def _plink_layout(head: Sequence[tuple[int, str]], name: str, lead: int) -> Layout:
    number, line = next((row for row in head if not row[1].startswith("#")), head[0])
    fields = line.split()
    in_rows = lead == 4
    roles = {"contig": 0, "marker": 1, "position": 3} if in_rows else {"family": 0, "sample": 1}
    # With compound genotypes, a ped file has both alleles of a call in one field.
    paired = in_rows or not all(len(text) == 2 for text in fields[lead:])
    return Layout(name, " ", number, lead, len(fields) - lead, roles, markers_in_rows=in_rows, paired=paired)


def _is_bimbam(fields: Sequence[str], missing: Sequence[str]) -> bool:
    """No header: a name, two alleles, then dosages."""
    alleles = len(fields) > 3 and all(re.fullmatch(r"[A-Za-z]|[ACGT]+|[-+]", text) for text in fields[1:3])
    return alleles and all(is_number(text) or is_missing(text, missing) for text in fields[3:200])


def _bimbam_layout(head: Sequence[tuple[int, str]], number: int) -> Layout:
    line = dict(head)[number]
    separator = "," if "," in line else " "
    width = _filled(split(line, separator)) - 3
    return Layout("BIMBAM", separator, number, 3, width, {"marker": 0, "alt": 1, "ref": 2}, markers_in_rows=True)


def _role(heading: str) -> str | None:
    # TASSEL heads its column of taxa with <Marker>, as the markers run along that row.
    return "sample" if heading.lower() == "<marker>" else _ROLE_OF.get(re.sub(r"[\W_]", "", heading.lower()))


def _table_layout(path: Path, separator: str, rows: Sequence[tuple[int, list[str]]], missing: Sequence[str]) -> Layout:
    header, body = rows[0][1][: _filled(rows[0][1])], [fields for _, fields in rows[1:]]
    widths = sorted(_filled(fields) for fields in body)
    if widths[len(widths) // 2] == len(header) + 1 or all(len(row) == len(rows[0][1]) + 1 and row[-1] for row in body):
        # R writes no heading above its row names.
        header = ["", *header]
    lead = 1
    while lead < len(header) - 1 and _holds_labels(header, lead, body, missing):
        lead += 1
    names = header[lead:]
    if not names or _is_row_of_calls(header[0], names, missing):
        raise InputError(f"{path}, line {rows[0][0]}: the table needs a header that names its markers or samples")
    roles = _roles(header[:lead], body)
    if {"sample", "marker"} <= roles.keys():
        raise InputError(f"{path} has one row a sample and marker; turn it into a table of samples by markers")
    words = [re.sub(r"\W", "", heading.lower()) for heading in header[:lead]]
    name = "PLINK raw" if "phenotype" in words and "iid" in words else "HapMap" if "qccode" in words else "table"
    of_markers = roles.keys() & {"marker", "contig", "position", "alleles", "alt"}
    in_rows = True if of_markers else False if roles.keys() & {"sample", "family"} else None
    spacers = [place for place, heading in enumerate(names) if not heading]
    return Layout(name, separator, rows[1][0], lead, len(names), roles, [*filter(None, names)], in_rows, False, spacers)


def _is_row_of_calls(corner: str, names: Sequence[str], missing: Sequence[str]) -> bool:
    """Whether a supposed header is a first row of genotypes. Markers and samples may be named by numbers."""
    distinct = set(names)
    if not all(_is_call(name, missing) for name in distinct):
        return False
    small = all(not is_number(name) or re.fullmatch(r"-?[0-4]([.,]\d+)?", name) for name in distinct)
    return len(distinct) < len(names) or (small and bool(corner) and not _role(corner))


def _holds_labels(header: Sequence[str], place: int, body: Sequence[Sequence[str]], missing: Sequence[str]) -> bool:
    values = [fields[place] for fields in body if place < len(fields)]
    role = _role(header[place])
    if re.fullmatch(r"a[12]", header[place].lower()):
        # A1 and A2 also name samples and markers.
        return all(text.isalpha() for text in values) and any(is_number(fields[-1]) for fields in body)
    if role or not header[place]:
        return True
    strange = [text for text in values if not _is_call(text, missing) or (text.isdigit() and int(text) > 999)]
    return len(strange) > len(values) / 2


def _roles(headings: Sequence[str], body: Sequence[Sequence[str]]) -> dict[str, int]:
    roles: dict[str, int] = {}
    for place, heading in enumerate(headings):
        roles.setdefault(_role(heading) or ("unknown" if heading else "unnamed"), place)
    if "iid" in (lower := [heading.lower().lstrip("#") for heading in headings]):
        roles["sample"] = lower.index("iid")
    if "counted" in roles:
        # PLINK's traw calls the other allele ALT.
        roles["ref"], roles["alt"] = roles.get("alt", roles.get("ref", 0)), roles["counted"]
    filled = [place for place in range(len(headings)) if any(fields[place : place + 1] != [""] for fields in body)]
    row_numbers = [fields[0] for fields in body] in ([str(first + n) for n in range(len(body))] for first in (0, 1))
    unnamed = [place for place in filled if not headings[place] and not (row_numbers and "unknown" in roles)]
    choices = [roles[role] for role in ("marker", "sample", "name") if role in roles]
    choices += [*unnamed, *([roles["unknown"]] if "unknown" in roles else [])]
    return {**roles, "id": choices[0]} if choices else roles
