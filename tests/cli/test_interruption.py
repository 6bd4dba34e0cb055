"""A real process is stopped in the middle of its chains."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from elpgv_dist.methods.bayes import chains
from elpgv_dist.runtime.files import load_checkpoint

FIT = "fit herd.bed traits.csv --trait fat --methods gblup,bayesb --workers 1 --iterations 3000"
# Waits for a signal once GBLUP is done and the chains have saved a state of their own, some sweeps in.
PAUSING = """
import pathlib, signal, time
from elpgv_dist.cli import main
from elpgv_dist.clusters import progress
from elpgv_dist.methods.bayes import chains

def save_and_pause(path, state, save=chains.save_checkpoint):
    save(path, state)
    if state[0]:
        pathlib.Path("paused").touch()
        for _ in range(6000):
            progress.report(0.5)
            time.sleep(0.1)

signal.signal(signal.SIGINT, signal.default_int_handler)
chains.LEAST_SECONDS_BETWEEN_SAVES = chains.WORK_PER_SAVE = 0
chains.save_checkpoint = save_and_pause
main()
"""


@pytest.fixture
def paused(herd):
    command = [sys.executable, "-c", PAUSING, *FIT.split(), "--out", "run"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not Path("paused").exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            yield process
        finally:
            process.kill()


def test_a_killed_run_resumes_to_the_same_result_without_redoing_its_work(paused, elpgv, monkeypatch):
    assert "in use by another run" in elpgv(f"{FIT} --out run --overwrite", status=1).stderr
    paused.kill()
    paused.wait()
    assert not Path("run/summary.json").exists()
    assert not Path("run/predictions.csv").exists()
    finished = {path: path.stat().st_mtime_ns for path in Path("run/.work").rglob("*") if path.suffix == ".pickle"}
    assert "other inputs or options" in elpgv(f"{FIT} --seed 2 --out run", status=1).stderr
    # Keep the work folder and its checkpoints, so that they can be looked at afterwards.
    for stage in ("run", "checking"):
        monkeypatch.setattr(f"elpgv_dist.pipeline.{stage}.remove", lambda path: None)
    restored = []
    monkeypatch.setattr(chains, "load_checkpoint", lambda path: restored.append(path) or load_checkpoint(path))
    elpgv(f"{FIT} --out run --work-dir run/.work")
    (state,) = restored
    del finished[state.relative_to(Path.cwd())]
    assert finished == {path: path.stat().st_mtime_ns for path in finished} != {}
    elpgv(f"{FIT} --out unbroken")
    assert Path("run/predictions.csv").read_bytes() == Path("unbroken/predictions.csv").read_bytes()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_run_with_its_status_and_keeps_the_work(paused, stop):
    paused.send_signal(stop)
    messages = paused.communicate(timeout=60)[1]
    assert paused.returncode == 128 + stop
    assert messages.endswith(f"Stopped by {stop.name}. Run the same command again to resume.\n")
    assert list(Path("run/.work").rglob("*.pickle"))
