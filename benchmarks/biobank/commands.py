"""Whole commands on worker processes, with the memory of every process sampled from outside."""

import json
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.datasets import read_predictions, simulated
from benchmarks.harness import ELPGV, print_header, print_row

SECONDS_BETWEEN_SAMPLES = 0.2


def work_dir(data):
    """The folder that holds the packed genotypes."""
    return data.folder / "work"


def _watch(command):
    """Run a command; return its seconds, and the peak megabytes of the driver and of every worker that it started."""
    start, driver, peaks = time.perf_counter(), psutil.Popen(list(map(str, command)), stdout=2), {}
    while driver.poll() is None:
        with suppress(psutil.Error):
            workers = [child for child in driver.children(recursive=True) if "spawn_main" in " ".join(child.cmdline())]
            for process in (driver, *workers):
                peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss / 1e6)
        time.sleep(SECONDS_BETWEEN_SAMPLES)
    if driver.returncode:
        raise RuntimeError(f"the command failed; the peak megabytes by process were {peaks}")
    return time.perf_counter() - start, peaks.pop(driver.pid), list(peaks.values())


def _run(title, data, arguments, options):
    """Run a command on the cluster. Earlier checkpoints are removed, or it would only resume."""
    for checkpoints in work_dir(data).glob("run-*"):
        shutil.rmtree(checkpoints)
    cluster = ["--cluster", "local", "--workers", options.workers, "--memory", options.memory]
    seconds, driver, workers = _watch([*ELPGV, *arguments, *cluster, "--work-dir", work_dir(data)])
    title += f", on {options.workers} workers of {options.memory}"
    print_header("Seconds", "Driver's peak MB", "Each worker's peak MB", "Worker restarts", title=title)
    print_row(seconds, driver, "; ".join(f"{peak:,.0f}" for peak in workers), len(workers) - options.workers)


def _fit(options, methods):
    data = simulated(*options.shape)
    with tempfile.TemporaryDirectory(dir=data.folder) as out:
        arguments = ["fit", data.store, data.table, "--trait", "train", "--methods", methods, "--out", out]
        title = "`fit --methods {}`, {:,} x {:,}".format(methods, *options.shape)
        _run(title, data, [*arguments, "--iterations", options.iterations], options)
        predictions = read_predictions(Path(out))
        summary = json.loads((Path(out) / "summary.json").read_text())["traits"]["train"]
    print_header("Method", "Weight", "Held-out r with true values", "with phenotypes")
    for name in (*summary["weights"], "ensemble", "gebv"):
        accuracies = (f"{data.accuracy(predictions[name], truth):.4f}" for truth in ("true_value", "y"))
        print_row(name, summary["weights"].get(name), *accuracies)
    trained = data.traits().dropna(subset="train")
    truth = trained["true_value"].var() / trained["y"].var()
    print(f"\nh2 is {summary['h2']:.4f} (SE {summary['h2_se']:.4f}); the simulated truth is {truth:.4f}.", flush=True)


def gblup(options):
    _fit(options, "gblup")


def ensemble(options):
    _fit(options, options.methods)


def kinship(options):
    data = simulated(*options.kinship_shape)
    with tempfile.TemporaryDirectory(dir=data.folder) as out:
        arguments = ["kinship", data.store, "--out", Path(out) / "kinship.zarr"]
        _run("`kinship`, {:,} x {:,}".format(*options.kinship_shape), data, arguments, options)
