import warnings

import pytest

import elpgv_dist as ed
from tests.commands.herd import make_herd


@pytest.fixture(autouse=True)
def _short_chains_are_expected():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ed.ConvergenceWarning)
        yield


@pytest.fixture(scope="session")
def herd(tmp_path_factory):
    return make_herd(tmp_path_factory.mktemp("herd"))


@pytest.fixture(scope="session")
def fitted(herd, tmp_path_factory):
    """A continuous and a binary trait, fitted with additive and other members; and the folder that holds them."""
    out = tmp_path_factory.mktemp("fitted") / "run"
    options = {"traits": ["milk", "sick"], "factors": ["sex"], "covariates": ["age"], "iterations": 60}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ed.ConvergenceWarning)
        return ed.fit(herd.bed, herd.table, methods=["gblup", "bayesb", "rkhs", "boosting"], out=out, **options), out
