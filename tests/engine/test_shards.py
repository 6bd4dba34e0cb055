"""Shards on real worker processes, some of which are killed."""

import os
import signal

import numpy as np
import pytest

from elpgv_dist.clusters.launch import cluster
from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.engine import shard_worker
from elpgv_dist.engine.shards import Shards
from elpgv_dist.methods.bayes import Sampler
from elpgv_dist.methods.gblup import Gblup
from elpgv_dist.mixed.gblup import fit_gblup
from tests.methods.samplers import TOO_LITTLE_FOR_A_BATCH, column_of, polygenic, problem_of, random_calls

CALLS = random_calls(700, 300, missing=0.1)


@pytest.fixture(scope="module")
def workers():
    with cluster("local", workers=2, memory="1GB") as client, open_runner() as runner:
        yield client, runner


class Saboteur:
    """A runner that kills a worker just before one of its steps."""

    def __init__(self, client, runner, step):
        self.client, self.runner, self.countdown = client, runner, step

    def __getattr__(self, name):
        return getattr(self.runner, name)

    def step(self, calls):
        self.countdown -= 1
        if self.countdown == 0:
            victim = max(calls)
            os.kill(self.client.run(os.getpid, workers=[victim])[victim], signal.SIGKILL)
        return self.runner.step(calls)


def fit(method, folder, runner, memory=TOO_LITTLE_FOR_A_BATCH):
    problem = problem_of(CALLS, folder, runner=runner, memory=memory)
    columns = [column_of(problem, polygenic(problem))]
    if isinstance(method, Gblup):
        return fit_gblup(problem.genotypes, columns, problem.workspace, method)[0]
    return type(method).fit([method], problem, columns)[0][0]


@pytest.mark.parametrize("dosages", [False, True])
@pytest.mark.parametrize("memory", [1, 10**9])
def test_products_are_the_same_whoever_holds_the_shards(dosages, memory, workers, tmp_path):
    calls = np.where(CALLS < 0, np.nan, CALLS).astype(np.float32) if dosages else CALLS
    random, rows, found = np.random.default_rng(0), np.arange(3, 290), []
    effects, residuals = random.normal(size=(700, 35)), random.normal(size=(len(rows), 35))
    for runner in ThreadRunner(1), ThreadRunner(3), workers[1]:
        problem = problem_of(calls, tmp_path, runner=runner, memory=memory)
        with Shards(problem.genotypes, rows, problem.workspace) as shards:
            found.append(np.vstack([shards.multiply(effects), shards.project(residuals)]))
        np.testing.assert_array_equal(found[-1], found[0])
    z = problem.genotypes.load(rows).decode()
    np.testing.assert_allclose(found[0], np.vstack([z.T @ effects, z @ residuals]), atol=1e-3)
    assert not shard_worker._HELD


def test_a_step_out_of_turn_changes_nothing(tmp_path):
    lease = shard_worker.Lease("name", problem_of(CALLS, tmp_path).genotypes, (0,), 128, 1, 0)
    change = {"changed": slice(0, 128), "change": np.ones((128, 1), np.float32)}
    assert shard_worker.run_step(lease, shard_worker.ShardStep((1, 1), residuals=1)) is not None
    assert shard_worker.run_step(lease, shard_worker.ShardStep((1, 3), **change)) is None
    assert not shard_worker.run_step(lease, shard_worker.ShardStep((1, 2), collect=True))[1][0].any()
    shard_worker.release(lease.packed.folder)


@pytest.mark.parametrize(("method", "step"), [(Sampler("bayesb", 120), 53), (Gblup(solver="matrix-free"), 7)])
def test_a_killed_worker_changes_no_result(method, step, workers, tmp_path):
    client, runner = workers
    client.wait_for_workers(2)
    saboteur = Saboteur(client, runner, step)
    found = fit(method, tmp_path / "broken", saboteur)
    assert saboteur.countdown < 0
    np.testing.assert_array_equal(found.values, fit(method, tmp_path / "threads", ThreadRunner()).values)


def test_gblup_on_shards_equals_the_dense_solver(workers, tmp_path):
    sharded = fit(Gblup(solver="matrix-free"), tmp_path / "sharded", workers[1])
    dense = fit(Gblup(solver="dense"), tmp_path / "dense", ThreadRunner(), 10**9)
    assert sharded.details["solver"] == "matrix-free"
    assert np.corrcoef(sharded.values, dense.values)[0, 1] > 0.9999
