"""LAPACK's long routines, in place and without the GIL.

SciPy's Python wrappers hold the GIL, which would stop every other thread and a worker's heartbeat for many seconds,
and NumPy's copy single precision to double. These call the routines that SciPy exports for Cython. Matrices are
symmetric and C-contiguous, so LAPACK sees their transposes.
"""

from __future__ import annotations

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

from elpgv_dist.arrays import Array

# The eigensolver's workspace is counted in 32 bits.
MOST_ROWS = 32_000
_BAND = 512


def _call(name: str, matrix: Array, options: bytes, *others: np.ndarray | int) -> None:
    """Call a routine whose arguments are letters, a square matrix, any others, and a status."""
    prefix = {"float32": "s", "float64": "d"}[matrix.dtype.name]
    address = get_cython_function_address("scipy.linalg.cython_lapack", prefix + name)
    letters, status = (np.array([letter], np.uint8) for letter in options), np.zeros(1, np.intc)
    given = (*letters, len(matrix), matrix, len(matrix), *others, status)
    arguments = [np.array([each], np.intc) if isinstance(each, int) else each for each in given]
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))(address)(*(each.ctypes.data for each in arguments))
    if status[0]:
        raise np.linalg.LinAlgError(f"LAPACK's {prefix}{name} failed with the status {status[0]}")


def invert(matrix: Array) -> Array:
    """The inverse of a positive definite matrix, which is overwritten."""
    matrix = np.ascontiguousarray(matrix)
    _call("potrf", matrix, b"U")
    _call("potri", matrix, b"U")
    for start in range(0, len(matrix), _BAND):
        band, below = slice(start, start + _BAND), slice(start + _BAND, None)
        matrix[band, band] = np.tril(matrix[band, band]) + np.tril(matrix[band, band], -1).T
        matrix[band, below] = matrix[below, band].T
    return matrix


def decompose(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues of a symmetric matrix, which is overwritten, and its eigenvectors in columns."""
    matrix, n = np.ascontiguousarray(matrix), len(matrix)
    if n > MOST_ROWS:
        raise ValueError(f"a matrix of {n} rows is too large to decompose; the most is {MOST_ROWS}")
    values = np.empty(n, matrix.dtype)
    work, integers = np.empty(2 * n * n + 64 * n + 4096, matrix.dtype), np.empty(5 * n + 3, np.intc)
    _call("syevd", matrix, b"VL", values, work, len(work), integers, len(integers))
    return values, matrix.T
