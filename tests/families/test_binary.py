import numpy as np
import pytest
from scipy import stats

from elpgv_dist.evaluation import metrics
from elpgv_dist.families.binary import fit_probit, liability_factor, liability_h2

SCORES, OFFSET, NOISE = np.random.default_rng(0).normal(size=(3, 200_000))


def test_a_probit_is_recovered():
    found = fit_probit(3 * SCORES + 1, -1 + 0.6 * SCORES + 0.5 * OFFSET + NOISE > 0, OFFSET)
    assert [found.intercept, found.slope, found.offset_slope] == pytest.approx([-1.2, 0.2, 0.5], abs=0.015)


def test_probabilities_from_a_case_control_sample_follow_the_prevalence():
    ill = 0.6 * SCORES + NOISE > 1.8
    sampled = np.concatenate([np.flatnonzero(ill), np.flatnonzero(~ill)[: ill.sum()]])
    risks = fit_probit(SCORES[sampled], ill[sampled], prevalence=ill.mean()).prediction(SCORES)
    for fifth in np.array_split(np.argsort(risks), 5):
        assert risks[fifth].mean() == pytest.approx(ill[fifth].mean(), abs=0.01)


def test_useless_and_perfect_scores_give_finite_probabilities():
    scores, ill = np.arange(40.0), np.arange(40) >= 30
    for useless in (-scores, np.zeros(40)):
        assert fit_probit(useless, ill).prediction(useless) == pytest.approx(0.25, abs=0.005)
    risks = fit_probit(scores, ill).prediction(scores)
    assert risks[0] < 0.01 and 0.9 < risks[-1] < 1


def test_the_liability_scale_matches_a_threshold_trait():
    genetic = np.sqrt(0.4) * SCORES
    ill = 1.0 * (genetic + np.sqrt(0.6) * NOISE > stats.norm.isf(0.1))
    assert metrics.slope(genetic, ill) * liability_factor(0.1) == pytest.approx(1, abs=0.02)
    assert liability_h2(metrics.r(genetic, ill) ** 2, 0.1, 0.1) == pytest.approx(0.4, abs=0.015)
