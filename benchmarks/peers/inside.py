"""Measurements taken inside a process: `python -m benchmarks.peers.inside FUNCTION JSON` prints what it returns."""

import json
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import elpgv_dist as ed
from benchmarks.datasets import Prepared
from benchmarks.harness import seconds_of, warm_seconds

SPLITS = 32


def _tiny(**options):
    made = ed.simulate(samples=200, variants=300, workers=1, **options)
    return made.genotypes, made.phenotypes[["sample", "trait"]]


def warm_up():
    """Compile every kernel that a comparison times."""
    from elpgv_dist.methods.gblup import Gblup

    common = {"traits": ["trait"], "iterations": 5, "workers": 1}
    for kind in ({}, {"missing_rate": 0.1}, {"dosages": True}):
        ed.cross_validate(*_tiny(**kind), methods=["bayesa", "bayesr", "bayeslasso"], **common)
        ed.fit(*_tiny(**kind), methods=[Gblup(solver="matrix-free"), "bayesa"], ensemble_rule="mean", **common)
    ed.fit(*_tiny(), **common).predict(_tiny()[0], workers=1)
    ed.cross_validate(*_tiny(), methods=["gblup"], repeats=4, **common)
    return {}


def _splits(data):
    """The hidden tenth that the peers predict, and further random tenths."""
    known, first = data.traits()["y"].dropna().index, data.held_out().index
    random = np.random.default_rng(1)
    return [list(first), *(list(random.choice(known, len(first), replace=False)) for _ in range(SPLITS - 1))]


def chains(folder, methods, trait, sweeps, cv):
    """Seconds a chain a sweep within `cross_validate` or `fit`, counting all that `Chains.run` does.

    The kernels are loaded beforehand by a run of one sweep on a few markers.
    """
    from elpgv_dist.methods.bayes.chains import Chains

    data, spent, run = Prepared(Path(folder)), [], Chains.run
    options = {"traits": [trait], "methods": methods, "ensemble_rule": "mean", "workers": 1}
    analyse = ed.cross_validate if cv else ed.fit
    options |= {"splits": _splits(data)} if cv else {}
    analyse(data.store, data.table, iterations=1, extract=list(data.source().variants["id"][:64]), **options)
    with patch.object(Chains, "run", lambda *arguments: spent.append(seconds_of(lambda: run(*arguments)))):
        result = analyse(data.store, data.table, iterations=sweeps, **options)
    rows = result.out_of_fold.query("split == 'split1'") if cv else result.predictions
    r = np.mean([data.accuracy(rows.set_index("sample")[method]) for method in methods])
    return {"seconds": sum(spent) / (sweeps * len(methods) * (SPLITS if cv else 1)), "r": r}


def kinship(folder):
    ed.kinship(_tiny()[0], "warm.zarr", workers=1)
    return {"seconds": seconds_of(lambda: ed.kinship(Prepared(Path(folder)).store, "kinship.zarr", workers=1))}


def _matrix(data):
    return np.fromfile(data.matrix(), np.float32).reshape(-1, len(data.traits()))


def ssyrk(folder):
    from scipy.linalg import blas

    genotypes = _matrix(Prepared(Path(folder))).T
    return {"seconds": seconds_of(lambda: blas.ssyrk(1.0, genotypes))}


def boosting(folder):
    """The whole method on one column, from packed genotypes: ranking, decoding, growing and scoring."""

    from elpgv_dist.methods.boosting import Boosting

    data, spent, fit = Prepared(Path(folder)), [], Boosting.fit

    def timed(*arguments):
        spent.append(warm_seconds(lambda: fit(arguments[0], _afresh(arguments[1]), arguments[2])))
        return fit(*arguments)

    with patch.object(Boosting, "fit", timed):
        result = ed.fit(data.store, data.table, traits=["train"], methods=["boosting"], workers=1)
    return {"seconds": sum(spent), "r": data.accuracy(result.predictions.set_index("sample")["boosting"])}


def _afresh(problem):
    """The problem without its checkpoints."""

    return replace(problem, workspace=replace(problem.workspace, folder=Path(tempfile.mkdtemp(dir=".")).resolve()))


def bare_lightgbm(folder):
    """The same trees on markers that are already ranked and in memory, with LightGBM's other defaults."""
    import lightgbm

    from elpgv_dist.methods.boosting import Boosting

    data, ours = Prepared(Path(folder)), Boosting()
    genotypes, y = _matrix(data), data.traits()["train"].to_numpy()
    training = ~np.isnan(y)
    known, y = genotypes[:, training], y[training] - y[training].mean()
    top = np.argsort(-np.abs(known @ y) / (known.std(axis=1) + 1e-9))[: ours.markers]
    model = lightgbm.LGBMRegressor(
        n_estimators=ours.trees,
        num_leaves=ours.leaves,
        learning_rate=ours.learning_rate,
        colsample_bytree=ours.marker_share,
        n_jobs=1,
        verbosity=-1,
    )
    known, everyone = known[top].T, genotypes[top].T
    seconds = warm_seconds(lambda: model.fit(known, y).predict(everyone))
    return {"seconds": seconds, "r": data.accuracy(model.predict(everyone))}


def clumping(folder):
    from benchmarks.qc import clumping_seconds
    from elpgv_dist.pipeline.session import Resources, open_session

    source = Prepared(Path(folder)).source()
    with open_session(Resources(workers=1)) as session:
        return {"seconds": clumping_seconds(session.packed(source), source.variants, Path("ranking"))}


def combine(rule):
    def call():
        ed.combine("train.csv", "test.csv", ensemble_rule=rule, out=tempfile.mkdtemp(dir="."), workers=1)

    return {"seconds": warm_seconds(call)}


def read_and_write(library):
    """Read both tables of `combine`, and write the second."""
    from pyarrow import csv

    def with_pandas():
        pd.read_csv("train.csv")
        pd.read_csv("test.csv").to_csv("copy.csv", index=False)

    def with_pyarrow():
        csv.read_csv("train.csv")
        csv.write_csv(csv.read_csv("test.csv"), "copy.csv")

    return {"seconds": seconds_of({"pandas": with_pandas, "pyarrow": with_pyarrow}[library])}


if __name__ == "__main__":
    warnings.simplefilter("ignore", ed.ConvergenceWarning)
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
