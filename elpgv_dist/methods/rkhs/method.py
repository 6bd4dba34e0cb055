"""The settings of rkhs, and the steps of a fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.files import fingerprint, remove
from elpgv_dist.genotypes.reading import spans
from elpgv_dist.methods.protocol import Column, Cost, Estimate, Problem, Shape
from elpgv_dist.methods.rkhs.kernel import KernelModel, Rows, band_rows, evenly
from elpgv_dist.methods.rkhs.plan import Plan
from elpgv_dist.methods.rkhs.solvers import Exact, LowRank, Solution, Solver
from elpgv_dist.methods.samples import adjusted_of, check_count, check_setting, union


@dataclass(frozen=True)
class Rkhs:
    """Regression on the mean of the kernels exp(-h d), d being squared genotype distance over its median.

    Parameters
    ----------
    bandwidths
        The values of h.
    landmarks
        The rank of the kernel. By default it is exact up to 8,000 training samples, and has 2,048 landmarks
        above that; or as many as a task's memory allows.
    """

    additive: ClassVar[bool] = False
    bandwidths: tuple[float, ...] = (0.2, 1.0, 5.0)
    landmarks: int | None = None
    name: str = "rkhs"

    def __post_init__(self) -> None:
        valid = len(self.bandwidths) > 0 and all(0 < bandwidth < np.inf for bandwidth in self.bandwidths)
        check_setting(self, "bandwidths", valid, "one or more numbers above 0")
        if self.landmarks is not None:
            check_count(self, "landmarks", 2)

    @classmethod
    def cost(cls, methods: Sequence[Self], shape: Shape) -> Cost:
        each = [Plan.of(shape, method.landmarks).cost() for method in methods]
        return Cost(
            "; ".join(cost.solver for cost in each),
            sum(cost.seconds for cost in each),
            max(cost.task_memory for cost in each),
            sum(cost.driver_memory for cost in each),
            sum(cost.disk for cost in each),
        )

    @classmethod
    def fit(cls, methods: Sequence[Self], problem: Problem, columns: Sequence[Column]) -> list[list[Estimate]]:
        results = []
        for method in methods:
            label = f"Estimates of {method.name}"
            results.append(problem.workspace.remember(label, partial(method._fit, problem, columns)))
            remove(problem.workspace.folder / method._folder_name)
        return results

    @property
    def _folder_name(self) -> str:
        return f"rkhs-{fingerprint(self.name)}"

    def _prepare(self, problem: Problem, rows: Rows, n_columns: int) -> tuple[Exact | LowRank, Plan]:
        """Choose the solver and its landmarks."""
        genotypes, workspace = problem.genotypes, problem.workspace
        sizes = genotypes.n_samples, len(rows), genotypes.n_markers, len(problem.design.sample), n_columns
        plan = Plan.of(Shape(*sizes, genotypes.dosages, workspace.memory), self.landmarks)
        kind = Exact if plan.exact else LowRank
        solver = kind(self.name, genotypes, rows, plan.landmarks, workspace.folder / self._folder_name)
        chosen = rows[evenly(len(rows), plan.landmarks)], evenly(genotypes.n_markers, plan.markers)
        task = partial(solver.write_landmarks, *chosen, self.bandwidths)
        workspace.run(f"Landmarks for {self.name}", [task], files=[solver.folder / "landmarks"])
        return solver, plan

    def _fit(self, problem: Problem, columns: Sequence[Column]) -> list[Estimate]:
        responses = [adjusted_of(column) for column in columns]
        solver, plan = self._prepare(problem, union([response.rows for response in responses]), len(columns))
        solutions = solver.solve(problem.workspace, responses)
        others = np.setdiff1d(union([column.scored for column in columns]), solver.rows, assume_unique=True)
        other_values = _score(solver, problem.workspace, others, solutions)
        landmarks, values, estimates = solver.landmarks(), np.empty(problem.genotypes.n_samples), []
        for column, response, solution, own in zip(columns, responses, solutions, other_values.T, strict=True):
            values[solver.rows], values[others] = solution.values, own
            # The intercept's own equation: the weighted residuals sum to zero.
            offset = float(np.average(response.values - values[response.rows], weights=response.precision))
            details = {
                "solver": "exact" if plan.exact else "low-rank",
                "landmarks": plan.landmarks,
                "markers": plan.markers,
                "median_distance": landmarks.median,
                "kernel_variance": solution.fit.genetic_variance,
                "residual_variance": float(solution.fit.residual_variance),
            }
            model = KernelModel(landmarks, solution.weights, offset) if column.keep else None
            estimates.append(Estimate(values[column.scored] + offset, model, details=details))
        return estimates


def _score(solver: Solver, workspace: Workspace, rows: Rows, solutions: Sequence[Solution]) -> NDArray[np.float64]:
    """(rows, columns), for samples that no column trains on."""
    weights = np.column_stack([solution.weights for solution in solutions])
    tasks = [partial(solver.score, rows[band], weights) for band in spans(len(rows), band_rows(len(weights)))]
    return np.vstack([np.empty((0, len(solutions))), *workspace.run(f"Scoring with {solver.name}", tasks)])
