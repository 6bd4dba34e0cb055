"""Calls written as alleles: AG, A/G, AAAG, IUPAC's R, A/H/B, 0/1, or two fields a call."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.genotypes.text.numbers import is_missing

if TYPE_CHECKING:
    from elpgv_dist.genotypes.text.cells import Cells

_JOINED = re.compile(r"[ACGTBDIN0+-]{2,12}|[ACGTBHRYSWKMNUX+-]")
_SEPARATED = re.compile(r"([ACGTBDIN]+|\d|[.+-])([/|: _]([ACGTBDIN]+|\d|[.+-]))+")
# One letter for a diploid call: IUPAC's heterozygotes, TASSEL's 0 for an indel's, and H between parents A and B.
_HETEROZYGOTES = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC", "0": "+-", "H": "AB"}
_NUMBERED = "0/1"

Call = tuple[str, ...]


def is_letter_call(text: str) -> bool:
    """Whether a cell is a call written as alleles."""
    return bool(_JOINED.fullmatch(text.upper()) or _SEPARATED.fullmatch(text.upper()))


class Letters:
    """Numbers the distinct calls of a file, and later counts alleles in them marker by marker."""

    def __init__(self, missing: Sequence[str]) -> None:
        self._missing = missing
        self._numbers: dict[Call, int] = {(): 0}
        self._tables: dict[tuple[Any, ...], NDArray[Any]] = {}
        self.missing_codes: set[str] = set()

    def encode(self, cells: Cells) -> NDArray[Any]:
        """A batch's calls as numbers; 0 is missing."""
        codes, size = cells.codes, len(cells.texts)
        if cells.layout.paired:
            import pandas as pd

            pairs = codes[:, ::2].astype(np.int64) * size + codes[:, 1::2]
            flat, distinct = pd.factorize(pairs.ravel())
            codes = flat.reshape(pairs.shape)
            calls = [self._pair(cells.texts[pair // size], cells.texts[pair % size]) for pair in distinct.tolist()]
        else:
            calls = [self._call(cells, code) for code in range(size)]
        numbers = [self._numbers.setdefault(tuple(sorted(call)), len(self._numbers)) for call in calls]
        return np.array(numbers, np.int8 if max(numbers) < 128 else np.int32).take(codes)

    def _pair(self, first: str, second: str) -> Call:
        alleles = (first.upper(), second.upper())
        unknown = {"0", "N", ".", "?", "NA", "-9", *self._missing} - {"1", "2"}
        return () if unknown.intersection(alleles) else alleles

    def _call(self, cells: Cells, code: int) -> Call:
        text = cells.texts[code].upper()
        if cells.layout.format == "PLINK ped" and len(text) == 2:
            return self._pair(*text)
        if text in ("-", "--"):
            # A deletion in HapMap, where the marker's alleles say so; else missing. See `_at`.
            return ("-", "-")
        if text == "0" and cells.layout.format == "HapMap":
            return ("+", "-")
        if is_missing(text, self._missing) or re.fullmatch(r"[NUX0]|00+|-9+|NC|NO ?CALL|FAIL(ED)?", text):
            self.missing_codes.add(cells.texts[code])
            return ()
        if not is_letter_call(text):
            raise cells.fault(code, "is not a call written as alleles, as the other calls are")
        separated = _SEPARATED.fullmatch(text)
        alleles = re.split(r"[/|: _]", text) if separated else list(_HETEROZYGOTES.get(text, text))
        if {"N", "."} & set(alleles) or ("0" in alleles and not separated):
            self.missing_codes.add(cells.texts[code])
            return ()
        # Allele numbers, as in VCF, are kept apart from the digits that PLINK uses as names of alleles.
        return tuple(_NUMBERED + allele if allele.isdigit() else allele for allele in alleles)

    def finish(self, least_ploidy: int) -> int:
        """Settle the ploidy, which is that of the longest call. Shorter calls, such as one letter, are scaled up."""
        self._calls = list(self._numbers)
        self._ploidy = max(least_ploidy, *(len(call) for call in self._calls if set(call) != {"-"}))
        self.numbered = any(allele.startswith(_NUMBERED) for call in self._calls for allele in call)
        return self._ploidy

    def count(self, codes: NDArray[Any], declared: Call) -> tuple[Call, NDArray[Any]]:
        """One marker's alleles, and its counts of each but the first, of shape (those alleles, samples).

        Alleles that the file declares keep their order, and others follow from the commonest to the rarest.
        """
        tally = np.bincount(codes)
        present = np.flatnonzero(tally).tolist()
        calls = self._at(present, declared)
        copies: dict[str, float] = {}
        for code, call in zip(present, calls, strict=True):
            for allele in call:
                copies[allele] = copies.get(allele, 0) + int(tally[code]) / len(call)
        if self.numbered:
            alleles = tuple(f"{_NUMBERED}{n}" for n in range(max([1, *(int(name[-1]) for name in copies)]) + 1))
        else:
            # Declared alleles that the calls contradict, as on another strand, are not to be trusted.
            trusted = declared if copies.keys() <= set(declared) else [name for name in declared if name in copies]
            alleles = (*trusted, *sorted(copies.keys() - set(trusted), key=lambda name: (-copies[name], name)))
        key = (alleles, *present, *calls)
        if key not in self._tables:
            self._tables[key] = self._table(alleles, dict(zip(present, calls, strict=True)))
        names = (*declared, *[""] * len(alleles))[: len(alleles)] if self.numbered else alleles
        return names, self._tables[key].take(codes, axis=1)

    def _at(self, present: list[int], declared: Call) -> list[Call]:
        calls = [self._calls[code] for code in present]
        indel = "-" in declared or any("+" in call or ("-" in call and len(set(call)) > 1) for call in calls)
        return calls if indel else [() if "-" in call else call for call in calls]

    def _table(self, alleles: Call, calls: dict[int, Call]) -> NDArray[Any]:
        table = np.full((max(len(alleles) - 1, 1), max(calls) + 1), -1, np.float32)
        for code, call in calls.items():
            if call:
                table[:, code] = [call.count(allele) * self._ploidy / len(call) for allele in alleles[1:]] or 0
        return table if (table % 1).any() else table.astype(np.int8)
