"""The reliability of any sample's genetic value, from its genotypes alone.

If true marker effects b give estimates M b on average, a sample with genotypes z has the reliability z'Mz / z'z:
one less its prediction error variance over its genetic variance. M is ratio Z'S'PSZ, for Z scaled to K = ZZ'.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from elpgv_dist.arrays import Array, Indices, Values
from elpgv_dist.genotypes.source import spans

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed

LANES = 32
_MOST_PROBES = 512
_SCORED_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class Reliability:
    """M exactly, as `factor` times its transpose; or a sketch, M times random probes of 1 and -1.

    A sketch gives the regression, over the probes, of a sample's estimated value on its true one. `signs` holds
    the probes as bits, and is empty for an exact factor.
    """

    kind: ClassVar[str] = "reliability"
    factor: Array
    signs: NDArray[np.uint8]

    @classmethod
    def exact(cls, factor: Array) -> Self:
        return cls(np.ascontiguousarray(factor, np.float32), np.empty(0, np.uint8))

    @classmethod
    def sketch(cls, n_markers: int, n_probes: int, shrink: Callable[[Array], Array]) -> Self:
        """Sketch M with a multiple of 32 probes, given a function that multiplies 32 of them by it."""
        signs = np.random.default_rng(0).integers(256, size=n_markers * n_probes // 8, dtype=np.uint8)
        model = cls(np.empty((n_markers, n_probes), np.float32), signs)
        for first in range(0, n_probes, LANES):
            model.factor[:, first : first + LANES] = shrink(model._probes(first, first + LANES))
        return model

    def _probes(self, first: int, last: int) -> Array:
        bits = np.unpackbits(self.signs.reshape(len(self.factor), -1)[:, first // 8 : last // 8], axis=1)
        return (2 * bits.view(np.int8) - 1).astype(np.float32)

    def score(self, genotypes: Packed, rows: Indices) -> Values:
        return self.score_with_errors(genotypes, rows)[:, 0]

    def score_with_errors(self, genotypes: Packed, rows: Indices) -> Values:
        """(rows, 2): the reliabilities, and their Monte Carlo standard errors."""
        out, width = np.zeros((2, len(rows))), self.factor.shape[1]
        probes = self._probes(0, width) if len(self.signs) else None
        for band in spans(len(rows), max(_SCORED_AT_ONCE // width, 1)):
            estimated = genotypes.multiply(self.factor, rows[band])
            if probes is None:
                out[0, band] = _share(_dots(estimated, estimated), _squared_lengths(genotypes, rows[band]))
            else:
                true = genotypes.multiply(probes, rows[band])
                out[0, band] = _share(_dots(estimated, true), _dots(true, true))
                left = estimated - out[0, band, None] * true
                out[1, band] = np.sqrt(_share(_dots(left, left) / (width - 1), _dots(true, true)))
        return out.T

    def arrays(self) -> dict[str, Array]:
        return {"training_factor": self.factor, "training_signs": self.signs}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(np.asarray(arrays["training_factor"]), np.asarray(arrays["training_signs"]))


def _dots(left: Array, right: Array) -> Array:
    return np.einsum("ik,ik->i", left, right, dtype=np.float64)


def _share(part: Array, whole: Array) -> Array:
    """Zero for a sample that has no call, or only average ones."""
    return np.clip(np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0), 0, 1)


def _squared_lengths(genotypes: Packed, rows: Indices) -> Array:
    total = np.zeros(len(rows))
    for positions, _, block in genotypes.blocks(rows):
        for markers in spans(block.n_markers, 256):
            z = block.decode(markers)
            total[positions] += np.einsum("ms,ms->s", z, z)
    return total


def affordable_probes(n_markers: int, size: int) -> int:
    """How many probes a sketch can have within `size` entries."""
    return int(np.clip(size // n_markers // LANES * LANES, LANES, _MOST_PROBES))


def _root(matrix: Array) -> Array:
    """F with F F' equal to a positive semi-definite matrix, and as many columns as its rank, but at least one."""
    factorise = linalg.get_lapack_funcs("pstrf", (matrix,))
    factor, order, rank, _ = factorise(matrix.T, tol=1e-6 * matrix.diagonal().max(), overwrite_a=True)
    root = np.zeros((len(matrix), max(rank, 1)), np.float32)
    root[order - 1, :rank] = np.triu(factor[:rank]).T
    return root


def from_precision(
    genotypes: Packed, rows: Indices, precision: Callable[[Array], Array], factor: float, size: int
) -> Reliability:
    """The model of M = factor Z'BZ, given products with B. It is exact if that takes no more than `size` entries."""

    def times(values: Array) -> Array:
        return factor * precision(values)

    n, p = len(rows), genotypes.n_markers
    if not factor:
        return Reliability.exact(np.zeros((p, 1)))
    if p * min(n, p) > size:
        probes = affordable_probes(p, size)
        return Reliability.sketch(p, probes, lambda w: genotypes.project(times(genotypes.multiply(w, rows)), rows))
    bands = [np.arange(start, min(start + 512, n, p)) for start in range(0, min(n, p), 512)]
    matrix = np.empty((min(n, p), min(n, p)), np.float32)
    for band in bands:
        if n <= p:
            matrix[band] = times(np.eye(n, len(band), -int(band[0]))).T
        else:
            matrix[band] = genotypes.project(times(genotypes.decode(band, rows).T), rows).T
    return Reliability.exact(genotypes.project(_root(matrix), rows) if n <= p else _root(matrix))
