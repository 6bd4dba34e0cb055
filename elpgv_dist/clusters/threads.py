"""The runner for one process: Dask's local scheduler on threads, with no socket."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic

from elpgv_dist.clusters.machine import default_workers, one_library_thread, planning_memory, task_memory, total_memory
from elpgv_dist.clusters.progress import POLL_SECONDS, Cancelled, TaskProgress, listening
from elpgv_dist.clusters.runner import T, WorkerLost

OWNER = "this process"
GRACE_SECONDS = 3.0


def _share(memory: int, workers: int) -> int:
    return task_memory(memory, max(workers, default_workers(None, memory)))


class ThreadRunner:
    """Runs tasks on threads of this process.

    Parameters
    ----------
    workers
        The cores to use in all: a thread rests while the caller handles its result.
    memory
        The bytes that one task may use; by default, one core's share of the machine. Plans follow the memory, so
        that share does not grow when fewer workers are asked for.
    """

    def __init__(self, workers: int = 1, memory: int | None = None) -> None:
        self.cores = workers
        self.most_memory = memory or _share(total_memory(), workers)
        self.memory = memory or min(_share(planning_memory(), workers), self.most_memory)

    def run(
        self, label: str, tasks: Sequence[Callable[[], T]], costs: Sequence[float] | None = None
    ) -> Iterator[tuple[int, T]]:
        """Yield each task's position and result as it finishes, and show progress in shares of `costs`."""
        batch = _Batch(tasks)
        scheduler = threading.Thread(target=batch.compute, args=(self.cores,), daemon=True)
        with TaskProgress(label, len(tasks), costs) as progress, one_library_thread():
            scheduler.start()
            try:
                for _ in range(len(tasks)):
                    position, result, handled = batch.next_result(progress.update)
                    try:
                        progress.update(position, 1.0)
                        yield position, result
                        del result
                    except BaseException:
                        batch.cancelled.set()
                        raise
                    finally:
                        handled.set()
            finally:
                batch.cancelled.set()
                scheduler.join(GRACE_SECONDS)

    def owners(self) -> dict[str, int]:
        """This process, with all its threads."""
        return {OWNER: self.cores}

    def step(self, calls: Mapping[str, Callable[[], T]]) -> dict[str, T]:
        """Run the one owner's call in the caller's thread."""
        if calls.keys() - {OWNER}:
            raise WorkerLost(f"the only owner is {OWNER!r}")
        with one_library_thread():
            return {owner: call() for owner, call in calls.items()}


class _Batch(Generic[T]):
    """One call of `run`. Results leave through a queue, so that Dask holds none of them."""

    def __init__(self, tasks: Sequence[Callable[[], T]]) -> None:
        self.cancelled = threading.Event()
        self._tasks = tasks
        self._positions = iter(range(len(tasks)))
        self._fractions: dict[int, float] = {}
        self._finished: SimpleQueue[tuple[int, T, threading.Event] | BaseException] = SimpleQueue()

    def compute(self, workers: int) -> None:
        """Run all the tasks. Each Dask task takes the next call, so that they start in the caller's order."""
        try:
            from dask.local import get_async

            graph = {("task", number): (self._run_next,) for number in range(len(self._tasks))}
            # With no callbacks: those of a user's Dask progress bar are not for these tasks.
            get_async(_submit, workers, graph, list(graph), callbacks=(), chunksize=1)
        except BaseException as error:
            self._finished.put(error)

    def next_result(self, show: Callable[[int, float], None]) -> tuple[int, T, threading.Event]:
        """Wait for a task to finish, passing on what the running ones report."""
        while True:
            try:
                outcome = self._finished.get(timeout=POLL_SECONDS)
            except Empty:
                for position, fraction in self._fractions.copy().items():
                    show(position, fraction)
                continue
            if isinstance(outcome, BaseException):
                raise outcome
            return outcome

    def _run_next(self) -> None:
        if self.cancelled.is_set():
            return
        position, handled = next(self._positions), threading.Event()
        try:
            with listening(partial(self._note, position)), one_library_thread():
                self._note(position, 0.0)
                self._finished.put((position, self._tasks[position](), handled))
        except BaseException as error:
            self._finished.put(error)
            self.cancelled.set()
        self._fractions.pop(position, None)
        while not (self.cancelled.is_set() or handled.wait(POLL_SECONDS)):
            pass

    def _note(self, position: int, fraction: float) -> None:
        if self.cancelled.is_set():
            raise Cancelled
        self._fractions[position] = fraction


def _submit(call: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """Run a call on a daemon thread. A pool's threads would hold up the exit after Ctrl-C until their calls ended."""
    future: Future[Any] = Future()
    threading.Thread(target=lambda: future.set_result(call(*arguments)), daemon=True).start()
    return future
