"""A cluster of batch jobs: keeps them submitted, replaces those that end, and cancels them afterwards."""

from __future__ import annotations

import itertools
import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from distributed import Client

from elpgv_dist.clusters import servers
from elpgv_dist.clusters.client import EXPECTED_CORES, FAILURE
from elpgv_dist.clusters.folders import cluster_folder
from elpgv_dist.clusters.progress import POLL_SECONDS
from elpgv_dist.clusters.queues import JobState
from elpgv_dist.clusters.scripts import job_script
from elpgv_dist.clusters.settings import Settings
from elpgv_dist.clusters.signals import Terminated
from elpgv_dist.errors import RunError
from elpgv_dist.runtime.files import private_folder

logger = logging.getLogger(__name__)

FIRST_QUERY_SECONDS = 1.0
LONGEST_QUERY_SECONDS = 30.0
PATIENCE_SECONDS = 10.0
SUBMIT_ATTEMPTS = 3
CANCEL_ATTEMPTS = 3
_UNREACHABLE = ("Timed out trying to connect", "Timed out starting worker", "start timed out", "Could not connect")


@dataclass
class WorkerJob:
    """A submitted job. Its workers are named after its log."""

    id: str
    log: Path
    submitted: float
    joined: bool = False
    state: JobState | None = None
    announced: str | None = None


@contextmanager
def job_cluster(settings: Settings) -> Iterator[Client]:
    """Start a scheduler here and its workers as batch jobs, and wait for the first of them."""
    with supervised(settings) as supervisor:
        supervisor.wait_for_a_worker()
        yield supervisor.client


@contextmanager
def supervised(settings: Settings) -> Iterator[Supervisor]:
    """Start a scheduler here, and keep its jobs in the queue until the block ends."""
    options = dict(settings.scheduler_options)
    if not options.keys() & {"host", "interface"}:
        options.update(servers.listening_options(settings.job_options.get("interface")))
    with (
        cluster_folder(settings.shared_folder) as folder,
        servers.serve(folder, options, settings.dashboard_port) as client,
    ):
        client.set_metadata(EXPECTED_CORES, settings.jobs * settings.cores)
        supervisor = Supervisor(settings, client, folder)
        try:
            supervisor.start()
            yield supervisor
        finally:
            supervisor.stop()


