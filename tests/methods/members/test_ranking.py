import numpy as np

from elpgv_dist.methods import ranking
from elpgv_dist.methods.ranking import rank_markers, top_markers


def test_effects_are_those_of_weighted_least_squares(either_study):
    response = either_study.column(rows=np.arange(1, 400, 2), weighted=True).adjusted
    found, _ = rank_markers(either_study.genotypes, [response, either_study.column().adjusted], 240)
    covariance = np.cov(response.values, either_study.z[response.rows].T, aweights=response.precision)
    slopes = covariance[0, 1:] / np.diag(covariance)[1:]
    np.testing.assert_allclose(found.effects, slopes[found.markers], atol=1e-5)
    np.testing.assert_allclose(found.explained, np.sort(slopes * covariance[0, 1:])[::-1] / covariance[0, 0], atol=1e-6)


def test_a_marker_that_is_constant_in_the_training_rows_is_not_ranked(study):
    calls = study.calls.copy()
    calls[3, study.training], calls[4] = 2, 1
    (found,) = rank_markers(study.pack(calls), [study.column().adjusted], 240)
    assert set(range(240)) - set(found.markers) == {3, 4}


def test_tiles_ranges_and_batches_give_the_same_ranking(study, monkeypatch):
    responses = [study.column(rows=np.arange(start, 400)).adjusted for start in (0, 50, 100)]
    expected = rank_markers(study.genotypes, responses, 30)
    for name, value in {"_MARKERS_A_TASK": 104, "_TILE_ROWS": 128, "_TILE_MARKERS": 48, "DECODED_BYTES": 1}.items():
        monkeypatch.setattr(ranking, name, value)
    for found, whole in zip(top_markers("Ranking", study.problem(150_000), responses, 30), expected, strict=True):
        np.testing.assert_array_equal(found.markers, whole.markers)
        np.testing.assert_allclose(found.effects, whole.effects, rtol=1e-4)
