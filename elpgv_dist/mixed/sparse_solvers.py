"""Solving a sparse positive definite system for many right sides: directly if its factor stays sparse.

Nested and small terms factorise with little fill. Two large crossed ones, such as herds and test days, fill the factor
almost wholly, but they are also well conditioned, which suits conjugate gradients.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from elpgv_dist.arrays import Array, Floats, Indices, Values
from elpgv_dist.engine.jit import inline, kernel, lean_kernel
from elpgv_dist.engine.vectors import MOST_LANES, Lanes, aligned, every, full, lanes_of, load, store, where
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.source import spans
from elpgv_dist.mixed import conjugate

# A factor with more entries than this, for each one of the matrix and beyond a small allowance, is the slower way.
_MOST_FILL, _FREE_ENTRIES = 3, 100_000
_TOLERANCE, _MOST_STEPS, _REFINEMENTS = 1e-4, 20_000, 2
_UNSOLVED = (
    "the factors and random terms are too weakly connected to be solved for; merge their rare levels, "
    "or give a --factor as --random"
)

# A matrix whose factor stays sparse, and the order that its unknowns were put in for that.
_Ordered = tuple[sparse.csr_array, Indices]


def sparse_solver(matrix: sparse.csr_array, fixed: int) -> Callable[[Array, bool], Values]:
    """A function of (unknowns, k) right sides, and of whether more than four digits are wanted.

    The first `fixed` unknowns have no variance to steady them, so along a band of them gradients would crawl.
    """
    if ordered := _by_degree(matrix) or _in_band(matrix):
        return _Factorised(*ordered)
    block = matrix[:fixed, :fixed]
    if 0 < fixed < matrix.shape[0] and not _by_degree(block) and (ordered := _in_band(block)):
        band = _Factorised(*ordered)
        return partial(_refined, matrix, partial(_beside_band, matrix[:fixed, fixed:], matrix[fixed:, fixed:], band))
    return partial(_refined, matrix, _Gradients(matrix))


def _by_degree(matrix: sparse.csr_array) -> _Ordered | None:
    """Eliminate the least connected levels first: plots, then samples, then sites.

    Unlike SuperLU's own orderings, this stays quick when a covariate touches every level.
    """
    return _if_sparse(matrix, np.argsort(np.diff(matrix.indptr), kind="stable"), _MOST_FILL)


def _in_band(matrix: sparse.csr_array) -> _Ordered | None:
    """Levels that overlap only in time form a band. Those that touch very many others come last."""
    wide = (degrees := np.diff(matrix.indptr)) > 10 * degrees.mean()
    order = np.flatnonzero(~wide)[reverse_cuthill_mckee(matrix[~wide][:, ~wide], symmetric_mode=True)]
    return _if_sparse(matrix, np.r_[order, np.flatnonzero(wide)], 3 * _MOST_FILL)


def _if_sparse(matrix: sparse.csr_array, order: Indices, fill: int) -> _Ordered | None:
    ordered, most = matrix[order][:, order] if (np.diff(order) < 0).any() else matrix, fill * matrix.nnz + _FREE_ENTRIES
    small = len(order) ** 2 <= 2 * most or _factor_entries(ordered.indptr, ordered.indices, most) <= most
    return (ordered, order) if small else None


def _refined(matrix: sparse.csr_array, solve: Callable[[Array], Values], right_side: Array, precise: bool) -> Values:
    effects = solve(right_side)
    for _ in range(_REFINEMENTS if precise else 0):
        effects += solve(right_side - matrix @ effects)
    return effects


def _beside_band(cross: sparse.csr_array, rest: sparse.csr_array, band: _Factorised, right_side: Array) -> Values:
    """Absorb the fixed effects, and iterate on the Schur complement of the others, scaled to a diagonal near 1."""
    scale, (own, others) = rest.diagonal()[:, None] ** -0.5, np.split(right_side, [cross.shape[0]])

    def times(values: Array) -> Floats:
        return np.asarray(scale * (rest @ (scale * values) - cross.T @ band(cross @ (scale * values))), np.float32)

    absorbed = np.asarray(scale * (others - cross.T @ band(own)), np.float32)
    random, converged = conjugate.solve(times, absorbed, absorbed.shape[1], _TOLERANCE)
    if not converged:
        raise InputError(_UNSOLVED)
    return np.vstack([band(own - cross @ (scale * random)), scale * random])


@kernel
def _factor_entries(starts: Indices, columns: Indices, most: int) -> int:
    """Count the entries of the Cholesky factor, row by row on its elimination tree, until they pass `most`."""
    parent, visited, count = np.full(len(starts) - 1, -1), np.full(len(starts) - 1, -1), 0
    for row in range(len(parent)):
        for column in columns[starts[row] : starts[row + 1]]:
            node = np.int64(column)
            while node < row and visited[node] != row:
                if parent[node] < 0:
                    parent[node] = row
                visited[node], node, count = row, parent[node], count + 1
        if count > most:
            break
    return count


class _Factorised:
    """L D L' of a matrix whose unknowns were put in this order."""

    def __init__(self, matrix: sparse.csr_array, order: Indices) -> None:
        factor = splu(matrix.T, permc_spec="NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
        if (factor.perm_r != factor.perm_c).any():  # Otherwise, U is L' times its own diagonal.
            raise np.linalg.LinAlgError("the mixed-model equations are singular")
        self._order, self._pivots = order[np.argsort(factor.perm_c)], factor.U.diagonal()[:, None]
        self._lower = sparse.tril(factor.L, -1, "csr")
        self._upper = self._lower.T.tocsr()

    def __call__(self, right_side: Array, precise: bool = True) -> Values:
        values, rows = np.ascontiguousarray(right_side[self._order], np.float64), np.arange(len(self._order))
        _substitute(self._lower.indptr, self._lower.indices, self._lower.data, rows, values)
        values /= self._pivots
        _substitute(self._upper.indptr, self._upper.indices, self._upper.data, rows[::-1].copy(), values)
        effects = np.empty_like(values)
        effects[self._order] = values
        return effects


@kernel(fastmath={"contract"})
def _substitute(starts: Indices, columns: Indices, entries: Values, rows: Indices, values: Values) -> None:
    """Solve a triangle with a unit diagonal in place. SuperLU takes one right side at a time, and is slower by far."""
    total = np.empty(values.shape[1])
    for row in rows:
        total[:], rest = 0, starts[row + 1] - (starts[row + 1] - starts[row]) % 4
        for e in range(starts[row], rest, 4):
            a, b, c, d = columns[e], columns[e + 1], columns[e + 2], columns[e + 3]
            p, q, r, s = entries[e], entries[e + 1], entries[e + 2], entries[e + 3]
            for k in range(len(total)):
                total[k] += p * values[a, k] + q * values[b, k] + r * values[c, k] + s * values[d, k]
        for e in range(rest, starts[row + 1]):
            for k in range(len(total)):
                total[k] += entries[e] * values[columns[e], k]
        for k in range(len(total)):
            values[row, k] -= total[k]


class _Triangle(NamedTuple):
    """The entries on one side of a diagonal, by rows."""

    starts: NDArray[np.int32]
    columns: NDArray[np.int32]
    entries: Floats

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> _Triangle:
        return cls(matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data.astype(np.float32))


class _Gradients:
    """Conjugate gradients in single precision, one right side a lane, preconditioned by symmetric Gauss-Seidel."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self._scale = matrix.diagonal()[:, None] ** -0.5
        scaled = sparse.diags_array(self._scale[:, 0]) @ matrix @ sparse.diags_array(self._scale[:, 0])
        self._sides = _Triangle.of(sparse.tril(scaled, -1, "csr")), _Triangle.of(sparse.triu(scaled, 1, "csr"))

    def __call__(self, right_side: Array) -> Values:
        effects = right_side * self._scale
        sizes = np.sqrt(np.einsum("ik,ik->k", effects, effects)) + 1e-300
        for part in spans(effects.shape[1], MOST_LANES):
            count = part.stop - part.start
            width = 4 if count <= 4 else MOST_LANES
            work = aligned(5, len(effects), width)
            np.divide(effects[:, part], sizes[part], out=work[0, :, :count], casting="same_kind")
            if not _iterate(*self._sides, work, lanes_of(width)):
                raise InputError(_UNSOLVED)
            np.multiply(work[0, :, :count], sizes[part], out=effects[:, part])
        effects *= self._scale
        return effects


@inline
def _row_sum(side: _Triangle, row: int, values: Floats, lanes: Lanes) -> Any:
    total = full(0.0, lanes)
    for entry in range(side.starts[row], side.starts[row + 1]):
        total += side.entries[entry] * load(values, side.columns[entry], lanes)
    return total


@lean_kernel
def _iterate(lower: _Triangle, upper: _Triangle, work: Floats, lanes: Lanes) -> bool:
    """Solve (I + L + L') x = b, where `work[0]` holds b and then x. Says if it converged.

    The gradients run on B = (I + L)^-1 (I + L + L') (I + L')^-1. With t = (I + L')^-1 p, B p is t + (I + L)^-1 (p - t),
    so a step costs one pass over each triangle (Eisenstat's form).
    """
    x, residual, direction, back, forth, n = work[0], work[1], work[2], work[3], work[4], work.shape[1]
    squares = beta = full(0.0, lanes)
    for i in range(n):
        value = load(x, i, lanes) - _row_sum(lower, i, residual, lanes)
        store(residual, i, value)
        store(x, i, full(0.0, lanes))
        squares += value * value
    enough = _TOLERANCE**2 * squares + 1e-30
    for _ in range(_MOST_STEPS):
        if every(squares < enough):
            return True
        for i in range(n - 1, -1, -1):
            value = load(residual, i, lanes) + beta * load(direction, i, lanes)
            store(direction, i, value)
            store(back, i, value - _row_sum(upper, i, back, lanes))
        curvature = full(0.0, lanes)
        for i in range(n):
            value = load(direction, i, lanes) - load(back, i, lanes) - _row_sum(lower, i, forth, lanes)
            store(forth, i, value)
            curvature += load(direction, i, lanes) * (load(back, i, lanes) + value)
        # A lane that has converged stands still, so that no right side changes another's result.
        alpha, before, squares = where(squares < enough, 0, squares / curvature), squares, full(0.0, lanes)
        for i in range(n):
            store(x, i, load(x, i, lanes) + alpha * load(back, i, lanes))
            value = load(residual, i, lanes) - alpha * (load(back, i, lanes) + load(forth, i, lanes))
            store(residual, i, value)
            squares += value * value
        beta = where(before < enough, 0, squares / before)
    return False
