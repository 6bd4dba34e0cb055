import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from elpgv_dist.evaluation import metrics
from elpgv_dist.evaluation.comparison import compare


def test_metrics_equal_those_of_scipy_and_scikit_learn():
    random = np.random.default_rng(0)
    predicted = random.normal(size=300).round(1)
    observed = predicted + random.normal(5, 1, 300)
    line = stats.linregress(predicted, observed)
    assert metrics.r(predicted, observed) == pytest.approx(line.rvalue)
    assert metrics.slope(predicted, observed) == pytest.approx(line.slope)
    assert metrics.rmse(predicted, observed) == pytest.approx(root_mean_squared_error(observed, predicted))
    assert metrics.auc(predicted, observed > 6) == pytest.approx(roc_auc_score(observed > 6, predicted))


def test_a_constant_prediction_scores_as_chance():
    constant, observed = np.full(7, 0.1), np.arange(7) % 2
    assert (metrics.r(constant, observed), metrics.auc(constant, observed)) == (0, 0.5)
    assert np.isnan([metrics.slope(constant, observed), metrics.auc(observed, np.ones(7))]).all()


def table(**scores):
    rows = [("t", split, method, r) for method, values in scores.items() for split, r in enumerate(values)]
    return pd.DataFrame(rows, columns=["trait", "split", "method", "r"]).sample(frac=1, random_state=0)


def test_paired_and_corrected_tests():
    ensemble, gblup = np.random.default_rng(1).normal([[0.55], [0.5]], 0.05, (2, 20))
    result = compare(table(ensemble=ensemble, gblup=gblup, twin=ensemble), 0.2).set_index("method")
    paired = stats.ttest_rel(gblup, ensemble)
    corrected = 2 * stats.t.sf(abs(paired.statistic) / np.sqrt(1 + 20 * 0.25), 19)
    expected = [gblup.mean(), stats.sem(gblup), (gblup - ensemble).mean(), paired.pvalue, corrected]
    assert result.loc["gblup", ["mean", "se", "difference", "p_paired", "p_corrected"]].tolist() == pytest.approx(
        expected
    )
    assert result.loc["twin", "p_corrected"] == 1
    assert np.isnan(result.loc["ensemble", "p_paired"])


@pytest.mark.parametrize("scores", [{"gblup": [0.4, 0.6]}, {"gblup": [0.5], "ensemble": [0.6]}])
def test_no_test_without_an_ensemble_or_a_second_split(scores):
    result = compare(table(**scores), {"t": 0.2}).set_index("method")
    assert result.loc["gblup", "mean"] == 0.5
    assert result["p_corrected"].isna().all()
