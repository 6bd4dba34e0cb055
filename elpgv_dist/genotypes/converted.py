"""Files that can only be read from start to end, converted once into a folder that can be read in any rectangle."""

from __future__ import annotations

import pickle
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Texts
from elpgv_dist.errors import InputError, RunError
from elpgv_dist.genotypes.non_markers import NOT_MARKERS, warn_of
from elpgv_dist.genotypes.source import Read, Source, as_counts, as_dosages, is_whole
from elpgv_dist.genotypes.spool import BATCH_CELLS, Spool, SpoolWriter
from elpgv_dist.genotypes.views import at_ploidy, subset
from elpgv_dist.runtime.files import checksum, load_checkpoint, write_cache

# Part of each converted folder's name, so that a folder of another version is never read.
VERSION = 5
CALLS = "calls.bin"
_INDEX = "index.pickle"


@dataclass(frozen=True)
class Coding:
    """How spooled values become calls: `offset` is added, and then what is negative or above `ploidy` is missing."""

    ploidy: int
    dosages: bool
    offset: int = 0
    transposed: bool = False
    clipped: bool = False  # imputed dosages that are less than a half out of range are moved to its ends


@dataclass(frozen=True)
class Converted:
    """What a reader found in a file, besides the values that it spooled to `CALLS`."""

    spool: Spool
    coding: Coding
    samples: Texts
    families: Texts | None
    # May have the columns `ploidy`, for markers with fewer copies than the file, and `non_marker`, for traits.
    variants: pd.DataFrame
    description: dict[str, Any] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        """Write this beside the spool, with the spool's checksum."""
        with write_cache(folder / _INDEX) as file:
            pickle.dump((_checksum(folder), self), file, pickle.HIGHEST_PROTOCOL)


def _checksum(folder: Path) -> int:
    with (folder / CALLS).open("rb") as file:
        return checksum(file, (folder / CALLS).stat().st_size)


def is_converted(folder: Path) -> bool:
    """Whether a folder is there, and holds just what `Converted.save` wrote."""
    with suppress(OSError, RunError):
        return load_checkpoint(folder / _INDEX)[0] == _checksum(folder)
    return False


def open_converted(folder: Path) -> Source:
    """Read a folder that `Converted.save` finished."""
    saved: Converted = load_checkpoint(folder / _INDEX)[1]
    spool, coding, variants, description = saved.spool, saved.coding, saved.variants, saved.description
    marker_ploidy = variants.pop("ploidy").to_numpy() if "ploidy" in variants else None
    kept = None
    if "non_marker" in variants:
        non_markers = variants.pop("non_marker").to_numpy()
        kept, description[NOT_MARKERS] = np.flatnonzero(~non_markers), variants["id"][non_markers].tolist()
        warn_of(description[NOT_MARKERS], "their values are unlike the calls, or they were left out in training")
    tile = (int(spool.rows[1]), int(spool.columns[1]))
    source = Source(
        saved.samples,
        variants,
        partial(_locate, spool, folder / CALLS, coding),
        ploidy=coding.ploidy,
        dosages=coding.dosages,
        chunks=(tile[1], tile[0]) if coding.transposed else tile,
        families=saved.families,
        fingerprint=folder.name,
        description=description,
    )
    return subset(at_ploidy(source, coding.ploidy, marker_ploidy), variants=kept)


def _locate(spool: Spool, path: Path, coding: Coding, variants: slice, samples: slice) -> Read:
    rows, columns = (samples, variants) if coding.transposed else (variants, samples)
    return partial(_decode, spool.block(path, rows, columns), coding)


def _decode(read: Read, coding: Coding) -> Array:
    values = read() + coding.offset
    if coding.clipped and values.dtype.kind == "f":
        np.clip(values, 0, coding.ploidy, out=values, where=(values > -0.5) & (values < coding.ploidy + 0.5))
    missing = ~((values >= 0) & (values <= coding.ploidy))
    if values.dtype == np.int8:
        values |= -missing.view(np.int8)
    else:
        values[missing] = -1
    block = as_dosages(values) if coding.dosages else as_counts(values)
    return np.ascontiguousarray(block.T if coding.transposed else block)


def spool_markers(path: Path, folder: Path, rows: Iterable[Array], n_samples: int) -> tuple[Spool, bool]:
    """Spool blocks of shape (markers, samples) as they come; also tell whether all their values are whole."""
    if not n_samples:
        raise InputError(f"{path} holds no samples; export it with its genotypes")
    whole = True
    with (folder / CALLS).open("wb") as file:
        writer = SpoolWriter(file, n_samples)
        for batch in _batches(rows, min(4096, max(64, BATCH_CELLS // n_samples))):
            counts = is_whole(batch)
            writer.append(as_counts(batch) if counts else batch.astype(np.float32))
            whole &= counts
        spool = writer.finish()
    if not spool.rows[-1]:
        raise InputError(f"{path} holds no markers; export it again")
    return spool, whole


def _batches(rows: Iterable[Array], size: int) -> Iterable[Array]:
    held, count = [], 0
    for block in rows:
        held.append(block)
        count += len(block)
        if count >= size:
            yield np.concatenate(held)
            held, count = [], 0
    if held:
        yield np.concatenate(held)
