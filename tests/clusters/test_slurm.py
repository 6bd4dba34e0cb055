"""Jobs on a real SLURM, and through its PBS wrappers."""

import shutil
import signal

import pytest

HELD = ["--hold"]


def test_a_wrong_partition_gives_slurms_reason(slurm, cluster_file):
    output = slurm.run("elpgv", "cluster", "check", cluster_file(queue="nowhere"), status=1)
    assert "SLURM rejected the worker job" in output
    assert "invalid partition specified: nowhere" in output
    slurm.assert_nothing_left()


def test_check_says_why_a_job_waits(slurm, cluster_file):
    output = slurm.run("elpgv", "cluster", "check", cluster_file(job_extra_directives=HELD), "--wait", 8, status=1)
    assert "still queued; SLURM gives the reason: JobHeldUser" in output
    slurm.assert_nothing_left()


def test_the_file_beats_sbatch_variables_which_fill_in_the_rest(slurm, cluster_file):
    site = {"PARTITION": "nowhere", "TIMELIMIT": "5", "MEM_PER_CPU": "10", "JOB_NAME": "other", "ACCOUNT": "site"}
    site |= {"WAIT": "1", "ARRAY_INX": "1-3"}
    variables = [f"SBATCH_{name}={value}" for name, value in site.items()]
    file = cluster_file(queue="main", job_extra_directives=HELD)
    slurm.run("env", *variables, "SCANCEL_NAME=other", "elpgv", "cluster", "check", file, "--wait", 1, status=1)
    jobs = slurm.run("squeue", "--noheader", "--states=all", "--format=%i %P %l %m %j %a %T")
    assert jobs == "1 main 20:00 1908M elpgv-worker site CANCELLED\n"


def test_check_says_when_the_scheduler_is_out_of_reach(slurm, cluster_file):
    # The job moves to a network of its own, like a node with no route to the login node.
    isolate = '[ -n "$APART" ] || APART=1 exec unshare --net sh -c \'ip link set lo up; exec bash "$0"\' "$0"'
    file = cluster_file(
        job_script_prologue=[isolate], death_timeout=2, nanny=False, worker_extra_args=["--host=127.0.0.1"]
    )
    output = slurm.run("elpgv", "cluster", "check", file, status=1)
    assert "can't reach the scheduler at tls://" in output
    assert "The job started on localhost" in output
    slurm.assert_nothing_left()


def test_check_on_torque_finds_other_versions_and_hidden_stores(slurm, cluster_file, tmp_path):
    (tmp_path / "other" / "zarr-0.1.dist-info").mkdir(parents=True)
    (tmp_path / "other" / "zarr-0.1.dist-info" / "METADATA").write_text("Name: zarr\nVersion: 0.1\n")
    (tmp_path / "store.zarr").mkdir()
    prologue = ['export PYTHONPATH="$PWD/other"', "rmdir store.zarr"]
    file = cluster_file(scheduler="torque", job_script_prologue=prologue)
    output = slurm.run("elpgv", "cluster", "check", file, "store.zarr", "other", status=1)
    assert "OK: a worker joined" in output
    assert "Registered to" in output
    assert "but 0.1 on the worker" in output
    assert "store.zarr is not visible" in output
    assert "other is not visible" not in output
    slurm.assert_nothing_left()


def test_tasks_run_in_pbs_jobs_which_an_error_cancels(slurm, cluster_file):
    code = f"""
import os, psutil
from elpgv_dist.clusters.opening import open_runner
def ports():
    worker_and_nanny = psutil.Process(), psutil.Process().parent()
    return len({{c.laddr.port for p in worker_and_nanny for c in p.net_connections() if c.status == "LISTEN"}})
with open_runner(cluster={str(cluster_file(scheduler="pbs"))!r}) as runner:
    print(sorted(runner.run("job", [lambda: os.environ["SLURM_JOB_NAME"], ports])))
    raise SystemExit(3)
"""
    assert "[(0, 'elpgv-worker'), (1, 2)]" in slurm.run("python", "-c", code, status=3)
    slurm.assert_nothing_left()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_cancel_the_jobs_of_a_script(slurm, cluster_file, until, number):
    code = f"""
import signal, elpgv_dist as ed
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with ed.cluster({str(cluster_file(jobs=2, job_extra_directives=HELD))!r}):
        pass
except KeyboardInterrupt:
    raise SystemExit(130)
"""
    driver = slurm.start("python", "-c", code)
    until(lambda: len(slurm.jobs()) == 2)
    slurm.signal(driver, number)
    slurm.finish(driver, 128 + number)
    slurm.assert_nothing_left()


def install(slurm, name, *lines):
    """Put a shell script first on the path."""
    program = slurm.folder / "bin" / name
    program.parent.mkdir()
    program.write_text("\n".join(["#!/bin/sh", *lines]))
    program.chmod(0o700)
    slurm.environment["PATH"] = f"{program.parent}:{slurm.environment['PATH']}"


def test_a_signal_during_the_cancellation_lets_it_finish_and_ends_the_script(slurm, cluster_file):
    install(slurm, "scancel", "kill $PPID", "sleep 1", f'exec {shutil.which("scancel")} "$@"')
    code = f"import elpgv_dist as ed\nwith ed.cluster({str(cluster_file())!r}): pass\nprint('went on')"
    assert "went on" not in slurm.run("python", "-c", code, status=128 + signal.SIGTERM)
    slurm.assert_nothing_left()


def test_a_script_that_never_leaves_the_block_cancels_its_jobs_though_a_request_is_lost(slurm, cluster_file, tmp_path):
    install(slurm, "scancel", "mkdir lost && kill $$", f'exec {shutil.which("scancel")} "$@"')
    slurm.run(
        "python", "-c", f"import elpgv_dist as ed; block = ed.cluster({str(cluster_file())!r}); block.__enter__()"
    )
    assert (tmp_path / "lost").exists()
    assert slurm.jobs("--states=PENDING,RUNNING") == []


@pytest.fixture
def slow_once(slurm, tmp_path):
    """An `elpgv` that records its arguments, and runs until it is stopped the first time."""
    install(slurm, "elpgv", 'echo "$*" >>calls', '[ "$(wc -l <calls)" -gt 1 ] || exec sleep 600')
    (tmp_path / "calls").touch()
    return lambda: (tmp_path / "calls").read_text().splitlines()


def test_the_sbatch_driver_requeues_itself_at_walltime(slurm, deploy, slow_once, until):
    job = slurm.run("sbatch", "--parsable", deploy / "driver.sbatch", "fit", "--overwrite", "a b").strip()
    until(slow_once)
    slurm.run("scancel", "--batch", "--signal=USR1", job)
    until(lambda: len(slow_once()) == 2 and not slurm.jobs())
    assert slow_once() == ["fit --overwrite a b"] * 2


def test_the_pbs_driver_submits_itself_again_at_walltime(slurm, deploy, slow_once, until, tmp_path):
    (tmp_path / "driver.pbs").write_text((deploy / "driver.pbs").read_text().replace("=1435m", "=3s"))
    slurm.run("qsub", "driver.pbs")
    until(lambda: len(slow_once()) == 2 and not slurm.jobs())
    assert slow_once()[0] == slow_once()[1]
