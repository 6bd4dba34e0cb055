"""The runner on a user's own cluster."""

import json
import os
from functools import partial

import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker

from elpgv_dist.clusters.client import ClientRunner
from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.clusters.runner import WorkerLost


def address():
    return get_worker().address


def scheduler_state(dask_scheduler):
    return len(dask_scheduler.tasks), dask_scheduler.transition_counter


def test_the_current_client_runs_the_tasks(client):
    with client.as_current(), open_runner(memory="50MB") as runner:
        assert {where for _, where in runner.run("where", [address] * 20)} == set(client.nthreads())
        assert runner.memory == 50_000_000
    assert client.status == "running"


def test_attaching_by_scheduler_file(client, tmp_path):
    (tmp_path / "scheduler.json").write_text(json.dumps({"address": client.scheduler.address}))
    with open_runner(scheduler=tmp_path / "scheduler.json") as runner:
        assert runner.owners() == client.nthreads()
    assert len(client.nthreads()) == 2


def test_few_tasks_are_in_flight_and_none_stays(client, until):
    held = []
    for _ in ClientRunner(client).run("big", [partial(np.negative, np.ones(200_000))] * 40):
        held.append(sum(key.startswith("big") for key in map(str, list(client.cluster.scheduler.tasks))))
    assert max(held) <= 12
    until(lambda: not any(str(key).startswith("big") for key in list(client.cluster.scheduler.tasks)))


def test_steps_are_pinned_and_leave_nothing_in_the_scheduler(client):
    runner = ClientRunner(client)
    processes = client.run(os.getpid)
    before = client.run_on_scheduler(scheduler_state)
    for _ in range(200):
        assert runner.step(dict.fromkeys(processes, os.getpid)) == processes
    assert client.run_on_scheduler(scheduler_state) == before


def test_steps_go_through_the_scheduler_if_workers_are_out_of_reach(client):
    def unreachable(_):
        raise ConnectionRefusedError

    class Firewalled:
        rpc = staticmethod(unreachable)

        def __getattr__(self, name):
            return getattr(client, name)

    processes = client.run(os.getpid)
    assert ClientRunner(Firewalled()).step(dict.fromkeys(processes, os.getpid)) == processes


def test_workers_join_late_and_retire(until):
    options = {"processes": False, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with LocalCluster(n_workers=1, protocol="tcp", **options) as cluster, Client(cluster, set_as_default=False) as own:
        runner = ClientRunner(own)
        (first,) = runner.owners()
        assert runner.step({first: int}) == {first: 0}
        cluster.scale(2)
        until(lambda: len(runner.owners()) == 2)
        own.retire_workers([first])
        with pytest.raises(WorkerLost):
            runner.step({first: int})
        (second,) = runner.owners()
        assert list(runner.run("where", [address])) == [(0, second)]
