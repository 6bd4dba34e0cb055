"""What the driver hears from running tasks, and when it stops trying one again.

Dask hands a retiring worker's tasks to others without limit, and gives up on those of killed workers after a few
deaths. Neither knows whether a task is getting anywhere, which its checkpoints tell.
"""

from __future__ import annotations

import logging
from collections import Counter, defaultdict, deque
from typing import Any

from elpgv_dist.clusters.progress import TaskProgress
from elpgv_dist.clusters.remote import News
from elpgv_dist.errors import RunError

logger = logging.getLogger(__name__)

# Time is counted and not attempts, as a short task may meet several workers that are all about to retire.
MOST_LIFETIMES_LOST = 2.5
LIFETIMES_WORTH_A_WARNING = 0.5
MOST_DEATHS = 3


class Attempts:
    """Follows the tasks of one call of `run`, by their positions."""

    def __init__(self, label: str, progress: TaskProgress) -> None:
        self.checkpoints = 0
        self._label, self._progress = label, progress
        self._news: deque[tuple[int, str, float]] = deque()
        # Both since the task's last checkpoint.
        self._starts: Counter[int] = Counter()
        self._lifetimes: defaultdict[int, float] = defaultdict(float)

    def hear(self, event: tuple[float, Any]) -> None:
        """Take one of Dask's events, on the client's thread."""
        self._news.append(event[1])

    def review(self) -> None:
        """Show the progress heard of. Raises `RunError` if a task keeps outlasting its workers."""
        while self._news:
            position, news, amount = self._news.popleft()
            if news == News.STARTED:
                self._start(position)
            elif news == News.DONE_SO_FAR:
                self._progress.update(position, amount)
            elif news == News.LIFETIME_USED:
                self._lifetimes[position] += amount
            elif news == News.SAVED:
                self.checkpoints += 1
                self._starts[position], self._lifetimes[position] = 0, 0.0
        self._progress.advance(0)

    def require_hope(self, position: int, checkpoints_before: int) -> None:
        """Raise `RunError` for a task whose workers were killed, unless it or one that it waited behind advanced."""
        if self.checkpoints == checkpoints_before or self._starts[position] > MOST_DEATHS:
            raise RunError(
                f"{self._label}: every worker that ran one of its tasks died, most likely for lack of memory or at "
                "its job's walltime; give the workers more, and run the same command again to resume"
            )

    def _start(self, position: int) -> None:
        if self._lifetimes[position] >= MOST_LIFETIMES_LOST:
            raise RunError(
                f"{self._label}: a task takes longer than its workers live; {self._starts[position]} of them retired "
                "before it finished or reached a checkpoint. Give the jobs a longer walltime (or the workers a longer "
                "--lifetime), and run the same command again to resume"
            )
        if self._lifetimes[position] >= LIFETIMES_WORTH_A_WARNING:
            logger.warning("%s: a long task lost its worker and starts again; is the walltime too short?", self._label)
        self._starts[position] += 1
