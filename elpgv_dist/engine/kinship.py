"""Products of centred genotypes between samples, Z Z', in tiles. `kinship_store` keeps them on disk."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Floats, Indices
from elpgv_dist.genotypes.source import spans

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed

Tile = tuple[slice, slice]

LONGEST_EDGE = 4096
# Below this edge, decoding a tile's genotypes costs more than a few percent of multiplying them.
SHORT_EDGE = 2560
_STEP_MARKERS = 2048


def cross_product(
    packed: Packed, rows: Indices, columns: Indices | None = None, markers: Indices | None = None
) -> Floats:
    """Z[rows] Z[columns]', computed in this process with at most 210 MB beside the result.

    Parameters
    ----------
    rows, columns
        Sorted samples. Without `columns`, the symmetric product of `rows`, at half the cost.
    markers
        The sorted markers to sum over; by default all.
    """
    if columns is None:
        tiles = lower_tiles(len(rows), _even_edge(len(rows), LONGEST_EDGE))
    else:
        across = spans(len(columns), _even_edge(len(columns), LONGEST_EDGE))
        tiles = [(band, other) for band in spans(len(rows), _even_edge(len(rows), LONGEST_EDGE)) for other in across]
    others = rows if columns is None else columns
    product = np.zeros((len(rows), len(others)), np.float32)
    for band, other in tiles:
        mirrored = columns is None and band != other
        paired = others[other] if mirrored or columns is not None else None
        _add_tile(product[band, other], packed, rows[band], paired, markers)
        if mirrored:
            product[other, band] = product[band, other].T
    return product


def vanraden_scale(means: NDArray[np.floating], ploidy: int) -> float:
    """The divisor that turns Z Z' into VanRaden's (2008) kinship: the sum of ploidy p (1 - p) over markers.

    Examples
    --------
    >>> vanraden_scale(np.array([1.0, 0.5]), 2)
    0.875
    """
    counts = means.astype(np.float64)
    return float((counts * (1 - counts / ploidy)).sum())


def tile_edge(n_samples: int) -> int:
    """The edge of a tile that is one task. It follows the shape alone, so that no result depends on the workers."""
    return _even_edge(n_samples, min(LONGEST_EDGE, max(SHORT_EDGE, -(-n_samples // 8))))


def tile_memory(n_samples: int, n_markers: int = _STEP_MARKERS) -> int:
    """The bytes that one task takes: the sum and one term of it, and two bands of genotypes, read and decoded."""
    edge = tile_edge(n_samples)
    return 4 * (2 * edge * edge + 4 * edge * min(n_markers, _STEP_MARKERS))


def lower_tiles(n_samples: int, edge: int) -> list[Tile]:
    """The tiles on and below the diagonal. The diagonal's cost half, and come last to even out the workers' loads."""
    bands = spans(n_samples, edge)
    below = [(band, other) for index, band in enumerate(bands) for other in bands[:index]]
    return below + [(band, band) for band in bands]


def tile_costs(tiles: list[Tile]) -> list[float]:
    """The relative work of some lower tiles."""
    return [0.5 if band == other else 1.0 for band, other in tiles]


def _even_edge(n_samples: int, longest: int) -> int:
    bands = max(1, -(-n_samples // longest))
    return max(1, -(-n_samples // bands))


def _add_tile(total: Floats, packed: Packed, rows: Indices, columns: Indices | None, markers: Indices | None) -> None:
    def decode(samples: Indices, span: slice) -> Floats:
        return packed.load(samples, span).decode(None) if markers is None else packed.decode(markers[span], samples)

    term = np.empty(total.shape, np.float32)
    for span in spans(packed.n_markers if markers is None else len(markers), _STEP_MARKERS):
        left = decode(rows, span)
        # NumPy calls ssyrk when both factors are one array, and unlike scipy.linalg.blas it releases the GIL.
        total += np.matmul(left.T, left if columns is None else decode(columns, span), out=term)
