"""The model of every additive method: one effect a marker."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from elpgv_dist.arrays import Array, Indices, Values
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.columns import Column
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.scoring import additive_values
from elpgv_dist.methods.protocol import Estimate


@dataclass(frozen=True, eq=False)
class Additive:
    """A genetic value is the sum of the centred genotypes times their effects."""

    kind: ClassVar[str] = "additive"
    effects: Array

    def score(self, genotypes: Packed, rows: Indices) -> Values:
        return genotypes.multiply(self.effects[:, None], rows)[:, 0].astype(np.float64)

    def arrays(self) -> dict[str, Array]:
        return {"effects": self.effects}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        return cls(np.asarray(arrays["effects"]))


def estimates(
    genotypes: Packed,
    columns: Sequence[Column],
    effects: Array,
    details: Sequence[dict[str, Any]],
    runner: Runner | None = None,
) -> list[Estimate]:
    """Score each column with its own column of `effects`, in one pass: here, or on the runner's workers."""
    scores = additive_values(genotypes, effects, [column.scored for column in columns], runner)
    return [
        Estimate(values, Additive(effects[:, k].copy()) if column.keep else None, details=own)
        for k, (column, values, own) in enumerate(zip(columns, scores, details, strict=True))
    ]
