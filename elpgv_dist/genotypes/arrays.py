"""Genotypes that are in memory."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from elpgv_dist.arrays import Array
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.labels import sample_labels, variant_table
from elpgv_dist.genotypes.source import Read, Source, is_whole


def array_source(
    values: ArrayLike, samples: Iterable[Any] | None = None, variants: pd.DataFrame | None = None, ploidy: int = 2
) -> Source:
    """An array as a `Source`.

    Parameters
    ----------
    values
        Shape (variants, samples). NaN is missing, and so is a negative value in an array of integers.
        Whole numbers from 0 to 2 are hard calls; anything else is taken as dosages, unchanged.
    samples, variants
        Labels; by default `S0, S1, ...` and `M0, M1, ...`. `variants` may lack columns.
    ploidy
        The highest count that a call can have.

    Examples
    --------
    >>> array_source([[0, 1], [2, -1]]).block(slice(1, 2), slice(None))()
    array([[ 2, -1]], dtype=int8)
    """
    calls = _as_block(np.asarray(values), ploidy)
    ids = [f"S{number}" for number in range(calls.shape[-1])] if samples is None else list(samples)
    labels = {"id": [f"M{number}" for number in range(len(calls))]} if variants is None else dict(variants)
    shape = (len(calls) if variants is None else len(variants), len(ids))
    if calls.shape != shape:
        raise InputError(f"the genotypes have shape {calls.shape}, but their labels give {shape}")
    return Source(
        samples=sample_labels("the array", ids)[0],
        variants=variant_table(len(calls), **labels),
        locate=partial(_locate, calls),
        ploidy=ploidy,
        dosages=calls.dtype.kind == "f",
        description={"format": "array", "ploidy": ploidy},
    )


def _as_block(values: Array, ploidy: int) -> Array:
    missing = np.isnan(values) if values.dtype.kind == "f" else values < 0
    counts = ploidy <= 2 and (missing | ((values >= 0) & (values <= ploidy))).all() and is_whole(values)
    if counts:
        return np.where(missing, np.int8(-1), values).astype(np.int8)
    return np.where(missing, np.float32("nan"), values).astype(np.float32)


def _locate(calls: Array, variants: slice, samples: slice) -> Read:
    return partial(np.array, calls[variants, samples], order="C")
