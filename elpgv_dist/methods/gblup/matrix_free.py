"""The matrix-free solvers as tasks or, when the genotypes are too large for one, on shards across the workers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

import numpy as np

from elpgv_dist.cluster.progress import Progress, report
from elpgv_dist.engine.shards import Shards, discard_shards
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.files import private_folder, remove
from elpgv_dist.methods.gblup import lanczos, stochastic
from elpgv_dist.methods.gblup.equations import Rows
from elpgv_dist.methods.gblup.plan import MatrixFreePlan
from elpgv_dist.methods.gblup.products import Products
from elpgv_dist.methods.gblup.solution import GblupEstimate, Setting, Solution, finish
from elpgv_dist.methods.gblup.training import Absorbed, Training
from elpgv_dist.methods.protocol import Column

Groups = Sequence[Sequence[Column]]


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
    setting: Setting, workspace: Workspace, plan: MatrixFreePlan, columns: Sequence[Column]
) -> dict[int, GblupEstimate]:
    """Fit the columns as planned, and return their estimates by position."""
    private_folder(setting.folder)
    batches = [[[columns[k] for k in group] for group in batch] for batch in plan.batches]
    if plan.sharded:
        results = []
        for number, (groups, following) in enumerate(zip_longest(batches, batches[1:])):
            fit = partial(_on_shards, setting, workspace, plan, number, groups)
            results.append(workspace.remember(f"GBLUP {number}", fit))
            # Shards copy their rows of the genotypes, and the plan has disk for one such copy.
            if following is None or not np.array_equal(_rows(setting, groups), _rows(setting, following)):
                discard_shards(workspace)
        remove(setting.folder / "journal")
    else:
        pairs = zip(batches, plan.passes, strict=True)
        tasks = [partial(_in_task, setting, groups, passes, plan.probes) for groups, passes in pairs]
        results = workspace.run("GBLUP", tasks, plan.passes)
    positions = (k for batch in plan.batches for group in batch for k in group)
    return dict(zip(positions, (own for done in results for own in done), strict=True))


def _rows(setting: Setting, groups: Groups) -> Rows:
    return setting.design.genotyped_rows(np.any([group[0].training for group in groups], axis=0))


def _in_task(setting: Setting, groups: Groups, passes: float, probes: int) -> list[GblupEstimate]:
    rows = _rows(setting, groups)
    solutions = _solve(
        setting, Products(setting.genotypes.load(rows), rows, setting.scale, _Passes(passes)), groups, probes
    )
    return finish(setting.genotypes, solutions, "matrix-free")


def _on_shards(
    setting: Setting, workspace: Workspace, plan: MatrixFreePlan, number: int, groups: Groups
) -> list[GblupEstimate]:
    rows, journal = _rows(setting, groups), setting.folder / "journal"
    remove(journal / str(number - 1))
    label = "GBLUP" if len(plan.batches) == 1 else f"GBLUP, batch {number + 1} of {len(plan.batches)}"
    with Shards(setting.genotypes, rows, workspace) as shards, Progress(label, 1) as progress:
        passes = _Passes(plan.passes[number], progress)
        solutions = _solve(
            setting, Products(shards, rows, setting.scale, passes, journal / str(number)), groups, plan.probes
        )
        progress.advance(1 - passes.done)
    return finish(setting.genotypes, solutions, "matrix-free", workspace.runner)


def _solve(setting: Setting, products: Products, groups: Groups, probes: int) -> list[Solution]:
    trainings = [Training(setting.design, group[0].training) for group in groups]
    pairs = [(training, column) for training, group in zip(trainings, groups, strict=True) for column in group]
    if trainings[0].terms:
        fits = [stochastic.solve(products, training, training.contrasts(column)) for training, column in pairs]
    else:
        values = [
            np.column_stack([own.contrasts(column) for column in group])
            for own, group in zip(trainings, groups, strict=True)
        ]
        fits = lanczos.solve(products, [Absorbed(own, np.zeros(1)) for own in trainings], values, setting.folder)
    solutions = []
    for (training, column), (fit, effects) in zip(pairs, fits, strict=True):
        model = products.reliability(Absorbed(training, fit.ratios), fit.ratios[0], probes) if column.keep else None
        solutions.append(Solution(column, training, fit, effects, model))
    return solutions
