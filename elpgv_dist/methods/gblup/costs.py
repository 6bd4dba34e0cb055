"""What each solver takes, in seconds on one core and in bytes, from the shape of the problem alone."""

from __future__ import annotations

import numpy as np

from elpgv_dist.methods.gblup.reliability import LANES
from elpgv_dist.methods.gblup.reml import MONTE_CARLO_ERROR, MOST_PROBES
from elpgv_dist.methods.gblup.spectral import working_type

_SINGLE_FLOPS = 100e9
_SECONDS_A_BYTE = 0.6e-9
# Building or folding the kernel's tables costs as much as so many more samples.
_TABLE_ROWS = 600
_SECONDS_AN_ENTRY = 4e-9

# Passes over the genotypes, in one direction each, that a typical fit makes.
LANCZOS_PASSES = 60
PROBE_PASSES = 42
RELIABILITY_PASSES = 28
STOCHASTIC_PASSES = 300


def _itemsize(n: int) -> int:
    return np.dtype(working_type(n)).itemsize


def _blas(operations: float, n: int) -> float:
    return operations * _itemsize(n) / 4 / _SINGLE_FLOPS


def kinship_seconds(n: int, markers: int) -> float:
    return 1.15 * n * n * markers / _SINGLE_FLOPS


def decomposition_seconds(n: int) -> float:
    return _blas(4.5 * n**3, n)


def spectral_seconds(n: int, removed: int) -> float:
    """One column on a decomposition of n rows, which loses so many to held-out rows and fixed effects."""
    return 0.003 + _blas(6 * n * n + 11 * removed**2 * (1.3 * n + 2 * removed), n) + 5 * n * removed * _SECONDS_AN_ENTRY


def cholesky_seconds(n: int, levels: int, records: int) -> float:
    iteration = _blas(1.4 * n**3 + 2 * n * n * levels, n) + 2 * levels**2 * (2 * n + 1.4 * levels) / _SINGLE_FLOPS
    return 0.02 + 7 * (iteration + n * (n + records) * _SECONDS_AN_ENTRY / 4)


def dense_memory(n: int, levels: int) -> int:
    """LAPACK's eigensolver takes three matrices, and a Cholesky fit no more; the other effects add their own."""
    return int(3.1 * _itemsize(n) * n * n + 32 * levels * (n + levels))


def pass_seconds(n: int, markers: int, records: int, dosages: bool) -> float:
    """One product of Z or Z' with 32 columns, and the arithmetic around it."""
    hard_calls = (n + _TABLE_ROWS) * markers / 4 * _SECONDS_A_BYTE
    product = 2 * LANES * n * markers / (0.7 * _SINGLE_FLOPS) if dosages else hard_calls
    return 2e-4 + product + LANES * (n + markers + records) / 2 * _SECONDS_AN_ENTRY


def lanes_memory(n: int, markers: int, records: int) -> int:
    """The vectors that a matrix-free solver holds."""
    return LANES * (40 * markers + 24 * n + 32 * records)


def expected_probes(n: int, markers: int) -> int:
    """Each probe adds the variance of one data set, whose h2 has a standard error of about sqrt(2 Me) / n.

    Me, the effective number of markers, grows with the population: a few thousand in a breed, 60,000 in people.
    """
    variance = 2 * min(markers, max(1.5 * n, 2000), 60_000) / n**2
    return int(np.clip(variance / MONTE_CARLO_ERROR**2, 7, MOST_PROBES))
