"""Calls written as numbers: which are missing, and how the rest are coded."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.converted import Coding
from elpgv_dist.genotypes.non_markers import NOT_MARKERS
from elpgv_dist.genotypes.source import is_whole
from elpgv_dist.genotypes.text import missing_codes
from elpgv_dist.tables.cells import is_missing, is_plain_number, plain_number

if TYPE_CHECKING:
    from elpgv_dist.genotypes.text.cells import Cells

CENTRED = "-1/0/1"
USUAL_CALLS = ("-1", "0", "1", "2")
_HIGHEST_PLOIDY = 12
# Where a larger share of the values is out of range, they were centred or scaled.
_MOST_OVERSHOOTING = 0.1
# Spooled in place of a missing cell: it stays negative when an offset is added.
_ABSENT = -100
# Put before a code, it marks one that is meant for the genotypes alone.
_FOR_CALLS = "CALL="
_IF_CALLS = "If they are all calls, give --missing call=none"


@dataclass(frozen=True)
class Hints:
    """What is known of a text file beforehand: from the user, and from the genotypes that a model was trained on.

    Of the `missing` codes, the `certain` ones were given for the genotypes; the others may be for the phenotypes.
    """

    missing: tuple[str, ...] = ()
    ploidy: int | None = None
    centred: bool = False
    markers: tuple[str, ...] = ()
    not_markers: tuple[str, ...] = ()
    certain: tuple[str, ...] = ()

    @classmethod
    def of(cls, missing: Sequence[str], like: Mapping[str, Any] | None) -> Hints:
        """Hints from the user's missing codes and a training source's description."""
        like = like or {}
        own = {_spelling(code) for code in missing}
        if _FOR_CALLS + "NONE" in own:
            own -= set(USUAL_CALLS)
        given = sorted(own.union(map(_spelling, like.get("missing_codes", ()))))
        codes = tuple(code.removeprefix(_FOR_CALLS) for code in given)
        certain = tuple(code for code, text in zip(codes, given, strict=True) if code != text)
        markers, others = (tuple(like.get(key, ())) for key in ("marker_examples", NOT_MARKERS))
        return cls(codes, like.get("ploidy"), like.get("coding") == CENTRED, markers, others, certain)

    @property
    def all_calls(self) -> bool:
        """Whether the user said, with call=none, that the numbers are calls just as they stand."""
        return "NONE" in self.certain


def _spelling(code: object) -> str:
    """A code in capitals, and 2 for 2.0."""
    return re.sub(r"^((?:CALL=)?-?[012])[.,]0+$", r"\1", str(code).strip().upper())


class Numbers:
    """Turns batches of cells into numbers, and at the end tells their coding from all the values seen."""

    def __init__(self, hints: Hints) -> None:
        self._hints = hints
        self._declared = {plain_number(code) for code in hints.missing if is_plain_number(code)}
        self._certain = {plain_number(code) for code in hints.certain if is_plain_number(code)} - {0, 1}
        # The same option names the phenotypes' missing codes, so it must not remove ordinary calls.
        self._removed = self._certain | (self._declared - {-1, 0, 1, 2})
        self._integers: set[int] = set()
        self._fractions: list[float] = []
        self._codes: set[str] = set()

    def encode(self, cells: Cells) -> Array:
        """A batch's values: int8 if they are whole, else float32."""
        values = np.array([self._value(cells, code) for code in range(len(cells.texts))], np.float32)
        self._see(values)
        return values.astype(np.int8 if is_whole(values) else np.float32).take(cells.codes)

    @property
    def plain(self) -> bool:
        """Whether all the values seen are whole, and at most 2."""
        return not self._fractions and max(self._integers, default=0) <= 2

    def see_only(self, blocks: Iterable[Array]) -> None:
        """Let the coding rest on these encoded values, and forget the others."""
        self._integers, self._fractions = set(), []
        for block in blocks:
            self._see(np.unique(block))

    def _see(self, values: Array) -> None:
        called = values[values != _ABSENT]
        whole = called == np.rint(called)
        self._integers.update(called[whole].astype(int).tolist())
        if not whole.all():
            self._fractions += [float(called[~whole].min()), float(called[~whole].max())]

    def _value(self, cells: Cells, code: int) -> float:
        text = cells.texts[code]
        if not is_plain_number(text):
            if not is_missing(text, self._hints.missing) and text.upper() not in ("N", "NN"):
                raise cells.fault(code, "is not a number, as the other calls are")
            return self._absent(text)
        value = plain_number(text)
        if value in self._removed or (value < -2 and value.is_integer()):
            return self._absent(f"{value:g}")
        if not -2 <= value <= _HIGHEST_PLOIDY:
            raise cells.fault(code, "is not an allele count or a dosage")
        return value

    def _absent(self, text: str) -> float:
        self._codes.add(text)
        return _ABSENT

    def coding(self, path: Path, example: Array, ploidy: int | None) -> tuple[Coding, dict[str, Any]]:
        """The coding and its description, given some values (markers, samples) and the ploidy if that is known."""
        seen = [*self._integers, *self._fractions]
        if not seen:
            raise InputError(f"{path} holds no calls: every cell is missing")
        example = np.where(example <= -2, np.nan, example)
        clipped = self._clip(example, self._top(seen, ploidy), 1)
        seen = [*self._integers, *self._fractions]
        if 1 < max(seen) <= 2 and self._two_is_missing(path, example):
            self._codes.add("2")
            seen, example = [0, *(value for value in seen if value <= 1)], np.where(example > 1, np.nan, example)
        centred = self._is_centred(path, seen, example)
        clipped |= self._clip(example, -centred, -1)
        negative = {value for value in self._integers if value < -centred}
        if min(self._fractions, default=0) < -centred or len(negative) > 1:
            raise InputError(
                f"{path} has values from {min(seen):g} to {max(seen):g}, which are neither allele counts nor "
                f"{CENTRED}. Give counts or dosages that are not centred or scaled"
            )
        highest = 2 if centred else max(math.ceil(max(seen)), 1)
        if ploidy is None:
            ploidy = self._ploidy(path, highest, example)
            self._check_ends(path, example, ploidy, centred)
        elif highest > ploidy:
            raise InputError(
                f"{path} has calls from {min(seen):g} to {max(seen):g}, where counts from 0 to {ploidy} are expected. "
                "Code it as the training genotypes were, or name its code for a missing call with --missing call=CODE"
            )
        name = "dosages" if self._fractions else "/".join(map(str, range(ploidy + 1)))
        codes = sorted({*self._codes, *map(str, negative)} - {""})
        coding = Coding(ploidy, bool(self._fractions) or ploidy > 2, offset=int(centred), clipped=clipped)
        return coding, {"coding": CENTRED if centred else name, "missing_codes": codes}

    def _top(self, seen: Sequence[float], ploidy: int | None) -> int:
        """The highest call that dosages which overshoot a little would have."""
        if self._hints.centred or (min(seen) < -0.5 and max(seen) < 1.5):
            return 1
        return ploidy or 2 * max(round(max(seen) / 2), 1)

    def _clip(self, example: Array, end: int, outward: int) -> bool:
        """Move dosages beyond an end of their range back to it, if they are few and near, as imputed ones are."""
        beyond = [outward * (value - end) for value in self._fractions]
        outside = (outward * (example - end) > 0) & (example % 1 > 0)
        if not 0 < max(beyond, default=0) < 0.5 or outside.mean() > _MOST_OVERSHOOTING:
            return False
        self._fractions = [end if by > 0 else value for value, by in zip(self._fractions, beyond, strict=True)]
        example[outside] = end
        return True

    @property
    def _vouched(self) -> bool:
        """Whether the user said what the doubtful numbers are: calls, or -1 for a missing one."""
        return self._hints.all_calls or -1 in self._certain | (self._declared & self._integers)

    def _two_is_missing(self, path: Path, example: Array) -> bool:
        """Whether 2, the highest value, was declared missing and behaves so. Stop if it behaves so undeclared."""
        hints, declared, beside = self._hints, 2 in self._declared, -1 in self._integers
        if declared and (hints.ploidy == 1 or (hints.centred and beside)):
            return True
        if declared and hints.centred and not self._vouched:
            raise InputError(
                f"{path} has calls up to 2 and no -1, where the others are {CENTRED} with 2 for a missing call. If it "
                "is coded as they are, give --missing call=2. If it is coded 0/1/2, give --missing call=none"
            )
        if beside:
            expected = True if declared and not self._vouched else hints.centred if hints.ploidy else None
            doubtful = missing_codes.could_be_centred(np.rint(example), expected)
        else:
            doubtful = hints.ploidy is None and not self._fractions and missing_codes.two_is_code(example)
        if declared or not doubtful or self._vouched:
            return declared and doubtful
        if beside:
            raise InputError(
                f"{path} has calls from -1 to 2, which could be coded in two ways. Give --missing call=2 if they "
                f"are {CENTRED} with 2 for a missing call, or --missing call=-1 if they are 0/1/2 with -1 for it. If "
                "parts of the table are coded differently, code them alike"
            )
        raise InputError(
            f"{path} has calls of 0 and 1, and 2, which behaves as a missing call; give --missing call=2, or write NA "
            f"for it. {_IF_CALLS}"
        )

    def _check_ends(self, path: Path, example: Array, ploidy: int, centred: bool) -> None:
        """Refuse codings that pass for others: 1/2/3 for triploid counts, and 0/1 with -1 for centred ones."""
        if self._fractions or self._vouched:
            return
        if ploidy == 3 and not missing_codes.follows_frequency(-example, 0):
            raise InputError(
                f"{path} seems to code its calls 1/2/3, with 0, if any, for a missing one; code them 0/1/2, with NA. "
                "If they are a triploid's counts, give --missing call=none"
            )
        if centred and "2" not in self._codes and missing_codes.two_is_code(1 - example):
            raise InputError(
                f"{path} has calls of 0 and 1, and -1, which behaves as a missing call; give --missing call=-1. "
                f"{_IF_CALLS}"
            )

    def _is_centred(self, path: Path, seen: Sequence[float], example: Array) -> bool:
        if max(seen) > 1:
            return False
        if self._hints.centred:
            return True
        if -1 not in self._declared & self._integers or self._hints.all_calls:
            return any(-1 <= value < 0 for value in seen)
        if self._hints.ploidy is None and missing_codes.minus_one_is_call(example):
            return True
        if self._hints.ploidy is not None or missing_codes.two_is_code(1 - example):
            return False
        raise InputError(
            f"{path} has calls from -1 to 1, and --missing=-1 may be meant for the phenotypes alone. If -1 marks a "
            "missing call, give --missing call=-1. If it is a call, add --missing call=none"
        )

    def _ploidy(self, path: Path, highest: int, example: Array) -> int:
        """The highest count, unless that may be a code for a missing call, as 3, 5 and 9 often are."""
        if highest <= 2:
            return highest
        below = max(value for value in (0, *self._integers, *self._fractions) if value < highest)
        unusual = highest % 2 or highest - below > 1
        if highest - below > 2 or (unusual and not missing_codes.follows_frequency(example, highest)):
            raise InputError(
                f"{path} has calls up to {below:g}, and then {highest}, which doesn't behave as an allele count. "
                f"If it stands for a missing call, give --missing call={highest}"
            )
        return highest
