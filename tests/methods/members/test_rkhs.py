import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import pdist, squareform

from elpgv_dist.errors import InputError
from elpgv_dist.methods.rkhs import KernelModel, Rkhs, kernel, solvers
from elpgv_dist.mixed.spectral import Spectrum


def gaussians(study, landmarks):
    """Each missing call adds its marker's variance to the distances of its sample."""
    calls = np.where(study.calls < 0, np.nan, study.calls)
    added = np.nanvar(calls, axis=1) @ np.isnan(calls)
    distances = squareform(pdist(study.z, "sqeuclidean")) + added + added[:, None]
    distances /= np.median(distances[np.ix_(landmarks, landmarks)][np.triu_indices(len(landmarks), 1)])
    return np.mean([np.exp(-h * distances) for h in (0.2, 1, 5)], axis=0)


def textbook_blup(K, response):
    """An intercept plus the BLUP for all samples, with the variance ratio by REML on explicit inverses."""
    rows, y, ones = response.rows, response.values, np.ones(len(response.rows))

    def solve(h2):
        V = h2 / (1 - h2) * K[np.ix_(rows, rows)] + np.diag(1 / response.precision)
        inverse = np.linalg.inv(V)
        mean = ones @ inverse @ y / inverse.sum()
        dual = inverse @ (y - mean)
        deviance = np.linalg.slogdet(V)[1] + np.log(inverse.sum()) + (len(y) - 1) * np.log(y @ dual)
        return deviance, mean + h2 / (1 - h2) * K[:, rows] @ dual

    return solve(minimize_scalar(lambda h2: solve(h2)[0], bounds=(0, 0.999), options={"xatol": 1e-5}).x)[1]


def test_columns_on_a_shared_and_on_their_own_decomposition_equal_the_textbook(either_study, monkeypatch):
    study, decomposed, decompose = either_study, [], Spectrum.of
    monkeypatch.setattr(Spectrum, "of", lambda K, *rest: decomposed.append(len(K)) or decompose(K, *rest))
    monkeypatch.setattr(kernel, "STEP_MARKERS", 100)
    columns = [study.column(rows=np.arange(100, 300), weighted=True)]
    columns += [study.column(rows=np.setdiff1d(study.training, np.arange(fold, 320, 10))) for fold in range(8)]
    estimates = study.fit(Rkhs(), *columns)
    assert decomposed == [320, 200]
    K = gaussians(study, study.training)
    for k in (0, 1, 8):
        np.testing.assert_allclose(estimates[k].values, textbook_blup(K, columns[k].adjusted), atol=5e-3)


def test_the_low_rank_fit_is_the_blup_of_the_nystrom_kernel(study, monkeypatch):
    monkeypatch.setattr(solvers, "band_rows", lambda count: 70)
    column, landmarks = study.column(weighted=True), np.arange(0, 320, 4)
    (estimate,) = study.fit(Rkhs(landmarks=80), column)
    C = gaussians(study, landmarks)[:, landmarks]
    expected = textbook_blup(C @ np.linalg.solve(C[landmarks], C.T), column.adjusted)
    np.testing.assert_allclose(estimate.values, expected, atol=5e-3)


def test_little_memory_gives_a_low_rank_kernel_on_fewer_markers(make_study):
    study = make_study(markers=40_000, samples=100)
    (estimate,) = study.fit(Rkhs(), memory=2_000_000)
    assert [estimate.details[key] for key in ("solver", "landmarks", "markers")] == ["low-rank", 64, 12_500]
    np.testing.assert_allclose(
        estimate.model.score(study.genotypes, study.test), estimate.values[study.test], atol=1e-4
    )


@pytest.mark.parametrize("landmarks", [None, 100])
def test_clones_get_equal_values(make_study, landmarks):
    study = make_study(missing=0)
    study.genotypes = study.pack(study.calls[:, np.maximum(np.arange(400), 260)])
    (estimate,) = study.fit(Rkhs(landmarks=landmarks))
    assert estimate.details["median_distance"] > 50
    np.testing.assert_allclose(estimate.values[:260], estimate.values[260], atol=1e-4)


def test_samples_are_described_only_by_training_arrays_at_two_bits_a_call(study):
    arrays = study.fit(Rkhs())[0].model.arrays()
    assert arrays["training_calls"].nbytes == 320 * 240 // 4
    assert not any(320 in array.shape for name, array in arrays.items() if not name.startswith("training_"))
    with pytest.raises(InputError, match="damaged"):
        KernelModel.from_arrays(arrays | {"training_calls": arrays["training_calls"][:9]})


def test_a_second_attempt_reads_the_finished_fit(study, monkeypatch):
    problem = study.problem()
    ((first,),) = Rkhs.fit([Rkhs()], problem, [study.column()])
    monkeypatch.delattr(kernel.Landmarks, "of")
    ((again,),) = Rkhs.fit([Rkhs()], problem, [study.column()])
    np.testing.assert_allclose(again.model.score(study.genotypes, study.test), first.values[study.test], atol=1e-4)
