"""The plan of a run: each step's solver, memory, disk and time, known before any genotype is read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from elpgv_dist.clusters.machine import INTERPRETER_BYTES, USABLE_SHARE, available_memory
from elpgv_dist.columns import Column, Cost, Response, Shape
from elpgv_dist.engine.blocks import packed_bytes
from elpgv_dist.errors import InputError
from elpgv_dist.mixed.plan import plan_gblup
from elpgv_dist.pipeline.adjusting import modelled_columns
from elpgv_dist.pipeline.members import by_class
from elpgv_dist.pipeline.options import ModelOptions, Options
from elpgv_dist.pipeline.reading import Inputs
from elpgv_dist.pipeline.splitting import Splits, check_splittable
from elpgv_dist.pipeline.structure import check_components, checks_cost
from elpgv_dist.runtime.files import check_disk, rounded_up, size_text

_PACKING_SECONDS_A_GENOTYPE = 4e-9
_PACKING_TASK_BYTES = 1 << 27
# Reading the labels and the records, and writing the results. A cell is one trait's value for one marker or sample.
_MARKER_BYTES, _RECORD_BYTES, _CELL_BYTES = 350, 500, 60
_MARKER_SECONDS, _RECORD_SECONDS, _CELL_SECONDS = 4e-6, 4e-6, 1e-6
_MOST_MEMORY = 1 << 44


@dataclass(frozen=True)
class Step:
    """One stage of a run, and the number of columns that it fits."""

    name: str
    columns: int
    cost: Cost


@dataclass(frozen=True)
class Plan:
    """What a run will do. `memory` is the bytes that each of its `cores` tasks may use."""

    samples: int
    markers: int
    cores: int
    memory: int
    steps: tuple[Step, ...]

    @property
    def task_memory(self) -> int:
        """The bytes of the largest task."""
        return int(max(step.cost.task_memory for step in self.steps))

    @property
    def driver_memory(self) -> int:
        """The most that the driving process holds."""
        return int(max(step.cost.driver_memory for step in self.steps))

    @property
    def disk(self) -> int:
        """The bytes written to the work folder."""
        return int(sum(step.cost.disk for step in self.steps))

    @property
    def seconds(self) -> float:
        """The estimated time, if all cores are kept busy."""
        return sum(step.cost.seconds for step in self.steps) / self.cores

    def to_json(self) -> dict[str, Any]:
        """The plan as plain values."""
        totals = ("task_memory", "driver_memory", "disk", "seconds")
        return asdict(self) | {name: getattr(self, name) for name in totals}

    def __repr__(self) -> str:
        rows = [("step", "columns", "solver", "memory a task", "disk", "time on one core")]
        for step in self.steps:
            sizes = size_text(step.cost.task_memory), size_text(step.cost.disk)
            rows.append((step.name, str(step.columns or ""), step.cost.solver, *sizes, _time_text(step.cost.seconds)))
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(
            [
                f"Plan for {self.samples:,} samples x {self.markers:,} markers, "
                f"on {self.cores} core(s) with {size_text(self.memory)} each",
                *table,
                f"Memory: {size_text(self.task_memory)} a task and {size_text(self.driver_memory)} on the driver. "
                f"Disk: {size_text(self.disk)}. Estimated time: {_time_text(self.seconds)}.",
            ]
        )


@dataclass(frozen=True, eq=False)
class Workload:
    """The columns of a run, of which the mixed model fits those `modelled`, ready to be planned for any memory."""

    inputs: Inputs
    markers: int
    columns: Sequence[Column]
    modelled: Sequence[Column]
    options: ModelOptions

    @classmethod
    def of(cls, inputs: Inputs, markers: int, splits: Splits, options: ModelOptions) -> Workload:
        modelled = [splits.columns[number] for number in modelled_columns(splits, options)]
        return cls(inputs, markers, splits.columns, modelled, options)

    @classmethod
    def unsplit(cls, inputs: Inputs, options: Options) -> Workload:
        """One column a trait, which is the least that a run takes. It shows what can't work before QC has begun."""
        phenotypes, columns, everyone = inputs.phenotypes, [], np.arange(len(inputs.source.samples))
        for trait in phenotypes.traits:
            response = Response.of(phenotypes.design, trait.values, check_splittable(inputs, trait, options))
            columns.append(Column(trait.name, inputs.families[trait.name], response, everyone, 0, not options.splits))
        spared = options.splits and all(member.fits_records for member in options.model.members())
        return cls(inputs, len(inputs.source.variants), columns, [] if spared else columns, options.model)

    def plan(self, cores: int, memory: int) -> Plan:
        """Ask the mixed model's planner and each class of members how they will run in this memory."""
        source, members = self.inputs.source, self.options.members()
        samples, calls = len(source.samples), len(source.samples) * len(source.variants)
        # Quality control may write a second copy, without the markers that it drops.
        disk = 2 * packed_bytes(samples, len(source.variants), source.dosages)
        check_components(self.options.pcs, samples, self.markers)
        checks = checks_cost(samples, self.markers, source.dosages, self.options.pcs, memory)
        seconds, packing = _PACKING_SECONDS_A_GENOTYPE * calls + checks.seconds, min(_PACKING_TASK_BYTES, 8 * calls)
        first = Cost(checks.solver, seconds, max(packing, checks.task_memory), checks.driver_memory, disk + checks.disk)
        steps = [Step("packing and QC", 0, first)]
        if self.modelled:
            shape = Shape.of(self.modelled, self.markers, source.dosages, memory)
            steps.append(Step("gblup", shape.columns, plan_gblup(shape, self.options.solver_options()).cost))
        shape = Shape.of(self.columns, self.markers, source.dosages, memory)
        for batch in by_class(members):
            if cost := type(batch[0]).cost(batch, shape):
                steps.append(Step(", ".join(member.name for member in batch), shape.columns, cost))
        # The driver holds each column's records and its adjusted phenotypes, and every member's values.
        held = sum(9 * shape.records + 24 * samples + 8 * len(each.scored) * len(members) for each in self.columns)
        traits, kept = len(self.inputs.families), sum(shape.kept)
        rows = kept * (samples + self.markers) + sum(len(each.scored) for each in self.columns if not each.keep)
        cells, labels = rows * (2 + len(members)) + traits * shape.records, len(source.variants) + samples
        seconds = _MARKER_SECONDS * labels + _RECORD_SECONDS * shape.records + _CELL_SECONDS * cells
        steps.append(Step("tables", 0, Cost("", seconds, 0)))
        # The allocator keeps about as much as packing took.
        held += _MARKER_BYTES * labels + _RECORD_BYTES * shape.records + _CELL_BYTES * cells + packing
        steps = [replace(step, cost=replace(step.cost, driver_memory=step.cost.driver_memory + held)) for step in steps]
        return Plan(samples, self.markers, cores, memory, tuple(steps))

    def feasible_plan(self, cores: int, memory: int, work_dir: Path) -> Plan:
        """The plan, or an `InputError` that says what would be enough."""
        plan = self.plan(cores, memory)
        if plan.task_memory > memory:
            largest = max(plan.steps, key=lambda step: step.cost.task_memory)
            enough = self._enough_memory(max(memory, 1 << 20))
            raise InputError(
                f"{largest.name} can't run in {size_text(memory)} a task; --memory {size_text(enough, '')} would do, "
                f"or {size_text((enough + INTERPRETER_BYTES) / USABLE_SHARE, '')} for each core of a --cluster"
            )
        if plan.driver_memory > available_memory():
            raise InputError(
                f"this run needs {size_text(plan.driver_memory)} of memory where it is started, and this machine has "
                f"{size_text(available_memory())} available; end other programs, use a larger machine, "
                "or fit fewer traits, splits or methods at a time"
            )
        check_disk(plan.disk, work_dir, "--work-dir")
        return plan

    def _enough_memory(self, memory: int) -> int:
        """Methods take more when they are offered more, so this is searched for, among sizes that print exactly."""
        while memory < _MOST_MEMORY and self.plan(1, memory).task_memory > memory:
            memory = rounded_up(memory * 1.05)
        return memory


def _time_text(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{math.ceil(seconds)} s"
