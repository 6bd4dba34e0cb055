"""Carries a task's warnings, such as those of a user's estimator, from a worker to the driver."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Caught = list[tuple[str, type[Warning], str, int]]

_caught: ContextVar[Caught | None] = ContextVar("caught", default=None)
_already_shown: dict[Any, Any] = {}
# What showed the warnings before each of the tasks that are running now. The last task to end puts the first back.
_replaced: list[Callable[..., None]] = []
_lock = threading.Lock()


@contextmanager
def catching() -> Iterator[Caught]:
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


def reissue(caught: Caught) -> None:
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
