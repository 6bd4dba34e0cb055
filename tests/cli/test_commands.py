"""Each command, run as a user would."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def test_help_imports_no_heavy_library():
    script = "import sys, elpgv_dist.cli; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert not {"numpy", "pandas", "numba", "dask"} & set(modules)


def test_from_genotypes_to_exported_weights(herd, elpgv):
    elpgv("convert herd.bed --out herd.zarr")
    elpgv("qc herd.zarr --maf 0.15 --out clean.zarr")
    elpgv("kinship clean.zarr --out K.zarr")
    fit = "fit clean.zarr traits.csv --trait milk --factor sex --methods gblup"
    assert "milk: trained on 170 of 200 samples; h2" in elpgv(f"{fit} --kinship K.zarr --out run").stdout
    elpgv(f"{fit} --out direct")
    assert "Scored 200 sample(s) with 100.0%" in elpgv("predict run herd.bed --out new").stdout
    elpgv("export run --format plink --out weights.txt")
    stored, direct, scored = (pd.read_csv(f"{out}/predictions.csv")["gebv"] for out in ("run", "direct", "new"))
    assert np.allclose(stored, direct, atol=1e-3)
    assert np.allclose(stored, scored, atol=1e-4)
    assert (
        len(pd.read_csv("weights.txt", sep="\t")) == json.loads(Path("run/summary.json").read_text())["markers"] < 239
    )


def test_the_same_command_returns_at_once_and_another_needs_overwrite(herd, elpgv):
    line = "cv herd.bed traits.csv --trait fat --preset gu2024 --repeats 3 --iterations 20 --out cv"
    first = elpgv(line)
    assert "Warning: bayesa was not stable in 3 of 3 fits" in first.stderr
    warned = json.loads(Path("cv/summary.json").read_text())["warnings"]
    assert sum("bayesa was not stable" in warning for warning in warned) == 1
    metrics = pd.read_csv("cv/metrics.csv")
    assert list(metrics) == ["trait", "split", "method", "r", "r_within", "rmse", "slope"]
    assert list(metrics["method"]) == 3 * ["gblup", "bayesa", "bayesb", "bayescpi", "ensemble", "gebv"]
    again = elpgv(f"{line} --workers 1 --memory 1GB")
    assert "already holds the results" in again.stderr
    assert again.stdout == first.stdout
    assert "--overwrite" in elpgv(f"{line} --seed 0", status=1).stderr
    herd.phenotypes[1:].to_csv("traits.csv", index=False)
    assert "--overwrite" in elpgv(line, status=1).stderr
    assert elpgv(f"{line} --overwrite").stdout != first.stdout


def test_a_dry_run_prints_the_plan_and_writes_nothing(herd, elpgv):
    printed = elpgv("cv herd.bed traits.csv --trait fat --cluster local --workers 2 --memory 1GB --dry-run --out cv")
    assert "on 2 core(s) with 400 MB each" in printed.stdout
    assert "Estimated time" in printed.stdout
    assert not Path("cv").exists()


def test_simulated_files_go_into_cv_and_its_predictions_into_combine(herd, elpgv):
    elpgv("simulate --samples 150 --variants 200 --qtl 10 --h2 0.8 --seed 0 --out sim")
    elpgv("cv sim/genotypes.zarr sim/phenotypes.csv --trait trait --methods gblup,ct --ensemble-rule mean --out cv")
    pd.read_csv("cv/out_of_fold.csv")[["sample", "phenotype_adjusted", "gblup", "ct"]].to_csv("mine.csv", index=False)
    elpgv("combine mine.csv mine.csv --trait phenotype_adjusted --ensemble-rule out-of-fold --out both")
    assert list(pd.read_csv("both/weights.csv")["method"]) == ["gblup", "ct"]


def test_the_demo_predicts_its_hidden_candidates(herd, elpgv):
    printed = elpgv("demo --out demo").stdout
    assert float(re.search(r"120 candidates that have no phenotype:\nensemble (\S+),", printed)[1]) > 0.6
    assert elpgv("demo --out demo").stdout == printed


def test_qc_tests_hardy_weinberg_in_the_listed_controls(herd, elpgv):
    Path("controls.txt").write_text("\n".join(herd.ids[:50]))
    elpgv("qc herd.bed --hwe 0.01 --controls controls.txt --out clean.zarr")
    description = json.loads(json.loads(Path("clean.zarr/.zattrs").read_text())["elpgv_description"])
    assert description["qc"]["hwe"]["samples"] == 50
