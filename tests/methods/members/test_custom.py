import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from elpgv_dist.errors import InputError
from elpgv_dist.methods.custom import Custom
from elpgv_dist.methods.registry import model_from_arrays


@pytest.mark.parametrize("dosages", [False, True])
def test_a_regressor_gets_allele_counts_and_weights(make_study, dosages):
    either_study = make_study(dosages=dosages, missing=0)
    column, counts = either_study.column(weighted=True), either_study.z + either_study.genotypes.means
    (estimate,) = either_study.fit(Custom("ridge", Ridge(50)), column)
    expected = Ridge(50).fit(counts[either_study.training], column.adjusted.values, column.adjusted.precision)
    np.testing.assert_allclose(estimate.values, expected.predict(counts), atol=1e-3)
    assert estimate.details == {"markers": 240, "all_markers": True, "weighted": True}


@pytest.mark.parametrize("classifier", [LogisticRegression(C=0.1), RidgeClassifier(100)])
def test_a_classifier_gives_a_centred_score_that_is_higher_in_cases(study, classifier):
    (estimate,) = study.fit(Custom("own", classifier), study.column(1.0 * (study.y > 0.5), binary=True))
    assert study.accuracy(estimate) > 0.5
    assert estimate.values[study.training].mean() == pytest.approx(0, abs=1e-6)


def test_a_classifier_refuses_a_continuous_trait(study):
    with pytest.raises(InputError, match="own is a classifier, but y is not binary"):
        study.fit(Custom("own", LogisticRegression()))


def test_a_pipeline_is_cloned_and_seeded(study):
    forest = ExtraTreesRegressor(3, n_jobs=-1)
    first, again = (study.fit(Custom("own", make_pipeline(StandardScaler(), forest)))[0] for _ in range(2))
    np.testing.assert_array_equal(first.values, again.values)
    assert first.model.estimator[-1].n_jobs == 1
    assert forest.random_state is None and not hasattr(forest, "estimators_")


def test_little_memory_keeps_the_best_markers_and_says_so(study):
    (estimate,) = study.fit(Custom("ridge", Ridge()), memory=400_000)
    assert estimate.details["markers"] < 60 and not estimate.details["all_markers"]
    assert set(study.causal) <= set(estimate.model.calls.markers)


def test_it_is_never_stored(study):
    model = study.fit(Custom("ridge", Ridge()))[0].model
    assert model.arrays() == {}
    with pytest.raises(KeyError, match="would run code"):
        model_from_arrays(model.kind, {})
