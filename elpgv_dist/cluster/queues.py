"""Submitting, watching and cancelling jobs on SLURM, PBS Pro and Torque."""

from __future__ import annotations

import math
import os
import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from elpgv_dist.cluster.machine import parse_memory
from elpgv_dist.errors import RunError

COMMAND_SECONDS = 120


# dask-jobqueue's import would make Ctrl-C exit with status 0, and would fail outside the main thread.
with mock.patch("signal.signal"):
    from dask_jobqueue.core import Job
    from dask_jobqueue.pbs import PBSJob
    from dask_jobqueue.slurm import SLURMJob

__all__ = ["QUEUES", "BatchQueue", "Job", "JobState"]


@dataclass(frozen=True)
class JobState:
    """A job that has not ended, and the scheduler's reason if it waits."""

    running: bool
    reason: str


class BatchQueue(ABC):
    """One kind of batch scheduler. dask-jobqueue's `job_class` writes its scripts."""

    title: str
    job_class: Any

    @abstractmethod
    def directives(self, log_name: str) -> list[str]:
        """Directives that every job has; `log_name` is its log in the submitting folder."""

    @abstractmethod
    def resources(self, cores: int, memory: int) -> dict[str, str]:
        """Options of `job_class` that ask for one node with these cores and bytes."""

    @abstractmethod
    def states(self, jobs: Collection[str]) -> dict[str, JobState]:
        """The states of those jobs that have not ended. Raises `RunError` if the scheduler doesn't answer."""

    def submit(self, script: Path) -> str:
        """Submit a script from its own folder and return the job's ID, or raise with the scheduler's reason."""
        answer = _call([self.job_class.submit_command, script.name], script.parent)
        job = re.search(r"^(?:Submitted batch job )?(\d+)(?:[.;]\S+| on cluster .*)?$", answer.stdout, re.MULTILINE)
        if answer.returncode or job is None:
            raise RunError(f"{self.title} rejected the worker job: {_said(answer)}")
        return job[1]

    def cancel(self, jobs: Collection[str]) -> None:
        """Cancel jobs. Some may have ended already, so the command's status says nothing."""
        _call([self.job_class.cancel_command, *jobs])


class Slurm(BatchQueue):
    title = "SLURM"
    job_class = SLURMJob

    def directives(self, log_name: str) -> list[str]:
        return [f"--output={log_name}", "--open-mode=append"]

    def resources(self, cores: int, memory: int) -> dict[str, str]:
        return {"job_mem": f"{_mebibytes(memory)}M"}

    def states(self, jobs: Collection[str]) -> dict[str, JobState]:
        answer = _call(["squeue", "--noheader", "--all", f"--user={os.getuid()}", "--format=%i|%T|%r"])
        if answer.returncode:
            raise RunError(f"squeue failed: {_said(answer)}")
        rows = re.findall(r"^(\d+)\|(\w+)\|(.*)$", answer.stdout, re.MULTILINE)
        return {
            job: JobState(state == "RUNNING", reason)
            for job, state, reason in rows
            if job in jobs and state != "COMPLETING"
        }

    @staticmethod
    def granted_memory(job: str, cores: int) -> int:
        """A job's bytes on a node where it has `cores`, or 0 for all. A bare `srun` puts this in no variable."""
        asked = re.search(r"MinMemory(Node|CPU)=([\d.]+)([MGT])", _call(["scontrol", "show", "job", job]).stdout)
        if asked is None:
            return 0
        return parse_memory(f"{asked[2]}{asked[3]}iB") * (cores if asked[1] == "CPU" else 1)


class PbsPro(BatchQueue):
    title = "PBS"
    job_class = PBSJob
    # qstat's statuses for a job that has finished, and for one that the server has forgotten.
    _ENDED = (35, 153)

    def directives(self, log_name: str) -> list[str]:
        # PBS delivers output only after the job, when the folder may be gone; the script writes the log itself.
        return ["-j oe", "-o /dev/null", "-S /bin/bash"]

    def resources(self, cores: int, memory: int) -> dict[str, str]:
        return {"resource_spec": f"select=1:ncpus={cores}:mem={_mebibytes(memory)}mb"}

    def states(self, jobs: Collection[str]) -> dict[str, JobState]:
        states = {}
        for job in jobs:
            answer = _call(["qstat", "-f", job])
            if answer.returncode in self._ENDED:
                continue
            state = re.search(r"job_state = (\w)", answer.stdout)
            if state is None:
                raise RunError(f"qstat failed: {_said(answer)}")
            # qstat folds a long value onto lines that start with a tab.
            comment = re.search(r"comment = (.*)", answer.stdout.replace("\n\t", ""))
            if state[1] not in "CEFX":
                states[job] = JobState(state[1] == "R", comment[1] if comment else f"state {state[1]}")
        return states


class Torque(PbsPro):
    title = "Torque"

    def resources(self, cores: int, memory: int) -> dict[str, str]:
        return {"resource_spec": f"nodes=1:ppn={cores},mem={_mebibytes(memory)}mb"}


QUEUES: dict[str, BatchQueue] = {"slurm": Slurm(), "pbs": PbsPro(), "torque": Torque()}


def _call(command: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Run a scheduler's command out of Ctrl-C's reach, so that no job is submitted unknown to us."""
    # squeue's own variables would hide jobs, which would then be taken for dead.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=COMMAND_SECONDS,
            start_new_session=True,
        )
    except FileNotFoundError:
        raise RunError(f"there is no {command[0]} command here; run on the cluster's login node") from None
    except subprocess.TimeoutExpired:
        raise RunError(f"{command[0]} did not answer in {COMMAND_SECONDS} seconds") from None


def _said(answer: subprocess.CompletedProcess[str]) -> str:
    return " ".join(f"{answer.stderr} {answer.stdout}".split())


def _mebibytes(size: int) -> int:
    return math.ceil(size / 2**20)
