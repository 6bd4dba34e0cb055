"""Whole runs of `elpgv` on a real SLURM, each compared with the same run on threads."""

import subprocess
import sys
from contextlib import suppress

import pandas as pd
import pytest

import elpgv_dist as ed

# However fast the machine, the chain outlasts a worker: it crawls on one with a short lifetime, then gets a normal one.
SHORT_LIVED_PYTHON = f"""#!/bin/sh
[ -e chain-began ] || set -- "$@" --lifetime 15s --lifetime-stagger 0s --preload crawl.py
exec "{sys.executable}" "$@"
"""
CRAWL = """
import pathlib, time
from elpgv_dist.engine import shard_worker

def crawl(*arguments, run_step=shard_worker.run_step):
    if any(pathlib.Path().glob("run/.work/run-*/*/shards/*/grams")):
        pathlib.Path("chain-began").touch()
        time.sleep(0.1)
    return run_step(*arguments)

shard_worker.run_step = crawl
"""


def run_here(*arguments):
    subprocess.run([sys.executable, "-m", "elpgv_dist.cli", *map(str, arguments)], check=True)


def assert_same(table, folder, reference):
    pd.testing.assert_frame_equal(pd.read_csv(folder / table), pd.read_csv(reference / table), check_exact=True)


@pytest.fixture(scope="module")
def cv(data):
    files = data / "wheat" / "wheat_geno.csv", data / "wheat" / "wheat_pheno.csv"
    options = "--trait yield_1 --methods gblup,bayesa,bayescpi --iterations 500 --folds 3 --seed 1"
    return ["cv", *files, *options.split()]


@pytest.fixture(scope="module")
def local_cv(cv, tmp_path_factory):
    out = tmp_path_factory.mktemp("local") / "cv"
    run_here(*cv, "--workers", 1, "--out", out)
    return out


def test_cv_in_two_jobs_survives_scancel_and_equals_the_local_result(slurm, cluster_file, cv, local_cv, until):
    driver = slurm.start("elpgv", *cv, "--cluster", cluster_file(jobs=2), "--out", "cv")
    until(lambda: len(slurm.jobs()) == 2)
    until(lambda: any(slurm.folder.glob("cv/.work/packed-*")))
    slurm.run("scancel", *slurm.jobs())
    assert "Submitted worker job 3" in slurm.finish(driver)
    assert_same("metrics.csv", slurm.folder / "cv", local_cv)
    slurm.assert_nothing_left()


def test_a_sharded_chain_outlives_its_workers(slurm, cluster_file, tmp_path):
    ed.simulate(samples=4000, variants=160, qtl=20, h2=0.5, seed=1, out=tmp_path / "set")
    options = "--trait trait --methods bayesa --iterations 150 --seed 1 --memory 5.5MB"
    fit = ["fit", tmp_path / "set" / "genotypes.zarr", tmp_path / "set" / "phenotypes.csv", *options.split()]
    run_here(*fit, "--workers", 1, "--out", tmp_path / "local")
    (tmp_path / "crawl.py").write_text(CRAWL)
    (tmp_path / "python").write_text(SHORT_LIVED_PYTHON)
    (tmp_path / "python").chmod(0o700)
    file = cluster_file(log_directory="logs", python=str(tmp_path / "python"))
    output = slurm.run("elpgv", *fit, "--cluster", file, "--out", "run")
    assert "on shards" in output
    assert (tmp_path / "chain-began").exists()
    assert any("worker-lifetime-reached" in log.read_text() for log in (tmp_path / "logs").glob("*.log"))
    assert_same("predictions.csv", tmp_path / "run", tmp_path / "local")
    slurm.assert_nothing_left()


def test_the_sbatch_driver_resumes_after_scancel(slurm, cluster_file, deploy, cv, local_cv, until):
    written = {}

    def checkpoints():
        """Each time at which a result of GBLUP has been written. A run that ends deletes them."""
        with suppress(FileNotFoundError):
            for path in slurm.folder.glob("work/run-*/gblup-*/checkpoints/*.pickle"):
                written.setdefault(path, set()).add(path.stat().st_mtime_ns)
        return written

    def submit():
        arguments = [*cv, "--cluster", cluster_file(), "--work-dir", "work", "--out", "cv"]
        return slurm.run("sbatch", "--parsable", deploy / "driver.sbatch", *arguments).strip()

    first = submit()
    until(checkpoints)
    slurm.run("scancel", first)
    until(lambda: first not in slurm.jobs())
    slurm.assert_nothing_left()
    assert not (slurm.folder / "cv" / "summary.json").exists()
    finished = list(checkpoints())

    second = submit()
    until(lambda: checkpoints() and second not in slurm.jobs(), 600)
    assert "ExitCode=0:0" in slurm.run("scontrol", "show", "job", second)
    assert all(len(written[path]) == 1 for path in finished)
    assert_same("metrics.csv", slurm.folder / "cv", local_cv)
    slurm.assert_nothing_left()


def test_srun_makes_one_run_of_its_tasks(slurm, cv, local_cv):
    output = slurm.run("srun", "--ntasks=2", "--cpus-per-task=1", "--mem=4G", "elpgv", *cv, "--out", "cv")
    assert "Running on 2 of this step's 2 tasks" in output
    assert output.count("Plan for") == 1
    # Half of 4 GiB, less the driver, Dask's reserve and the worker's own interpreter.
    assert "on 2 core(s) with 1 GB each" in output
    assert_same("metrics.csv", slurm.folder / "cv", local_cv)
    slurm.assert_nothing_left()
