"""Products with G = Z'AZ, the one way in which the matrix-free solvers touch the genotypes.

They work among the markers, where the mixed model is (I + ratio G) b = Z'S'Py with Z scaled to K = ZZ'. That matrix
is symmetric for every design, and its solution is the marker effects themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from elpgv_dist.arrays import Array, Indices
from elpgv_dist.engine.workspace import save_checkpoint
from elpgv_dist.mixed import conjugate
from elpgv_dist.mixed.model import Absorbed
from elpgv_dist.mixed.reliability import LANES, Reliability
from elpgv_dist.runtime.files import is_intact, load_checkpoint

if TYPE_CHECKING:
    from elpgv_dist.engine.blocks import Operator

# The error that is left in a reliability is about the square of this.
_RELIABILITY_TOLERANCE = 0.05


def signs(shape: tuple[int, int], *key: int) -> Array:
    """Random values of 1 and -1, which depend on the key alone."""
    return (2 * np.random.default_rng(key).integers(2, size=shape, dtype=np.int8) - 1).astype(np.float32)


class Products:
    """Z / sqrt(scale), for the rows of an operator. `advance` is called after each pass over the genotypes.

    With a `journal` folder, each result is kept there. The solvers are deterministic, so a run that resumes reads
    them back in order and arrives where the last one stopped, having done only the arithmetic between them.
    """

    def __init__(
        self,
        operator: Operator,
        rows: Indices,
        scale: float,
        advance: Callable[[int], None],
        journal: Path | None = None,
    ) -> None:
        self.n_markers, self._operator, self._rows = operator.n_markers, operator, rows
        self._root = np.float32(scale**-0.5)
        self._advance, self._journal, self._count = advance, journal, 0

    def _once(self, passes: int, call: Callable[[], Array]) -> Array:
        self._count += 1
        path = None if self._journal is None else self._journal / str(self._count)
        if path is not None and is_intact(path):
            result = load_checkpoint(path)
        else:
            result = call()
            if path is not None:
                # What followed a lost result rests on its rounding, so that goes too.
                path.with_name(str(self._count + 1)).unlink(missing_ok=True)
                save_checkpoint(path, result)
        self._advance(passes)
        return result

    def _place(self, absorbed: Absorbed) -> Indices | slice:
        rows = absorbed.model.rows
        return slice(None) if len(rows) == len(self._rows) else np.searchsorted(self._rows, rows)

    def _project(self, parts: Sequence[tuple[Absorbed, Array]]) -> Array:
        full, first = np.zeros((len(self._rows), sum(values.shape[1] for _, values in parts)), np.float32), 0
        for absorbed, values in parts:
            full[self._place(absorbed), first : first + values.shape[1]] = values * self._root
            first += values.shape[1]
        return self._operator.project(full)

    def project(self, parts: Sequence[tuple[Absorbed, Array]]) -> Array:
        """Z' times values on several training sets' samples, side by side."""
        return self._once(1, lambda: self._project(parts))

    def multiply(self, absorbed: Absorbed, effects: Array) -> Array:
        """Z times (markers, k), for one training set's samples."""
        return self._once(1, lambda: self._operator.multiply(effects)[self._place(absorbed)] * self._root)

    def gram(self, lanes: Sequence[tuple[Absorbed, int]], effects: Array) -> Array:
        """G times (markers, k), where each training set has so many of the columns, in order."""

        def product() -> Array:
            edges = np.cumsum([width for _, width in lanes])[:-1]
            values = np.split(self._operator.multiply(effects) * self._root, edges, axis=1)
            pairs = zip(lanes, values, strict=True)
            return self._project([(own, own.times(part[self._place(own)])) for (own, _), part in pairs])

        return self._once(2, product)

    def solve(
        self, absorbed: Absorbed, ratio: float, right_side: Array, tolerance: float, start: Array | None = None
    ) -> tuple[Array, bool]:
        """Solve I + ratio G for (markers, k), with random columns in the spare lanes. Says if it converged."""

        def times(vectors: Array) -> Array:
            return vectors + np.float32(ratio) * self.gram([(absorbed, vectors.shape[1])], vectors)

        wanted = right_side.shape[1]
        if wanted < LANES:
            right_side = np.hstack([right_side, signs((self.n_markers, LANES - wanted), 0)])
        return conjugate.solve(times, right_side, wanted, tolerance, start)

    def reliability(self, absorbed: Absorbed, ratio: float, n_probes: int) -> Reliability:
        """Sketch M = (I + ratio G)^-1 ratio G."""
        if not ratio:
            return Reliability.exact(np.zeros((self.n_markers, 1)))

        def shrink(probes: Array) -> Array:
            right_side = np.float32(ratio) * self.gram([(absorbed, probes.shape[1])], probes)
            return self.solve(absorbed, ratio, right_side, _RELIABILITY_TOLERANCE)[0]

        return Reliability.sketch(self.n_markers, n_probes, shrink)

    def marker_effects(self, solution: Array, ratio: float) -> Array:
        """The effects of the unscaled markers, from the solution of the mixed model."""
        return (ratio * float(self._root) * solution).astype(np.float32)
