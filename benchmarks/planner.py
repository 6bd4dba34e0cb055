"""Hold the plan that `--dry-run` prints against the run, across samples, markers, traits, levels and random terms.

Each run is one command on one core. Start-up, which is the same command on 60 samples, is taken off its time and its
peak memory. A run fails if it takes more memory than planned, or its time is not within a factor of 3 of the plan's.
"""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import simulated
from benchmarks.harness import ELPGV, measure, name_parser, print_header, print_row, run_each

GBLUP = "--methods gblup"


@dataclass(frozen=True)
class Case:
    """Records of two crossed terms, `herd` and `day`. With a `season`, a herd is seen on only so many nearby days."""

    samples: int
    markers: int
    options: str
    records: int = 0
    levels: int = 10
    traits: int = 1
    season: int = 0
    command: str = "fit"


CASES = {
    "ensemble": Case(2_000, 10_000, ""),
    "ensemble-cv": Case(1_000, 5_000, "", command="cv"),
    "samples": Case(4_000, 10_000, GBLUP),
    "samples-large": Case(20_000, 20_000, GBLUP),
    "traits": Case(2_000, 10_000, GBLUP, traits=60),
    "traits-ensemble": Case(1_000, 5_000, "", traits=8),
    "markers": Case(100, 2_000_000, f"{GBLUP} --memory 200MB"),
    "markers-ensemble": Case(200, 200_000, "--iterations 300"),
    "random": Case(2_000, 5_000, f"{GBLUP} --random herd --random day", 6_000, 200),
    "random-large": Case(10_000, 10_000, f"{GBLUP} --random herd", levels=500),
    "fixed-2000": Case(2_000, 5_000, f"{GBLUP} --factor herd --factor day", 60_000, 2_000),
    "fixed-20000": Case(2_000, 5_000, f"{GBLUP} --factor herd --factor day", 200_000, 20_000),
    "random-20000": Case(2_000, 5_000, f"{GBLUP} --random herd --random day", 200_000, 20_000),
    "mixed-20000": Case(20_000, 5_000, f"{GBLUP} --factor herd --random day", 200_000, 20_000),
    "samplers-2000": Case(2_000, 5_000, "--methods bayesa,bayesb --factor herd --random day", 60_000, 2_000),
    "cv-2000": Case(2_000, 5_000, f"{GBLUP} --factor herd --factor day", 10_000, 2_000, command="cv"),
    "seasons-20000": Case(2_000, 5_000, f"{GBLUP} --factor herd --factor day", 200_000, 20_000, season=30),
}


def write_records(case, data, path):
    random, truth = np.random.default_rng(0), data.traits()["true_value"]
    count = case.records or case.samples
    rows, herds = np.arange(count) % case.samples, random.integers(case.levels, size=count)
    days = (herds * bool(case.season) + random.integers(case.season or case.levels, size=count)) % case.levels
    table = {"sample": truth.index[rows], "herd": herds, "day": days}
    for trait in range(case.traits):
        effects = random.normal(size=(2, case.levels)) * [["herd" in case.options], ["day" in case.options]]
        values = (truth / truth.std()).to_numpy()[rows] + effects[0, herds] + effects[1, days]
        table[f"y{trait}"] = values + random.normal(size=count)
    pd.DataFrame(table).to_csv(path, index=False, float_format="%.4f")


def run(case):
    """The command's usage, and the plan that it followed."""
    data = simulated(case.samples, case.markers)
    with tempfile.TemporaryDirectory() as name:
        write_records(case, data, (folder := Path(name)) / "records.csv")
        words = [*ELPGV, case.command, data.store, "records.csv", "--id", "sample", "--out", "out", "--workers", 1]
        usage = measure([*words, *case.options.split(), *(f"--trait=y{k}" for k in range(case.traits))], folder)
        return usage, json.loads((folder / "out" / "summary.json").read_text())["plan"]


def compare(name):
    case = CASES[name]
    tiny = Case(60, 200, case.options, 120 * bool(case.records), 3, command=case.command)
    _, (start, _), (usage, plan) = run(tiny), run(tiny), run(case)
    seconds, megabytes = usage.seconds - start.seconds, usage.megabytes - start.megabytes
    planned = (plan["task_memory"] + plan["driver_memory"]) / 1e6
    solver = next((step["cost"]["solver"] for step in plan["steps"] if step["name"] == "gblup"), "")
    print_row(name, solver, plan["seconds"], seconds, planned, megabytes, usage.seconds, usage.megabytes)
    assert megabytes <= planned and 1 / 3 <= seconds / plan["seconds"] <= 3


if __name__ == "__main__":
    names = name_parser(__doc__, CASES).parse_args().names
    print_header("Run", "GBLUP", "Planned s", "Took s", "Planned MB", "Took MB", "Whole command s", "Whole command MB")
    run_each(names, compare)
