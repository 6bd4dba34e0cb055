"""What the benchmarks share: choosing by name, timing commands and calls, and printing Markdown tables."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
ELPGV = [sys.executable, "-m", "elpgv_dist.cli"]
_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")


class Usage(NamedTuple):
    """Seconds on the clock, peak megabytes, held-out accuracy, and what a command printed."""

    seconds: float
    megabytes: float | None = None
    r: float | None = None
    output: str = ""


def measure(command, folder, cores=1):
    """Run a command on the last `cores` cores. GNU time's peak memory, unlike a child's own, is not inherited."""
    chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[-cores:]))
    environment = os.environ | {f"{pool}_NUM_THREADS": "1" for pool in _POOLS} | {"PYTHONPATH": str(ROOT)}
    with tempfile.NamedTemporaryFile("r") as peak:
        words = ["taskset", "-c", chosen, "time", "-f", "%M", "-o", peak.name, *map(str, command)]
        start = time.perf_counter()
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        if done.returncode:
            raise RuntimeError(f"{' '.join(words)} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
        return Usage(seconds, int(peak.read()) * 1024 / 1e6, output=done.stdout)


def seconds_of(call):
    """The seconds on the clock of one call."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def warm_seconds(call):
    """The seconds of a call, once its libraries and kernels are loaded."""
    call()
    return seconds_of(call)


def print_header(*columns, title=None):
    """Start a Markdown table."""
    print(f"\n### {title}\n" if title else "")
    print_row(*columns)
    print("|---" * len(columns) + "|", flush=True)


def print_row(*cells):
    """Print a row at once. Numbers get three significant digits, or all their whole ones; None is an empty cell."""

    def text(cell):
        if isinstance(cell, int | float):
            return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
        return "" if cell is None else str(cell)

    print(f"| {' | '.join(map(text, cells))} |", flush=True)


def name_parser(description, names):
    """A parser of `NAMES`, to which a benchmark adds its own options."""

    def known(name):
        if name not in names:
            raise argparse.ArgumentTypeError(f"there is no {name!r}; choose from {', '.join(names)}")
        return name

    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", type=known, default=list(names), help=f"{', '.join(names)}; by default all")
    return parser


def run_each(names, run):
    """Run each name. One that fails does not cost the others' results, but it fails the command."""
    failed = []
    for name in names:
        try:
            run(name)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")
