"""Calls written as numbers: which are missing, and how the rest are coded."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.converted import Coding
from elpgv_dist.genotypes.reading import is_whole

if TYPE_CHECKING:
    from elpgv_dist.genotypes.text.cells import Cells

CENTRED = "-1/0/1"
_MISSING = {"", "NA", "N/A", "#N/A", "<NA>", "NAN", "NULL", "NONE", ".", "?", "??", "-", "--", "---", "./.", ".|."}
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_HIGHEST_PLOIDY = 12
# Spooled in place of a missing cell: it stays negative when an offset is added.
_ABSENT = -100


@dataclass(frozen=True)
class Hints:
    """What is known of a text file beforehand: from the user, and from the genotypes that a model was trained on."""

    missing: tuple[str, ...] = ()
    ploidy: int | None = None
    centred: bool = False
    markers: tuple[str, ...] = ()

    @classmethod
    def of(cls, missing: Sequence[str], like: Mapping[str, Any] | None) -> Hints:
        """Hints from the user's missing codes and a training source's description."""
        like = like or {}
        codes = tuple(sorted({str(code).strip().upper() for code in (*missing, *like.get("missing_codes", ()))}))
        return cls(codes, like.get("ploidy"), like.get("coding") == CENTRED, tuple(like.get("marker_examples", ())))


def is_missing(text: str, codes: Sequence[str] = ()) -> bool:
    """Whether a cell is one of the usual ways to write a missing call, or one of `codes`."""
    return text.upper() in _MISSING or text.upper() in codes


def is_number(text: str) -> bool:
    """Whether a cell is a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(text.replace("\u2212", "-")) is not None


def _number(text: str) -> float:
    return float(text.replace("\u2212", "-").replace(",", "."))


class Numbers:
    """Turns batches of cells into numbers, and at the end tells their coding from all the values seen."""

    def __init__(self, hints: Hints) -> None:
        self._hints = hints
        self._declared = {_number(code) for code in hints.missing if is_number(code)}
        self._integers: set[int] = set()
        self._fractions: list[float] = []
        self._codes: set[str] = set()

    def encode(self, cells: Cells) -> NDArray[Any]:
        """A batch's values: int8 if they are whole, else float32."""
        values = np.array([self._value(cells, code) for code in range(len(cells.texts))], np.float32)
        called = values[values != _ABSENT]
        whole = called == np.rint(called)
        self._integers.update(called[whole].astype(int).tolist())
        if not whole.all():
            self._fractions += [float(called[~whole].min()), float(called[~whole].max())]
        return values.astype(np.int8 if is_whole(values) else np.float32).take(cells.codes)

    def _value(self, cells: Cells, code: int) -> float:
        text = cells.texts[code]
        if not is_number(text):
            if not is_missing(text, self._hints.missing) and text.upper() not in ("N", "NN"):
                raise cells.fault(code, "is not a number, as the other calls are")
            return self._absent(text)
        value = _number(text)
        # The same option names the phenotypes' missing codes, so it must not remove ordinary calls.
        if (value in self._declared and value not in (-1, 0, 1, 2)) or (value < -2 and value.is_integer()):
            return self._absent(f"{value:g}")
        if not -2 <= value <= _HIGHEST_PLOIDY:
            raise cells.fault(code, "is not an allele count or a dosage")
        return value

    def _absent(self, text: str) -> float:
        self._codes.add(text)
        return _ABSENT

    def coding(self, path: Path, example: NDArray[Any], ploidy: int | None) -> tuple[Coding, dict[str, Any]]:
        """The coding and its description, given some values (markers, samples) and the ploidy if that is known."""
        seen = [*self._integers, *self._fractions]
        if not seen:
            raise InputError(f"{path} holds no calls: every cell is missing")
        centred = self._is_centred(seen, example)
        negative = {value for value in self._integers if value < -centred}
        if min(self._fractions, default=0) < -centred or len(negative) > 1:
            raise InputError(
                f"{path} has values from {min(seen):g} to {max(seen):g}, which are neither allele counts nor "
                f"{CENTRED}. Give counts or dosages that are not centred or scaled"
            )
        highest = 2 if centred else max(math.ceil(max(seen)), 1)
        if ploidy is None:
            ploidy = self._ploidy(path, highest, example)
            if not self._fractions and -1 not in self._declared.intersection(self._integers):
                _check_ends(path, example, ploidy, int(centred))
        elif highest > ploidy:
            raise InputError(
                f"{path} has calls from {min(seen):g} to {max(seen):g}, where counts from 0 to {ploidy} are expected. "
                "Code it as the training genotypes were, or name its code for a missing call with --missing"
            )
        name = "dosages" if self._fractions else "/".join(map(str, range(ploidy + 1)))
        codes = sorted({*self._codes, *map(str, negative)} - {""})
        coding = Coding(ploidy, bool(self._fractions) or ploidy > 2, offset=int(centred))
        return coding, {"coding": CENTRED if centred else name, "missing_codes": codes}

    def _is_centred(self, seen: Sequence[float], example: NDArray[Any]) -> bool:
        if max(seen) > 1:
            return False
        if self._hints.centred:
            return True
        if -1 in self._declared:
            return self._hints.ploidy is None and _follows_frequency(-example, 1)
        return any(-1 <= value < 0 for value in seen)

    def _ploidy(self, path: Path, highest: int, example: NDArray[Any]) -> int:
        """The highest count, unless that may be a code for a missing call, as 3, 5 and 9 often are."""
        if highest <= 2:
            return highest
        below = max(value for value in (0, *self._integers, *self._fractions) if value < highest)
        if highest - below > 2 or ((highest % 2 or highest - below > 1) and not _follows_frequency(example, highest)):
            raise InputError(
                f"{path} has calls up to {below:g}, and then {highest}, which doesn't behave as an allele count. "
                f"If it stands for a missing call, give --missing {highest}"
            )
        return highest


def _check_ends(path: Path, example: NDArray[Any], ploidy: int, offset: int) -> None:
    """Refuse codings that pass for others: 1/2/3 for triploid counts, and 0/1 with a missing code for diploid ones."""
    if ploidy == 3 and not _follows_frequency(-example, 0):
        raise InputError(
            f"{path} seems to code its calls 1/2/3, with 0, if any, for a missing one; code them 0/1/2, with NA"
        )
    if ploidy != 2:
        return
    low, middle, high = ((example == count - offset).mean(axis=1) for count in range(3))
    # Few markers with both homozygotes are heterozygous in most samples, but many 0/1 markers are mostly 0, or 1.
    crowded = np.mean((low > 0) & (high > 0) & (middle > 0.7)) > 0.1 and len(example) >= 30
    if crowded and offset and not _follows_frequency(-example, 1):
        raise InputError(f"{path} has calls of 0 and 1, and -1, which behaves as a missing call; give --missing=-1")
    if crowded and not offset and high.mean() < low.mean() and not _follows_frequency(example, 2):
        raise InputError(f"{path} has calls of 0 and 1, and 2, which behaves as a missing call; write NA for it")


def _follows_frequency(example: NDArray[Any], top: int) -> bool:
    """Whether a value is commonest at markers whose other calls are high, as a count is and a missing code is not."""
    others = (np.abs(example) != -_ABSENT) & (example != top)
    usable = others.any(axis=1)
    share = (example == top).mean(axis=1)[usable]
    means = (example * others).sum(axis=1)[usable] / others.sum(axis=1)[usable]
    if len(means) < 10 or not share.std():
        return False
    return bool(not means.std() or np.corrcoef(share, means)[0, 1] > max(0.3, 3 / math.sqrt(len(means))))
