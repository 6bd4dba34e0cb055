"""What the user says about a phenotype table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from elpgv_dist.errors import InputError
from elpgv_dist.runtime.files import PathLike

Conditions = str | Sequence[str] | Mapping[str, Any] | None


@dataclass(frozen=True)
class PhenotypeOptions:
    """The columns of a phenotype table to use, and how.

    Lists may be given as one value or as None, and are kept as tuples of text. `where` and `test_on` hold
    conditions such as ``COLUMN=VALUE``, or a mapping from a column to its value or values.
    """

    traits: Sequence[str] = ()
    id: str | None = None
    missing: Sequence[str] = ()
    where: Conditions = ()
    covariates: Sequence[str] = ()
    factors: Sequence[str] = ()
    random: Sequence[str] = ()
    covariate_file: PathLike | Any = None
    record_weight: str | None = None
    trait_type: str | None = None
    case: str | None = None
    control: str | None = None
    group: str | Sequence[str] | None = None
    relatives: PathLike | Any = None
    test_on: Conditions = None
    forward: str | None = None
    by: str | None = None
    ignore: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("traits", "missing", "where", "covariates", "factors", "random", "ignore"):
            object.__setattr__(self, name, as_texts(getattr(self, name)))
        for name in ("group", "test_on"):
            object.__setattr__(self, name, as_texts(getattr(self, name)) or None)
        for name in ("case", "control"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _text(getattr(self, name)))
        if self.trait_type not in (None, "continuous", "binary"):
            raise InputError(f"--trait-type is continuous or binary, not {self.trait_type!r}")
        if self.trait_type == "continuous" and (self.case or self.control):
            raise InputError("--case and --control describe a binary trait; leave out --trait-type continuous")
        if both := set(self.factors) & set(self.random):
            raise InputError(f"{min(both)!r} is given as both --factor and --random; choose one")


def as_texts(values: Any) -> tuple[str, ...]:
    """Turn None, a value, several values or a mapping of conditions into a tuple of distinct texts."""
    if values is None:
        return ()
    if isinstance(values, Mapping):
        return tuple(f"{column}={value}" for column in values for value in as_texts(values[column]))
    if isinstance(values, str) or not isinstance(values, Iterable):
        return (_text(values),)
    return tuple(dict.fromkeys(map(_text, values)))


def _text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value).strip()
