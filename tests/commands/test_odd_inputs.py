"""Shapes that fill no vector or byte, and records or files in any order."""

import numpy as np
import pandas as pd
import pytest

import elpgv_dist as ed
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.methods.registry import METHODS


@pytest.mark.parametrize(("samples", "markers"), [(9, 1), (17, 7), (65, 9)])
def test_every_method_scores_odd_shapes_as_in_its_fit(samples, markers):
    random = np.random.default_rng(samples)
    calls = random.integers(-1, 3, (markers, samples)).astype(np.int8)
    source = array_source(calls, np.array([f"s{number}" for number in range(samples)], object))
    table = pd.DataFrame({"id": source.samples, "y": calls[0] + random.normal(size=samples)})[:-1]
    result = ed.fit(source, table, traits=["y"], methods=list(METHODS), iterations=20)
    values = result.predictions[["prediction", "gebv", *METHODS]]
    assert np.isfinite(values).all(axis=None)
    np.testing.assert_allclose(result.predict(source)[values.columns], values, atol=1e-4)


def test_the_order_of_repeated_records_changes_nothing(herd):
    random = np.random.default_rng(0)
    records = herd.phenotypes[:80].sample(200, replace=True, random_state=0)
    records = records.assign(milk=records["milk"] + random.normal(size=200), pen=random.choice(list("abcdef"), 200))
    options = {"traits": ["milk"], "random": ["pen"], "methods": ["gblup", "bayesa", "rkhs"], "iterations": 20}
    first, second = (ed.fit(herd.bed, t, factors=["sex"], **options).predictions for t in (records, records[::-1]))
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_a_trait_in_the_genotype_table_is_no_marker(herd, tmp_path):
    table = pd.DataFrame(herd.calls, pd.Index(herd.ids, name="id"), herd.markers["sid"])
    table.to_csv(tmp_path / "clean.csv")
    both = tmp_path / "both.csv"
    table.assign(Sick=herd.phenotypes["sick"].to_numpy()).to_csv(both)
    clean = ed.fit(tmp_path / "clean.csv", herd.table, traits=["sick"], methods=["gblup"])
    for phenotypes in (herd.table, both):
        fit = ed.fit(both, phenotypes, traits=["sick"], methods=["gblup"])
        assert fit.summary["genotypes"]["not_markers"] == ["Sick"]
        pd.testing.assert_frame_equal(fit.predictions, clean.predictions)
    pd.testing.assert_series_equal(fit.predict(both)["gebv"], clean.predictions["gebv"], atol=1e-4)


@pytest.mark.parametrize("run", [ed.fit, ed.cross_validate, ed.plan])
def test_genotypes_in_place_of_phenotypes_are_named_before_anything_is_written(herd, tmp_path, run):
    for genotypes in (herd.bed, "CHR1.VCF.gz", "herd.zarr/", ed.open_genotypes(herd.bed)):
        with pytest.raises(ed.InputError, match="give the genotypes first"):
            run(herd.table, genotypes, traits=["milk"], out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
