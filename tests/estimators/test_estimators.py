import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import elpgv_dist as ed
from elpgv_dist import estimators
from elpgv_dist.estimators import BayesBRegressor, ELPGVClassifier, ELPGVRegressor, GBLUPRegressor, RKHSRegressor
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.methods.registry import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::elpgv_dist.ConvergenceWarning")

QUICK = {"iterations": 40, "folds": 2, "trees": 20, "learning_rate": 0.3, "marker_share": 1.0}
QUICK |= {"methods": ("gblup", "rkhs")}


def quick(name):
    estimator = getattr(estimators, name)()
    return estimator.set_params(**{key: value for key, value in QUICK.items() if key in estimator.get_params()})


@pytest.fixture(scope="module")
def herd():
    """Counts with missing calls and a constant marker, and a trait that the first five markers decide."""
    rng = np.random.default_rng(1)
    X = rng.binomial(2, 0.4, (300, 40)).astype(float)
    y = 10 + X[:, :5].sum(axis=1) + rng.normal(size=300)
    X[:, 7] = 2
    X[rng.random(X.shape) < 0.02] = np.nan
    return X, y


@pytest.mark.parametrize("name", estimators.__all__)
def test_scikit_learns_checks_pass(name):
    results = check_estimator(quick(name), on_skip=None)
    # scikit-learn skips this one for every estimator, unless SciPy was started in its array API mode.
    assert {each["check_name"] for each in results if each["status"] != "passed"} <= {"check_array_api_input"}


@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
def test_every_method_has_an_estimator(kind, herd):
    X, y = herd
    own = [quick(name) for name in estimators.__all__ if name.endswith(kind) and not name.startswith("ELPGV")]
    fitted = [each.fit(X, y if kind == "Regressor" else y > np.median(y)) for each in own]
    assert sorted(name for each in fitted for name in each.weights_) == sorted(METHODS)


def test_the_ensemble_is_the_workflows(herd):
    X, y = herd
    settings = {"methods": ["gblup", "bayesb", "rkhs"], "iterations": 100}
    model = ELPGVRegressor(random_state=3, **settings).fit(X, y)
    source = array_source(X.T)
    fit = ed.fit(source, pd.DataFrame({"sample": source.samples, "y": y}), seed=3, **settings)
    np.testing.assert_allclose(model.predict(X), fit.predictions["prediction"], atol=1e-4)
    np.testing.assert_allclose(model.breeding_values(X), fit.predictions["gebv"], atol=1e-4)
    assert model.weights_ == fit.summary["traits"]["y"]["weights"]


def test_gblup_is_ridge_regression(herd):
    X, y = herd
    model = GBLUPRegressor().fit(X, y)
    Z = np.nan_to_num(X - np.nanmean(X, axis=0))
    ridge = Ridge(alpha=Z.var(axis=0).sum() * (1 - model.heritability_) / model.heritability_).fit(Z, y)
    np.testing.assert_allclose(model.effects_, ridge.coef_, atol=2e-3)
    np.testing.assert_allclose(model.breeding_values(X), Z @ model.effects_, atol=1e-4)
    assert model.effects_[7] == 0


@pytest.mark.parametrize("recode", [lambda X: (X - 1).astype(np.int8), lambda X: X - 0.5, lambda X: 10 * X + 50])
def test_the_coding_of_markers_does_not_matter(herd, recode):
    X, y = np.nan_to_num(herd[0], nan=2), herd[1]
    expected = GBLUPRegressor().fit(X, y).predict(X)
    np.testing.assert_allclose(GBLUPRegressor().fit(recode(X), y).predict(recode(X)), expected, atol=1e-3)


def test_a_search_over_a_pipeline_finds_the_better_setting_and_pickles(herd):
    X, y = herd
    grid = {"rkhsregressor__bandwidths": [(100.0,), (0.2,)]}
    search = GridSearchCV(make_pipeline(StandardScaler(), RKHSRegressor()), grid, cv=2).fit(X, y)
    assert search.best_params_ == {"rkhsregressor__bandwidths": (0.2,)}
    assert search.best_score_ > 0.4
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_the_default_members_classify_new_samples(herd):
    X, y = herd
    status = np.where(y > np.median(y), "ill", "healthy")
    model = ELPGVClassifier(iterations=100).fit(X[:200], status[:200], groups=np.arange(200) // 10)
    assert list(model.classes_) == ["healthy", "ill"]
    assert roc_auc_score(status[200:], model.predict_proba(X[200:])[:, 1]) > 0.8
    assert sum(model.weights_.values()) == pytest.approx(1)


def test_groups_keep_copies_of_a_sample_from_predicting_each_other(herd):
    groups = np.repeat(np.arange(100), 3)
    X, noise = herd[0][groups], np.random.default_rng(2).normal(size=100)[groups]
    fits = (quick("ELPGVRegressor").fit(X, noise, given).result_ for given in (None, groups))
    leaky, honest = (fit.summary["traits"]["y"]["out_of_fold_r"]["rkhs"] for fit in fits)
    assert leaky > 0.8 and honest < 0.3


def test_without_an_additive_method_there_are_no_effects(herd):
    model = quick("ELPGVRegressor").fit(*herd).set_params(methods=["rkhs"]).fit(*herd)
    assert not hasattr(model, "effects_")
    with pytest.raises(ed.InputError, match="no additive method"):
        model.breeding_values(herd[0])


def test_models_that_share_a_work_folder_stay_apart(herd, tmp_path):
    X, y = herd
    first, second = (RKHSRegressor(work_dir=tmp_path).fit(X, sign * y).predict(X) for sign in (1, -1))
    np.testing.assert_allclose(first, -second, atol=1e-3)


def test_a_bad_setting_is_named(herd):
    with pytest.raises(ed.InputError, match="nonzero_share"):
        BayesBRegressor(nonzero_share=2).fit(*herd)
