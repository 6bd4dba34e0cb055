"""The mixed model's one planner: which solver fits some columns, in what tasks, and what that takes.

A plan depends on who has records, never on their values, so what `--dry-run` prints is what runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Literal

import numpy as np

from elpgv_dist.columns import Cost, Outline, Shape
from elpgv_dist.engine.blocks import packed_bytes
from elpgv_dist.engine.kinship import tile_memory
from elpgv_dist.engine.shards import fits_in_task
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.source import spans
from elpgv_dist.mixed.lapack import MOST_ROWS
from elpgv_dist.mixed.reliability import LANES, affordable_probes
from elpgv_dist.mixed.reml import MONTE_CARLO_ERROR, MOST_PROBES
from elpgv_dist.mixed.spectral import working_type

_SINGLE_FLOPS = 100e9
_SECONDS_A_BYTE = 0.6e-9
_SECONDS_AN_ENTRY = 4e-9
_SECONDS_A_SAVED_BYTE = 5e-9
# Building or folding the kernel's tables costs as much as so many more samples.
_TABLE_ROWS = 600
# Passes over the genotypes, in one direction each, that a typical fit makes.
_LANCZOS_PASSES, _STOCHASTIC_PASSES, _PROBE_PASSES, _RELIABILITY_PASSES = 60, 300, 42, 28
# Measured at 100,000 x 100,000, where passes are slower than in a task and there are more of them.
_SHARDED_SLOWDOWN = 4.0
# The dense solver is exact, so it is kept unless the other saves more than this.
_NEGLIGIBLE_SECONDS = 2.0
# A task reads the eigenvectors and passes twice over the genotypes, so it takes several columns.
_SECONDS_A_TASK, _ENOUGH_TASKS = 1.0, 10
# More probes than 32 are spent on reliabilities while they take no longer than this.
_RELIABILITY_SECONDS = 1.0
# The entries of one reliability model, and of all those of a run.
_ENTRIES_A_MODEL, _ENTRIES_A_RUN = 1 << 25, 1 << 27
# Crossed terms with more levels than this, beside the largest, are solved in about so many conjugate-gradient steps.
_DIRECT_LEVELS, _GRADIENT_STEPS = 500, 15


@dataclass(frozen=True)
class SolverOptions:
    """How GBLUP is solved; `elpgv_dist.methods.gblup.Gblup` describes the fields."""

    kinship: str | PathLike[str] | None = None
    solver: Literal["dense", "matrix-free"] | None = None

    def __post_init__(self) -> None:
        if self.solver not in (None, "dense", "matrix-free"):
            raise InputError(f"GBLUP has no solver {self.solver!r}. Choose 'dense' or 'matrix-free', or leave it out.")


@dataclass(frozen=True)
class DenseTask:
    """Columns that are fitted on the "shared" decomposition, or one by its own ("spectral") or by "cholesky"."""

    way: str
    columns: list[int]
    seconds: float


@dataclass(frozen=True)
class DensePlan:
    """The tasks run `on_driver` where millions of markers, and not the samples, make them too large for a worker."""

    tasks: list[DenseTask]
    cost: Cost
    on_driver: bool = False


@dataclass(frozen=True)
class MatrixFreePlan:
    """Batches that share passes over the genotypes, each made of groups of columns with one training set.

    `passes` is how many each batch should need, and `probes` how many a sketch of the reliabilities has.
    """

    batches: list[list[list[int]]]
    passes: list[float]
    probes: int
    sharded: bool
    cost: Cost


def plan_gblup(shape: Shape, options: SolverOptions) -> DensePlan | MatrixFreePlan:
    """The quicker solver that fits in a task's memory, unless the options choose."""
    dense, other = _plan_dense_gblup(shape, options.kinship is not None), _plan_matrix_free(shape)
    if options.solver is not None:
        return dense if options.solver == "dense" else other
    quick = options.kinship is not None or dense.cost.seconds < other.cost.seconds + _NEGLIGIBLE_SECONDS
    return dense if quick and dense.cost.task_memory <= shape.memory else other


