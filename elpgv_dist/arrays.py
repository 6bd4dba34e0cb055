"""The names of array types, by what they hold; and a few ways to make an index."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.int64]  # positions along an axis, such as genotype rows, markers or levels; and counts
Mask = NDArray[np.bool_]
Values = NDArray[np.float64]
Floats = NDArray[np.float32]
Texts = NDArray[np.object_]


def union(row_sets: Sequence[Indices]) -> Indices:
    """The sorted rows that are in any of some sorted sets."""
    present = np.zeros(max(int(rows[-1]) + 1 if len(rows) else 0 for rows in row_sets), bool)
    for rows in row_sets:
        present[rows] = True
    return np.flatnonzero(present)


def evenly(length: int, count: int) -> Indices:
    """At most `count` positions, spread evenly over a length."""
    count = min(count, length)
    return np.arange(count) * length // max(count, 1)


def at_random(length: int, count: int) -> Indices:
    """At most `count` sorted positions, drawn at random but alike every time."""
    return np.sort(np.random.default_rng(0).permutation(length)[:count])


Links = tuple[NDArray[np.integer], NDArray[np.integer]]


def linked_sets(links: Sequence[Links], size: int) -> NDArray[np.int32]:
    """Number the sets of nodes that chains of links join, in the order of their first nodes."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    starts, ends = map(np.concatenate, zip(*links, strict=True))
    graph = coo_array((np.ones(len(starts), dtype=bool), (starts, ends)), shape=(size, size))
    firsts, sets = np.unique(connected_components(graph, directed=False)[1], return_index=True, return_inverse=True)[1:]
    return np.argsort(np.argsort(firsts)).astype(np.int32)[sets]
