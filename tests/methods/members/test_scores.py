import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from elpgv_dist.methods import clumped, samples
from elpgv_dist.methods.allele_score import AlleleScore
from elpgv_dist.methods.ct import ClumpThreshold
from elpgv_dist.methods.samples import seed_for


def plain_models(z, y, weighted, count):
    """The paper's steps, one regression at a time: the ranking, and a function that gives each model's predictions."""
    fits = [stats.linregress(marker, y) for marker in z.T]
    order = np.argsort([fit.pvalue for fit in fits])[:count]
    weights = np.array([fits[j].slope if weighted else np.sign(fits[j].slope) for j in order])
    slopes = [stats.linregress(score, y).slope for score in np.cumsum(z[:, order] * weights, axis=1).T]
    return order, lambda new: np.cumsum(new[:, order] * weights, axis=1) * slopes


@pytest.mark.parametrize(("ensemble", "weighted", "folds"), [(1, 0, 3), (0, 0, 1), (1, 1, 1), (0, 1, 3)])
def test_allele_scores_follow_the_paper(study, monkeypatch, ensemble, weighted, folds):
    monkeypatch.setattr(samples, "DECODED_BYTES", 4 * 25 * 70)
    method = AlleleScore(ensemble=ensemble, weighted=weighted, folds=folds, clump_r2=None, max_markers=25)
    column = study.column()

    def predictions(training, rows):
        order, predict = plain_models(study.z[training.rows], training.values, weighted, 25)
        single = predict(study.z[rows])
        return order, np.cumsum(single, axis=1) / np.arange(1, 26) if ensemble else single

    curves = [
        np.corrcoef(rest.values, predictions(training, rest.rows)[1].T)[0, 1:]
        for training, rest in method._splits(column.adjusted, seed_for(column, method.name))
    ]
    best = np.mean(curves, axis=0).argmax()
    order, expected = predictions(column.adjusted, column.scored)
    (score,) = method.scores(study.problem(), [column])
    assert len(score.accuracy) == folds
    np.testing.assert_allclose(score.accuracy, curves, atol=1e-5)
    np.testing.assert_array_equal(score.markers, order[: best + 1])
    np.testing.assert_allclose(study.fit(method)[0].values, expected[:, best], atol=1e-4)


def test_ct_sums_the_effects_that_pass_its_threshold(study):
    (estimate,) = study.fit(ClumpThreshold(thresholds=(0.05,), clump_r2=None))
    fits = [stats.linregress(marker, study.y[study.training]) for marker in study.z[study.training].T]
    expected = np.array([fit.slope * (fit.pvalue <= 0.05) for fit in fits])
    assert 0 < estimate.details["scale"] < 1
    np.testing.assert_allclose(estimate.model.effects, expected * estimate.details["scale"], atol=1e-5)


def test_ct_is_strict_for_a_few_causal_markers_and_lax_for_many(study):
    polygenic = study.z @ np.random.default_rng(0).normal(size=240)
    sparse, dense = study.fit(ClumpThreshold(), study.column(), study.column(polygenic))
    assert sparse.details["threshold"] <= 1e-3 < dense.details["threshold"]


@pytest.mark.parametrize("a_contig", [4096, 60])
def test_no_two_chosen_neighbours_are_in_ld(study, monkeypatch, a_contig):
    monkeypatch.setattr(clumped, "CLUMPED_A_CONTIG", a_contig)
    (score,) = ClumpThreshold(thresholds=(1.0,)).scores(study.problem(), [study.column()])
    calls = study.calls[:, study.training]
    pairs = [(a, b) for a, b in itertools.combinations(score.markers, 2) if a // 100 == b // 100 and abs(a - b) <= 25]
    r2 = [np.corrcoef(calls[[a, b]][:, (calls[[a, b]] >= 0).all(axis=0)])[0, 1] ** 2 for a, b in pairs]
    assert 0.08 < max(r2) <= 0.1
    assert np.bincount(score.markers // 100).max() <= a_contig


def test_the_benchmark_comes_near_the_published_table():
    milton = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "milton.py"))
    results = milton["run"](12, 1, 1000, False)
    # The cell with the least sampling error: a median of 12 means over 10 folds has a standard error near 0.008.
    assert np.median(results["r", 5, 0.6, milton["CV"]]) == pytest.approx(0.60, abs=0.04)
    assert np.median(results["markers", 5, 0.6, "GS"]) == 5
