"""The samplers against BGLR, within the tolerances that come with its results."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed

from elpgv_dist.clusters.client import ClientRunner
from elpgv_dist.families import Binary
from elpgv_dist.methods.bayes import Sampler
from elpgv_dist.phenotypes.records import Design, Term
from tests.methods.samplers import column_of, problem_of

BGLR = {"bayesa": "BayesA", "bayesb": "BayesB", "bayescpi": "BayesCpi", "bayeslasso": "BL"}


def agreement(values, expected):
    return np.corrcoef(values, expected)[0, 1], np.polyfit(expected, values, 1)[0]


def fit(problem, table, names, iterations, binary=False):
    column = column_of(problem, table["y"].to_numpy(float), binary=binary)
    found = Sampler.fit([Sampler(name, iterations) for name in names], problem, [column])
    return {name: own[0] for name, own in zip(names, found, strict=True)}


def tables(reference, case):
    values = pd.read_csv(reference / f"{case}_values.csv")
    return values, pd.read_csv(reference / f"{case}_summary.csv", index_col=0), values["held_out"].to_numpy(bool)


@pytest.fixture
def wheat(data):
    return pd.read_csv(data / "wheat/wheat_geno.csv", index_col=0).to_numpy(np.int8).T


@pytest.fixture
def mice(data, tmp_path):
    with open_bed(data / "mice/mice.bed") as bed:
        calls, ids = bed.read(dtype="int8").T, bed.iid
    male = pd.read_csv(data / "mice/mice_pheno.csv", index_col=0).loc[ids, "GENDER"] == "M"
    plain = Design.plain(len(ids))
    sex = Term("GENDER", male.to_numpy(np.int32), ("F", "M"))
    return problem_of(
        calls, tmp_path, Design(len(ids), plain.individual, plain.weight, plain.covariates, factors=(sex,))
    )


@pytest.mark.parametrize("schedule", ["fused", "dosages", "sharded"])
def test_wheat(schedule, wheat, reference, tmp_path, request):
    values, summary, held = tables(reference, "wheat_yield_1")
    calls = wheat.astype(np.float32) if schedule == "dosages" else wheat
    if schedule == "sharded":
        problem = problem_of(calls, tmp_path, runner=ClientRunner(request.getfixturevalue("client")), memory=10**6)
    else:
        problem = problem_of(calls, tmp_path)
    for name, estimate in fit(problem, values, list(BGLR), 10_000).items():
        r, slope = agreement(estimate.values[held], values.loc[held, BGLR[name]])
        assert r > (0.998 if name == "bayesb" else 0.9995)
        assert slope == pytest.approx(1, abs=0.03)
        expected = summary.loc[BGLR[name]]
        assert estimate.details["residual_variance"] == pytest.approx(expected["residual_variance"], rel=0.02)
        if name == "bayescpi":
            assert estimate.details["nonzero_share"] == pytest.approx(expected["nonzero_share"], abs=0.1)
        assert estimate.details["sharded"] == (schedule == "sharded")


def test_mice_with_sex(mice, reference):
    values, summary, held = tables(reference, "mice_hdl")
    for name, estimate in fit(mice, values, ["bayesa", "bayesb", "bayescpi"], 6000).items():
        r, slope = agreement(estimate.values[held], values.loc[held, BGLR[name]])
        assert r > 0.994
        assert slope == pytest.approx(1, abs=0.03)
        expected = summary.loc[BGLR[name], "residual_variance"]
        assert estimate.details["residual_variance"] == pytest.approx(expected, rel=0.02)
        for other in {"GBLUP", "BayesCpi"} - {BGLR[name]}:
            assert r > agreement(estimate.values[held], values.loc[held, other])[0]


@pytest.mark.parametrize("case", ["wheat_yield_1", "mice_hdl"])
def test_default_stopping(case, request, reference, tmp_path):
    values, _, held = tables(reference, case)
    problem = (
        request.getfixturevalue("mice")
        if case == "mice_hdl"
        else problem_of(request.getfixturevalue("wheat"), tmp_path)
    )
    for name, estimate in fit(problem, values, [name for name in BGLR if BGLR[name] in values], None).items():
        r, slope = agreement(estimate.values[held], values.loc[held, BGLR[name]])
        assert r > 0.99
        assert slope == pytest.approx(1, abs=0.05)
        assert estimate.details["converged"]
        assert estimate.details["sweeps"] < 5000


def test_probit(wheat, reference, tmp_path):
    """The script beside our copy of BGLR's values says why the ones in the reference folder can't serve."""
    values, _, held = tables(reference, "wheat_binary")
    expected = pd.read_csv(Path(__file__).parent / "bglr/wheat_probit.csv")
    for name, estimate in fit(problem_of(wheat, tmp_path), values, list(expected), 10_000, binary=True).items():
        r, slope = agreement(estimate.values[held], expected[name])
        assert r > 0.995
        assert slope == pytest.approx(1, abs=0.1)
        assert estimate.family == Binary()
