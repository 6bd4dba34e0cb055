"""With no inner folds, probabilities rest on the liability model, and must be as steep as the truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import elpgv_dist as ed
from elpgv_dist.genotypes.arrays import array_source
from tests.commands.herd import draw_calls


@pytest.mark.parametrize("age_effect", [0, 0.8])
@pytest.mark.parametrize("methods", [["gblup"], ["gblup", "bayesa"], ["bayesa"]], ids="+".join)
def test_held_out_probabilities_have_a_slope_of_one_on_the_true_risks(methods, age_effect):
    random, size = np.random.default_rng(3), 4000
    calls, age = draw_calls(random, size, 16), random.normal(size=size)
    genetic = calls @ random.normal(size=16)
    genetic = (genetic - genetic.mean()) / genetic.std()
    ids = np.array([f"s{number:04}" for number in range(size)], dtype=object)
    sick = genetic + age_effect * age + random.normal(size=size) > 0.5
    table = pd.DataFrame({"id": ids, "sick": sick.astype(int), "age": age})
    options = {"traits": ["sick"], "covariates": ["age"], "ensemble_rule": "mean", "iterations": 100}
    result = ed.cross_validate(
        array_source(calls.T.astype(np.int8), ids), table, splits=[ids[:1000]], methods=methods, **options
    )
    assert result.metrics["rmse"].max() < 0.85 * sick.std()
    assert np.allclose(result.metrics["slope"], 1, atol=0.15)
    risks = ndtr(genetic + age_effect * age - 0.5)[:1000]
    found = result.out_of_fold["probability"].to_numpy()
    beyond_age = found - np.polyval(np.polyfit(age[:1000], found, 3), age[:1000])
    assert np.polyfit(beyond_age, risks, 1)[0] == pytest.approx(1, abs=0.07)
