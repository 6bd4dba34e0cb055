"""The one interface through which all parallel work runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

T = TypeVar("T")


class WorkerLost(Exception):
    """A worker left before it finished its part of a step."""


class Runner(Protocol):
    """Runs picklable calls on threads or on a Dask client's workers."""

    @property
    def cores(self) -> int:
        """How many tasks run at once. A task uses one core."""

    @property
    def memory(self) -> int:
        """The bytes that one task may use, over and above the interpreter and its libraries."""

    @property
    def most_memory(self) -> int:
        """What `memory` would be if other programs used none. A resumed run keeps a plan that fits in this."""

    def run(
        self, label: str, tasks: Sequence[Callable[[], T]], costs: Sequence[float] | None = None
    ) -> Iterator[tuple[int, T]]:
        """Yield each task's position and result as it finishes, and show progress in shares of `costs`."""

    def owners(self) -> dict[str, int]:
        """The processes that can hold shards now, with the threads of each. Waits until there is one."""

    def step(self, calls: Mapping[str, Callable[[], T]]) -> dict[str, T]:
        """Run one call on each named owner, and wait for all. Raises `WorkerLost` if an owner has gone."""
