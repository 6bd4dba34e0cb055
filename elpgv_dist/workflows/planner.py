"""The plan of a run: each step's solver, memory, disk and time, known before any genotype is read."""

from __future__ import annotations

import math
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from elpgv_dist.cluster.machine import INTERPRETER_BYTES, USABLE_SHARE, available_memory
from elpgv_dist.engine.blocks import packed_bytes
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.source import Source
from elpgv_dist.methods.protocol import Column, Cost, Method, Shape
from elpgv_dist.phenotypes.records import Design
from elpgv_dist.workflows.columns import Layout

_PACKING_SECONDS_A_GENOTYPE = 4e-9
_PACKING_TASK_BYTES = 1 << 27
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


@dataclass(frozen=True)
class Job:
    """The work of a run, ready to be planned for any memory."""

    samples: int
    markers: int
    dosages: bool
    results: int
    batches: list[tuple[Sequence[Method], Shape]]

    @classmethod
    def of(cls, source: Source, design: Design, layout: Layout) -> Job:
        """The job of fitting a layout on all of a source's markers; quality control can only make it smaller."""
        markers = len(source.variants)

        def shape(columns: Sequence[Column]) -> Shape:
            rows = len(design.genotyped_rows(reduce(np.logical_or, (column.training for column in columns))))
            return Shape(design.n_genotyped, rows, markers, len(design.sample), len(columns), source.dosages, 0)

        first = [layout.columns[number] for number in layout.gblup_columns]
        batches: list[tuple[Sequence[Method], Shape]] = [([layout.gblup], shape(first))] if first else []
        batches += [(batch, shape(layout.columns)) for batch in layout.batches]
        # The driver holds each column's training mask and its adjusted phenotypes, and every member's values.
        results = sum(25 * len(each.training) + 8 * len(each.scored) * len(layout.members) for each in layout.columns)
        return cls(design.n_genotyped, markers, source.dosages, results, batches)

    def plan(self, cores: int, memory: int) -> Plan:
        """Ask each method how it would run in this memory."""
        genotypes = self.samples * self.markers
        # Quality control may write a second copy, without the markers that it drops.
        disk = 2 * packed_bytes(self.samples, self.markers, self.dosages)
        reading = min(_PACKING_TASK_BYTES, 8 * genotypes)
        steps = [
            Step("packing and QC", 0, Cost("blockwise", _PACKING_SECONDS_A_GENOTYPE * genotypes, reading, 0, disk))
        ]
        for methods, shape in self.batches:
            cost = type(methods[0]).cost(methods, replace(shape, memory=memory))
            cost = replace(cost, driver_memory=cost.driver_memory + self.results)
            steps.append(Step(", ".join(method.name for method in methods), shape.columns, cost))
        return Plan(self.samples, self.markers, cores, memory, tuple(steps))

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
            memory = _rounded_up(memory * 1.05)
        return memory


def size_text(size: float, space: str = " ") -> str:
    """Bytes in decimal units, rounded up to two digits.

    >>> size_text(1_234_000_000), size_text(0), size_text(999_999, "")
    ('1.3 GB', '0 B', '1MB')
    """
    rounded = _rounded_up(size)
    power = min((len(str(rounded)) - 1) // 3, 4)
    return f"{rounded / 1000**power:g}{space}{('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def _rounded_up(size: float) -> int:
    step = 10 ** max(len(str(int(size))) - 2, 0)
    return math.ceil(size / step) * step


def _time_text(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{math.ceil(seconds)} s"


def check_disk(needed: int, work_dir: Path, option: str) -> None:
    """Refuse a run that needs more bytes than are free in a folder, or held there by an earlier attempt."""
    free = shutil.disk_usage(next(path for path in (work_dir, *work_dir.parents) if path.exists())).free
    if needed > free and needed > free + sum(file.stat().st_size for file in work_dir.rglob("*") if file.is_file()):
        raise InputError(
            f"this run needs {size_text(needed)} of disk in {work_dir}, where {size_text(free)} is free; "
            f"free some space, or put {option} on a larger disk"
        )
