"""The Bayesian samplers beside BGLR and JanusX. Peers are given the training samples alone, already in memory."""

import numpy as np

from benchmarks.harness import Usage
from benchmarks.peers.bench import report

# Sweeps, and the target against BGLR.
SWEEPS = {
    "wheat": (1000, 12),
    "mice": (200, 20),
    "cattle": (50, 20),
    "pine": (500, 12),
    "soynam": (200, 12),
    "dosages": (100, 8),
    "untuned": (100, 12),
}
# Each sampler's name in BGLR and in JanusX.
MODELS = {"bayesa": ("BayesA", "BayesA"), "bayesb": ("BayesB", "BayesB"), "bayescpi": ("BayesC", "BayesCpi")}
# Our method, the trait, and BGLR's model. BGLR has no BayesR, so its nearest model stands in.
FURTHER = {
    "bayeslasso": ("bayeslasso", "y", "BL"),
    "probit": ("bayescpi", "case", "BayesC"),
    "bayesr": ("bayesr", "y", "BayesC"),
}
_bglr_runs = {}


def _sweeps(bench, name):
    return max(round(SWEEPS[name][0] * bench.scale), 10)


def _bglr(bench, name, model, trait="y"):
    if (key := (name, model, trait)) not in _bglr_runs:
        _bglr_runs[key] = bench.script("bglr.R", bench.data(name), model, trait, _sweeps(bench, name))
    return _bglr_runs[key]


def _ours(bench, name, methods, trait="y", cv=True):
    folder, sweeps = bench.data(name).folder, _sweeps(bench, name)
    return bench.inside("chains", folder=folder, methods=methods, trait=trait, sweeps=sweeps, cv=cv)


def _mean(runs):
    seconds, megabytes, r = np.array([run[:3] for run in runs]).T
    return Usage(seconds.mean(), megabytes.max(), r.mean())


def cross_validation(bench, name):
    """32 splits of the three samplers. On cattle, where BGLR's set-up is long, the peers skip BayesB."""
    models = [own for method, own in MODELS.items() if (name, method) != ("cattle", "bayesb")]
    bglr, janusx = zip(*models, strict=True)
    ours, sweeps, target = _ours(bench, name, list(MODELS)), _sweeps(bench, name), SWEEPS[name][1]
    job = f"`cv` of {name}, a chain a sweep, over {sweeps:,} sweeps"
    report(job, ours, f"{target} x", f"BGLR {', '.join(bglr)}", _mean([_bglr(bench, name, model) for model in bglr]))
    theirs = _mean([bench.script("janusx_chain.py", bench.data(name), model, sweeps) for model in janusx])
    report(job, ours, "20 x" if target == 20 else "2 x", f"JanusX {', '.join(janusx)}", theirs)


def alone(bench, name):
    for method in ("bayesa", "bayescpi"):
        ours, model = _ours(bench, name, [method], "train", cv=False), MODELS[method][0]
        report(f"`fit` of {method} alone on {name}, a sweep", ours, "5 x", f"BGLR {model}", _bglr(bench, name, model))


def further(bench, name):
    method, trait, model = FURTHER[name]
    ours, theirs = _ours(bench, "mice", [method], trait), _bglr(bench, "mice", model, trait)
    report(f"`cv` of {name} on mice, a chain a sweep", ours, "2 x", f"BGLR {model}", theirs)


def default_fit(bench):
    ours = bench.fit(bench.data("mice"))
    sweep = _mean([_bglr(bench, "mice", model) for model, _ in MODELS.values()])
    peer = f"BGLR, 3 fits of 5,000 sweeps, scaled from {_sweeps(bench, 'mice')} (its r is at that length)"
    report("the whole default `fit` on mice", ours, "1 x", peer, sweep._replace(seconds=3 * 5000 * sweep.seconds))


def _cv(bench, name, *options, cores=1):
    data, methods = bench.data(name), ",".join(MODELS)
    common = ["--trait", "y", "--methods", methods, "--out", f"cv{cores}"]
    return bench.elpgv("cv", data.store, data.table, *common, *options, cores=cores)


def memory(bench):
    report("nested `cv` of the samplers on cattle, 10 sweeps", _cv(bench, "cattle", "--iterations", 10), "1,000 MB")


def workers(bench):
    sweeps = 2 * _sweeps(bench, "mice")
    options = ["--test-fraction", 0.1, "--repeats", 100, "--ensemble-rule", "mean", "--iterations", sweeps]
    two, one = (_cv(bench, "mice", *options, cores=cores) for cores in (2, 1))
    report(f"`cv` of 100 splits of mice, {sweeps} sweeps, on two workers", two, "1.8 x", "one worker", one)