class Supervisor:
    """Tends the jobs from a thread of its own, which no signal interrupts between a submission and its record.

    The batch scheduler is asked only about jobs that have no worker, and less often the longer they wait.
    """

    def __init__(self, settings: Settings, client: Client, folder: Path) -> None:
        self.client = client
        self.jobs: list[WorkerJob] = []
        self._settings, self._queue, self._folder = settings, settings.queue, folder
        prefix = f"elpgv-{secrets.token_hex(4)}"
        self._names = (f"{prefix}-{number}" for number in itertools.count())
        self._failure: str | None = None
        self._setbacks: list[str] = []
        self._allowed_setbacks = settings.jobs
        self._last_query = self._last_change = time.monotonic()
        self._joined, self._stopping, self._stopped = threading.Event(), threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="elpgv-jobs")

    def start(self) -> None:
        """Begin to submit jobs."""
        self._thread.start()

    def stop(self) -> None:
        """Cancel the jobs. Ctrl-C or a signal takes effect only when that is done."""
        self._stopping.set()
        interruption = None
        while self._thread.ident is not None and not self._stopped.is_set():
            try:
                self._stopped.wait(POLL_SECONDS)
            except (KeyboardInterrupt, Terminated) as error:
                interruption = error
        if interruption is not None:
            raise interruption

    def wait_for_a_worker(self, seconds: float = float("inf")) -> bool:
        """Whether a worker joined in time. Raises `RunError` if none can."""
        deadline = time.monotonic() + seconds
        while not self._joined.wait(POLL_SECONDS) and time.monotonic() < deadline:
            if self._failure is not None:
                raise RunError(self._failure)
        return self._joined.is_set()

    def describe_wait(self, job: WorkerJob) -> str:
        """Why a job that has not ended has no worker."""
        if job.state is None:
            return f"job {job.id} was submitted, but {self._queue.title} has not said how it is"
        if job.state.running:
            return f"job {job.id} is running, but its worker has not reached {self.client.scheduler.address}"
        return f"job {job.id} is still queued; {self._queue.title} gives the reason: {job.state.reason}"

    def _run(self) -> None:
        try:
            while not self._stopping.is_set() and self.client.status == "running":
                # Python would wait for this thread for ever.
                if not threading.main_thread().is_alive():
                    raise RunError("the script has ended, so its worker jobs are cancelled")
                self._review()
                self._submit_missing()
                if not self.jobs and len(self._setbacks) >= self._allowed_setbacks:
                    raise RunError(self._setbacks[-1])
                self._stopping.wait(POLL_SECONDS)
        except Exception as error:
            self._failure = str(error)
            self.client.set_metadata(FAILURE, self._failure)
        finally:
            try:
                self._cancel_all()
            finally:
                self._stopped.set()

    def _submit_missing(self) -> None:
        """Top the jobs up. Until a worker has joined, a job that fails is not tried again."""
        while len(self.jobs) < self._settings.jobs and not self._stopping.is_set():
            untried = sum(not job.joined for job in self.jobs)
            # After a refusal, the pause lets a limit on jobs or a busy controller clear.
            resting = self._setbacks and time.monotonic() < self._last_change + PATIENCE_SECONDS
            if untried + len(self._setbacks) >= self._allowed_setbacks or resting:
                return
            try:
                self._submit()
            except RunError as error:
                if not self.jobs and not self._joined.is_set():
                    raise
                self._note_setback(str(error))
            self._last_change = time.monotonic()

    def _submit(self) -> None:
        log = private_folder(self._settings.log_folder or self._folder) / f"{next(self._names)}.log"
        script = log.with_suffix(".sh")
        for file in (log, script):
            file.touch(mode=0o600)
        script.write_text(
            job_script(self._settings, address=self.client.scheduler.address, folder=self._folder, log=log)
        )
        job = WorkerJob(self._queue.submit(script), log, time.monotonic())
        self.jobs.append(job)
        logger.info("Submitted worker job %s to %s", job.id, self._queue.title)

    def _review(self) -> None:
        names = [f"{worker.name}-" for worker in list(self.client.cluster.scheduler.workers.values())]
        absent = []
        for job in self.jobs:
            if not any(name.startswith(f"{job.log.stem}-") for name in names):
                absent.append(job)
            elif not job.joined:
                job.joined = True
                self._setbacks.clear()
                self._allowed_setbacks = SUBMIT_ATTEMPTS * self._settings.jobs
                self._joined.set()
        now = time.monotonic()
        if not absent:
            self._last_change = now
        elif now > self._last_query + min(FIRST_QUERY_SECONDS + (now - self._last_change) / 10, LONGEST_QUERY_SECONDS):
            self._last_query = now
            self._query(absent)

    def _query(self, absent: list[WorkerJob]) -> None:
        try:
            states = self._queue.states([job.id for job in absent])
        except RunError as error:
            logger.warning("%s; will ask again", error)
            return
        for job in absent:
            job.state = states.get(job.id)
            if job.state is None:
                self.jobs.remove(job)
                if job.joined:
                    logger.info("Worker job %s has ended, and will be replaced", job.id)
                else:
                    self._note_setback(self._describe_death(job))
            elif not job.joined and time.monotonic() > job.submitted + PATIENCE_SECONDS:
                wait = "starting" if job.state.running else job.state.reason
                if wait != job.announced:
                    job.announced = wait
                    logger.info("Worker job %s: %s", job.id, wait if job.state.running else f"queued ({wait})")

    def _note_setback(self, message: str) -> None:
        self._setbacks.append(message)
        if self.jobs or len(self._setbacks) < self._allowed_setbacks:
            logger.warning("%s", message)

    def _describe_death(self, job: WorkerJob) -> str:
        tail = servers.log_tail(job.log)
        if not tail:
            return (
                f"worker job {job.id} ended without writing its log: it was cancelled, or its node can't see "
                f"{job.log.parent}; set shared_temp_directory to a folder that all nodes share"
            )
        cause = "ended before its worker joined"
        if any(sign in tail for sign in _UNREACHABLE):
            cause = (
                f"can't reach the scheduler at {self.client.scheduler.address}; "
                "set 'interface' to a network that this machine shares with the compute nodes"
            )
        return f"worker job {job.id} {cause}. Its log ends with:\n{tail}"

    def _cancel_all(self) -> None:
        """A busy scheduler can miss a request, and the signal that ends the driver's job also ends its commands."""
        left = [job.id for job in self.jobs]
        for attempt in range(CANCEL_ATTEMPTS):
            if left:
                time.sleep(attempt * POLL_SECONDS)
                with suppress(RunError):
                    self._queue.cancel(left)
                    left = list(self._queue.states(left))
        if left:
            logger.warning(
                "%s has not confirmed the end of jobs %s; check the queue", self._queue.title, " ".join(left)
            )
