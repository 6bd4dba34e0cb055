"""Which character separates a text's cells."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence

SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "space"}
"""A space stands for any run of white space."""


def find_separator(lines: Sequence[str]) -> str:
    """The separator that splits most of these lines alike. Spaces count only where nothing else does."""
    # A quoted cell may run over several lines.
    text = re.sub(r'(?<![^\s,;|])"[^"]*"', '""', "\n".join(lines))
    lines = [line for line in text.split("\n") if line.strip()]
    if lines and re.match(r"\s*#?(FID|IID)1? +\w", lines[0]):
        return " "
    widths = {separator: [line.count(separator) + 1 for line in lines] for separator in "\t;,|"}
    widths[" "] = words = [len(line.split()) for line in lines]
    usual = {separator: usual_width(own) for separator, own in widths.items()}
    even = {separator: own.count(usual[separator]) for separator, own in widths.items()}
    misleading = {
        # Too many commas for decimal ones, so the semicolons are in notes.
        ";": usual[","] > 2 * usual[";"] + 1 and even[","] >= even[";"],
        # Decimal commas, and phased calls, between spaces.
        ",": usual[" "] > 1 and not any(re.search(r"\D,|,\D|,\d+,", line) for line in lines),
        "|": any(re.search(r"\s\w\|\w(\s|$)", line) for line in lines),
    }
    # A few tabs may set off labels from calls that spaces separate, and a few commas may be part of names.
    regular = len(lines) > 1 and words[-1] == words[-2] == usual[" "]
    agreement = {
        separator: sum(width >= max(2, usual[separator] - 1) for width in widths[separator])
        for separator in "\t;,|"
        if usual[separator] > 1
        and not misleading.get(separator)
        and not (regular and usual[" "] > 5 * usual[separator] and even[" "] >= even[separator])
    }
    return max(agreement, key=agreement.__getitem__, default=" " if usual[" "] > 1 else "\t")


def usual_width(widths: Iterable[int]) -> int:
    """The commonest number of cells in a row; of equally common ones, the largest."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)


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
