"""Submitting, watching and cancelling jobs on SLURM, PBS Pro and Torque."""

from __future__ import annotations

import math
import os
import re
import shlex
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from elpgv_dist.clusters.machine import parse_memory
from elpgv_dist.errors import RunError

COMMAND_SECONDS = 120
# These variables would hide or spare our jobs, make sbatch wait for a job or submit an array, take SLURM's messages out
# of the job's log, or make qsub pass over our directives.
_IGNORED_VARIABLES = re.compile(r"(SQUEUE|SCANCEL|SCONTROL)_\w+|SBATCH_(WAIT|ARRAY_INX|ERROR)|PBS_DPREFIX")


# As it is imported, dask-jobqueue sets a handler that makes Ctrl-C exit with status 0. Putting ours back afterwards is
# not enough, since setting one fails outside the main thread; so that one call is skipped.
_set_handler, signal.signal = signal.signal, lambda number, _: signal.getsignal(number)  # type: ignore[assignment]
try:
    from dask_jobqueue.core import Job
    from dask_jobqueue.pbs import PBSJob
    from dask_jobqueue.slurm import SLURMJob
finally:
    signal.signal = _set_handler

__all__ = ["QUEUES", "BatchQueue", "Job", "JobState"]


@dataclass(frozen=True)
class JobState:
    """A job that has not ended, and the scheduler's reason if it waits."""

    running: bool
    reason: str


class BatchQueue(ABC):
    """One kind of batch scheduler. dask-jobqueue's `job_class` writes its scripts.

    A job's ID includes its cluster or server, as in "77;far" and "88.far": the bare number is another job at home.
    """

    title: str
    job_class: Any
    id_lines: tuple[str, ...]
    """Patterns of the line that gives a new job's ID, the surest first. Their groups are the ID's parts."""

    @abstractmethod
    def directives(self, log_name: str) -> list[str]:
        """Directives that every job has; `log_name` is its log in the submitting folder."""

    @abstractmethod
    def resources(self, cores: int, memory: int) -> dict[str, str]:
        """Options of `job_class` that ask for one node with these cores and bytes."""

    @abstractmethod
    def states(self, jobs: Collection[str]) -> dict[str, JobState]:
        """The states of those jobs that have not ended. Raises `RunError` if the scheduler doesn't answer."""

    @abstractmethod
    def cancel(self, jobs: Collection[str]) -> None:
        """Cancel jobs. Some may have ended already, so the command's status says nothing."""

    def submit_options(self, script: Path) -> list[str]:
        """Options for the command that submits `script`."""
        return []

    def submit(self, script: Path) -> str:
        """Submit a script from its own folder and return the job's ID, or raise with the scheduler's reason."""
        answer = _call([self.job_class.submit_command, *self.submit_options(script), script.name], script.parent)
        if answer.returncode:
            raise RunError(f"{self.title} rejected the worker job: {_said(answer)}")
        for pattern in self.id_lines:
            # From the end, since a site's banner comes first and may hold numbers.
            for line in reversed(answer.stdout.splitlines()):
                if job := re.fullmatch(pattern, line.strip()):
                    return ";".join(filter(None, job.groups()))
        raise RunError(f"{self.title} gave no ID for the worker job, so check the queue for it: {_said(answer)}")


class Slurm(BatchQueue):
    title = "SLURM"
    job_class = SLURMJob
    id_lines = (r"Submitted batch job (\d+)(?: on cluster (\S+))?", r"(\d+)(?:;(\S+))?")

    def directives(self, log_name: str) -> list[str]:
        return [f"--output={log_name}", "--open-mode=append"]

    def resources(self, cores: int, memory: int) -> dict[str, str]:
        return {"job_mem": f"{_mebibytes(memory)}M"}

    def submit_options(self, script: Path) -> list[str]:
        """The script's directives again: SBATCH_* variables override a script, but not the command line."""
        header = takewhile(lambda line: line.strip()[:1] in ("", "#"), script.read_text().splitlines())
        directives = [line.removeprefix("#SBATCH") for line in header if line.startswith("#SBATCH")]
        try:
            return [word for directive in directives for word in shlex.split(directive, comments=True)]
        except ValueError:
            raise RunError("a line of job_extra_directives ends inside quotes or after a backslash; mend it") from None

    def states(self, jobs: Collection[str]) -> dict[str, JobState]:
        states = {}
        for options, ids in self._by_cluster(jobs).items():
            answer = _call(["squeue", *options, "--noheader", "--all", f"--user={os.getuid()}", "--format=%i|%T|%r"])
            if answer.returncode:
                raise RunError(f"squeue failed: {_said(answer)}")
            for number, state, reason in re.findall(r"^(\d+)\|(\w+)\|(.*)$", answer.stdout, re.MULTILINE):
                if number in ids and state != "COMPLETING":
                    states[ids[number]] = JobState(state == "RUNNING", reason)
        return states

    def cancel(self, jobs: Collection[str]) -> None:
        for options, ids in self._by_cluster(jobs).items():
            _call(["scancel", *options, *ids])

    @staticmethod
    def _by_cluster(jobs: Collection[str]) -> dict[tuple[str, ...], dict[str, str]]:
        """For the options that select each cluster, the IDs of its jobs by their numbers."""
        clusters: dict[tuple[str, ...], dict[str, str]] = {}
        for job in jobs:
            number, _, cluster = job.partition(";")
            clusters.setdefault((f"--clusters={cluster}",) if cluster else (), {})[number] = job
        return clusters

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
    id_lines = (r"(\d+[.@][A-Za-z]\S*)", r"(\d+(?:[.@]\S+)?)")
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

    def cancel(self, jobs: Collection[str]) -> None:
        _call(["qdel", *jobs])


class Torque(PbsPro):
    title = "Torque"

    def resources(self, cores: int, memory: int) -> dict[str, str]:
        return {"resource_spec": f"nodes=1:ppn={cores},mem={_mebibytes(memory)}mb"}


QUEUES: dict[str, BatchQueue] = {"slurm": Slurm(), "pbs": PbsPro(), "torque": Torque()}


def _call(command: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Run a scheduler's command out of Ctrl-C's reach, so that no job is submitted unknown to us."""
    environment = {name: value for name, value in os.environ.items() if not _IGNORED_VARIABLES.fullmatch(name)}
    if command[0] != "sbatch":
        # This may choose where a job goes. After that, the job's ID says where it is.
        environment.pop("SLURM_CLUSTERS", None)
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
