"""A spread of whole runs, whose results show any drift. To record them anew: python -m tests.golden.runs"""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import elpgv_dist as ed
from elpgv_dist.methods.boosting import Boosting
from elpgv_dist.methods.gblup import Gblup
from elpgv_dist.methods.rkhs import Rkhs

RECORDED = Path(__file__).with_name("results.json")
SAMPLES, KEPT_ROWS = 240, 24
TREES = Boosting(trees=20, markers=100)
FREE = Gblup(solver="matrix-free")
EVERY = ["gblup", "bayesa", "bayesb", "bayescpi", "bayesr", "bayeslasso", "rkhs", TREES, "allele_score", "ct"]
TRIAL = {"records": "plots", "traits": ["y"], "factors": ["site"], "covariates": ["age"], "random": ["site:block"]}
DISEASE = {"traits": ["sick"], "covariates": ["age"], "prevalence": 0.1}
RUNS = {
    "fit": {"traits": ["y"], "methods": EVERY, "ensemble_rule": "mean"},
    "fit, dosages": {"dosages": True, "traits": ["y"], "methods": ["gblup", "bayesa", "rkhs"]},
    "fit, weights": {"traits": ["y", "z"], "record_weight": "plants", "methods": ["gblup", "bayesa", "rkhs"]},
    "fit, low rank": {"traits": ["y"], "methods": [FREE, Rkhs(landmarks=60)]},
    "fit, failed samples": {"traits": ["y"], "methods": ["gblup", "bayesa"], "sample_call_rate": 0.97},
    "fit, trial": TRIAL | {"record_weight": "plants", "methods": ["gblup", "bayesa", "rkhs", TREES]},
    "fit, matrix-free trial": TRIAL | {"methods": [FREE]},
    "fit, binary": DISEASE | {"methods": ["gblup", "bayesa", "rkhs", "ct"]},
    "fit, one probit": DISEASE | {"methods": ["bayesa"]},
    "fit, shards": {"traits": ["y"], "methods": ["gblup", "bayesa"], "ensemble_rule": "mean", "memory": "900kB"},
    "cv": {"traits": ["y"], "methods": ["gblup", "bayesa", "rkhs", TREES], "folds": 4, "group": "family"},
    "cv, samplers": {"traits": ["y"], "methods": ["bayesa", "bayescpi"], "test_fraction": 0.2, "repeats": 2},
    "cv, binary": DISEASE | {"methods": ["gblup", "bayesa"], "folds": 2},
    "cv, new site": TRIAL | {"methods": ["gblup", "rkhs"], "test_on": "site=D"},
    "cv, paper": {"traits": ["y", "sick"], "preset": "gu2024", "repeats": 2},
}


def make_data(folder):
    """Families with missing calls; one record a sample; and a trial of plots with three ungenotyped checks."""
    shape = {"samples": SAMPLES, "variants": 400, "qtl": 20, "h2": 0.6, "missing_rate": 0.02, "seed": 5}
    calls, dosages = (ed.simulate(**shape, dosages=kind, out=folder / str(kind)) for kind in (False, True))
    random, genetic = np.random.default_rng(0), calls.true_values["trait"].to_numpy()
    single = calls.phenotypes.rename(columns={"trait": "y"}).assign(age=random.normal(size=SAMPLES))
    single["z"] = np.where(random.random(SAMPLES) < 0.7, random.normal(genetic), np.nan)
    single["sick"] = (single["y"] + single["age"] > 0.5).astype(int)
    single["plants"] = random.integers(1, 5, SAMPLES)
    line = np.r_[random.integers(SAMPLES - 20, size=600), np.arange(30) % 3 + SAMPLES]
    site, block, age = random.integers(4, size=630), random.integers(5, size=630), random.normal(size=630)
    value = np.r_[random.normal(genetic, 0.4), 1, 2, 3][line] + site + random.normal(size=(4, 5))[site, block]
    plots = {
        "sample": np.r_[single["sample"], ["check1", "check2", "check3"]][line],
        "site": np.array(list("ABCD"))[site],
        "block": block,
        "age": age,
        "plants": random.integers(1, 5, 630),
        "y": random.normal(value + 0.3 * age),
    }
    return {False: calls.genotypes, True: dosages.genotypes, "single": single[:-20], "plots": pd.DataFrame(plots)}


def results_of(name, data):
    """Each numeric column of the run's tables, at some rows, and its heritabilities and variances."""
    options = {"iterations": 40} | RUNS[name]
    inputs = data[options.pop("dosages", False)], data[options.pop("records", "single")]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ed.ConvergenceWarning)
        result = (ed.fit if name.startswith("fit") else ed.cross_validate)(*inputs, **options)
    found = {}
    for table in ("predictions", "out_of_fold", "metrics", "weights"):
        rows = getattr(result, table, pd.DataFrame()).select_dtypes("number")
        found |= {f"{table}: {key}": rows[key][:: len(rows) // KEPT_ROWS + 1].tolist() for key in rows}
    for trait, facts in result.summary["traits"].items():
        found[f"{trait}: h2"] = [facts["h2"], facts["h2_se"]]
        found[f"{trait}: variances"] = [value for _, value in sorted(facts["variances"].items())]
    return {key: np.array(values, float) for key, values in found.items() if values}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        data = make_data(Path(temporary))
        lines = [
            f"{json.dumps(f'{name} | {key}')}: {json.dumps([float(f'{value:.7g}') for value in values])}"
            for name in RUNS
            for key, values in results_of(name, data).items()
        ]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
