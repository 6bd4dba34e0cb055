"""Choosing a runner from the user's options."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from elpgv_dist.cluster.machine import default_workers, one_library_thread, parse_memory
from elpgv_dist.cluster.runner import Runner
from elpgv_dist.cluster.threads import ThreadRunner
from elpgv_dist.files import PathLike


@contextmanager
def open_runner(
    *,
    workers: int | None = None,
    memory: int | str | None = None,
    cluster: PathLike | None = None,
    scheduler: PathLike | None = None,
) -> Iterator[Runner]:
    """Open threads."""
    size = None if memory is None else parse_memory(memory)
    with one_library_thread():
        yield ThreadRunner(workers or default_workers(size), size)


def check_visible(runner: Runner, folder: PathLike) -> None:
    """Raise `RunError` unless the workers can see a folder."""
