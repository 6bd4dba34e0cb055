"""The worker's side of the client runner.

Calls and their outcomes travel as opaque bytes, so that the scheduler neither searches nor imports them.
"""

from __future__ import annotations

import asyncio
import pickle
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from functools import partial
from typing import Any

from distributed import Worker, get_worker
from distributed.core import Status
from distributed.protocol import to_serialize
from distributed.protocol.pickle import dumps

from elpgv_dist.clusters.machine import one_library_thread
from elpgv_dist.clusters.progress import Cancelled, listening

Caught = list[tuple[str, type[Warning], str, int]]

_caught: ContextVar[Caught | None] = ContextVar("caught", default=None)
_already_shown: dict[Any, Any] = {}
# What showed the warnings before each of the tasks that are running now. The last task to end puts the first back.
_replaced: list[Callable[..., None]] = []
_lock = threading.Lock()


@contextmanager
def _catching() -> Iterator[Caught]:
    """Collect this thread's warnings. `warnings.catch_warnings` would mix up those of a worker's threads."""
    caught: Caught = []
    token = _caught.set(caught)
    with _lock:
        _replaced.append(warnings.showwarning)
        warnings.showwarning = _collector(_replaced[0])
    try:
        yield caught
    finally:
        _caught.reset(token)
        with _lock:
            warnings.showwarning = _replaced.pop()


def _reissue(caught: Caught) -> None:
    """Warn here, under this process's filters."""
    for warning in caught:
        warnings.warn_explicit(*warning, registry=_already_shown)


def _collector(show: Callable[..., None]) -> Callable[..., None]:
    def collect(message: Warning | str, category: type[Warning], filename: str, lineno: int, *rest: Any) -> None:
        caught = _caught.get()
        if caught is None:
            show(message, category, filename, lineno, *rest)
        else:
            caught.append((str(message), category, filename, lineno))

    return collect


REPORT_SECONDS = 1.0
REPORTS_A_LIFETIME = 20
STEP_HANDLER = "elpgv_step"
_SERVING = (Status.running, Status.paused)


class WorkerTraceback(Exception):
    """Where on the worker an error was raised."""


class News(StrEnum):
    """What a task publishes about itself, with its position and an amount."""

    STARTED = "started"
    DONE_SO_FAR = "done so far"
    LIFETIME_USED = "lifetime used"
    SAVED = "saved"


def run_task(call: bytes, topic: str, position: int) -> bytes | None:
    """Run a call as a Dask task, and publish its progress. Gives None if it was stopped."""
    worker = get_worker()
    key = worker.get_current_task()
    due = time.monotonic() + REPORT_SECONDS

    def publish(news: News, amount: float = 0.0) -> None:
        worker.log_event(topic, (position, news.value, amount))

    def listener(fraction: float) -> None:
        nonlocal due
        task = worker.state.tasks.get(key)
        if task is None or task.state == "cancelled" or worker.status in (Status.closing, Status.closed):
            raise Cancelled
        if time.monotonic() >= due:
            due = time.monotonic() + REPORT_SECONDS
            publish(News.DONE_SO_FAR, float(fraction))

    publish(News.STARTED)
    try:
        with listening(listener, partial(publish, News.SAVED)), _metered(worker.lifetime, publish):
            return _outcome(call)
    except Cancelled:
        return None


@contextmanager
def _metered(lifetime: float | None, publish: Callable[[News, float], None]) -> Iterator[None]:
    """Publish the shares of a worker's lifetime as they pass. A thread does it, since a task may never report."""
    ended = threading.Event()

    def meter(whole: float) -> None:
        last = time.monotonic()
        while not ended.wait(whole / REPORTS_A_LIFETIME):
            now = time.monotonic()
            publish(News.LIFETIME_USED, (now - last) / whole)
            last = now

    if lifetime:
        threading.Thread(target=meter, args=(lifetime,), daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def serve_steps(dask_worker: Worker) -> None:
    """Let a worker take steps straight from the driver, one at a time, on one of its task threads."""
    turn = asyncio.Lock()

    async def step(call: bytes | None) -> Any:
        if call is None:
            return None
        async with turn:
            if dask_worker.status not in _SERVING:
                return None
            outcome = await asyncio.get_running_loop().run_in_executor(dask_worker.executor, _outcome, call)
        return {"outcome": to_serialize(outcome)}

    dask_worker.handlers.setdefault(STEP_HANDLER, step)


def unpack(outcome: bytes) -> Any:
    """Give a call's warnings, then return its result or raise its error."""
    value, trace, caught = pickle.loads(outcome)
    _reissue(caught)
    if trace is not None:
        raise value from WorkerTraceback(trace)
    return value


def _outcome(call: bytes) -> bytes:
    with _catching() as caught:
        try:
            function: Callable[[], object] = pickle.loads(call)
            with one_library_thread():
                return dumps((function(), None, caught))
        except Exception as error:
            return dumps((_portable(error), traceback.format_exc(), caught))


def _portable(error: Exception) -> object:
    try:
        pickle.loads(dumps(error))
    except Exception:
        return _PlainError(type(error), str(error))
    return error


class _PlainError:
    """Stands in for an error that pickle can't rebuild, and arrives as that type with that message."""

    def __init__(self, kind: type[Exception], message: str) -> None:
        self._parts = (kind, message)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild_error, self._parts


def _rebuild_error(kind: type[Exception], message: str) -> Exception:
    error = kind.__new__(kind)
    error.args = (message,)
    return error
