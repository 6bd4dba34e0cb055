"""What must hold of every method that regresses adjusted phenotypes."""

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.errors import InputError
from elpgv_dist.methods.allele_score import AlleleScore
from elpgv_dist.methods.boosting import Boosting
from elpgv_dist.methods.ct import ClumpThreshold
from elpgv_dist.methods.custom import Custom
from elpgv_dist.methods.registry import model_from_arrays
from elpgv_dist.methods.rkhs import Rkhs
from tests.methods.samplers import plain_shape

STORED = [
    Boosting(trees=60, learning_rate=0.1, markers=100),
    AlleleScore(),
    ClumpThreshold(),
    Rkhs(),
    Rkhs(landmarks=200, name="low_rank"),
]
MEMBERS = [*STORED, Custom("forest", ExtraTreesRegressor(10, max_features=0.3, min_samples_leaf=3))]
every_member = pytest.mark.parametrize("method", MEMBERS, ids=lambda method: method.name)


@every_member
def test_it_predicts_and_its_model_scores_a_sample_alone_as_in_the_fit(either_study, method):
    (estimate,) = either_study.fit(method, either_study.column(weighted=True))
    assert either_study.accuracy(estimate) > 0.45
    model = model_from_arrays(estimate.model.kind, estimate.model.arrays()) if method in STORED else estimate.model
    assert all(array.dtype.kind in "iuf" for array in model.arrays().values())
    np.testing.assert_allclose(model.score(either_study.genotypes, np.arange(400)), estimate.values, atol=1e-4)
    np.testing.assert_allclose(model.score(either_study.genotypes, np.array([390])), estimate.values[390], atol=1e-4)


@every_member
def test_no_other_phenotype_changes_a_bit_of_a_column(study, method):
    changed = study.y.copy()
    changed[study.test] = 1e3 * study.y[study.test][::-1]
    results = [
        study.fit(method, study.column(y), study.column(y, np.arange(100, 400), weighted=True))
        for y in (study.y, changed)
    ]
    np.testing.assert_array_equal(results[0][0].values, results[1][0].values)
    assert not np.allclose(results[0][1].values, results[1][1].values)


@every_member
def test_threads_and_worker_processes_give_the_same_bits(study, client, method):
    columns = [study.column(), study.column(rows=np.arange(50, 350))]
    expected = [estimate.values for estimate in study.fit(method, *columns, runner=ThreadRunner(1))]
    with client.as_current(), open_runner() as runner:
        found = [estimate.values for estimate in study.fit(method, *columns, runner=runner)]
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("method", STORED, ids=lambda method: method.name)
def test_the_units_of_the_trait_do_not_matter(study, method):
    plain, tiny = study.fit(method, study.column(), study.column(study.y * 2.0**-30))
    np.testing.assert_allclose(tiny.values * 2.0**30, plain.values, atol=1e-3)


@every_member
def test_a_constant_trait_and_a_handful_of_samples_give_finite_values(study, method):
    constant, few = study.fit(method, study.column(np.full(400, 3.0)), study.column(rows=np.arange(4)))
    np.testing.assert_array_equal(constant.values, 0)
    assert np.isfinite(few.values).all()


@every_member
@pytest.mark.parametrize(("size", "memory"), [(100_000, 500e6), (500_000, 2e9)])
def test_the_plan_fits_a_biobank(method, size, memory):
    cost = type(method).cost([method], plain_shape(size, size, 6, memory))
    assert cost.task_memory <= memory
    assert cost.driver_memory <= 600e6


@pytest.mark.parametrize(
    ("method", "setting", "value"),
    [
        (Boosting, "trees", 0),
        (Boosting, "marker_share", 2),
        (AlleleScore, "folds", 2.5),
        (AlleleScore, "clump_r2", -1),
        (ClumpThreshold, "thresholds", ()),
        (Rkhs, "bandwidths", (0,)),
    ],
)
def test_bad_settings_are_refused(method, setting, value):
    with pytest.raises(InputError, match=f"{setting} must be"):
        method(**{setting: value})
