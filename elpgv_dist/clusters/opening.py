"""Choosing a runner from the user's options."""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from elpgv_dist.clusters import launch
from elpgv_dist.clusters.folders import remove_abandoned
from elpgv_dist.clusters.machine import default_workers, one_library_thread, parse_memory, require_workers
from elpgv_dist.clusters.runner import Runner, WorkerLost
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.errors import InputError, RunError
from elpgv_dist.runtime.files import PathLike

if TYPE_CHECKING:
    from distributed import Client

FILE_SYSTEM_LAG_SECONDS = 5.0


@contextmanager
def open_runner(
    *,
    workers: int | None = None,
    memory: int | str | None = None,
    cluster: PathLike | None = None,
    scheduler: PathLike | None = None,
) -> Iterator[Runner]:
    """Open the runner that `Resources` describes: by default the current Dask client, or else threads.

    `memory` is each process's limit with `cluster="local"`, and otherwise the most that a task is planned to use.
    """
    if cluster is not None and scheduler is not None:
        raise InputError("give a cluster to start or a scheduler to attach to, not both")
    require_workers(workers)
    size = None if memory is None else parse_memory(memory)
    remove_abandoned()
    client: Client | None
    with ExitStack() as stack:
        if cluster is not None:
            limit = size if cluster == launch.LOCAL else None
            client = stack.enter_context(launch.cluster(cluster, workers=workers, memory=limit))
        elif scheduler is not None:
            client = stack.enter_context(launch.attach(scheduler))
        else:
            client = _current_client()
        stack.enter_context(one_library_thread())
        if client is None:
            yield ThreadRunner(workers or default_workers(size), size)
        else:
            from elpgv_dist.clusters.client import ClientRunner

            yield ClientRunner(client, size)


def check_visible(runner: Runner, folder: PathLike) -> None:
    """Raise `RunError` unless every worker sees a file that the driver has just written in `folder`."""
    with tempfile.NamedTemporaryFile(dir=Path(folder).resolve(), prefix=".visible-") as marker:
        seen = None
        while seen is None:
            with suppress(WorkerLost):
                seen = runner.step(dict.fromkeys(runner.owners(), partial(_appears, Path(marker.name))))
    if blind := [owner for owner, found in seen.items() if not found]:
        raise RunError(
            f"{folder} is not visible to the worker {blind[0]}; put the output and work folders "
            "on a file system that all nodes share"
        )


def _appears(path: Path) -> bool:
    deadline = time.monotonic() + FILE_SYSTEM_LAG_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError):
            # Listing the folder makes NFS look again, where `exists` would answer from its cache.
            if path in path.parent.iterdir():
                return True
        time.sleep(0.1)
    return False


def _current_client() -> Client | None:
    """The user's client. Inside a worker's task there is none: that task has one core."""
    if "distributed" not in sys.modules:
        return None
    from distributed import Client, get_worker

    with suppress(ValueError):
        get_worker()
        return None
    with suppress(ValueError):
        return Client.current()
    return None
