"""The runner for a Dask client's workers."""

from __future__ import annotations

import asyncio
import logging
import pkgutil
import secrets
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Client, Future, KilledWorker
from distributed.protocol.pickle import dumps

from elpgv_dist.clusters import machine, remote
from elpgv_dist.clusters.attempts import Attempts
from elpgv_dist.clusters.progress import POLL_SECONDS, TaskProgress
from elpgv_dist.clusters.runner import T
from elpgv_dist.clusters.steps import Stepper
from elpgv_dist.errors import RunError

logger = logging.getLogger(__name__)

FAILURE = "elpgv-failure"
"""Scheduler metadata: why no more workers will come."""
EXPECTED_CORES = "elpgv-cores"
"""Scheduler metadata: the cores that were asked for, some of which may still be in the queue."""
PLANNED_MEMORY = "elpgv-memory"
"""Scheduler metadata: the bytes to plan for a task, where other programs leave less than the workers' limits."""

REFRESH_SECONDS = 1.0
PATIENCE_SECONDS = 10.0
BACKLOG_BYTES = 128_000_000


@dataclass(frozen=True)
class _Sent:
    position: int
    size: int
    future: Future
    checkpoints_before: int


class ClientRunner:
    """Runs tasks on a Dask client's workers, once there is one. A task is planned for at most `memory` bytes."""

    def __init__(self, client: Client, memory: int | None = None) -> None:
        self._client = client
        self._stepper = Stepper(client)
        self._expected_cores = client.get_metadata(EXPECTED_CORES, 1)
        self._threads: dict[str, int] = {}
        self._refreshed = 0.0
        room = self._room()
        self.most_memory = room if memory is None else min(memory, room)
        self.memory = min(self.most_memory, memory or client.get_metadata(PLANNED_MEMORY, room))
        self._require_package()

    @property
    def cores(self) -> int:
        """The workers' threads, counting those that are still in the queue."""
        return max(self._live_cores(), self._expected_cores)

    def run(
        self, label: str, tasks: Sequence[Callable[[], T]], costs: Sequence[float] | None = None
    ) -> Iterator[tuple[int, T]]:
        """Yield each task's position and result as it finishes, and show progress in shares of `costs`."""
        waiting = deque(range(len(tasks)))
        sent: dict[futures.Future[bytes | None], _Sent] = {}
        with TaskProgress(label, len(tasks), costs) as progress, self._following(label, progress) as (topic, attempts):
            try:
                while waiting or sent:
                    while waiting and self._has_room(sent, len(waiting)):
                        position = waiting.popleft()
                        task = self._submit(label, position, tasks[position], topic, attempts.checkpoints)
                        sent[self._start(_fetch(task.future))] = task
                    done = futures.wait(sent, POLL_SECONDS, futures.FIRST_COMPLETED).done
                    self._refresh()
                    attempts.review()
                    for fetch in done:
                        task = sent.pop(fetch)
                        task.future.release()
                        outcome = _fetched(fetch, label, task, attempts)
                        if outcome is None:
                            waiting.appendleft(task.position)
                            continue
                        result = remote.unpack(outcome)
                        progress.update(task.position, 1.0)
                        yield task.position, result
            finally:
                for fetch, task in sent.items():
                    fetch.cancel()
                    task.future.release()

    def owners(self) -> dict[str, int]:
        """The workers that can hold shards now, with the threads of each. Waits until there is one."""
        return self._trusted_workers() or self._wait_for_a_worker()

    def step(self, calls: Mapping[str, Callable[[], T]]) -> dict[str, T]:
        """Run one call on each named worker, and wait for all. Raises `WorkerLost` if one has gone."""
        running = self._start(self._stepper.step({owner: dumps(call) for owner, call in calls.items()}))
        try:
            while not futures.wait([running], REFRESH_SECONDS).done:
                self._refresh()
        finally:
            running.cancel()
        return {owner: remote.unpack(outcome) for owner, outcome in running.result().items()}

    def _start(self, coroutine: Coroutine[Any, Any, T]) -> futures.Future[T]:
        loop: Any = self._client.loop
        return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)

    def _submit(self, label: str, position: int, task: Callable[[], object], topic: str, checkpoints: int) -> _Sent:
        call = dumps(task)
        key = f"{label}-{secrets.token_hex(16)}"
        # The warning advises scattering, but scattered data is lost with its worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            future = self._client.submit(remote.run_task, call, topic, position, key=key, priority=-position)
        return _Sent(position, len(call), future, checkpoints)

    def _has_room(self, sent: Mapping[Any, _Sent], waiting: int) -> bool:
        """One task a core, and a second to hide the round trip. The last tasks wait for whichever core is free."""
        cores = max(self._live_cores(), 1)
        if len(sent) < cores:
            return True
        return waiting > 2 * cores > len(sent) and sum(task.size for task in sent.values()) < BACKLOG_BYTES

    @contextmanager
    def _following(self, label: str, progress: TaskProgress) -> Iterator[tuple[str, Attempts]]:
        """A topic for tasks to report on, and what listens to it."""
        topic, attempts = f"elpgv-progress-{secrets.token_hex(8)}", Attempts(label, progress)
        self._client.subscribe_topic(topic, attempts.hear)
        try:
            yield topic, attempts
        finally:
            if self._client.status == "running":
                self._client.unsubscribe_topic(topic)

    def _live_cores(self) -> int:
        self._refresh()
        return sum(self._threads.values())

    def _refresh(self, *, force: bool = False) -> None:
        """Learn which workers there are, and raise if there will be none."""
        if not force and time.monotonic() < self._refreshed + REFRESH_SECONDS:
            return
        if self._client.status != "running":
            raise RunError("the connection to the Dask scheduler is closed; start the cluster and run again")
        try:
            self._threads = self._client.sync(self._client.scheduler.ncores_running)
            failure = None if self._threads else self._client.get_metadata(FAILURE, None)
        except OSError as error:
            raise RunError(f"the Dask scheduler has gone ({error}); start the cluster and run again") from error
        self._refreshed = time.monotonic()
        if failure:
            raise RunError(failure)

    def _trusted_workers(self) -> dict[str, int]:
        self._refresh(force=True)
        return {worker: threads for worker, threads in sorted(self._threads.items()) if self._stepper.trusts(worker)}

    def _wait_for_a_worker(self) -> dict[str, int]:
        # An adaptive cluster starts workers only when a task waits.
        demand = self._client.submit(int, pure=False)
        complain_at = time.monotonic() + PATIENCE_SECONDS
        while not (workers := self._trusted_workers()):
            if time.monotonic() > complain_at:
                logger.info("Waiting for a worker to join %s", self._client.scheduler.address)
                complain_at = float("inf")
            time.sleep(POLL_SECONDS)
        demand.release()
        return workers

    def _room(self) -> int:
        """The bytes that a task may use on the smallest worker."""
        while not (workers := self._client.scheduler_info()["workers"].values()):
            self.owners()
        # Not what is available here: the workers may be elsewhere, or be the ones that use it.
        unlimited = machine.total_memory() // len(workers)
        sizes = [(worker["memory_limit"] or unlimited, worker["nthreads"]) for worker in workers]
        limit, threads = min(sizes, key=lambda size: machine.task_memory(*size))
        machine.require_room(limit, threads)
        return machine.task_memory(limit, threads)

    def _require_package(self) -> None:
        found = self._client.run(pkgutil.resolve_name, f"{remote.__name__}:STEP_HANDLER", on_error="return")
        for worker, outcome in found.items():
            if isinstance(outcome, ImportError):
                raise RunError(f"the worker {worker} can't import elpgv_dist ({outcome}); install it there")


async def _fetch(future: Future) -> bytes | None:
    return await future


def _fetched(fetch: futures.Future[bytes | None], label: str, task: _Sent, attempts: Attempts) -> bytes | None:
    """A task's outcome, or None if it is to be sent again."""
    try:
        return fetch.result()
    except KilledWorker:
        attempts.require_hope(task.position, task.checkpoints_before)
        return None
    except futures.CancelledError as error:
        raise RunError(f"{label}: the Dask scheduler dropped the tasks; run the same command again") from error
