from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from elpgv_dist.errors import InputError
from elpgv_dist.methods import samples
from elpgv_dist.methods.boosting import Boosting, Trees
from elpgv_dist.methods.boosting.growing import grow

MARKERS = np.arange(1, 240, 2)


def test_our_kernel_equals_lightgbm(either_study):
    booster = grow(Boosting(trees=80), either_study.genotypes, MARKERS, either_study.column(weighted=True).adjusted, 1)
    trees = Trees.from_lightgbm(booster.model_to_string(), MARKERS, 5.0, 2.0)
    expected = 5 + 2 * booster.predict(either_study.z[:, MARKERS], num_threads=1)
    assert expected.std() > 0.5
    np.testing.assert_allclose(trees.score(either_study.genotypes, np.arange(400)), expected, rtol=0, atol=1e-12)


def test_building_and_scoring_in_pieces_changes_nothing(study, monkeypatch):
    (whole,) = study.fit(Boosting(trees=30))
    monkeypatch.setattr(samples, "DECODED_BYTES", 4 * 240 * 70)
    np.testing.assert_array_equal(study.fit(Boosting(trees=30))[0].values, whole.values)


def test_a_large_set_built_in_pieces_prints_nothing(make_study, monkeypatch, capfd):
    monkeypatch.setattr(samples, "DECODED_BYTES", 4 * 12 * 500)
    with ThreadPoolExecutor(1) as fresh_thread:
        fresh_thread.submit(make_study(samples=3000, markers=12).fit, Boosting(trees=2)).result()
    assert capfd.readouterr() == ("", "")


def test_it_finds_an_interaction(study):
    y = 2.0 * (study.z[:, 10] > 0) * (study.z[:, 150] > 0)
    (estimate,) = study.fit(Boosting(markers=20, marker_share=0.5), study.column(y))
    linear = np.column_stack([np.ones(400), study.z[:, [10, 150]]])
    assert np.corrcoef(linear @ np.linalg.lstsq(linear, y)[0], y)[0, 1] < 0.9
    assert np.corrcoef(estimate.values[study.test], y[study.test])[0, 1] > 0.97


def test_thirty_samples_still_grow_trees(study):
    (estimate,) = study.fit(Boosting(trees=20), study.column(rows=np.arange(30)))
    assert estimate.details["markers_in_trees"] > 10


def test_little_memory_keeps_fewer_markers_and_says_so(study):
    assert study.fit(Boosting(trees=2), memory=10**6)[0].details["markers"] == 200


def test_damaged_trees_are_refused(study):
    trees = study.fit(Boosting(trees=3))[0].model
    for damage in ({"children": 0 * trees.children}, {"features": trees.features + 999}, {"leaves": trees.leaves[:5]}):
        with pytest.raises(InputError, match="damaged"):
            Trees.from_arrays(replace(trees, **damage).arrays())
