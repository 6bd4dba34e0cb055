import subprocess
import sys

import pytest
from sklearn.linear_model import Ridge

from elpgv_dist.errors import InputError
from elpgv_dist.methods.boosting import Boosting
from elpgv_dist.methods.registry import DEFAULT_METHODS, METHODS, model_from_arrays, resolve_methods


def test_every_name_gives_its_method_in_any_letter_case():
    assert [method.name for method in resolve_methods([f" {name.upper()}" for name in METHODS])] == list(METHODS)
    assert set(DEFAULT_METHODS) <= set(METHODS)


def test_options_reach_the_methods_that_take_them():
    own = Boosting(trees=5, name="stumps")
    specs = ["gblup", "bayesb", own, ("ridge", Ridge())]
    gblup, sampler, same, ridge = resolve_methods(specs, iterations=300, burn_in=20, kinship="K.zarr")
    assert (str(gblup.kinship), sampler.iterations, sampler.burn_in, ridge.name) == ("K.zarr", 300, 20, "ridge")
    assert same is own


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ([], "no method was chosen"),
        (["bayesz"], "no method 'bayesz'.*bayesa"),
        (["ct", "CT"], "'ct' is listed 2 times"),
        (["boosting", Boosting(trees=5)], "'boosting' is listed 2 times"),
        ([("gebv", Ridge())], "can't be named 'gebv'"),
        ([("rkhs", Ridge())], "can't be named 'rkhs'"),
        ([Ridge()], "as a pair"),
        ([("ridge", Ridge)], "give an instance"),
    ],
)
def test_bad_lists_are_refused(specs, message):
    with pytest.raises(InputError, match=message):
        resolve_methods(specs)


def test_an_unknown_kind_of_model_is_refused():
    with pytest.raises(InputError, match="upgrade"):
        model_from_arrays("network", {})


def test_listing_methods_imports_no_heavy_library():
    code = "import sys, elpgv_dist.methods.registry; print({'numba', 'lightgbm', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
