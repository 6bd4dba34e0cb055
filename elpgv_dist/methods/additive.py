"""The model of every additive method: one effect a marker."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.genotypes.reading import spans
from elpgv_dist.methods.protocol import Column, Estimate

if TYPE_CHECKING:
    from elpgv_dist.cluster.runner import Runner
    from elpgv_dist.engine.packed import Packed

_ROWS_A_TASK = 16384


@dataclass(frozen=True, eq=False)
class Additive:
    """A genetic value is the sum of the centred genotypes times their effects."""

    kind: ClassVar[str] = "additive"
    effects: NDArray[np.floating[Any]]

    def score(self, genotypes: Packed, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        return genotypes.multiply(self.effects[:, None], rows)[:, 0].astype(np.float64)

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"effects": self.effects}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(np.asarray(arrays["effects"]))


def estimates(
    genotypes: Packed,
    columns: Sequence[Column],
    effects: NDArray[Any],
    details: Sequence[dict[str, Any]],
    runner: Runner | None = None,
) -> list[Estimate]:
    """Score each column with its own column of `effects`, in one pass: here, or on the runner's workers."""
    wanted = np.zeros(genotypes.n_samples, bool)
    for column in columns:
        wanted[column.scored] = True
    rows, place = np.flatnonzero(wanted), np.cumsum(wanted) - 1
    if runner is None:
        values = genotypes.multiply(effects, rows)
    else:
        values = np.empty((len(rows), len(columns)), np.float32)
        parts = spans(len(rows), _ROWS_A_TASK)
        for done, part in runner.run("Scoring", [partial(genotypes.multiply, effects, rows[part]) for part in parts]):
            values[parts[done]] = part
    return [
        Estimate(values[place[column.scored], k], Additive(effects[:, k].copy()) if column.keep else None, details=own)
        for k, (column, own) in enumerate(zip(columns, details, strict=True))
    ]
