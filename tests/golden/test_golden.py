"""Results stay as they were recorded. That shows drift, not correctness; a commit that records anew says why."""

import json

import numpy as np
import pytest

from tests.golden.runs import RECORDED, RUNS, make_data, results_of

# Of each column's largest value. Processors round differently, and REML's search stops within 2e-4 of h2.
TOLERANCE = 1e-3
# Members that predict alike trade weight, so the processor's rounding alone moves weights by up to 7e-3.
OF_WEIGHTS = 1e-2


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return make_data(tmp_path_factory.mktemp("golden"))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_its_recorded_results(simulated, name):
    recorded = {key: values for key, values in json.loads(RECORDED.read_text()).items() if key.startswith(f"{name} |")}
    found = {f"{name} | {key}": values for key, values in results_of(name, simulated).items()}
    assert list(found) == list(recorded)
    for key, values in recorded.items():
        size = np.abs(np.nan_to_num(values)).max()
        tolerance = OF_WEIGHTS if "| weights:" in key else TOLERANCE
        np.testing.assert_allclose(found[key], values, rtol=0, atol=tolerance * size, err_msg=key)
