"""Pruning and clumping: keep the best of the markers that are in linkage disequilibrium."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Indices, Mask, Values
from elpgv_dist.quality.thinning import thin

if TYPE_CHECKING:
    import pandas as pd

    from elpgv_dist.engine.packed import Packed
    from elpgv_dist.engine.workspace import Workspace

WINDOW = 200
SEGMENT_MARKERS = 4096
_SEGMENT_CALLS = 2**28
_CLUMP_ROWS = 16_384


def clump(
    genotypes: Packed,
    order: NDArray[np.integer[Any]],
    rows: Indices,
    contigs: NDArray[np.integer[Any]],
    positions: NDArray[np.integer[Any]],
    r2: float,
    distance: int = 250_000,
) -> Indices:
    """Go down a ranking, and keep each marker that is not in LD with a nearby one already kept. Runs in this process.

    Parameters
    ----------
    order
        Up to a few thousand markers, the best first.
    rows
        The sorted samples in which r2 is measured. Of more than 16,384, that many are taken at even steps.
    contigs, positions
        The map of all markers. Without one, they are all equal, and every pair is compared.
    r2
        The highest squared correlation to allow.
    distance
        Markers of one contig are nearby if their positions differ by no more than this.

    Returns
    -------
    The markers kept, the best first.
    """
    order = np.asarray(order, np.int64)
    if not len(order):
        return order
    if len(rows) > _CLUMP_ROWS:
        rows = rows[np.arange(_CLUMP_ROWS) * len(rows) // _CLUMP_ROWS]
    ranks = np.lexsort((order, positions[order], contigs[order]))
    markers = order[ranks]
    ends = _window_ends(contigs[markers], positions[markers], distance)
    return order[np.sort(ranks[thin(genotypes, markers, rows, ends, -ranks, r2)])]


def prune(
    packed: Packed,
    markers: Indices,
    rows: Indices,
    variants: pd.DataFrame,
    maf: Values,
    r2: float,
    workspace: Workspace,
) -> Mask:
    """Thin `markers` until no two that are within `WINDOW` places on a chromosome have a higher r2 than `r2`.

    The higher minor allele frequency wins. Segments are pruned as independent tasks, and then the seams between them.

    Parameters
    ----------
    markers, rows
        The sorted markers to thin, and the sorted samples in which r2 is measured.
    variants, maf
        The `contig` and `position`, and the minor allele frequency, of all markers. Without a map, file order counts.

    Returns
    -------
    Whether each of `markers` is kept.
    """
    contigs = variants["contig"].factorize()[0][markers]
    by_map = np.lexsort((variants["position"].to_numpy()[markers], contigs))
    markers, contigs = markers[by_map], contigs[by_map]
    kept = np.ones(len(markers), bool)

    def thin_spans(label: str, spans: list[tuple[int, int]]) -> None:
        groups = [start + np.flatnonzero(kept[start:stop]) for start, stop in spans]
        groups = [places for places in groups if len(places) > 1]
        tasks = [
            partial(thin, packed, markers[at], rows, _window_ends(contigs[at], at, WINDOW), maf[markers[at]], r2)
            for at in groups
        ]
        for places, survivors in zip(groups, workspace.run(label, tasks) if tasks else [], strict=True):
            kept[places] = survivors

    length = max(2 * WINDOW, min(SEGMENT_MARKERS, _SEGMENT_CALLS // len(rows)))
    starts = range(0, len(markers), length)
    thin_spans("Pruning by LD", [(start, start + length) for start in starts])
    thin_spans("Pruning between segments", [(start - WINDOW, start + WINDOW) for start in starts[1:]])
    return kept[np.argsort(by_map)]


def _window_ends(contigs: NDArray[np.integer[Any]], places: NDArray[np.integer[Any]], reach: int) -> Indices:
    """For markers sorted by contig and place: the first marker beyond each one's reach."""
    line = contigs.astype(np.int64) * (int(places.max()) - int(places.min()) + reach + 1) + places
    return np.searchsorted(line, line + reach, side="right")
