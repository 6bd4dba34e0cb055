"""Where a run's tasks go, and where their results are kept so that it can resume."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from elpgv_dist.clusters.progress import report_checkpoint
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.runtime.files import is_intact, load_checkpoint, write_cache
from elpgv_dist.runtime.fingerprints import fingerprint

T = TypeVar("T")


def save_checkpoint(path: Path, value: object) -> None:
    """Write a value whole, for the owner alone. In a task this counts as progress, which earns it more attempts."""
    with write_cache(path) as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
    report_checkpoint()


@dataclass(frozen=True)
class Workspace:
    """A runner, a private folder that belongs to one set of inputs and options, and the bytes a task may use."""

    runner: Runner
    folder: Path
    memory: int

    def within(self, name: str) -> Workspace:
        """The same with a folder of its own, whose checkpoints no other step can read by sharing a label."""
        return replace(self, folder=self.folder / name)

    def checkpoint(self, *key: object) -> Path:
        """The file for one checkpoint."""
        return self.folder / "checkpoints" / f"{fingerprint(*key)}.pickle"

    def _checkpoints(self, label: str, n_tasks: int) -> list[Path]:
        return [self.checkpoint(label, n_tasks, position) for position in range(n_tasks)]

    def finished(self, label: str, n_tasks: int) -> bool:
        """Whether `run` has all the results of these tasks."""
        return all(map(is_intact, self._checkpoints(label, n_tasks)))

    def run(
        self,
        label: str,
        tasks: Sequence[Callable[[], T]],
        costs: Sequence[float] | None = None,
        files: Sequence[Path] = (),
    ) -> list[T]:
        """Return the tasks' results in order, running only those that no earlier attempt left whole.

        A label is used once in a run, and its tasks come in the same order on every attempt. Where each task saves
        a checkpoint of its own, for later tasks to read, `files` names them.
        """
        paths = self._checkpoints(label, len(tasks))
        results = {
            position: load_checkpoint(path)
            for position, path in enumerate(paths)
            if is_intact(path) and (not files or is_intact(files[position]))
        }
        if left := [position for position in range(len(tasks)) if position not in results]:
            costs_left = None if costs is None else [costs[position] for position in left]
            for done, result in self.runner.run(label, [tasks[position] for position in left], costs_left):
                save_checkpoint(paths[left[done]], result)
                results[left[done]] = result
        return [results[position] for position in range(len(tasks))]

    def remember(self, label: str, call: Callable[[], T]) -> T:
        """Make one call on the driver, unless an earlier attempt did."""
        path = self.checkpoint(label)
        if is_intact(path):
            return load_checkpoint(path)
        result = call()
        save_checkpoint(path, result)
        return result
