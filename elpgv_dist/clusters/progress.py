"""Progress and time left, for a terminal, a notebook and a log file."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, Self

logger = logging.getLogger(__name__)

BAR_DELAY_SECONDS = 2.0
FIRST_LOG_SECONDS = 10.0
LONGEST_LOG_SECONDS = 300.0
POLL_SECONDS = 0.25

_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)
_on_checkpoint: ContextVar[Callable[[], None] | None] = ContextVar("on_checkpoint", default=None)


class Cancelled(BaseException):
    """Ends a task whose run has stopped. Like `KeyboardInterrupt`, it passes through `except Exception`."""


def report(fraction: float) -> None:
    """Say how much of the current task is done, from 0 to 1, and end the task if its run was cancelled."""
    listener = _listener.get()
    if listener is not None:
        listener(fraction)


def report_checkpoint() -> None:
    """Say that the current task has saved work which another attempt would not redo."""
    on_checkpoint = _on_checkpoint.get()
    if on_checkpoint is not None:
        on_checkpoint()


@contextmanager
def listening(listener: Callable[[float], None], on_checkpoint: Callable[[], None] | None = None) -> Iterator[None]:
    """Send this thread's calls of `report` to `listener`, and those of `report_checkpoint` to `on_checkpoint`."""
    tokens = _listener.set(listener), _on_checkpoint.set(on_checkpoint)
    try:
        yield
    finally:
        _listener.reset(tokens[0])
        _on_checkpoint.reset(tokens[1])


class Progress:
    """Shows how much of a `total` is done: as a bar if someone watches, else in the log. Quick work shows nothing."""

    def __init__(self, label: str, total: float) -> None:
        self._label, self._total = label, total
        self._done = 0.0
        self._start = time.monotonic()
        self._watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._next_log = FIRST_LOG_SECONDS
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
        elapsed = time.monotonic() - self._start
        if error_type is None and elapsed >= FIRST_LOG_SECONDS:
            logger.info("%s: done in %s", self._label, _clock(elapsed))

    def advance(self, amount: float = 1) -> None:
        """Count `amount` more of the total as done."""
        self._done += amount
        elapsed = time.monotonic() - self._start
        if self._watched and elapsed >= BAR_DELAY_SECONDS:
            self._draw(elapsed)
        elif not self._watched and elapsed >= self._next_log:
            self._next_log = elapsed + min(elapsed, LONGEST_LOG_SECONDS)
            logger.info("%s: %.0f%%, %s", self._label, 100 * self._share(), self._times(elapsed))

    def _share(self) -> float:
        return min(max(self._done / self._total, 0.0), 1.0) if self._total > 0 else 0.0

    def _times(self, elapsed: float) -> str:
        share = self._share()
        left = f", about {_clock(elapsed * (1 - share) / share)} left" if share > 1e-6 else ""
        return f"{_clock(elapsed)} so far{left}"

    def _draw(self, elapsed: float) -> None:
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(desc=self._label, total=1.0, leave=False, miniters=0, bar_format="{l_bar}{bar}{postfix}")
        self._bar.set_postfix_str(self._times(elapsed), refresh=False)
        self._bar.n = self._share()
        self._bar.update(0)


class TaskProgress(Progress):
    """The progress of tasks that each report their own fraction, weighted by their costs."""

    def __init__(self, label: str, count: int, costs: Sequence[float] | None) -> None:
        self._costs = [1.0] * count if costs is None else costs
        self._fractions = [0.0] * count
        super().__init__(label, sum(self._costs))

    def update(self, position: int, fraction: float) -> None:
        """Record a task's fraction. It never goes back, although a task may be redone."""
        gain = max(min(fraction, 1.0) - self._fractions[position], 0.0)
        self._fractions[position] += gain
        self.advance(gain * self._costs[position])


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
