"""What each release stored still opens, and gives the same numbers."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import elpgv_dist as ed


@pytest.fixture(params=["0.1.0", "0.2.0", "0.3.0"])
def stored(request, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released" / f"{request.param}.zip", tmp_path)
    return tmp_path


def same_numbers(found, path):
    expected = pd.read_csv(path).select_dtypes("number")
    pd.testing.assert_frame_equal(found[expected.columns].astype(float), expected.astype(float), rtol=1e-4, atol=1e-4)


def test_a_fit_scores_as_it_did(stored):
    fit = ed.load(stored / "fit")
    same_numbers(fit.predictions, stored / "fit" / "predictions.csv")
    scored = fit.predict(stored / "herd" / "genotypes.zarr", covariate_file=stored / "traits.csv")
    same_numbers(scored, stored / "fit" / "predictions.csv")


def test_a_cross_validation_opens(stored):
    cv = ed.load(stored / "cv")
    same_numbers(cv.metrics, stored / "cv" / "metrics.csv")
    same_numbers(cv.weights, stored / "cv" / "weights.csv")


def test_a_kinship_serves_a_new_fit(stored):
    inputs = stored / "herd" / "genotypes.zarr", stored / "traits.csv"
    plain, given = (
        ed.fit(*inputs, traits=["milk"], methods=["gblup"], **kinship).predictions["gebv"]
        for kinship in ({}, {"kinship": stored / "kinship.zarr"})
    )
    pd.testing.assert_series_equal(given, plain, atol=1e-3)
