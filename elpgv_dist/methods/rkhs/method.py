"""The settings of rkhs, the size of its kernel, and the steps of a fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np

from elpgv_dist.arrays import Indices, Values, evenly, union
from elpgv_dist.columns import Column, Cost, Outline, Shape, training_rows
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.workspace import save_checkpoint
from elpgv_dist.errors import check_count
from elpgv_dist.genotypes.source import spans
from elpgv_dist.methods.protocol import Estimate, Method, Problem
from elpgv_dist.methods.rkhs.kernel import STEP_MARKERS, KernelModel, Landmarks, band_rows
from elpgv_dist.methods.rkhs.solvers import LowRank, fit_exact
from elpgv_dist.methods.samples import adjusted_of, check_setting
from elpgv_dist.mixed.covariances import CrossProducts
from elpgv_dist.mixed.model import GENETIC
from elpgv_dist.mixed.plan import DensePlan, kinship_seconds, plan_dense
from elpgv_dist.runtime.files import load_checkpoint, remove
from elpgv_dist.runtime.fingerprints import fingerprint

_MOST_EXACT = 8000
_LANDMARKS = (2048, 1536, 1024, 768, 512, 256, 128, 64)
_MOST_STORED_BYTES = 2**27
# Evenly spaced markers stand in for all where the landmarks would take too much memory, or the products too long.
_FEWEST_MARKERS = 2048
_ALWAYS_AFFORDABLE_MARKERS = 32768
_MOST_CALLS = 3 * 10**9
_SECONDS_A_PRODUCT = 2.3e-11


@dataclass(frozen=True)
class KernelPlan:
    """The kernel is `exact` if every training sample is a landmark, and else of low rank."""

    shape: Shape
    landmarks: int

    @classmethod
    def of(cls, shape: Shape, landmarks: int | None) -> Self:
        """The given number of landmarks, or the most that suit the size and the memory."""
        samples = shape.training_samples
        if landmarks is not None:
            return cls(shape, min(landmarks, samples))
        counts = [samples] * (samples <= _MOST_EXACT) + [count for count in _LANDMARKS if count < samples]
        plans = [cls(shape, count) for count in counts]
        return next((plan for plan in plans if plan.task_memory <= shape.memory), plans[-1])

    @property
    def exact(self) -> bool:
        return self.landmarks == self.shape.training_samples

    @property
    def _bytes_a_marker(self) -> float:
        return self.landmarks * (2 if self.shape.dosages else 0.25) + 24

    @property
    def markers(self) -> int:
        stored = int(min(_MOST_STORED_BYTES, self.shape.memory / 4) / self._bytes_a_marker)
        multiplied = max(_MOST_CALLS // self.shape.training_samples, _ALWAYS_AFFORDABLE_MARKERS)
        return min(self.shape.markers, max(min(stored, multiplied), _FEWEST_MARKERS))

    @cached_property
    def dense(self) -> DensePlan:
        """The exact kernel's tasks. Columns whose phenotypes are all equally precise can share a decomposition."""
        outlines = [Outline(own.samples, own.samples) for own in self.shape.outlines]
        return plan_dense(self.landmarks, self.markers, outlines, [own.equal_precision for own in self.shape.outlines])

    @property
    def _stored_bytes(self) -> int:
        return int(self.markers * self._bytes_a_marker)

    @property
    def task_memory(self) -> int:
        count, samples = self.landmarks, self.shape.training_samples
        band = min(band_rows(count), self.shape.samples)
        products = self._stored_bytes + 16 * band * count + 12 * min(STEP_MARKERS, self.markers) * (band + count)
        if self.exact:
            return max(products, self.dense.cost.task_memory + 4 * count**2)
        fitting = 44 * count**2 + 20 * min(4096, samples) * count + 80 * samples
        return max(products + 4 * count**2, fitting, self._stored_bytes + 28 * count**2)

    def cost(self) -> Cost:
        shape, count, samples = self.shape, self.landmarks, self.shape.training_samples
        compared = shape.samples - (samples if self.exact else 0)
        seconds = compared * self.markers * (count * _SECONDS_A_PRODUCT + 1e-9)
        if self.exact:
            seconds += kinship_seconds(count, self.markers) + self.dense.cost.seconds
        else:
            seconds += (shape.columns + 1) * (samples * count**2 * _SECONDS_A_PRODUCT + 1.5e-10 * count**3)
        solver = "exact kernel" if self.exact else f"low-rank kernel, {count:,} landmarks"
        solver += f", {self.markers:,} markers" if self.markers < shape.markers else ""
        driver = self._stored_bytes + 16 * shape.columns * shape.samples
        return Cost(solver, seconds, self.task_memory, driver, 2 * self._stored_bytes + 4 * count * (samples + count))


