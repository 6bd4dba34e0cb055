"""Traits and covariates among the markers of a table. Left in, they would leak the phenotype into the predictors."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Mask
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.source import Source, came_from
from elpgv_dist.genotypes.views import subset

logger = logging.getLogger(__name__)

NOT_MARKERS = "not_markers"
"""The key of a description that lists what was left out."""
# So many names that start alike, as rs1, rs2, ... do, are those of markers.
_SERIES = 30
# Where more of the markers vary as measurements do, the table holds dosages or a polyploid's counts.
_MOST_NON_MARKERS = 0.1


def measurements(variants: pd.DataFrame, blocks: Iterable[Array]) -> Mask:
    """The few markers that are mostly fractions, or go above 2, in a table of whole calls. Blocks are of markers."""
    varied, common = [], []
    for block in blocks:
        fractions, high = block != np.rint(block), block > 2.5
        odd = fractions | high
        # A marker whose gaps were filled with its mean has only one such value.
        varied += (block.min(axis=1, where=odd, initial=99) < block.max(axis=1, where=odd, initial=-99)).tolist()
        common += (high.any(axis=1) | (fractions.sum(axis=1) > 0.75 * (block >= -2).sum(axis=1))).tolist()
        if sum(varied) > _MOST_NON_MARKERS * len(variants):
            return np.zeros(len(variants), bool)
    return _unless_markers(variants, np.logical_and(varied, common))


def without_phenotypes(source: Source, used: Sequence[str], key: Callable[[str], str]) -> Source:
    """Leave out a table's markers that are named as the traits and effects in use; `key` makes names comparable."""
    if not came_from(source, "numeric table", "table of letters"):
        return source
    ids = source.variants["id"]
    non_markers = _unless_markers(source.variants, ids.map(key).isin([*map(key, used)]).to_numpy())
    if not non_markers.any():
        return source
    if non_markers.all():
        raise InputError(f"{source.description['files'][0]} holds only traits and covariates; give the genotypes first")
    warn_of(ids[non_markers].tolist(), "the run uses phenotypes of these names")
    listed = [*source.description.get(NOT_MARKERS, ()), *ids[non_markers]]
    description = source.description | {NOT_MARKERS: listed, "markers": int((~non_markers).sum())}
    return replace(subset(source, variants=np.flatnonzero(~non_markers)), description=description)


def warn_of(names: Sequence[str], reason: str) -> None:
    """Say what was left out of the genotypes, and why."""
    text = "Left out of the genotypes as traits or covariates, since %s: %s. To keep a marker, give it a position."
    logger.warning(text, reason, ", ".join(names[:20]) + (", ..." if len(names) > 20 else ""))


def _unless_markers(variants: pd.DataFrame, suspects: Mask) -> Mask:
    """The suspects that have no position, and whose names are not of a series."""
    if not suspects.any():
        return suspects
    stems = variants["id"].str.replace(r"\d.*", "0", regex=True)
    serial = stems.groupby(stems).transform("size") >= min(_SERIES, max(len(stems) / 2, 2))
    return suspects & ~serial.to_numpy() & (variants["position"] == 0).to_numpy()
