"""Samples with near-identical genotypes, found without comparing all pairs.

The signs of random projections give each sample a signature. Sorting by parts of it brings like
samples together, and each one's nearest neighbour is then compared call by call.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Indices, Values, evenly, linked_sets
from elpgv_dist.engine.jit import kernel
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.scoring import by_rows
from elpgv_dist.engine.vectors import popcount
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.genotypes.source import as_dosages, spans

LEAST_CORRELATION = 0.95
_BITS = 256
# Signatures differ in a share arccos(r) / pi of their bits. This allows for an r that missing calls cut to 0.65.
_MOST_DIFFERING_BITS = 70
_COMPARED_MARKERS, _FEWEST_SHARED = 2048, 50
_PAIRS_A_TASK = 1024

Signatures = NDArray[np.uint8]


def duplicate_sets(genotypes: Packed, workspace: Workspace) -> Indices:
    """For each sample, the first row of the set of near-identical samples that it is in; its own if there is none."""
    n = genotypes.n_samples
    first = rows = np.arange(n)
    if genotypes.n_markers < _FEWEST_SHARED:
        return first
    signatures = by_rows("Looking for duplicates", partial(_signatures, genotypes), rows, workspace.runner)
    # The nearest neighbours of many clones may link them in several sets, so the search is repeated among the sets.
    while len(pairs := rows[_nearest(signatures[rows])]):
        tasks = [partial(_correlations, genotypes, pairs[span]) for span in spans(len(pairs), _PAIRS_A_TASK)]
        found = np.concatenate(workspace.run(f"Comparing {len(rows):,} samples with their nearest", tasks))
        if not len(pairs := pairs[found >= LEAST_CORRELATION]):
            break
        sets = linked_sets([(pairs[:, 0], pairs[:, 1])], n)
        first = np.unique(sets, return_index=True)[1][sets][first]
        rows = np.unique(first)
    return first


def _signatures(genotypes: Packed, rows: Indices) -> Signatures:
    directions = np.random.default_rng(0).standard_normal((genotypes.n_markers, _BITS), np.float32)
    return np.packbits(genotypes.multiply(directions, rows) > 0, axis=1)


def _nearest(signatures: Signatures) -> Indices:
    """(pairs, 2): each sample with the most alike of its neighbours in any of the sorts, if that is alike enough."""
    random, words = np.random.default_rng(0), signatures.view(np.uint64)
    distance, nearest = np.full(len(words), _MOST_DIFFERING_BITS + 1), np.full(len(words), -1)
    neighbours = int(np.clip(len(words) // 8000, 12, 48))  # more samples come between two that are alike
    for first in range(signatures.shape[1]):
        key = signatures.take([*random.permutation(signatures.shape[1])[:3], first], axis=1).view("<u4")[:, 0]
        order = np.argsort(key, kind="stable")
        _compare_neighbours(words[order], order, neighbours, distance, nearest)
    found = np.flatnonzero(nearest >= 0)
    return np.unique(np.sort(np.column_stack([found, nearest[found]])), axis=0)


@kernel
def _compare_neighbours(
    words: NDArray[np.uint64], order: Indices, neighbours: int, distance: Indices, nearest: Indices
) -> None:
    for i in range(len(order)):
        for j in range(i + 1, min(i + 1 + neighbours, len(order))):
            bits = 0
            for k in range(_BITS // 64):
                bits += popcount(words[i, k] ^ words[j, k])
            if bits <= _MOST_DIFFERING_BITS:
                for own, other in (order[i], order[j]), (order[j], order[i]):
                    if bits < distance[own]:
                        distance[own], nearest[own] = bits, other


def _correlations(genotypes: Packed, pairs: Indices) -> Values:
    """One less each pair's squared distance over that of two random samples, at the markers that both have."""
    markers, (rows, places) = evenly(genotypes.n_markers, _COMPARED_MARKERS), np.unique(pairs, return_inverse=True)
    calls, places = as_dosages(genotypes.raw(markers, rows)), places.reshape(pairs.shape)
    squares = np.square(calls[:, places[:, 0]] - calls[:, places[:, 1]])
    shared = ~np.isnan(squares)
    expected = 2 * genotypes.call_variances[markers].astype(np.float32) @ shared
    return np.where(shared.sum(axis=0) >= _FEWEST_SHARED, 1 - np.nansum(squares, 0) / np.maximum(expected, 1e-12), 0)
