"""How a set of columns would be fitted by each kind of solver. Plans depend on who has records, never on values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elpgv_dist.engine.shards import fits_in_task
from elpgv_dist.genotypes.reading import spans
from elpgv_dist.methods.gblup import costs
from elpgv_dist.methods.gblup.equations import Array, Rows
from elpgv_dist.methods.gblup.lapack import MOST_ROWS
from elpgv_dist.methods.gblup.reliability import LANES, affordable_probes
from elpgv_dist.methods.gblup.training import informative, relative_weights
from elpgv_dist.methods.protocol import Column, Problem
from elpgv_dist.phenotypes.records import Design

# A task reads the eigenvectors and passes twice over the genotypes, so it takes several columns.
_SECONDS_A_TASK = 1.0
_ENOUGH_TASKS = 10
# More probes than 32 are spent on reliabilities while they take no longer than this.
_RELIABILITY_SECONDS = 1.0


@dataclass(frozen=True)
class Outline:
    """The size of one training set. `levels` counts the fixed and random effects, but for the sample effect."""

    samples: int
    records: int
    levels: int
    one_ratio: bool

    @classmethod
    def of(cls, design: Design, column: Column) -> Outline:
        records = informative(design, column.training)
        counts = np.bincount(design.sample[records], minlength=design.n_genotyped)
        own, checks = counts[: design.n_genotyped], counts[design.n_genotyped :]
        levels = sum(np.count_nonzero(np.bincount(term.codes[records])) for term in design.factors + design.random)
        levels += 1 + design.covariates.shape[1] + np.count_nonzero(checks)
        return cls(int(np.count_nonzero(own)), len(records), int(levels), bool(own.max() <= 1) and not design.random)


@dataclass(frozen=True, eq=False)
class DensePlan:
    """The kinship's rows and their weights; batches of columns for its decomposition; and the other columns."""

    rows: Rows
    weight: Array
    spectral: list[list[int]]
    cholesky: list[int]
    column_seconds: Array
    seconds: float
    memory: int


def plan_dense(problem: Problem, columns: Sequence[Column], outlines: Sequence[Outline]) -> DensePlan:
    design = problem.design
    used = np.any([column.training for column in columns], axis=0) & (design.sample < design.n_genotyped)
    rows = design.genotyped_rows(used)
    n = len(rows)
    decomposable = np.count_nonzero(used) == n <= MOST_ROWS
    direct = np.array([costs.cholesky_seconds(own.samples, own.levels, own.records) for own in outlines])
    shared = np.array(
        [
            costs.spectral_seconds(n, n - own.samples + own.levels)
            if decomposable and own.one_ratio and own.records == own.samples
            else np.inf
            for own in outlines
        ]
    )
    on_spectrum = shared < direct
    if np.sum(direct[on_spectrum] - shared[on_spectrum]) < costs.decomposition_seconds(n):
        on_spectrum[:] = False
    seconds = np.where(on_spectrum, shared, direct)
    chosen, levels = np.flatnonzero(on_spectrum), max(own.levels for own in outlines)
    size = max(int(_SECONDS_A_TASK / seconds[chosen].max(initial=1e-3)), len(chosen) // _ENOUGH_TASKS)
    size = max(1, min(size, LANES, 256 // levels))
    return DensePlan(
        rows,
        relative_weights(design)[used],
        [chosen[batch].tolist() for batch in spans(len(chosen), size)],
        np.flatnonzero(~on_spectrum).tolist(),
        seconds,
        costs.kinship_seconds(n, problem.genotypes.n_markers)
        + on_spectrum.any() * costs.decomposition_seconds(n)
        + seconds.sum(),
        costs.dense_memory(n if len(chosen) else max(own.samples for own in outlines), levels),
    )


@dataclass(frozen=True, eq=False)
class MatrixFreePlan:
    """Batches that share passes over the genotypes, each made of groups of columns with one training set.

    `passes` is how many each batch should need, and `probes` how many a sketch of the reliabilities has.
    """

    batches: list[list[list[int]]]
    passes: list[float]
    probes: int
    sharded: bool
    seconds: float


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


def plan_matrix_free(
    problem: Problem, columns: Sequence[Column], outlines: Sequence[Outline], numbers: int
) -> MatrixFreePlan:
    genotypes, design = problem.genotypes, problem.design
    n = len(design.genotyped_rows(np.any([column.training for column in columns], axis=0)))
    records = max(own.records for own in outlines)
    a_pass = costs.pass_seconds(n, genotypes.n_markers, records, genotypes.dosages)
    probes = costs.expected_probes(n, genotypes.n_markers)
    turns = max(1, int(_RELIABILITY_SECONDS / (costs.RELIABILITY_PASSES * a_pass)))
    sketch = min(LANES * turns, affordable_probes(genotypes.n_markers, numbers))

    groups: dict[bytes, list[int]] = {}
    for k, column in enumerate(columns):
        if outlines[k].one_ratio:
            groups.setdefault(np.packbits(column.training).tobytes(), []).append(k)
    batches = _fill_lanes(list(groups.values()), probes) + [
        [[k]] for k, own in enumerate(outlines) if not own.one_ratio
    ]
    passes = [
        (costs.LANCZOS_PASSES if outlines[batch[0][0]].one_ratio else costs.STOCHASTIC_PASSES)
        + costs.PROBE_PASSES * (probes // LANES)
        + costs.RELIABILITY_PASSES * sketch / LANES * sum(columns[k].keep for group in batch for k in group)
        for batch in batches
    ]
    spare = problem.workspace.memory - costs.lanes_memory(n, genotypes.n_markers, records)
    sharded = not fits_in_task(n, genotypes.n_markers, genotypes.dosages, spare)
    return MatrixFreePlan(batches, passes, sketch, sharded, a_pass * sum(passes))
