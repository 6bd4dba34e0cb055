"""Henderson's mixed-model equations for sparse effects, with no genetics in them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from elpgv_dist.arrays import Array, Indices, Mask
from elpgv_dist.mixed.sparse_solvers import sparse_solver

_SMALLEST_RATIO = 1e-10


def incidence(codes: NDArray[np.integer[Any]], levels: int) -> sparse.csr_array:
    """(records, levels), with a 1 at each record's code. A negative code leaves its row empty."""
    present = codes >= 0
    starts = np.concatenate([[0], np.cumsum(present)])
    return sparse.csr_array((np.ones(starts[-1]), codes[present], starts), shape=(len(codes), levels))


def compact(codes: NDArray[np.integer[Any]], chosen: Mask | None = None) -> tuple[Indices, sparse.csr_array]:
    """The sorted codes that the chosen records have, and the incidence of those alone."""
    chosen = np.ones(len(codes), bool) if chosen is None else chosen
    own = np.full(len(codes), -1)
    seen, own[chosen] = np.unique(codes[chosen], return_inverse=True)
    return seen.astype(np.int64), incidence(own, len(seen))


def weighted(matrix: sparse.csr_array, weight: Array) -> sparse.csr_array:
    """The matrix with each row times its weight."""
    data = matrix.data * np.repeat(weight, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def penalties(blocks: Sequence[sparse.csr_array], ratios: Sequence[float]) -> Array:
    """What the equations add to their diagonal: 1 / ratio for each column of each block."""
    return np.repeat(1 / np.maximum(ratios, _SMALLEST_RATIO), [block.shape[1] for block in blocks])


class Equations:
    """The equations of blocks of effects, each with its variance ratio: infinite for the fixed ones, which lead."""

    def __init__(self, blocks: Sequence[sparse.csr_array], ratios: Sequence[float], weight: Array) -> None:
        self.matrix = blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")
        self.weight = weight
        self.right = weighted(self.matrix, weight).T
        self._edges = np.cumsum([block.shape[1] for block in blocks])[:-1]
        left = self.right @ self.matrix + sparse.diags_array(added := penalties(blocks, ratios))
        self._solver = sparse_solver(sparse.csr_array(left), int(np.sum(added == 0)))

    def solve(self, right_side: Array, *, precise: bool = False) -> Array:
        """The effects, given the right-hand side. Unless `precise`, those of large crossed terms have four digits."""
        return self._solver(right_side.reshape(len(right_side), -1), precise).reshape(right_side.shape)

    def effects(self, values: Array) -> list[Array]:
        """Each block's effects, given one value a record."""
        return np.split(self.solve(self.right @ values, precise=True), self._edges)

    def residuals(self, values: Array, *, precise: bool = True) -> Array:
        """The records' values less their fitted effects."""
        fitted = self.matrix @ self.solve(self.right @ values, precise=precise)
        return np.subtract(values, fitted, out=fitted)

    def project(self, values: Array) -> Array:
        """P times (records, k), for the model of these effects alone."""
        residuals = self.residuals(values, precise=False)
        residuals *= self.weight[:, None]
        return residuals
