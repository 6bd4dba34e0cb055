"""The Source that all readers return, and what they share in describing a file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from elpgv_dist.arrays import Array, Floats, Indices, Texts
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.source import Source
from elpgv_dist.tables.text import uncompressed

Read = Callable[[], Array]


@dataclass(frozen=True, eq=False)
class Genotypes:
    """A `Source` made of labels and of `locate`, which gives the call that reads a block with explicit bounds."""

    samples: Texts
    variants: pd.DataFrame
    locate: Callable[[slice, slice], Read]
    ploidy: int = 2
    dosages: bool = False
    chunks: tuple[int, int] = (8, 8)
    fingerprint: str | None = None
    description: dict[str, Any] = field(default_factory=dict)
    families: Texts | None = None

    def block(self, variants: slice, samples: slice) -> Read:
        """A small picklable call that reads one (variants, samples) block, wherever it runs."""
        return self.locate(_bounded(variants, len(self.variants)), _bounded(samples, len(self.samples)))


def _bounded(span: slice, size: int) -> slice:
    start, stop, _ = span.indices(size)
    return slice(start, max(start, stop))


def spans(size: int, step: int, *, first: int = 0) -> list[slice]:
    """Consecutive slices of at most `step` that cover `size` items, or those of them from `first` on."""
    return [slice(start, min(start + step, size)) for start in range(first, size, step)]


def spans_holding(index: Indices, size: int, step: int) -> list[slice]:
    """Those of the `spans` in which `index` has an item."""
    every = spans(size, step)
    return [every[number] for number in np.unique(index // step)]


def derive(source: Source, **changes: Any) -> Genotypes:
    """A source like another, but for the given fields."""
    kept = ("samples", "variants", "ploidy", "dosages", "chunks", "fingerprint", "description")
    fields = {name: getattr(source, name) for name in kept}
    return Genotypes(**{**fields, "locate": source.block, "families": families_of(source), **changes})


def came_from(source: Source, *formats: str) -> bool:
    """Whether a source is a file of one of these formats, or the store of one."""
    return any(source.description.get(key) in formats for key in ("format", "converted_from"))


def families_of(source: Source) -> Texts | None:
    """The family ID of each sample, if the file had any."""
    return getattr(source, "families", None)


def as_dosages(block: Array) -> Floats:
    """Counts or dosages as float32, with NaN for what is negative or missing."""
    values = block.astype(np.float32)
    # This also replaces the signalling NaN of BCF, on which NumPy's NaN-aware functions fail.
    with np.errstate(invalid="ignore"):
        values[~(values >= 0)] = np.nan
    return values


def as_counts(block: Array) -> NDArray[np.int8]:
    """Counts or dosages as the nearest int8 counts, with -1 for missing."""
    if block.dtype.kind == "f":
        block = np.fmax(np.rint(block), -1)
    return block.astype(np.int8, copy=False)


def is_whole(block: Array) -> bool:
    """Whether every call that is not missing is a whole number."""
    return block.dtype.kind != "f" or not (np.abs(block - np.rint(block)) > 0).any()


def companion(path: Path, *suffixes: str) -> Path:
    """The first file that has one of `suffixes` in place of that of `path`."""
    found = find_companion(path, *suffixes)
    if found is None:
        raise InputError(f"{path} needs {stem(path)}{suffixes[0]} in the same folder, and it is not there")
    return found


def find_companion(path: Path, *suffixes: str) -> Path | None:
    """As `companion`, but None if there is no such file."""
    endings = [ending for suffix in suffixes for ending in (suffix, suffix.upper(), f"{suffix}.gz")]
    return next((file for ending in endings if (file := path.with_name(stem(path) + ending)).is_file()), None)


def stem(path: Path) -> str:
    """A file's name without the suffixes of its format and its compression."""
    return uncompressed(path).stem
