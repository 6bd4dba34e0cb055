import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from elpgv_dist.clusters import machine, progress
from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.errors import InputError


def test_one_worker_rests_while_its_result_is_handled():
    started = []
    for position, _ in ThreadRunner(1).run("order", [partial(started.append, number) for number in range(5)]):
        time.sleep(0.02)
        assert started == list(range(position + 1))


def test_the_users_blas_threads_come_back_whichever_task_ends_last():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with machine.one_library_thread():
        pass  # This loads every BLAS.
    with ThreadPoolExecutor(1) as user:
        original = user.submit(threadpool_limits, 2).result()
    with original, ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        tasks = [(first, machine.one_library_thread()), (second, machine.one_library_thread())]
        for thread, limit in tasks:
            thread.submit(limit.__enter__).result()
        for thread, limit in tasks:
            assert blas_threads() == {1}
            thread.submit(limit.__exit__, None, None, None).result()
        assert blas_threads() == {2}


def test_threads_open_no_socket_and_do_not_import_distributed():
    code = """
import sys, psutil
from elpgv_dist.clusters.opening import open_runner
with open_runner(workers=2, memory="1GB") as runner:
    print(runner.memory, list(runner.run("sockets", [psutil.Process().net_connections])), "distributed" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1000000000 [(0, [])] False\n"


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/job/step", {"job/memory.max": "900000000", "job/step/memory.max": "max", "job/cpu.max": "50000 100000"}),
        (
            "4:memory:/job/step\n3:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "900000000",
                "cpu/job/cpu.cfs_quota_us": "100000",
                "cpu/job/cpu.cfs_period_us": "100000",
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_defaults_follow_the_limits_of_a_parent_control_group(tmp_path, monkeypatch, own, files):
    for name, content in {**files, "own": own}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert (machine.available_cores(), machine.available_memory()) == (1, 900_000_000)
    with open_runner() as runner:
        assert runner.cores == 1
        assert 0 < runner.memory < 600_000_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": "lots"}, "not an amount of memory"),
        ({"memory": "4"}, "a number and a unit"),
        ({"memory": "-1GB"}, "not an amount of memory"),
        ({"workers": 0}, "at least 1"),
        ({"cluster": "local", "scheduler": "file.json"}, "not both"),
        ({"cluster": "local", "memory": "200MB"}, "at least 600MB"),
        ({"cluster": "locl"}, "locl: No such file"),
        ({"scheduler": "absent.json"}, "neither a scheduler file nor an address"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message), open_runner(**options):
        pass


def test_quick_work_is_silent_and_slow_work_draws_a_bar(capsys, caplog, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with caplog.at_level("INFO"), progress.Progress("quick", 2) as shown:
        shown.advance(2)
    assert (capsys.readouterr().err, caplog.text) == ("", "")
    monkeypatch.setattr(progress, "BAR_DELAY_SECONDS", 0)
    with progress.Progress("slow", 4) as shown:
        shown.advance()
        time.sleep(0.15)
        shown.advance()
    drawn = capsys.readouterr().err
    assert "slow:  50%" in drawn
    assert "left" in drawn
