"""Worker processes on this machine."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from distributed import Client

from elpgv_dist.clusters import machine, servers
from elpgv_dist.clusters.client import FAILURE, PLANNED_MEMORY
from elpgv_dist.clusters.folders import cluster_folder
from elpgv_dist.errors import RunError

STOP_SECONDS = 0.3


@contextmanager
def local_cluster(workers: int | None, memory: int | None) -> Iterator[Client]:
    """Start `workers` processes of one thread, each killed and replaced if it passes `memory` bytes."""
    workers, memory, planned = machine.local_processes(workers, memory)
    machine.require_room(memory, 1)
    options = ["--host", "127.0.0.1", "--nworkers", str(workers), "--nthreads", "1", "--memory-limit", str(memory)]
    with (
        cluster_folder(Path(tempfile.gettempdir())) as folder,
        servers.serve(folder, {"host": "127.0.0.1"}) as client,
        Workers(client.scheduler.address, folder, options, folder / "workers.log") as processes,
    ):
        client.set_metadata(PLANNED_MEMORY, planned)
        processes.join(client, workers)
        yield client


class Workers:
    """`dask worker` as a child of this process, which imports what this process would.

    It is a command, not a `multiprocessing` child, so a user's script needs no `__main__` guard. It has a session
    of its own, so Ctrl-C reaches the driver alone.
    """

    def __init__(self, address: str, folder: Path, options: Sequence[str], log: Path) -> None:
        command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", address, "--death-timeout", "60"]
        command += [*options, *servers.worker_arguments(folder), "--local-directory", str(folder)]
        path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        environment = {**os.environ, **servers.WORKER_ENVIRONMENT, "PYTHONPATH": path}
        self._log = log
        self._closing = threading.Event()
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *_: object) -> None:
        """Workers hold nothing that must be saved, so their running tasks are not waited for."""
        self._closing.set()
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(self.process.pid, signal.SIGTERM)
            self.process.wait(STOP_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def join(self, client: Client, count: int, patience: float = float("inf")) -> None:
        """Wait up to `patience` seconds for the cluster to have `count` workers; tell it if ours end later."""
        deadline = time.monotonic() + patience
        while len(client.nthreads()) < count and time.monotonic() < deadline:
            if self.process.poll() is not None:
                raise RunError(self.failure())
            time.sleep(0.05)
        threading.Thread(target=self._watch, args=(client,), daemon=True).start()

    def failure(self) -> str:
        """What to say when the workers have ended by themselves."""
        return f"the worker processes ended; their log ends with:\n{servers.log_tail(self._log)}"

    def _watch(self, client: Client) -> None:
        while not self._closing.wait(1.0):
            if self.process.poll() is not None and client.status == "running":
                client.set_metadata(FAILURE, self.failure())
                return
