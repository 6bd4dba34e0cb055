import numpy as np
import pandas as pd
import pytest
import zarr

import elpgv_dist as ed
from elpgv_dist.genotypes.arrays import array_source


@pytest.fixture(scope="module")
def calls():
    rng = np.random.default_rng(0)
    values = rng.binomial(2, rng.uniform(0, 1, (400, 1)), (400, 90)).astype(np.int8)
    values[0], values[1], values[2, 10:] = 1, 0, -1
    return values


def vanraden(calls, ploidy=2):
    values = np.where(calls < 0, np.nan, calls)
    means = np.nanmean(values, axis=1)
    centred = np.nan_to_num(values - means[:, None])
    return centred.T @ centred / (means * (1 - means / ploidy)).sum()


def matrix(store):
    return zarr.open_group(str(store), mode="r")["stat_genomic_relationship"][:]


def test_all_markers_are_used_by_default(calls, tmp_path, client):
    with client.as_current():
        out = ed.kinship(array_source(calls), tmp_path / "K.zarr")
    np.testing.assert_allclose(matrix(out), vanraden(calls), atol=2e-6)
    assert list(tmp_path.iterdir()) == [out]


def test_tetraploids(tmp_path):
    dosages = np.random.default_rng(0).binomial(4, 0.3, (200, 30)).astype(np.float32)
    out = ed.kinship(array_source(dosages, ploidy=4), tmp_path / "K.zarr", workers=1)
    np.testing.assert_allclose(matrix(out), vanraden(dosages, 4), atol=2e-6)


def test_lists_and_filters_choose_the_markers(calls, tmp_path):
    source = array_source(calls)
    chosen = {"keep": source.samples[:64], "exclude": source.variants["id"][:3]}
    out = ed.kinship(source, tmp_path / "K.zarr", maf=0.25, workers=1, **chosen)
    rest = calls[3:, :64]
    np.testing.assert_allclose(matrix(out), vanraden(rest[abs(rest.mean(axis=1) - 1) <= 0.5]), atol=2e-6)


@pytest.mark.parametrize("filters", [{}, {"maf": 0.1, "ld_prune": 0.1}])
def test_a_fit_is_the_same_with_a_stored_kinship(calls, tmp_path, filters):
    source, rng = array_source(calls), np.random.default_rng(1)
    trait = rng.normal(size=397) @ calls[3:] / 8 + rng.normal(size=90)
    table = pd.DataFrame({"sample": source.samples, "trait": trait})[:80]
    options = {"traits": ["trait"], "methods": ["gblup"], "workers": 1, **filters}
    stored = ed.fit(source, table, kinship=ed.kinship(source, tmp_path / "K.zarr", workers=1), **options)
    direct = ed.fit(source, table, **options)
    assert direct.predictions["gblup"].std() > 0.1
    np.testing.assert_allclose(stored.predictions["gblup"], direct.predictions["gblup"], atol=1e-4)


def test_what_cannot_be_computed_is_refused(tmp_path):
    with pytest.raises(ed.InputError, match="no marker varies"):
        ed.kinship(array_source(np.zeros((5, 4), np.int8)), tmp_path / "K.zarr", workers=1)
    with pytest.raises(ed.InputError, match=r"takes 259 MB.*--memory"):
        ed.kinship(array_source(np.zeros((1, 40_000), np.int8)), tmp_path / "K.zarr", workers=1, memory="200MB")
    assert not list(tmp_path.iterdir())
