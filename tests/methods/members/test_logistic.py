"""For a binary trait, `ct` sums log odds ratios."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from elpgv_dist.columns import Adjusted, Column, Response
from elpgv_dist.families import Binary
from elpgv_dist.methods import samples
from elpgv_dist.methods.ct import ClumpThreshold
from elpgv_dist.methods.logistic import PRIOR_PRECISION, case_shares, log_odds_ratios
from elpgv_dist.phenotypes.records import Design


def reference_ratio(predictors, classes, weights=None, precision=PRIOR_PRECISION):
    model = LogisticRegression(C=1 / precision, solver="newton-cholesky", tol=1e-10)
    return model.fit(predictors, classes, sample_weight=weights).coef_[0, 0]


def test_ct_weights_are_scikit_learns_log_odds_ratios(either_study, monkeypatch):
    monkeypatch.setattr(samples, "DECODED_BYTES", 4 * 8 * 320 * 16)
    study, classes = either_study, (either_study.y > np.quantile(either_study.y, 0.75)).astype(float)
    column, rows = study.column(classes, weighted=True, binary=True), study.training
    (estimate,) = study.fit(ClumpThreshold(thresholds=(0.05,), clump_r2=None), column)
    chosen = np.flatnonzero(estimate.model.effects)
    expected = [reference_ratio(study.z[rows, j, None], classes[rows], column.adjusted.precision) for j in chosen]
    assert len(chosen) > 16
    np.testing.assert_allclose(estimate.model.effects[chosen] / estimate.details["scale"], expected, atol=1e-4)
    assert estimate.family is None
    assert 0.5 < np.polyfit(estimate.values[study.test], classes[study.test], 1)[0] < 2


def test_an_offset_gives_the_odds_ratios_of_a_joint_fit_with_the_covariates(make_study):
    study, random = make_study(samples=3000, markers=12), np.random.default_rng(0)
    covariates = random.normal(size=(3000, 2))
    classes = (random.random(3000) < expit(0.6 * study.z[:, 5] + covariates @ [1.5, -1] - 1)).astype(float)
    left = classes - LinearRegression().fit(covariates, classes).predict(covariates)
    found = log_odds_ratios(study.genotypes, np.arange(12), Adjusted(np.arange(3000), left, np.ones(3000)), classes)
    joint = [reference_ratio(np.column_stack([marker, covariates]), classes, precision=1e-6) for marker in study.z.T]
    np.testing.assert_allclose(found, joint, atol=0.025)
    assert joint[5] - reference_ratio(study.z[:, [5]], classes) > 0.1


@pytest.mark.parametrize("least", [1, 2])
def test_a_marker_that_separates_the_classes_has_a_finite_ratio(study, least):
    classes = (study.calls[5] >= least).astype(float)
    column, rows = study.column(classes, binary=True), study.training
    (found,) = log_odds_ratios(study.genotypes, np.array([5]), column.adjusted, classes)
    assert found > 5
    assert found == pytest.approx(reference_ratio(study.z[rows, 5, None], classes[rows]), abs=1e-3)


def test_a_lone_case_gives_finite_values(study):
    (estimate,) = study.fit(ClumpThreshold(), study.column(np.eye(400)[7], binary=True))
    assert np.isfinite(estimate.values).all()


def test_classes_come_from_the_training_records_alone():
    owners, weights = np.array([0, 0, 0, 1, 2, 3], np.int32), np.array([1.0, 3, 1, 1, 1, 1])
    design = replace(Design.plain(3), individual=owners, weight=weights)
    response = Response.of(design, np.array([1.0, 0, 1, 1, 1, 0]), np.array([1, 1, 0, 0, 1, 1], bool))
    np.testing.assert_array_equal(case_shares(Column("sick", Binary(), response, response.rows, 0)), [0.25, np.nan, 1])
