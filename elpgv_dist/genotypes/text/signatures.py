"""Layouts that pass for a plain table and are none. Each is known by its first rows, and refused by its name."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

from elpgv_dist.errors import InputError, quoted

Rows = Sequence[Sequence[str]]

_RQTL = "Keep just the IDs and the calls, head the first column `sample` or `marker`, and give the traits apart"
# DArT's AlleleID, as in 100|F|0-10:A>G-10:A>G, which R writes with dots; and its column SNP, as in 10:A>G.
_DART = re.compile(r"AlleleID$|X?\d+[|.]F[|.]0[-.]|\d{1,2}:[ACGT]>[ACGT]$", re.IGNORECASE)


def _has_dart_top(rows: Rows) -> bool:
    return list(rows[0][:2]) == ["*", "*"]


def _is_final_report(rows: Rows) -> bool:
    return any(re.match(r"Allele1 - ", text) for row in rows for text in row[:20])


def _has_gc_scores(rows: Rows) -> bool:
    return any(re.fullmatch(r"[A-Z-]{2}\|(\d[.,]\d+|0|NaN)", text) for text in rows[-1][:20])


def _has_call_strings(rows: Rows) -> bool:
    return all(len(row) <= 3 and re.fullmatch(r"[0-59]{10,}|[ACGTBHN-]{20,}", row[-1]) for row in rows[1:] or rows)


def _are_chromosomes(texts: Sequence[str]) -> bool:
    """Whether cells run as 1, 1, 1, 2, 2, X do."""
    runs = [text for text, _ in groupby(texts)]
    named = all(re.fullmatch(r"(chr|lg)?(\d+[A-Z]?|[XY]|un|[IVX]+)", text, re.IGNORECASE) for text in runs)
    return named and len(set(runs)) == len(runs) < len(texts)


def _is_rqtl(rows: Rows) -> bool:
    """The second row has nothing under the traits, and a chromosome under each marker."""
    if len(rows) < 3 or not rows[0][0] or rows[1][0]:
        return False
    return len(rows[1]) == len(rows[0]) and _are_chromosomes([*filter(None, rows[1])])


def _is_rotated_rqtl(rows: Rows) -> bool:
    """The second column has nothing beside the traits, and a chromosome beside each marker."""
    if any(len(row) < 4 for row in rows) or not rows[0][0] or rows[0][1]:
        return False
    return _are_chromosomes([row[1] for row in rows if row[1]]) and (not rows[0][2] or "H" in rows[-1][2:])


_SIGNATURES: dict[Callable[[Rows], bool], str] = {
    _has_dart_top: "is a DArT report, which has rows about the plates, and calls that are not allele counts. "
    "Ask for it as VCF, or export it from dartR as VCF or PLINK",
    _is_final_report: "is an Illumina FinalReport, with one row a sample and marker; export it in the Matrix format",
    _has_gc_scores: "is an Illumina matrix report with a GenCall score after each call; export it without the scores",
    _has_call_strings: "has each sample's calls in one string, as BLUPF90 and FImpute do. Put a separator between "
    "the calls, and a header that names the markers above them",
    _is_rqtl: f"is an R/qtl cross, with rows for the map below its header. {_RQTL}",
    _is_rotated_rqtl: f"is a rotated R/qtl cross, with columns for the map that have no heading. {_RQTL}",
}


def refuse_other_layouts(path: Path, rows: Rows) -> None:
    """Stop if the first rows of a file are those of a layout that we don't read."""
    for matches, problem in _SIGNATURES.items():
        if matches(rows):
            raise InputError(f"{path} {problem}")


def refuse_dart_scores(path: Path, rows: Rows) -> None:
    """Stop at a numeric table, from its header on, that has DArT's names."""
    if any(_DART.match(text) for row in rows[:10] for text in row[:20]):
        raise InputError(
            f"{path} has DArT's marker names, and DArT's numbers are not allele counts: 2 is the heterozygote, or each "
            "allele has a row of 0 and 1. Ask for it as VCF, or recode it with one row a marker and 1 for the "
            "heterozygote. If it is already coded so, give --missing call=none"
        )


def refuse_allele_pairs(path: Path, markers: Sequence[str]) -> None:
    """Stop if all the markers come in pairs such as m_1 and m_2, m_A and m_B, or m and m.1."""
    if len(markers) < 6 or len(markers) % 2 or markers[0] == markers[2]:
        return
    for first, second in zip(markers[::2], markers[1::2], strict=True):
        differences = [(one + other).lower() for one, other in zip(first, second, strict=False) if one != other]
        if differences not in ([], ["01"], ["12"], ["ab"]):
            return
    raise InputError(
        f"{path} gives each marker twice, once for each allele, as in {quoted(markers[0], 40)} and "
        f"{quoted(markers[1], 40)}. Join each pair into one call, such as AG. If they are markers of their own, "
        "give --missing call=none"
    )
