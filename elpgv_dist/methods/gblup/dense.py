"""The dense solvers as tasks. The kinship and its eigenvectors pass between them through the work folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from elpgv_dist.cluster.progress import report
from elpgv_dist.engine.kinship import cross_product, lower_tiles, tile_costs, tile_edge
from elpgv_dist.engine.workspace import Workspace, load_checkpoint, save_checkpoint
from elpgv_dist.files import remove
from elpgv_dist.methods.gblup import spectral
from elpgv_dist.methods.gblup.cholesky import CholeskyModel
from elpgv_dist.methods.gblup.equations import Array, Rows
from elpgv_dist.methods.gblup.reliability import Reliability, from_precision
from elpgv_dist.methods.gblup.reml import Variances, climb, summarise
from elpgv_dist.methods.gblup.solution import GblupEstimate, Setting, Solution, finish
from elpgv_dist.methods.gblup.training import Training, trainings_of
from elpgv_dist.methods.protocol import Column

if TYPE_CHECKING:
    from elpgv_dist.engine.kinship_store import StoredKinship
    from elpgv_dist.methods.gblup.plan import DensePlan


@dataclass(frozen=True, eq=False)
class _Kinship:
    """K for some rows: a stored kinship, or tiles in the work folder."""

    setting: Setting
    rows: Rows
    stored: StoredKinship | None

    @property
    def folder(self) -> Path:
        return self.setting.folder / "matrices"

    @property
    def tiles(self) -> list[tuple[slice, slice]]:
        return lower_tiles(len(self.rows), tile_edge(len(self.rows)))

    def write(self, workspace: Workspace, plan: DensePlan) -> None:
        """Save the tiles, and the spectrum if the plan has a use for it."""
        if self.stored is None:
            numbers = range(len(self.tiles))
            tasks = [partial(self.write_tile, number) for number in numbers]
            workspace.run("Kinship", tasks, tile_costs(self.tiles), [self._tile_file(number) for number in numbers])
        if plan.spectral:
            decompose = partial(self.write_spectrum, plan.weight)
            workspace.run("Decomposing the kinship", [decompose], files=[self.folder / "spectrum"])

    def _tile_file(self, number: int) -> Path:
        return self.folder / f"tile-{number}"

    def write_tile(self, number: int) -> None:
        band, other = self.tiles[number]
        tile = cross_product(self.setting.genotypes, self.rows[band], None if band == other else self.rows[other])
        save_checkpoint(self._tile_file(number), tile / np.float32(self.setting.scale))

    def load(self, rows: Rows) -> Array:
        if self.stored is not None:
            kinship = self.stored.load(rows)
            kinship *= self.stored.scale / self.setting.scale
            return kinship
        kinship, wanted = np.empty((len(rows), len(rows)), np.float32), np.isin(self.rows, rows)
        before = np.concatenate([[0], np.cumsum(wanted)])
        for number, (band, other) in enumerate(self.tiles):
            tile = load_checkpoint(self._tile_file(number))[wanted[band]].compress(wanted[other], axis=1)
            down, across = (slice(before[part.start], before[part.stop]) for part in (band, other))
            kinship[down, across], kinship[across, down] = tile, tile.T
        return kinship

    def write_spectrum(self, weight: Array) -> None:
        save_checkpoint(self.folder / "spectrum", spectral.Spectrum.of(self.load(self.rows), weight))


def fit_dense(
    setting: Setting, workspace: Workspace, plan: DensePlan, columns: Sequence[Column], stored: StoredKinship | None
) -> dict[int, GblupEstimate]:
    """Fit the columns as planned, and return their estimates by position."""
    kinship = _Kinship(setting, plan.rows, stored)
    tasks = [partial(_fit_by_cholesky, kinship, columns[k]) for k in plan.cholesky]
    tasks += [partial(_fit_on_spectrum, kinship, [columns[k] for k in batch]) for batch in plan.spectral]
    batches = [[k] for k in plan.cholesky] + plan.spectral
    if not workspace.finished("GBLUP", len(tasks)):
        kinship.write(workspace, plan)
    results = workspace.run("GBLUP", tasks, [plan.column_seconds[batch].sum() for batch in batches])
    remove(kinship.folder)
    return {k: own for batch, done in zip(batches, results, strict=True) for k, own in zip(batch, done, strict=True)}


def _marker_effects(setting: Setting, duals: Array, rows: Rows) -> Array:
    return setting.genotypes.project(duals / setting.scale, rows)


def _reliability(
    setting: Setting, column: Column, training: Training, ratio: float, precision: Callable[[Array], Array]
) -> Reliability | None:
    if not column.keep:
        return None
    if not ratio:
        return Reliability.exact(np.zeros((setting.genotypes.n_markers, 1)))
    factor = ratio / setting.scale
    return from_precision(setting.genotypes, training.rows, lambda values: factor * precision(values), setting.numbers)


def _fit_on_spectrum(kinship: _Kinship, columns: Sequence[Column]) -> list[GblupEstimate]:
    setting, spectrum = kinship.setting, load_checkpoint(kinship.folder / "spectrum")
    trainings = trainings_of(setting.design, columns)
    cases = [
        spectral.Case(np.searchsorted(kinship.rows, own.rows), own.fixed.matrix.toarray(), own.contrasts(column))
        for own, column in zip(trainings, columns, strict=True)
    ]
    fits, duals = spectral.solve(spectrum, cases)
    effects, solutions = _marker_effects(setting, duals, kinship.rows), []
    for k, (column, training, fit) in enumerate(zip(columns, trainings, fits, strict=True)):
        report(k / len(columns))
        precision = spectral.sample_precision(spectrum, cases[k], fit.ratios[0])
        reliability = _reliability(setting, column, training, fit.ratios[0], precision)
        solutions.append(Solution(column, training, fit, effects[:, k], reliability))
    return finish(setting.genotypes, solutions, "dense")


def _fit_by_cholesky(kinship: _Kinship, column: Column) -> list[GblupEstimate]:
    setting = kinship.setting
    training = Training(setting.design, column.training)
    y = training.contrasts(column)
    model = CholeskyModel(training, kinship.load(training.rows), y)
    fit = Variances.nil(len(training.terms))
    dual: Array = np.zeros((len(training.rows), 1))
    if y.any():
        single = spectral.working_type(len(training.rows)) is np.float32
        ratios, products, converged = climb(model, training, y, None, 3e-4 if single else 1e-5)
        fit = replace(summarise(ratios, products, training.freedom), converged=converged)
        dual = ratios[0] * (training.samples.T @ model.project(y[:, None]))
    reliability = _reliability(setting, column, training, fit.ratios[0], model.sample_precision)
    effects = _marker_effects(setting, dual, training.rows)[:, 0]
    return finish(setting.genotypes, [Solution(column, training, fit, effects, reliability)], "dense")
