"""Genotypes as every reader gives them, and what the readers share."""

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
from elpgv_dist.tables.text import uncompressed

Read = Callable[[], Array]


@dataclass(frozen=True, eq=False)
class Source:
    """Genotypes that can be read in any rectangle: a store, a Dataset, a bed file.

    Attributes
    ----------
    samples, families
        Unique sample IDs, and the family IDs if the file had any.
    variants
        Columns `id`, `contig`, `position`, `ref` and `alt`; "" or 0 where unknown. `alt` is counted.
    locate
        Gives the call that reads a block, from slices with explicit bounds.
    ploidy, dosages
        The highest count; and whether blocks are float32 with NaN for missing, and not int8 with -1.
    chunks
        The variants and samples of the smallest block that is cheap to read.
    fingerprint, description
        What changes whenever the content does, if that can be had without reading it; and how the files were read.
    """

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


def came_from(source: Source, *formats: str) -> bool:
    """Whether a source is a file of one of these formats, or the store of one."""
    return any(source.description.get(key) in formats for key in ("format", "converted_from"))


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
