"""`srun elpgv ...`: the copies of one command in a SLURM step become one driver and its workers."""

from __future__ import annotations

import logging
import os
import shutil
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from elpgv_dist.clusters import machine
from elpgv_dist.clusters.signals import exit_on_termination
from elpgv_dist.errors import RunError
from elpgv_dist.runtime.files import atomic, cache_folder, private_folder
from elpgv_dist.runtime.fingerprints import fingerprint

logger = logging.getLogger(__name__)

MEETING_SECONDS = 60.0
ADDRESS = "address"
INTERFACE_VARIABLE = "ELPGV_INTERFACE"
_STEP_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "SLURM_SRUN_COMM_PORT")


@contextmanager
def shared_allocation() -> Iterator[None]:
    """Under `srun` with several tasks, make a cluster of them; otherwise do nothing.

    Every task starts a worker. The first also enters the block, with the cluster's client as the current one. The
    others exit when it is done. Tasks that were given different commands each run their own.
    """
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", "1"))
    if tasks < 2 or "SLURM_PTY_PORT" in os.environ:
        yield
        return
    rank = int(os.environ["SLURM_PROCID"])
    step = fingerprint([os.environ.get(name) for name in _STEP_VARIABLES], sys.argv[1:], str(Path.cwd()))
    folder = private_folder(private_folder(cache_folder()) / f"elpgv-step-{step}")
    with exit_on_termination():
        neighbours = _meet(folder, rank, tasks)
        if neighbours is None:
            logger.warning("The other tasks of this step did not run the same command, so this one runs alone")
            yield
        elif rank == 0:
            try:
                with _lead(folder, tasks, _worker_options(neighbours, machine.INTERPRETER_BYTES)):
                    yield
            finally:
                shutil.rmtree(folder, ignore_errors=True)
        else:
            _follow(folder, rank, _worker_options(neighbours, 0))
            raise SystemExit(0)


def _meet(folder: Path, rank: int, tasks: int) -> int | None:
    """Sign in and wait for the others. Gives the number of tasks on this node, or None if some never came."""
    node = fingerprint(os.environ.get("SLURMD_NODENAME", socket.gethostname()))
    entry = folder / f"task-{rank}-{node}"
    entry.touch()
    if _wait(lambda: not entry.exists() or len(list(folder.glob("task-*"))) == tasks, MEETING_SECONDS):
        return max(len(list(folder.glob(f"task-*-{node}"))), 1)
    entry.unlink()
    with suppress(OSError):
        folder.rmdir()
    return None


def _worker_options(neighbours: int, reserved: int) -> list[str]:
    """This task's share of its node, less the bytes `reserved` for the driver."""
    from elpgv_dist.clusters.queues import Slurm

    on_node = int(os.environ.get("SLURM_CPUS_ON_NODE", machine.available_cores()))
    cores = int(os.environ.get("SLURM_CPUS_PER_TASK", max(on_node // neighbours, 1)))
    granted = Slurm.granted_memory(os.environ["SLURM_JOB_ID"], on_node)
    # Not what is available: the grant is ours, and those who use it are this step's other tasks.
    memory = min(granted or sys.maxsize, machine.total_memory()) // neighbours - reserved
    interface = ["--interface", os.environ[INTERFACE_VARIABLE]] if INTERFACE_VARIABLE in os.environ else []
    machine.require_room(max(memory, 0), cores)
    return ["--nthreads", str(cores), "--memory-limit", str(memory), *interface]


@contextmanager
def _lead(folder: Path, tasks: int, options: list[str]) -> Iterator[None]:
    from elpgv_dist.clusters import local, servers

    with (
        servers.serve(folder, servers.listening_options(os.environ.get(INTERFACE_VARIABLE))) as client,
        local.Workers(client.scheduler.address, folder, options, folder / "worker-0.log") as workers,
    ):
        with atomic(folder / ADDRESS) as draft:
            draft.write_text(client.scheduler.address)
        workers.join(client, tasks, MEETING_SECONDS)
        logger.info("Running on %d of this step's %d tasks", len(client.nthreads()), tasks)
        with client.as_current():
            yield


def _follow(folder: Path, rank: int, options: list[str]) -> None:
    """Serve as a worker until the first task removes the folder. Its exit status speaks for the run."""
    from elpgv_dist.clusters import local

    if not _wait(lambda: not folder.exists() or any(folder.glob(f"{ADDRESS}*")), 2 * MEETING_SECONDS):
        raise RunError("the first task of this step started no scheduler")
    with (
        suppress(FileNotFoundError),
        local.Workers((folder / ADDRESS).read_text(), folder, options, folder / f"worker-{rank}.log") as workers,
    ):
        _wait(lambda: not (folder / ADDRESS).exists() or workers.process.poll() is not None, float("inf"))
        if workers.process.poll() and (folder / ADDRESS).exists():
            logger.warning("Task %d: %s", rank, workers.failure())


def _wait(ready: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.25)
    return True
