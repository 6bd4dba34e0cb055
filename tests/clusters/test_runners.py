"""What both runners promise."""

import logging
import time
import warnings
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from elpgv_dist.clusters import progress
from elpgv_dist.clusters.opening import check_visible, open_runner
from elpgv_dist.clusters.runner import WorkerLost
from elpgv_dist.errors import ConvergenceWarning, InputError


@pytest.fixture(params=["threads", "client"])
def runner(request):
    if request.param == "threads":
        with open_runner(workers=2) as opened:
            yield opened
    else:
        with request.getfixturevalue("client").as_current(), open_runner() as opened:
            yield opened


class TwoPartError(Exception):
    def __init__(self, what, why):
        super().__init__(f"{what}: {why}")


def throw(kind, *arguments):
    raise kind(*arguments)


def wait_for(flag, then=None):
    deadline = time.monotonic() + 60
    while not flag.exists():
        assert time.monotonic() < deadline
        progress.report(0.5)
        time.sleep(0.01)
    return then and then()


def report_until_stopped(folder):
    (folder / "started").touch()
    try:
        wait_for(folder / "never")
    except progress.Cancelled:
        (folder / "stopped").touch()
        raise


def test_each_result_comes_once_with_its_position(runner):
    results = list(runner.run("squares", [partial(np.square, np.full(3, number)) for number in range(40)]))
    assert sorted((position, value[0]) for position, value in results) == [(n, n * n) for n in range(40)]
    assert list(runner.run("nothing", [])) == []
    assert runner.cores == 2


def test_results_come_as_they_finish(runner, tmp_path):
    results = runner.run("two", [partial(wait_for, tmp_path / "go"), lambda: "quick"])
    assert next(results) == (1, "quick")
    (tmp_path / "go").touch()
    assert list(results) == [(0, None)]


@pytest.mark.parametrize("error", [(InputError, "a: b"), (TwoPartError, "a", "b"), (OSError, "a: b")])
def test_errors_keep_their_type_and_message(runner, error):
    with pytest.raises(error[0], match=r"^a: b$"):
        list(runner.run("fails", [partial(throw, *error)]))
    with pytest.raises(error[0], match=r"^a: b$"):
        runner.step(dict.fromkeys(runner.owners(), partial(throw, *error)))


def test_a_warning_in_a_task_reaches_the_caller_even_if_the_task_fails(runner):
    def doubt(text, then):
        warnings.warn(text, ConvergenceWarning, stacklevel=1)
        return then()

    with pytest.warns(ConvergenceWarning, match="^not yet stable$"):
        assert list(runner.run("warns", [partial(doubt, "not yet stable", int)])) == [(0, 0)]
    with pytest.warns(ConvergenceWarning, match="^diverging$"), pytest.raises(KeyError):
        list(runner.run("fails", [partial(doubt, "diverging", partial(throw, KeyError))]))


def test_an_error_stops_running_tasks_and_starts_no_more(runner, tmp_path, until):
    fail = partial(wait_for, tmp_path / "started", partial(throw, KeyError))
    with pytest.raises(KeyError):
        list(runner.run("fails", [partial(report_until_stopped, tmp_path), fail, (tmp_path / "late").touch]))
    until((tmp_path / "stopped").exists)
    assert not (tmp_path / "late").exists()


def test_an_interrupt_stops_running_tasks(runner, tmp_path, until):
    results = runner.run("two", [partial(report_until_stopped, tmp_path), partial(wait_for, tmp_path / "started")])
    next(results)
    with pytest.raises(KeyboardInterrupt):
        results.throw(KeyboardInterrupt())
    until((tmp_path / "stopped").exists)


def test_progress_inside_a_task_reaches_the_log(runner, tmp_path, caplog, monkeypatch):
    class Release(logging.Handler):
        def emit(self, record):
            if record.getMessage().startswith("chains: 50%") and "left" in record.getMessage():
                (tmp_path / "seen").touch()

    monkeypatch.setattr(progress, "FIRST_LOG_SECONDS", 0.1)
    monkeypatch.setattr(progress.logger, "handlers", [Release()])
    caplog.set_level(logging.INFO, progress.logger.name)
    assert list(runner.run("chains", [partial(wait_for, tmp_path / "seen")])) == [(0, None)]


def test_libraries_have_one_thread_in_a_task(runner):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info()}

    owners = runner.owners()
    with threadpool_limits(2):
        assert list(runner.run("threads", [threads])) == [(0, {1})]
        assert runner.step(dict.fromkeys(owners, threads)) == {owner: {1} for owner in owners}


def test_a_step_on_an_unknown_owner_is_a_lost_worker(runner):
    with pytest.raises(WorkerLost):
        runner.step({"gone": int})


def test_the_visibility_check_leaves_nothing(runner, tmp_path):
    check_visible(runner, tmp_path)
    assert list(tmp_path.iterdir()) == []
