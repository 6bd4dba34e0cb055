"""Henderson's mixed-model equations for sparse effects, with no genetics in them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from elpgv_dist.engine.jit import inline, lean_kernel

Array = NDArray[np.floating[Any]]
Rows = NDArray[np.int64]

_SMALLEST_RATIO = 1e-10


def incidence(codes: NDArray[np.integer[Any]], levels: int) -> sparse.csr_array:
    """(records, levels), with a 1 at each record's code. A negative code leaves its row empty."""
    present = codes >= 0
    starts = np.concatenate([[0], np.cumsum(present)])
    return sparse.csr_array((np.ones(starts[-1]), codes[present], starts), shape=(len(codes), levels))


def compact(codes: NDArray[np.integer[Any]], chosen: NDArray[np.bool_] | None = None) -> tuple[Rows, sparse.csr_array]:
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


@inline
def _subtract(target: Array, factor: float, source: Array) -> None:
    for k in range(len(target)):
        target[k] -= factor * source[k]


@lean_kernel
def _substitute(starts: Rows, rows: Rows, entries: Array, pivots: Array, order: Rows, values: Array) -> None:
    """Solve L D L' in place, given L by columns. SuperLU takes one right side at a time, and is slower by far."""
    for j in range(len(pivots)):
        for entry in range(starts[j], starts[j + 1]):
            if rows[entry] != j:
                _subtract(values[order[rows[entry]]], entries[entry], values[order[j]])
    for j in range(len(pivots) - 1, -1, -1):
        for k in range(values.shape[1]):
            values[order[j], k] /= pivots[j]
        for entry in range(starts[j], starts[j + 1]):
            if rows[entry] != j:
                _subtract(values[order[j]], entries[entry], values[order[rows[entry]]])


class Equations:
    """The factorised equations of blocks of effects, each with its variance ratio: infinite for a fixed one."""

    def __init__(self, blocks: Sequence[sparse.csr_array], ratios: Sequence[float], weight: Array) -> None:
        self.matrix = blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")
        self.weight = weight
        self.right = weighted(self.matrix, weight).T
        self._edges = np.cumsum([block.shape[1] for block in blocks])[:-1]
        left = sparse.csc_array(self.right @ self.matrix + sparse.diags_array(penalties(blocks, ratios)))
        # Eliminating the least connected levels first (plots, then samples, then sites) leaves little fill, and
        # unlike SuperLU's own orderings stays quick when a covariate touches every level.
        self._order = np.argsort(np.diff(left.indptr), kind="stable")
        if (np.diff(self._order) < 0).any():
            left = left[self._order][:, self._order]
        factor = splu(left, permc_spec="NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
        if (factor.perm_r != factor.perm_c).any():  # Otherwise, U is L' times its own diagonal.
            raise np.linalg.LinAlgError("the mixed-model equations are singular")
        self._order = self._order[np.argsort(factor.perm_c)]
        self._lower, self._pivots = factor.L, factor.U.diagonal()

    def solve(self, right_side: Array) -> Array:
        """The effects, given the right-hand side of the equations."""
        effects, lower = np.array(right_side, np.float64, order="C"), self._lower
        lines = effects.reshape(len(effects), -1)
        _substitute(lower.indptr, lower.indices, lower.data, self._pivots, self._order, lines)
        return effects

    def effects(self, values: Array) -> list[Array]:
        """Each block's effects, given one value a record."""
        return np.split(self.solve(self.right @ values), self._edges)

    def residuals(self, values: Array) -> Array:
        """The records' values less their fitted effects."""
        return values - self.matrix @ self.solve(self.right @ values)

    def project(self, values: Array) -> Array:
        """P times (records, k), for the model of these effects alone."""
        return self.weight[:, None] * self.residuals(values)
