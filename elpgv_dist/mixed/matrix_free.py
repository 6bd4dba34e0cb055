"""The matrix-free solvers as tasks or, when the genotypes are too large for one, on shards across the workers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.clusters.progress import Progress, report
from elpgv_dist.columns import Column, training_rows
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.shards import Shards, discard_shards
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.mixed import lanczos, stochastic
from elpgv_dist.mixed.model import GENETIC, Absorbed, MixedModel
from elpgv_dist.mixed.plan import MatrixFreePlan
from elpgv_dist.mixed.products import Products
from elpgv_dist.mixed.reliability import Reliability
from elpgv_dist.mixed.reml import Variances
from elpgv_dist.runtime.files import private_folder, remove

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class MarkerFit:
    """One column as a solver leaves it. The reliability model comes with `Column.keep`."""

    model: MixedModel
    variances: Variances
    marker_effects: Array
    reliability: Reliability | None


class _Passes:
    """Turns passes over the genotypes into progress, which slows down rather than end if more are needed."""

    def __init__(self, expected: float, progress: Progress | None = None) -> None:
        self._expected, self._progress, self.done = expected, progress, 0.0

    def __call__(self, passes: int) -> None:
        amount = min(1, 5 * (1 - self.done)) * min(passes / self._expected, 0.1)
        self.done += amount
        if self._progress is None:
            report(self.done)
        else:
            self._progress.advance(amount)


def fit_matrix_free(
    genotypes: Packed,
    scale: float,
    columns: Sequence[Column],
    plan: MatrixFreePlan,
    finish: Callable[..., list[T]],
    workspace: Workspace,
) -> list[T]:
    """Fit the columns as planned, for K = ZZ' / `scale`. `finish` is given each batch's columns, fits and runner."""
    folder = private_folder(workspace.folder)
    batches = [
        _LaneBatch(
            genotypes, scale, [[columns[k] for k in group] for group in groups], passes, plan.probes, folder, finish
        )
        for groups, passes in zip(plan.batches, plan.passes, strict=True)
    ]
    if plan.sharded:
        results = []
        for number, (batch, following) in enumerate(zip_longest(batches, batches[1:]), 1):
            label = "GBLUP" if len(batches) == 1 else f"GBLUP, batch {number} of {len(batches)}"
            journal = folder / f"journal-{number}"
            results.append(workspace.remember(label, partial(batch.on_shards, workspace, label, journal)))
            remove(journal)
            # Shards copy their rows of the genotypes, and the plan has disk for one such copy.
            if following is None or not np.array_equal(training_rows(batch.columns), training_rows(following.columns)):
                discard_shards(workspace)
    else:
        results = workspace.run("GBLUP", [batch.in_task for batch in batches], plan.passes)
    positions = [k for groups in plan.batches for group in groups for k in group]
    found = [own for done in results for own in done]
    return [found[place] for place in np.argsort(positions)]


@dataclass(frozen=True, eq=False)
class _LaneBatch(Generic[T]):
    """Columns that share passes over the genotypes, in `groups` with one training set each."""

    genotypes: Packed
    scale: float
    groups: list[list[Column]]
    passes: float
    probes: int
    folder: Path
    finish: Callable[..., list[T]]

    @property
    def columns(self) -> list[Column]:
        return [column for group in self.groups for column in group]

    def in_task(self) -> list[T]:
        rows = training_rows(self.columns)
        fits = self._solve(Products(self.genotypes.load(rows), rows, self.scale, _Passes(self.passes)))
        return self.finish(self.columns, fits)

    def on_shards(self, workspace: Workspace, label: str, journal: Path) -> list[T]:
        rows = training_rows(self.columns)
        with Shards(self.genotypes, rows, workspace) as shards, Progress(label, 1) as progress:
            passes = _Passes(self.passes, progress)
            fits = self._solve(Products(shards, rows, self.scale, passes, journal))
            progress.advance(1 - passes.done)
        return self.finish(self.columns, fits, workspace.runner)

    def _solve(self, products: Products) -> list[MarkerFit]:
        models = [MixedModel(group[0].response) for group in self.groups]
        values = [
            np.column_stack([model.contrasts(column.response) for column in group])
            for model, group in zip(models, self.groups, strict=True)
        ]
        if models[0].independent:
            solved = [stochastic.solve(products, models[0], values[0][:, 0])]
        else:
            solved = lanczos.solve(products, [Absorbed(model, {}) for model in models], values, self.folder)
        pairs = [(model, column) for model, group in zip(models, self.groups, strict=True) for column in group]
        fits = []
        for (model, column), (variances, effects) in zip(pairs, solved, strict=True):
            reliability, ratios = None, variances.ratios
            if column.keep:
                reliability = products.reliability(Absorbed(model, ratios), ratios[GENETIC], self.probes)
            fits.append(MarkerFit(model, variances, effects, reliability))
        return fits
