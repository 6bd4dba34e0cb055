"""Batches, stopping and checkpoints."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from elpgv_dist.errors import InputError
from elpgv_dist.methods.bayes import Sampler, batches, method
from elpgv_dist.methods.bayes import chains as driver
from elpgv_dist.methods.bayes.schedules import in_memory
from elpgv_dist.methods.bayes.settings import Chain
from tests.methods.samplers import TOO_LITTLE_FOR_A_BATCH, column_of, polygenic, problem_of, random_calls

CALLS = random_calls(700, 150, missing=0.1)


def effects(samplers, problem, columns):
    return np.array([[own.model.effects for own in found] for found in Sampler.fit(samplers, problem, columns)])


def test_a_chain_does_not_depend_on_its_lane_or_its_neighbours(tmp_path):
    first, second = (problem_of(CALLS, tmp_path / name) for name in "ab")
    y = polygenic(first, held_out=0)
    columns = [column_of(first, y * (k + 1), k) for k in range(32)]
    others = [column_of(first, y[::-1].copy(), k) for k in range(31)]
    sampler = [Sampler("bayesb")]
    np.testing.assert_array_equal(
        effects(sampler, first, columns)[0, 0], effects(sampler, second, [*others, columns[0]])[0, -1]
    )


def test_shards_draw_the_same_chain_as_one_process(tmp_path):
    whole, sharded = problem_of(CALLS, tmp_path / "a"), problem_of(CALLS, tmp_path / "b", memory=TOO_LITTLE_FOR_A_BATCH)
    columns, samplers = [column_of(whole, polygenic(whole, k), k) for k in range(16)], [Sampler("bayesa", 10)]
    np.testing.assert_allclose(effects(samplers, sharded, columns), effects(samplers, whole, columns), atol=1e-4)
    assert Sampler.fit(samplers, sharded, columns)[0][0].details["sharded"]
    assert not (tmp_path / "b/shards").exists()


def test_spare_lanes_repeat_the_kept_models(tmp_path):
    problem = problem_of(CALLS, tmp_path)
    kept = column_of(problem, polygenic(problem, held_out=0))
    found = Sampler.fit([Sampler("bayesa", 500)], problem, [kept, *(replace(kept, keep=False) for _ in range(9))])[0]
    assert [estimate.details["chains"] for estimate in found] == [7] + [1] * 9
    assert found[0].details["monte_carlo_error"] < 0.5 * found[1].details["monte_carlo_error"]
    assert 0.99 < np.corrcoef(found[0].values, found[1].values)[0, 1] < 0.99999


def test_unphenotyped_samples_are_not_swept(tmp_path):
    problem = problem_of(CALLS, tmp_path)
    y = np.where(np.arange(150) < 7, 1.0 * np.arange(150), np.nan)
    (batch,) = batches.batches([Chain(Sampler("bayesa"), column_of(problem, y))], 700, False, 10**9)
    assert batch.rows.tolist() == list(range(7))


def test_columns_on_other_samples_get_other_batches(tmp_path):
    problem, rows = problem_of(CALLS, tmp_path), np.arange(150)
    masks = [rows % 5 != 0, rows % 5 > 1, rows < 40, rows % 5 != 1]
    columns = [column_of(problem, np.where(mask, rows, np.nan)) for mask in masks]
    assert batches.alike_columns(columns) == [[columns[0], columns[1], columns[3]], [columns[2]]]


def test_a_chain_that_is_never_stable_says_so(tmp_path):
    problem = problem_of(CALLS, tmp_path)
    sampler = Sampler("bayesb", tolerance=1e-4, max_iterations=900)
    details = Sampler.fit([sampler], problem, [column_of(problem, polygenic(problem))])[0][0].details
    assert (details["converged"], details["sweeps"]) == (False, 900)
    assert details["monte_carlo_error"] > 1e-4


@pytest.mark.parametrize("binary", [False, True])
def test_a_constant_response_has_no_effects(binary, tmp_path):
    problem = problem_of(CALLS, tmp_path)
    assert not effects([Sampler("bayesa", 50)], problem, [column_of(problem, np.ones(150), binary=binary)]).any()


def test_an_interrupted_batch_resumes_to_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "LEAST_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(driver, "WORK_PER_SAVE", 0)
    problem, sweeps = problem_of(CALLS, tmp_path), []
    lanes = [Chain(Sampler(name), column_of(problem, polygenic(problem, held_out=0))) for name in ("bayesb", "bayesr")]

    def run(stop_at=None):
        def report(_):
            sweeps.append(chains.sweeps)
            if chains.sweeps == stop_at:
                raise KeyboardInterrupt

        sweeps.clear()
        chains = driver.Chains(lanes, 16, np.arange(150), problem.genotypes.variances)
        chains.run(in_memory(problem.genotypes.load(), 16), tmp_path / "state", report)
        return chains

    unbroken = run()
    (tmp_path / "state").unlink()
    with pytest.raises(KeyboardInterrupt):
        run(stop_at=450)
    resumed = run()
    assert sweeps[0] == 401
    assert resumed.details == unbroken.details
    np.testing.assert_array_equal(resumed.effects, unbroken.effects)


def test_damaged_gram_matrices_shards_and_chain_states_are_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "LEAST_SECONDS_BETWEEN_SAVES", 0)
    sound, damaged = (problem_of(CALLS, tmp_path / name, memory=TOO_LITTLE_FOR_A_BATCH) for name in "ab")
    columns, samplers = [column_of(sound, polygenic(sound))], [Sampler("bayesa", 10)]
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(method, "estimates", Mock(side_effect=OSError))
        Sampler.fit(samplers, damaged, columns)
    for pattern in ("shards/*/grams/*", "shards/*/*.bin", "checkpoints/*"):
        path = min(damaged.workspace.folder.glob(pattern))
        path.write_bytes(bytes(path.stat().st_size))
    np.testing.assert_array_equal(effects(samplers, damaged, columns), effects(samplers, sound, columns))


def test_a_chain_keeps_its_checkpoint_until_it_is_scored(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "LEAST_SECONDS_BETWEEN_SAVES", 0)
    problem = problem_of(CALLS, tmp_path)
    job = [Sampler("bayesa", 200)], problem, [column_of(problem, polygenic(problem, held_out=0))]
    checkpoint = problem.workspace.checkpoint("Sampling", "state", 0)
    with monkeypatch.context() as patch:
        patch.setattr(method, "estimates", Mock(side_effect=OSError))
        with pytest.raises(OSError):
            Sampler.fit(*job)
    assert checkpoint.exists()
    Sampler.fit(*job)
    assert not checkpoint.exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"iterations": 0}, "--iterations"), ({"iterations": 9, "burn_in": 9}, "--burn-in"), ({"r2": 1}, "r2")],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Sampler("bayesa", **settings)