def reliability_size(shape: Shape) -> int:
    """The most entries that one reliability model may have."""
    return min(_ENTRIES_A_MODEL, _ENTRIES_A_RUN // max(sum(shape.kept), 1), shape.memory // 16)


def plan_dense(n: int, markers: int, outlines: Sequence[Outline], may_share: Sequence[bool]) -> DensePlan:
    """Plan for columns on n rows in all. Those that `may_share` give each row the same weight as the others do."""
    spectral = np.array([own.single_records and own.samples <= MOST_ROWS for own in outlines])
    by_spectrum = [
        _decomposition_seconds(own.samples) + _spectral_seconds(own.samples, own.effects) for own in outlines
    ]
    by_cholesky = np.array([_cholesky_seconds(own) for own in outlines])
    shared = np.array([_spectral_seconds(n, n - own.samples + own.effects) for own in outlines])
    alone = np.where(spectral, np.minimum(by_spectrum, by_cholesky), by_cholesky)
    sharing = spectral & may_share & (shared < alone) & (n <= MOST_ROWS)
    if np.sum(alone[sharing] - shared[sharing]) <= _decomposition_seconds(n):
        sharing[:] = False
    tasks = [
        DenseTask("spectral" if alone[k] < by_cholesky[k] else "cholesky", [k], alone[k])
        for k in np.flatnonzero(~sharing).tolist()
    ]
    chosen, effects = np.flatnonzero(sharing), max(own.effects for own in outlines)
    size = max(int(_SECONDS_A_TASK / shared[chosen].max(initial=1e-3)), len(chosen) // _ENOUGH_TASKS)
    batches = [chosen[batch] for batch in spans(len(chosen), max(1, min(size, LANES, 256 // effects)))]
    tasks += [DenseTask("shared", batch.tolist(), shared[batch].sum()) for batch in batches]
    seconds = sharing.any() * _decomposition_seconds(n) + sum(task.seconds for task in tasks)
    largest = n if sharing.any() else max(own.samples for own in outlines)
    memory = max(dense_memory(largest, effects), tile_memory(n, markers))
    return DensePlan(tasks, Cost("dense", float(seconds), memory, disk=12 * n * n))


def kinship_seconds(n: int, markers: int) -> float:
    return 1.15 * n * n * markers / _SINGLE_FLOPS


def dense_memory(n: int, effects: int) -> int:
    """LAPACK's eigensolver takes three matrices, and a Cholesky fit no more; the other effects add their own."""
    return int(3.1 * _itemsize(n) * n * n + 32 * effects * (n + effects))


def _plan_dense_gblup(shape: Shape, stored: bool) -> DensePlan:
    n, markers = shape.training_samples, shape.markers
    plan = plan_dense(n, markers, shape.outlines, [shape.training_records == n] * shape.columns)
    size = reliability_size(shape)
    width = min(n, markers) if markers * min(n, markers) <= size else affordable_probes(markers, size)
    a_pass, models = pass_seconds(n, markers, shape.dosages), _reliability_cost(shape, width)
    seconds = plan.cost.seconds + (0 if stored else kinship_seconds(n, markers)) + models.seconds
    a_model = 2 * a_pass * width / LANES + _blas_seconds(4 * n * n * width, n)
    seconds += a_pass * len(plan.tasks) + sum(shape.kept) * a_model
    lanes = max(len(task.columns) for task in plan.tasks)
    memory, by_marker = plan.cost.task_memory + 200 * shape.records, models.task_memory + 12 * lanes * markers
    cost = Cost("dense", seconds, memory + by_marker, models.driver_memory, plan.cost.disk + models.disk)
    if cost.task_memory > shape.memory and by_marker > max(memory, shape.memory / 2):
        moved = Cost("dense, on the driver", seconds, memory, cost.task_memory + cost.driver_memory, cost.disk)
        return DensePlan(plan.tasks, moved, on_driver=True)
    return DensePlan(plan.tasks, cost)


def _reliability_cost(shape: Shape, width: int) -> Cost:
    """Scoring, holding and saving the reliability models, which have `width` entries a marker."""
    count, size = sum(shape.kept), 4 * shape.markers * width
    seconds = count * 2 * width / LANES * pass_seconds(shape.samples, shape.markers, shape.dosages)
    seconds += count * size * _SECONDS_A_SAVED_BYTE
    return Cost("", seconds, 3 * size * bool(count), (count + 1) * size * bool(count), count * size)


def _plan_matrix_free(shape: Shape) -> MatrixFreePlan:
    n, markers, outlines = shape.training_samples, shape.markers, shape.outlines
    a_pass = pass_seconds(n, markers, shape.dosages, max(own.records for own in outlines))
    turns = max(1, int(_RELIABILITY_SECONDS / (_RELIABILITY_PASSES * a_pass)))
    a_pass += max(map(_gradient_seconds, outlines))
    probes, sketch = (
        _expected_probes(n, markers),
        min(LANES * turns, affordable_probes(markers, reliability_size(shape))),
    )
    groups: dict[str, list[int]] = {}
    for k, own in enumerate(outlines):
        if not own.variances:
            groups.setdefault(own.key, []).append(k)
    batches = _fill_lanes(list(groups.values()), probes) + [[[k]] for k, own in enumerate(outlines) if own.variances]
    passes = [
        (_STOCHASTIC_PASSES if outlines[batch[0][0]].variances else _LANCZOS_PASSES)
        + _PROBE_PASSES * (probes // LANES)
        + _RELIABILITY_PASSES * sketch / LANES * sum(shape.kept[k] for group in batch for k in group)
        for batch in batches
    ]
    models, packed = _reliability_cost(shape, sketch), packed_bytes(n, markers, shape.dosages)
    vectors = LANES * (40 * markers + 24 * n + max(48 * own.records + 120 * own.effects for own in outlines))
    seconds = a_pass * sum(passes) + models.seconds
    sharded = not fits_in_task(n, markers, shape.dosages, shape.memory - vectors)
    if sharded:
        journal = int(2 * LANES * markers * max(passes))
        memory = min(shape.memory, 12 * LANES * markers), vectors + models.driver_memory
        cost = Cost("matrix-free, on shards", _SHARDED_SLOWDOWN * seconds, *memory, journal + packed + models.disk)
    else:
        cost = Cost(
            "matrix-free", seconds, packed + vectors, models.driver_memory, int(2 * markers * max(passes)) + models.disk
        )
    return MatrixFreePlan(batches, passes, sketch, sharded, cost)


def _fill_lanes(groups: Sequence[list[int]], probes: int) -> list[list[list[int]]]:
    """Put groups together while each still has room for so many probes."""
    batches: list[list[list[int]]] = []
    most = LANES - min(probes, LANES // 2)
    for group in (whole[part] for whole in groups for part in spans(len(whole), most)):
        if batches and sum(len(own) + probes for own in [*batches[-1], group]) <= LANES:
            batches[-1].append(group)
        else:
            batches.append([group])
    return batches


def _expected_probes(n: int, markers: int) -> int:
    """Each probe adds the variance of one data set, whose h2 has a standard error of about sqrt(2 Me) / n.

    Me, the effective number of markers, grows with the population: a few thousand in a breed, 60,000 in people.
    """
    variance = 2 * min(markers, max(1.5 * n, 2000), 60_000) / n**2
    return int(np.clip(variance / MONTE_CARLO_ERROR**2, 7, MOST_PROBES))


def _itemsize(n: int) -> int:
    return np.dtype(working_type(n)).itemsize


def _blas_seconds(operations: float, n: int) -> float:
    return operations * _itemsize(n) / 4 / _SINGLE_FLOPS


def _decomposition_seconds(n: int) -> float:
    return _blas_seconds(4.5 * n**3, n)


def _spectral_seconds(n: int, removed: int) -> float:
    """One column on a decomposition of n rows, which loses so many to held-out rows and fixed effects."""
    operations = 6 * n * n + 11 * removed**2 * (1.3 * n + 2 * removed)
    return 0.003 + _blas_seconds(operations, n) + 5 * n * removed * _SECONDS_AN_ENTRY


def _cholesky_seconds(own: Outline) -> float:
    n, effects = own.samples, own.effects
    iteration = _blas_seconds(1.4 * n**3 + 2 * n * n * effects, n)
    iteration += 2 * effects**2 * (2 * n + 1.4 * effects) / _SINGLE_FLOPS
    return 0.02 + 7 * (iteration + n * (n + own.records) * _SECONDS_AN_ENTRY / 4)


def pass_seconds(n: int, markers: int, dosages: bool, records: int = 0) -> float:
    """One product of Z or Z' with 32 columns, and the arithmetic around it."""
    hard_calls = (n + _TABLE_ROWS) * markers / 4 * _SECONDS_A_BYTE
    product = 2 * LANES * n * markers / (0.7 * _SINGLE_FLOPS) if dosages else hard_calls
    return 2e-4 + product + LANES * (n + markers + records) / 2 * _SECONDS_AN_ENTRY


def _gradient_seconds(own: Outline) -> float:
    """What crossed terms of many levels add to a pass, if they are solved by iteration."""
    levels = sorted([*own.levels, *[own.samples] * bool(own.variances)])
    steps = _GRADIENT_STEPS if sum(levels[:-1]) > _DIRECT_LEVELS else 0
    return own.records * steps * len(levels) * (len(levels) - 1) / 4 * _SECONDS_AN_ENTRY
