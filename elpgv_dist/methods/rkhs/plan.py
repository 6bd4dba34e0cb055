"""How many landmarks and markers the kernel has, and what it costs. All follows from the shape and the memory."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from elpgv_dist.columns import Cost, Outline, Shape
from elpgv_dist.methods.rkhs.kernel import STEP_MARKERS, band_rows
from elpgv_dist.mixed.plan import DensePlan, kinship_seconds, plan_dense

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
