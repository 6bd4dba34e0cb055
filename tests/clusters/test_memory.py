"""The memory that other programs leave, and the plans that follow from it."""

from types import SimpleNamespace

import psutil
import pytest

from elpgv_dist.clusters import machine
from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.pipeline.session import Resources, open_session

MB, GB = 10**6, 10**9


@pytest.fixture
def computer(tmp_path, monkeypatch):
    """Pretend to be a machine of 16 GB and 4 cores, with these bytes in use and these control-group files."""
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "groups")
    monkeypatch.setattr(machine, "available_cores", lambda: 4)

    def pretend(others=0, own=100 * MB, files=None):
        system = SimpleNamespace(total=16 * GB, available=16 * GB - others - own)
        monkeypatch.setattr(psutil, "virtual_memory", lambda: system)
        monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=own + GB, shared=GB))
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return pretend


def planned():
    with open_runner() as runner:
        return runner.cores, runner.memory


def test_other_processes_count_and_our_own_does_not(computer):
    for own in (100 * MB, 5 * GB):
        computer(others=10 * GB, own=own)
        assert (machine.total_memory(), machine.available_memory()) == (16 * GB, 6 * GB)


VERSION_2 = {
    "groups": "0::/job/step",
    "job/memory.max": 8 * GB,
    "job/memory.current": 7 * GB,
    "job/memory.stat": f"file {4 * GB}\nshmem {GB}\nactive_file {GB}\ninactive_file {GB}\nslab_reclaimable {GB}",
    "job/step/memory.max": 6 * GB,
    "job/step/memory.current": GB,
}
VERSION_1 = {
    "groups": "4:memory:/job/step",
    "memory/job/memory.limit_in_bytes": 8 * GB,
    "memory/job/memory.usage_in_bytes": 7 * GB,
    "memory/job/memory.stat": f"active_file 0\ntotal_active_file {GB}\ntotal_inactive_file {2 * GB}",
    "memory/job/step/memory.limit_in_bytes": 6 * GB,
    "memory/job/step/memory.usage_in_bytes": GB,
}


@pytest.mark.parametrize("files", [VERSION_2, VERSION_1])
def test_the_fullest_control_group_decides_and_its_cache_is_free(computer, files):
    computer(own=500 * MB, files=files)
    assert (machine.total_memory(), machine.available_memory()) == (6 * GB, 4500 * MB)


def test_an_idle_machine_has_one_plan(computer):
    for others, own in [(0, 0), (300 * MB, 100 * MB), (317 * MB, 9 * GB), (3 * GB, 100 * MB)]:
        computer(others, own)
        assert planned() == (4, (12 * GB - 350 * MB) // 4)
        assert machine.local_processes(None, None) == (4, 3 * GB, 1900 * MB)


def test_a_busy_machine_has_few_plans_and_each_fits(computer):
    plans = set()
    for others in range(0, 15500 * MB, 50 * MB):
        computer(others)
        cores, memory = planned()
        plans.add(memory)
        assert 0 < cores * memory + machine.INTERPRETER_BYTES <= 16 * GB - others
        processes, limit, memory = machine.local_processes(None, None)
        assert limit == 3 * GB
        assert 0 < processes * (memory + machine.INTERPRETER_BYTES) <= 16 * GB - others
    assert len(plans) == 12  # 16 GB, and 11 steps down to 675 MB


def test_a_full_machine_still_plans_for_a_small_run(computer):
    computer(15900 * MB)
    assert planned() == (1, 100 * MB)


@pytest.mark.parametrize("others", [(0, 12 * GB), (12 * GB, 0)])
def test_a_run_resumes_with_its_first_plan_whatever_else_runs(computer, tmp_path, others):
    def run(others, value):
        computer(others)
        with open_session(Resources(work_dir=tmp_path / "work")) as session:
            workspace = session.workspace("key", needs=lambda memory: memory)
            return workspace.memory, workspace.remember("step", lambda: value)

    assert run(others[0], "first") == run(others[1], "second")


def test_a_local_cluster_plans_for_what_is_left(monkeypatch):
    monkeypatch.setattr(machine, "total_memory", lambda: 4 * GB)
    monkeypatch.setattr(machine, "available_memory", lambda: 2 * GB)
    with open_runner(cluster="local", workers=1) as runner:
        assert (runner.memory, runner.most_memory) == (915_625_000, 1900 * MB)
