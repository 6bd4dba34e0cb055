"""GBLUP as a method: its settings, its cost, and the choice of solver."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Literal, Self

from elpgv_dist.engine.blocks import packed_bytes
from elpgv_dist.engine.shards import fits_in_task
from elpgv_dist.errors import InputError
from elpgv_dist.files import fingerprint
from elpgv_dist.methods.gblup import costs
from elpgv_dist.methods.gblup.dense import fit_dense
from elpgv_dist.methods.gblup.matrix_free import fit_matrix_free
from elpgv_dist.methods.gblup.plan import Outline, plan_dense, plan_matrix_free
from elpgv_dist.methods.gblup.reliability import LANES
from elpgv_dist.methods.gblup.solution import GblupEstimate, Setting
from elpgv_dist.methods.protocol import Column, Cost, Estimate, Problem, Shape

if TYPE_CHECKING:
    from elpgv_dist.engine.kinship_store import StoredKinship

logger = logging.getLogger(__name__)

# The dense solver is exact, so it is kept unless the other saves more than this.
_NEGLIGIBLE_SECONDS = 2.0
# Measured at 100,000 x 100,000, where passes are slower than in a task and there are more of them.
_SHARDED_SLOWDOWN = 4.0
# The numbers that one reliability model may hold, and all those of a run.
_NUMBERS_A_MODEL, _NUMBERS_A_RUN = 1 << 25, 1 << 27


@dataclass(frozen=True)
class Gblup:
    """Genomic best linear unbiased prediction, with all variances estimated by REML in each training set.

    Parameters
    ----------
    kinship
        A kinship that `elpgv kinship` stored for these genotypes, which the dense solver then need not compute.
        For genotypes that quality control has thinned, give what `open_kinship` returns for the kept markers.
    solver
        "dense" or "matrix-free". By default the quicker of the two that fits in memory.
    """

    kinship: str | PathLike[str] | StoredKinship | None = None
    solver: Literal["dense", "matrix-free"] | None = None

    def __post_init__(self) -> None:
        if self.solver not in (None, "dense", "matrix-free"):
            raise InputError(f"GBLUP has no solver {self.solver!r}. Choose 'dense' or 'matrix-free', or leave it out.")

    @property
    def name(self) -> str:
        return "gblup"

    @property
    def additive(self) -> bool:
        return True

    def _takes_dense(self, dense_seconds: float, other_seconds: float, dense_fits: bool) -> bool:
        if self.solver is not None:
            return self.solver == "dense"
        return dense_fits and (self.kinship is not None or dense_seconds < other_seconds + _NEGLIGIBLE_SECONDS)

    @classmethod
    def cost(cls, methods: Sequence[Self], shape: Shape) -> Cost:
        dense, other = _dense_cost(shape, methods[0].kinship is not None), _matrix_free_cost(shape)
        chosen = (
            dense if methods[0]._takes_dense(dense.seconds, other.seconds, dense.task_memory <= shape.memory) else other
        )
        return replace(chosen, seconds=len(methods) * chosen.seconds)

    @classmethod
    def fit(cls, methods: Sequence[Self], problem: Problem, columns: Sequence[Column]) -> list[list[Estimate]]:
        """Fit every column. Each estimate is a `GblupEstimate`."""
        return [list(method._fit(problem, columns, number)) if columns else [] for number, method in enumerate(methods)]

    def _fit(self, problem: Problem, columns: Sequence[Column], number: int) -> list[GblupEstimate]:
        outlines = [Outline.of(problem.design, column) for column in columns]
        for column, outline in zip(columns, outlines, strict=True):
            if not outline.samples:
                raise InputError(f"A training set has no genotyped sample with a value of {column.trait.name!r}.")
        # The plan follows the memory, and no plan may read the checkpoints of another.
        own_folder = f"gblup-{fingerprint(number, self.solver, problem.workspace.memory)}"
        workspace = replace(problem.workspace, folder=problem.workspace.folder / own_folder)
        kept = max(1, sum(column.keep for column in columns))
        numbers = min(_NUMBERS_A_MODEL, _NUMBERS_A_RUN // kept, workspace.memory // 16)
        scale = float(problem.genotypes.variances.sum()) or 1.0
        setting = Setting(problem.genotypes, problem.design, workspace.folder, scale, numbers)
        stored = self._open_kinship(problem)
        dense, other = plan_dense(problem, columns, outlines), plan_matrix_free(problem, columns, outlines, numbers)
        if not self._takes_dense(dense.seconds, other.seconds, dense.memory <= workspace.memory):
            if stored is not None:
                logger.info("GBLUP is matrix-free here, so it works from the genotypes and not the stored kinship")
            results = fit_matrix_free(setting, workspace, other, columns)
        elif dense.memory <= workspace.memory:
            results = fit_dense(setting, workspace, dense, columns, stored)
        else:
            raise InputError(
                f"The dense GBLUP solver needs {dense.memory / 1e6:,.0f} MB for {len(dense.rows):,} samples, and a "
                f"task has {workspace.memory / 1e6:,.0f} MB. Raise the memory, or use the matrix-free solver."
            )
        return [results[k] for k in range(len(columns))]

    def _open_kinship(self, problem: Problem) -> StoredKinship | None:
        if not isinstance(self.kinship, str | PathLike):
            return self.kinship
        from elpgv_dist.engine.kinship_store import open_kinship

        return open_kinship(self.kinship, problem.genotypes)


def _repeated(shape: Shape) -> bool:
    return shape.records > 1.05 * shape.samples


def _dense_cost(shape: Shape, stored: bool) -> Cost:
    n = shape.training_samples
    if _repeated(shape):
        seconds = shape.columns * costs.cholesky_seconds(n, 1, shape.records)
    else:
        # A column holds out about a fifth in an ensemble's fit, and a tenth among many splits.
        held_out = 0 if shape.columns == 1 else n // (5 if shape.columns < 50 else 10)
        seconds = costs.decomposition_seconds(n) + shape.columns * costs.spectral_seconds(n, 1 + held_out)
    seconds += 0 if stored else costs.kinship_seconds(n, shape.markers)
    return Cost("dense", seconds, costs.dense_memory(n, 1), disk=12 * n * n)


def _matrix_free_cost(shape: Shape) -> Cost:
    n, markers = shape.training_samples, shape.markers
    probes, lanes = costs.expected_probes(n, markers), costs.lanes_memory(n, markers, shape.records)
    batches = shape.columns if _repeated(shape) else -(-shape.columns // max(1, LANES // (1 + probes)))
    each = (costs.STOCHASTIC_PASSES if _repeated(shape) else costs.LANCZOS_PASSES) + costs.PROBE_PASSES * (
        probes // LANES
    )
    seconds = (batches * each + costs.RELIABILITY_PASSES) * costs.pass_seconds(n, markers, shape.records, shape.dosages)
    if fits_in_task(n, markers, shape.dosages, shape.memory - lanes):
        return Cost("matrix-free", seconds, packed_bytes(n, markers, shape.dosages) + lanes, disk=2 * each * markers)
    journal = (each + costs.RELIABILITY_PASSES) * 2 * LANES * markers
    disk = journal + packed_bytes(n, markers, shape.dosages)
    return Cost(
        "matrix-free, on shards", _SHARDED_SLOWDOWN * seconds, min(shape.memory, 12 * LANES * markers), lanes, disk
    )
