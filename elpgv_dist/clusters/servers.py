"""Dask's scheduler and worker with TLS and without their HTTP servers, which no option turns off."""

from __future__ import annotations

import logging
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import dask
import psutil
from distributed import Client, Scheduler, Security, SpecCluster, Worker

from elpgv_dist.clusters.folders import CERTIFICATE, KEY, in_use
from elpgv_dist.clusters.tls import isolate_failures
from elpgv_dist.errors import InputError, RunError
from elpgv_dist.runtime.files import atomic

logger = logging.getLogger(__name__)

WORKER_ENVIRONMENT = {
    # Each of a worker's threads runs one task, so the libraries get one thread each.
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
    # Dask's own setting returns every freed array to the system, and the next one is then paged in afresh.
    "MALLOC_TRIM_THRESHOLD_": "33554432",
    "MALLOC_MMAP_THRESHOLD_": "8388608",
    # Shards aren't Dask's data, so spilling frees nothing and a paused worker would never resume.
    **{f"DASK_DISTRIBUTED__WORKER__MEMORY__{stage}": "False" for stage in ("TARGET", "SPILL", "PAUSE")},
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
}

# On import, since that is all that a worker's nanny runs of ours.
isolate_failures()


class QuietScheduler(Scheduler):
    """A scheduler that listens on its TLS port alone."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        """Serve no pages: they would show logs to anyone, without keys."""


class QuietWorker(Worker):
    """A worker that listens on its TLS port alone."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        """Serve no pages."""


def worker_arguments(folder: Path) -> list[str]:
    """The options of `dask worker` that make it quiet and give it the keys in `folder`."""
    certificate, key = str(folder / CERTIFICATE), str(folder / KEY)
    tls = ["--protocol", "tls", "--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key]
    return [*tls, "--no-dashboard", "--worker-class", f"{__name__}.{QuietWorker.__name__}"]


@contextmanager
def serve(folder: Path, options: Mapping[str, Any], dashboard_port: int | None = None) -> Iterator[Client]:
    """Start a scheduler in this process with new keys, which go to `folder`, and yield its client."""
    security = Security.temporary()
    options = {**options, "protocol": "tls", "security": security, "dashboard": dashboard_port is not None}
    options["dashboard_address"] = None if dashboard_port is None else f"127.0.0.1:{dashboard_port}"
    options["local_directory"] = str(folder)
    scheduler = {"cls": QuietScheduler if dashboard_port is None else Scheduler, "options": options}
    with in_use(folder), ExitStack() as stack:
        for name, content in ((CERTIFICATE, security.tls_ca_file), (KEY, security.tls_worker_key)):
            with atomic(folder / name) as draft:
                draft.write_text(content)
        stack.enter_context(dask.config.set({"distributed.worker.profile.enabled": False}))
        try:
            # A lost worker is routine here; what can't be recovered from is raised by the runner.
            cluster = SpecCluster(scheduler=scheduler, security=security, silence_logs=logging.CRITICAL)
        except RuntimeError as error:
            raise RunError(f"the Dask scheduler did not start: {error.__cause__ or error}") from error
        stack.enter_context(cluster)
        if dashboard_port is not None:
            logger.info("Dashboard at http://127.0.0.1:%d/status", cluster.scheduler.http_server.port)
        yield stack.enter_context(Client(cluster))


def listening_options(interface: str | None) -> dict[str, str]:
    """Where a scheduler listens for other nodes: on `interface`, or else at the address of this host's name."""
    addresses = {
        name: entry.address
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET
    }
    if interface is not None:
        if interface not in addresses:
            raise InputError(f"this machine has no network interface {interface!r}; it has {', '.join(addresses)}")
        return {"host": addresses[interface]}
    outward = [address for address in addresses.values() if not ip_address(address).is_loopback] or ["127.0.0.1"]
    try:
        named = socket.gethostbyname(socket.gethostname())
    except OSError:
        named = ""
    return {"host": named if named in outward else outward[0]}


def log_tail(log: Path, lines: int = 25) -> str:
    """The end of a worker's log, indented."""
    text = log.read_text(errors="replace") if log.exists() else ""
    return "\n".join(f"    {line}" for line in text.splitlines()[-lines:])
