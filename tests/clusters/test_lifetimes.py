"""Tasks that outlast their workers. These are Dask's own, in this process so that they start at once."""

import asyncio
import itertools
import time
from contextlib import contextmanager
from functools import partial

import pytest
from distributed import Client, SpecCluster, get_worker
from distributed.core import Status

from elpgv_dist.clusters.client import ClientRunner
from elpgv_dist.clusters.servers import QuietScheduler, QuietWorker
from elpgv_dist.engine.workspace import save_checkpoint
from elpgv_dist.errors import RunError
from elpgv_dist.runtime.files import load_checkpoint

MOST_WORKERS = 30


@contextmanager
def succession(lifetime=None):
    """A runner on one worker at a time, each replaced when it has gone."""

    async def replace():
        for _ in range(MOST_WORKERS):
            options = {"host": "127.0.0.1", "nthreads": 1, "memory_limit": "100GB", "dashboard": False}
            async with QuietWorker(cluster.scheduler_address, lifetime=lifetime, **options) as worker:
                await worker.finished()
        await client.close()

    scheduler = {"cls": QuietScheduler, "options": {"host": "127.0.0.1", "port": 0, "dashboard": False}}
    with SpecCluster(scheduler=scheduler) as cluster, Client(cluster, set_as_default=False) as client:
        replacing = asyncio.run_coroutine_threadsafe(replace(), cluster.loop.asyncio_loop)
        try:
            yield ClientRunner(client)
        finally:
            replacing.cancel()


def outlast(ending):
    """Stay until this worker has gone, without reporting."""
    worker = get_worker()
    time.sleep(0.05)
    if ending == "killed":  # To the scheduler, a worker that closes without retiring has died.
        worker.loop.add_callback(worker.close)
    elif ending == "retired early":
        worker.loop.add_callback(worker.close_gracefully)
    while worker.status not in (Status.closing, Status.closed):
        time.sleep(0.01)


def attempt(folder, ending, *, needed=MOST_WORKERS + 1, saves=0):
    """Outlast the worker in each attempt before the one that is `needed`. The first few save a checkpoint."""
    number = next(n for n in itertools.count(1) if not (folder / f"attempt-{n}").exists())
    (folder / f"attempt-{number}").touch()
    if number <= saves:
        save_checkpoint(folder / "state", number)
    if number < needed:
        outlast(ending)
    return needed


@pytest.mark.parametrize("saves", [0, 2])
def test_a_task_that_outlasts_its_workers_stops_the_run(saves, tmp_path, caplog):
    message = r"^Trees: a task takes longer than its workers live.*longer walltime.*--lifetime"
    with succession(lifetime=0.5) as runner, pytest.raises(RunError, match=message):
        list(runner.run("Trees", [partial(attempt, tmp_path, "retired", saves=saves)]))
    assert (tmp_path / f"attempt-{max(saves, 1) + 2}").exists()
    assert "is the walltime too short?" in caplog.text


@pytest.mark.parametrize(("ending", "lifetime"), [("retired", 0.5), ("killed", None)])
def test_a_task_that_saves_checkpoints_is_tried_as_often_as_it_needs(ending, lifetime, tmp_path):
    tasks = [partial(attempt, tmp_path, ending, needed=7, saves=7), *[int] * 5]
    with succession(lifetime) as runner:
        assert dict(runner.run("Chains", tasks)) == {0: 7} | dict.fromkeys(range(1, 6), 0)
    assert load_checkpoint(tmp_path / "state") == 7


def test_a_short_task_may_meet_many_workers_that_are_about_to_retire(tmp_path):
    with succession(lifetime=600) as runner:
        assert list(runner.run("Tiles", [partial(attempt, tmp_path, "retired early", needed=7)])) == [(0, 7)]


@pytest.mark.parametrize("saves", [0, 2])
def test_a_task_whose_workers_are_killed_stops_the_run_once_it_no_longer_advances(saves, tmp_path):
    with succession() as runner, pytest.raises(RunError, match=r"^Trees: every worker .* died.*memory.*walltime"):
        list(runner.run("Trees", [partial(attempt, tmp_path, "killed", saves=saves)]))
