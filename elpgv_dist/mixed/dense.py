"""The dense solver as tasks, for any covariances among the samples."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from elpgv_dist.arrays import Floats, Indices, Values
from elpgv_dist.columns import Column, training_records
from elpgv_dist.engine.workspace import Workspace, save_checkpoint
from elpgv_dist.mixed import cholesky, spectral
from elpgv_dist.mixed.model import GENETIC, MixedModel
from elpgv_dist.mixed.plan import DensePlan
from elpgv_dist.mixed.reml import DenseFit
from elpgv_dist.runtime.files import load_checkpoint, remove

T = TypeVar("T")

Kernels = Mapping[str, Callable[[Indices], Floats]]
"""By the name of each genetic term, what gives its covariances among some rows."""


def fit_dense(
    label: str,
    kernels: Kernels,
    columns: Sequence[Column],
    plan: DensePlan,
    finish: Callable[[Sequence[Column], Sequence[DenseFit]], Sequence[T]],
    workspace: Workspace,
) -> list[T]:
    """Fit the columns as planned. Each task ends by giving its columns and fits to `finish`, whose results return."""
    ways: dict[str, Callable[..., list[DenseFit]]] = {"spectral": _on_own_spectrum, "cholesky": _by_cholesky}
    file = workspace.folder / "spectrum"
    if sharing := [columns[task.columns[0]] for task in plan.tasks if task.way == "shared"]:
        design = sharing[0].response.design
        records = training_records(columns) & design.genotyped
        rows, weight = design.genotyped_rows(records), design.weight[records] / design.weight.mean()
        ways["shared"] = partial(_on_shared_spectrum, file, rows)
        if not workspace.finished(label, len(plan.tasks)):
            write = partial(_write_spectrum, file, kernels, rows, weight)
            workspace.run(f"Decomposing the kernel of {label}", [write], files=[file])
    tasks = [partial(_task, ways[task.way], kernels, [columns[k] for k in task.columns], finish) for task in plan.tasks]
    results = workspace.run(label, tasks, [task.seconds for task in plan.tasks])
    remove(file)
    found = {
        k: own
        for task, done in zip(plan.tasks, results, strict=True)
        for k, own in zip(task.columns, done, strict=True)
    }
    return [found[k] for k in range(len(columns))]


def _write_spectrum(file: Path, kernels: Kernels, rows: Indices, weight: Values) -> None:
    save_checkpoint(file, spectral.Spectrum.of(kernels[GENETIC](rows), weight))


def _task(way: Callable[..., list[DenseFit]], kernels: Kernels, columns: list[Column], finish: Callable[..., T]) -> T:
    models = [MixedModel(column.response, list(kernels)) for column in columns]
    responses = [model.contrasts(column.response) for model, column in zip(models, columns, strict=True)]
    return finish(columns, way(kernels, models, responses))


def _on_shared_spectrum(
    file: Path, rows: Indices, _: Kernels, models: list[MixedModel], ys: list[Values]
) -> list[DenseFit]:
    return spectral.solve(load_checkpoint(file), rows, models, ys)


def _on_own_spectrum(kernels: Kernels, models: list[MixedModel], ys: list[Values]) -> list[DenseFit]:
    (model,) = models
    return spectral.solve(spectral.Spectrum.of(kernels[GENETIC](model.rows), model.weight), model.rows, models, ys)


def _by_cholesky(kernels: Kernels, models: list[MixedModel], ys: list[Values]) -> list[DenseFit]:
    ((model,), (y,)) = models, ys
    return [cholesky.solve(model, {name: kernel(model.rows) for name, kernel in kernels.items()}, y)]


def dual_matrix(fits: Sequence[DenseFit], rows: Indices) -> Values:
    """(rows, fits): the genetic term's dual coefficients, and zero where a fit has no record."""
    duals = np.zeros((len(rows), len(fits)))
    for k, fit in enumerate(fits):
        duals[np.searchsorted(rows, fit.model.rows), k] = fit.variances.ratios[GENETIC] * fit.projected
    return duals