@dataclass(frozen=True)
class Rkhs(Method):
    """Regression on the mean of the kernels exp(-h d), d being squared genotype distance over its median.

    Parameters
    ----------
    bandwidths
        The values of h.
    landmarks
        The rank of the kernel. By default it is exact up to 8,000 training samples, and has 2,048 landmarks
        above that; or as many as a task's memory allows.
    """

    bandwidths: tuple[float, ...] = (0.2, 1.0, 5.0)
    landmarks: int | None = None
    name: str = "rkhs"

    def __post_init__(self) -> None:
        valid = len(self.bandwidths) > 0 and all(0 < bandwidth < np.inf for bandwidth in self.bandwidths)
        check_setting(self, "bandwidths", valid, "one or more numbers above 0")
        if self.landmarks is not None:
            check_count(f"{self.name}: landmarks", self.landmarks, 2)

    @classmethod
    def cost(cls, methods: Sequence[Self], shape: Shape) -> Cost:
        each = [KernelPlan.of(shape, method.landmarks).cost() for method in methods]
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
            own = replace(problem, workspace=problem.workspace.within(f"rkhs-{fingerprint(method.name)}"))
            results.append(
                problem.workspace.remember(f"Estimates of {method.name}", partial(method._fit, own, columns))
            )
            remove(own.workspace.folder)
        return results

    def _fit(self, problem: Problem, columns: Sequence[Column]) -> list[Estimate]:
        genotypes, workspace, rows = problem.genotypes, problem.workspace, training_rows(columns)
        plan = KernelPlan.of(
            Shape.of(columns, genotypes.n_markers, genotypes.dosages, workspace.memory), self.landmarks
        )
        file, markers = workspace.folder / "landmarks", evenly(genotypes.n_markers, plan.markers)
        write = partial(
            _write_landmarks, file, genotypes, rows[evenly(len(rows), plan.landmarks)], markers, self.bandwidths
        )
        workspace.run(f"Landmarks of {self.name}", [write], files=[file])
        landmarks: Landmarks = load_checkpoint(file)
        if plan.exact:
            some = markers if plan.markers < genotypes.n_markers else None
            products = CrossProducts.compute(genotypes, rows, some, problem.shared)
            products = replace(products, lengths=products.lengths + landmarks.missing_squares)
            fits = fit_exact(self.name, products, landmarks.covariance, columns, plan.dense, workspace)
        else:
            fits = LowRank(genotypes, rows, file, plan.landmarks, workspace.folder).fit(self.name, columns, workspace)
        others = np.setdiff1d(union([column.scored for column in columns]), rows, assume_unique=True)
        weights = np.column_stack([fit.weights for fit in fits])
        tasks = [
            partial(_score, file, genotypes, others[band], weights)
            for band in spans(len(others), band_rows(len(weights)))
        ]
        other_values = np.vstack([np.empty((0, len(fits))), *workspace.run(f"Scoring with {self.name}", tasks)])
        values, estimates = np.empty(genotypes.n_samples), []
        for column, fit, own in zip(columns, fits, other_values.T, strict=True):
            values[rows], values[others], response = fit.values, own, adjusted_of(column)
            # The intercept's own equation: the weighted residuals sum to zero.
            offset = float(np.average(response.values - values[response.rows], weights=response.precision))
            details = {
                "solver": "exact" if plan.exact else "low-rank",
                "landmarks": plan.landmarks,
                "markers": plan.markers,
                "median_distance": landmarks.covariance.median,
                "kernel_variance": fit.variances.variance(GENETIC),
                "residual_variance": fit.variances.residual,
            }
            model = KernelModel(landmarks, fit.weights, offset) if column.keep else None
            estimates.append(Estimate(values[column.scored] + offset, model, details=details))
        return estimates


def _write_landmarks(
    file: Path, genotypes: Packed, rows: Indices, markers: Indices, bandwidths: tuple[float, ...]
) -> None:
    save_checkpoint(file, Landmarks.of(genotypes, rows, markers, bandwidths))


def _score(landmarks: Path, genotypes: Packed, rows: Indices, weights: Values) -> Values:
    """The kernel of samples that no column trains on, times (landmarks, columns) weights."""
    return load_checkpoint(landmarks).kernel(genotypes, rows) @ weights
