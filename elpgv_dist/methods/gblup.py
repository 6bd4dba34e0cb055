"""GBLUP as a member. Its model is the one that adjusts the records, so it has been fitted already."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from elpgv_dist.columns import Column, Shape
from elpgv_dist.methods.additive import Additive
from elpgv_dist.methods.protocol import Estimate, Method, Problem
from elpgv_dist.mixed.plan import SolverOptions


@dataclass(frozen=True)
class Gblup(SolverOptions, Method):
    """Genomic best linear unbiased prediction, with all variances estimated by REML in each training set.

    Parameters
    ----------
    kinship
        A kinship that `elpgv kinship` stored for these genotypes, which the dense solver then need not compute.
    solver
        "dense" or "matrix-free". By default the quicker of the two that fits in memory.
    """

    name, additive = "gblup", True

    @classmethod
    def cost(cls, methods: Sequence[Self], shape: Shape) -> None:
        return None

    @classmethod
    def fit(cls, methods: Sequence[Self], problem: Problem, columns: Sequence[Column]) -> list[list[Estimate]]:
        estimates = [
            Estimate(
                blup.values, None if blup.marker_effects is None else Additive(blup.marker_effects), None, blup.details
            )
            for blup in (problem.blups[column] for column in columns)
        ]
        return [estimates] * len(methods)
