import warnings

import pytest

import elpgv_dist as ed
from tests.commands.herd import make_herd, write_bed
from tests.report.pages import ODD_ID, ODD_TRAIT, phenotypes_of


@pytest.fixture(scope="session")
def analyse(tmp_path_factory):
    """Run a command on a herd with awkward names, and return its result and its folder."""
    herd = make_herd(tmp_path_factory.mktemp("herd"))
    ids = [ODD_ID.format(name) for name in herd.ids]
    bed = write_bed(herd.bed.with_name("odd.bed"), herd.calls, ids, herd.markers)
    table = phenotypes_of(herd).assign(id=ids)

    def run(command, traits=("milk",), methods=("gblup", "bayesb"), **options):
        out = tmp_path_factory.mktemp("report") / "run"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ed.ConvergenceWarning)
            options |= {"traits": traits, "methods": methods, "factors": ["sex"], "iterations": 100}
            return command(bed, table, out=out, **options), out

    return run


@pytest.fixture(scope="session")
def fit(analyse):
    return analyse(ed.fit, ["milk", "fat", ODD_TRAIT, "sick"], lower_is_better=["fat"])


@pytest.fixture(scope="session")
def cv(analyse):
    return analyse(ed.cross_validate, ["milk", ODD_TRAIT, "sick"], folds=3)
