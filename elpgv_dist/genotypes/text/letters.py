"""Calls written as alleles: AG, A/G, AAAG, IUPAC's R, A/H/B, 0/1, or two fields a call."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.labels import ALL_HETEROZYGOUS
from elpgv_dist.tables.cells import is_missing

if TYPE_CHECKING:
    from elpgv_dist.genotypes.text.cells import Cells

_JOINED = re.compile(r"[ACGTBDIN0+-]{2,12}|[A-Z+-]")
_SEPARATED = re.compile(r"([ACGTBDIN]+|\d|[.+-])([/|: _]([ACGTBDIN]+|\d|[.+-]))+")
_NO_CALL = re.compile(
    r"[NUX0]|NN|00+|-9+|-1|NC|NO ?CALL|FAIL(ED)?|UNCALLABLE|MISSING|BAD|(-[19]|NA|\?)([/|: _](-[19]|NA|\?|\w))+"
    r"|\w([/|: _]\w)*([/|: _](-[19]|NA|\?))+"
)
# One letter for a diploid call: IUPAC's heterozygotes. H is that of whichever two alleles its marker has.
_HETEROZYGOTES = {"R": "AG", "Y": "CT", "S": "CG", "W": "AT", "K": "GT", "M": "AC"}
_ONE_LETTER = {*"ACGTBH+-", *_HETEROZYGOTES}
_H = ("H",)
_NUMBERED = "0/1"
_UNNAMED = "."

Call = tuple[str, ...]


def is_letter_call(text: str) -> bool:
    """Whether a cell is a call written as alleles."""
    return bool(_JOINED.fullmatch(text.upper()) or _SEPARATED.fullmatch(text.upper()))


def is_no_call(text: str) -> bool:
    """Whether a cell is one of the ways to write a missing call among calls written as alleles."""
    return _NO_CALL.fullmatch(text.upper()) is not None


class Letters:
    """Numbers the distinct calls of a file, and later counts alleles in them marker by marker."""

    def __init__(self, missing: Sequence[str]) -> None:
        self._missing = missing
        self._numbers: dict[Call, int] = {(): 0}
        self._tables: dict[tuple[Any, ...], Array] = {}
        self._unknown_letter: InputError | None = None
        self._parents: Call = ()
        self.missing_codes: set[str] = set()

    @property
    def has_pairs(self) -> bool:
        """Whether any cell so far held more than one allele, or a heterozygote's letter."""
        return any(len(call) > 1 and set(call) != {"-"} for call in self._numbers) or _H in self._numbers

    def encode(self, cells: Cells) -> Array:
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
        unknown = {"0", "N", ".", "?", "NA", "-9", "-1", *self._missing} - {"1", "2"}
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
        if is_missing(text, self._missing) or is_no_call(text):
            self.missing_codes.add(cells.texts[code])
            return ()
        if not is_letter_call(text):
            raise cells.fault(code, "is not a call written as alleles, as the other calls are")
        if len(text) == 1 and text not in _ONE_LETTER and self._unknown_letter is None:
            self._unknown_letter = cells.fault(
                code, "is no nucleotide, nor one of just two letters for a cross's parents"
            )
        separated = _SEPARATED.fullmatch(text)
        alleles = re.split(r"[/|: _]", text) if separated else list(text)
        if {"N", "."} & set(alleles) or ("0" in alleles and not separated):
            self.missing_codes.add(cells.texts[code])
            return ()
        # Allele numbers, as in VCF, are kept apart from the digits that PLINK uses as names of alleles.
        return tuple(_NUMBERED + allele if allele.isdigit() else allele for allele in alleles)

    def finish(self, path: Path, least_ploidy: int, may_be_cross: bool) -> int:
        """Settle the ploidy, which is that of the longest call. Shorter calls, such as one letter, are scaled up."""
        self._calls = self._with_letters_read(path, list(self._numbers), may_be_cross)
        numbered = {call for call in self._calls if any(allele.startswith(_NUMBERED) for allele in call)}
        if numbered and any(call not in numbered and set(call) - {"-"} for call in self._calls):
            if any(set(call) != {_NUMBERED + "0"} for call in numbered):
                raise InputError(f"{path} has calls such as A/G and calls such as 0/1; write them all in one way")
            self._calls = [() if call in numbered else call for call in self._calls]
            self.missing_codes.add("0/0")
        self._ploidy = max(least_ploidy, *(len(call) + (call == _H) for call in self._calls if set(call) != {"-"}))
        self.numbered = any(allele.startswith(_NUMBERED) for call in self._calls for allele in call)
        return self._ploidy

    def _with_letters_read(self, path: Path, calls: list[Call], may_be_cross: bool) -> list[Call]:
        """The calls with IUPAC's letters as two alleles, unless the file's letters are those of a cross's parents."""
        letters, has_h = {allele for call in calls for allele in call} - {"H", "-"}, _H in calls
        if letters <= {"A", "B"}:
            self._parents = ("A", "B")
        elif len(letters) <= 2 and all(len(call) < 2 or "-" in call for call in calls) and (has_h or may_be_cross):
            if has_h and len(letters) == 1 and (codes := {"N", "U", "X"} & set(map(str.upper, self.missing_codes))):
                raise InputError(f"{path}: {min(codes)} may be a parent or a missing call; code the calls A, H, B, NA")
            self._parents = tuple(letters) if len(letters) == 2 and may_be_cross else ()
            return calls
        elif has_h and "B" in letters:
            raise InputError(
                f"{path} has A, H and B for a cross, and also {min(letters - {'A', 'B'})}. If that is a dominant call, "
                "as C and D are in R/qtl and JoinMap, write NA for it"
            )
        if self._unknown_letter:
            raise self._unknown_letter
        return [tuple(_HETEROZYGOTES.get(call[0], call)) if len(call) == 1 else call for call in calls]

    def count(self, codes: Array, declared: Call) -> tuple[Call, Array]:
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
            alleles = (
                *trusted,
                *sorted(copies.keys() - set(trusted), key=lambda name: (name == _UNNAMED, -copies[name], name)),
            )
        key = (alleles, *present, *calls)
        if key not in self._tables:
            self._tables[key] = self._table(alleles, dict(zip(present, calls, strict=True)))
        names = (*declared, *[""] * len(alleles))[: len(alleles)] if self.numbered else alleles
        return names, self._tables[key].take(codes, axis=1)

    def _at(self, present: list[int], declared: Call) -> list[Call]:
        calls = [self._calls[code] for code in present]
        indel = "-" in declared or any("+" in call or ("-" in call and len(set(call)) > 1) for call in calls)
        calls = calls if indel else [() if "-" in call else call for call in calls]
        if _H not in calls:
            return calls
        seen = sorted({allele for call in calls for allele in call} - {"H"})
        listed = next((pair for pair in (declared, self._parents) if len(pair) == 2 and set(seen) <= set(pair)), None)
        # An allele that no call shows has no name. Among three alleles, H could be any pair.
        heterozygote = listed or ((*(seen or [ALL_HETEROZYGOUS]), _UNNAMED)[:2] if len(seen) <= 2 else ())
        return [heterozygote if call == _H else call for call in calls]

    def _table(self, alleles: Call, calls: dict[int, Call]) -> Array:
        table = np.full((max(len(alleles) - 1, 1), max(calls) + 1), -1, np.float32)
        for code, call in calls.items():
            if call:
                table[:, code] = [call.count(allele) * self._ploidy / len(call) for allele in alleles[1:]] or 0
        return table if (table % 1).any() else table.astype(np.int8)
