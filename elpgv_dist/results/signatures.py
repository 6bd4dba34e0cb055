"""Telling a training sample from another one that bears its ID, by a few random projections of its genotypes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Indices, Mask, Texts
from elpgv_dist.engine.scoring import by_rows

if TYPE_CHECKING:
    from elpgv_dist.clusters.runner import Runner
    from elpgv_dist.engine.packed import Packed

PROBES = 32
# Full sibs have a cosine of about 0.5, and a sample that lacks a quarter of its calls has 0.87 with itself.
_LEAST_COSINE = 0.75


@dataclass(frozen=True, eq=False)
class Signatures:
    """The `values` (samples, probes) are the centred genotypes times random `probes` of 1 and -1."""

    samples: Texts
    probes: Array
    values: Array

    @classmethod
    def of(cls, genotypes: Packed, ids: Texts, rows: Indices, runner: Runner) -> Self:
        probes = 2 * np.random.default_rng(0).integers(2, size=(genotypes.n_markers, PROBES), dtype=np.int8) - 1
        return cls(ids[rows], probes, by_rows("Signatures", partial(genotypes.multiply, probes), rows, runner))

    def recognise(self, ids: Texts, values: Array) -> Mask:
        """Which samples have both the ID and the genotypes of one of ours."""
        places = pd.Index(self.samples).get_indexer(ids)
        ours = self.values[places]
        least = _LEAST_COSINE * np.linalg.norm(ours, axis=1) * np.linalg.norm(values, axis=1)
        return (places >= 0) & (np.sum(ours * values, axis=1) > least)
