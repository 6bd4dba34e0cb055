"""Block conjugate gradients, in the form that can't break down (Ji and Li 2017).

Every column moves along the directions of all. Families and linkage give a few hundred large eigenvalues, which one
column would meet a step at a time, and which a block clears 32 at a time.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from elpgv_dist.arrays import Array

MOST_STEPS = 600
# Directions that single precision can't tell from the others wait for a later step.
_SMALLEST_EIGENVALUE = 1e-5


def dots(left: Array, right: Array) -> Array:
    """Each column's inner product, summed in double precision."""
    return np.einsum("ik,ik->k", left, right, dtype=np.float64)


def solve(
    times: Callable[[Array], Array], right_side: Array, wanted: int, tolerance: float, start: Array | None = None
) -> tuple[Array, bool]:
    """Solve for the first `wanted` columns, which the others only help, and say if they converged.

    `times` multiplies by a symmetric matrix with no eigenvalue under 1, so that the residual bounds the relative
    error in that matrix's norm.
    """
    solution, residual, own = np.zeros_like(right_side), right_side.copy(), np.s_[:, :wanted]
    if start is not None:
        solution[own] = start
        residual -= times(solution)
    directions = residual
    for _ in range(MOST_STEPS):
        if (dots(residual[own], residual[own]) <= tolerance**2 * np.abs(dots(solution[own], right_side[own]))).all():
            return np.ascontiguousarray(solution[own]), True
        directions = _orthonormal(directions)
        moved = times(directions)
        inverse = np.linalg.inv((directions.T @ moved).astype(np.float64))
        step = (inverse @ (directions.T @ residual)).astype(np.float32)
        solution += directions @ step
        residual -= moved @ step
        directions = residual - directions @ (inverse @ (moved.T @ residual)).astype(np.float32)
    return np.ascontiguousarray(solution[own]), False


def _orthonormal(vectors: Array) -> Array:
    """A basis of the columns, however their lengths differ."""
    lengths = np.sqrt(dots(vectors, vectors))
    vectors = vectors / np.where(lengths > 0, lengths, 1).astype(np.float32)
    values, rotation = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    kept = values > _SMALLEST_EIGENVALUE
    return vectors @ (rotation[:, kept] / np.sqrt(values[kept])).astype(np.float32)
