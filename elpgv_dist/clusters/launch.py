"""Starting a cluster, or attaching to one."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from elpgv_dist.clusters.machine import parse_memory, require_workers
from elpgv_dist.clusters.signals import exit_on_termination
from elpgv_dist.errors import InputError, RunError
from elpgv_dist.runtime.files import PathLike

if TYPE_CHECKING:
    from distributed import Client

LOCAL = "local"
ATTACH_SECONDS = 15


@contextmanager
def cluster(spec: PathLike, *, workers: int | None = None, memory: int | str | None = None) -> Iterator[Client]:
    """Start a Dask cluster with TLS and no open pages. Functions called inside the block run on it.

    The block is entered once there are workers. On leaving it, by an error, Ctrl-C or SIGTERM too, the workers
    are stopped, their jobs cancelled and the keys removed.

    Parameters
    ----------
    spec
        "local" for processes on this machine, or the path of a YAML file that describes SLURM or PBS jobs.
    workers
        The number of local processes (by default one a core), or of jobs (in place of the file's).
    memory
        Bytes or a size such as "4GB": the limit of each local process, or of each job (in place of the file's).

    Yields
    ------
    distributed.Client
        The current client while the block runs.
    """
    require_workers(workers)
    size = None if memory is None else parse_memory(memory)
    if spec == LOCAL:
        from elpgv_dist.clusters.local import local_cluster

        starting = local_cluster(workers, size)
    else:
        from elpgv_dist.clusters.jobs import job_cluster
        from elpgv_dist.clusters.settings import read_settings

        starting = job_cluster(read_settings(spec, jobs=workers, memory=size))
    with exit_on_termination(), starting as client, client.as_current():
        yield client


def attach(scheduler: PathLike) -> Client:
    """Connect to a running scheduler, given its address or its scheduler file. Keys come from Dask's configuration."""
    from distributed import Client

    from elpgv_dist.clusters.tls import isolate_failures

    isolate_failures()
    address = _address(str(scheduler))
    try:
        return Client(address, timeout=ATTACH_SECONDS, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise RunError(
            f"can't attach to the scheduler at {address} ({error}); check that it runs and, if it uses TLS, "
            "that its keys are set under distributed.comm.tls in Dask's configuration"
        ) from error


def _address(scheduler: str) -> str:
    if Path(scheduler).is_file():
        try:
            return str(json.loads(Path(scheduler).read_bytes())["address"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{scheduler} is not a file written by `dask scheduler --scheduler-file`") from None
    if ":" not in scheduler:
        raise InputError(f"{scheduler} is neither a scheduler file nor an address such as tls://node1:8786")
    return scheduler
