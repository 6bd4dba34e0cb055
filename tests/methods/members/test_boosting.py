from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.engine.packing import pack
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.methods import samples
from elpgv_dist.methods.boosting import Boosting, Trees
from elpgv_dist.methods.boosting.growing import grow
from elpgv_dist.methods.missing_calls import CallDistribution

MARKERS = np.arange(1, 240, 2)


@pytest.mark.parametrize("dosages", [False, True])
def test_our_kernel_equals_lightgbm(make_study, dosages):
    study = make_study(dosages=dosages, missing=0)
    calls = CallDistribution.of(study.genotypes, MARKERS, study.training)
    booster = grow(Boosting(trees=80), study.genotypes, calls, study.column(weighted=True).adjusted, 1)
    trees = Trees.from_lightgbm(booster.model_to_string(), calls, 5.0, 2.0)
    expected = 5 + 2 * booster.predict(study.z[:, MARKERS], num_threads=1)
    assert expected.std() > 0.5
    np.testing.assert_allclose(trees.score(study.genotypes, np.arange(400)), expected, rtol=0, atol=1e-12)


def test_a_missing_call_scores_as_the_mean_over_the_calls_that_it_could_be(study):
    trees, marker = study.fit(Boosting(trees=30, leaves=2))[0].model, study.causal[0]
    calls = np.repeat(np.maximum(study.calls[:, :1], 0), 4, axis=1)
    calls[marker] = 0, 1, 2, -1
    packed = pack(array_source(calls), study.folder / "four", ThreadRunner(1), study.genotypes.means)
    *known, missing = trees.score(packed, np.arange(4))
    counts = np.bincount(study.calls[marker, study.training] + 1)[1:]
    assert np.ptp(known) > 0.05
    assert missing == pytest.approx(np.average(known, weights=counts), abs=0.01 * np.ptp(known))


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
