"""Trying a cluster file with one job, and saying what is wrong."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from distributed import Client

from elpgv_dist.clusters.jobs import supervised
from elpgv_dist.clusters.servers import log_tail
from elpgv_dist.clusters.settings import Settings
from elpgv_dist.clusters.signals import exit_on_termination

PACKAGES = (
    "elpgv_dist",
    "dask",
    "distributed",
    "numpy",
    "scipy",
    "pandas",
    "numba",
    "zarr",
    "scikit-learn",
    "lightgbm",
)


@dataclass(frozen=True)
class Diagnosis:
    """What a trial job showed: what is right, what is wrong, and the end of its log."""

    findings: list[str]
    problems: list[str]
    log: str


def check_cluster(settings: Settings, paths: Sequence[Path], seconds: float) -> Diagnosis:
    """Start one job, wait up to `seconds` for its worker, and compare what it has and sees with this machine.

    Raises `RunError` if the job is rejected or dies.
    """
    with exit_on_termination(), supervised(replace(settings, jobs=1)) as supervisor:
        joined = supervisor.wait_for_a_worker(seconds)
        jobs = list(supervisor.jobs)
        if joined:
            findings = list(_describe_workers(supervisor.client))
            problems = [*_version_problems(supervisor.client), *_path_problems(supervisor.client, paths)]
        else:
            findings = []
            problems = [supervisor.describe_wait(job) for job in jobs] or ["the job was not submitted in time"]
        return Diagnosis(findings, problems, "\n".join(log_tail(job.log) for job in jobs))


def _describe_workers(client: Client) -> Iterator[str]:
    for address, worker in client.cluster.scheduler.identity()["workers"].items():
        gigabytes = worker["memory_limit"] / 1e9
        yield f"a worker joined from {address} with {worker['nthreads']} thread(s) and {gigabytes:.1f} GB"


def _version_problems(client: Client) -> Iterator[str]:
    ours = _versions()
    theirs = next(iter(client.run(_versions).values()))
    for name, version in ours.items():
        if theirs.get(name) != version:
            yield f"{name} is {version} here but {theirs.get(name)} on the worker; use one environment for both"


def _versions() -> dict[str, str]:
    versions = {"Python": platform.python_version()}
    for name in PACKAGES:
        versions[name] = next((found.version for found in metadata.distributions(name=name)), "missing")
    return versions


def _path_problems(client: Client, paths: Sequence[Path]) -> Iterator[str]:
    for path in paths:
        if not all(client.run(os.access, str(path.absolute()), os.R_OK).values()):
            yield f"{path} is not visible to the worker; put it on a file system that all nodes share"
