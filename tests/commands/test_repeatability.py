"""One seed gives one result."""

import numpy as np
import pandas as pd
import pytest

import elpgv_dist as ed

OPTIONS = {"traits": ["milk"], "factors": ["sex"], "methods": ["gblup", "bayesb", "rkhs"], "iterations": 30}


@pytest.fixture(scope="module")
def alone(herd):
    with pytest.warns(ed.ConvergenceWarning, match=r"bayesb was not stable .* 30 sweeps.*--iterations"):
        return ed.fit(herd.bed, herd.table, workers=1, **OPTIONS)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.predictions, second.predictions, check_exact=True)


def test_two_threads_give_what_one_gives(herd, alone):
    assert_same(ed.fit(herd.bed, herd.table, workers=2, **OPTIONS), alone)


def test_worker_processes_give_what_threads_give(herd, alone, client):
    with client.as_current():
        result = ed.fit(herd.bed, herd.table, **OPTIONS)
        scored = result.predict(herd.bed)
    assert result.summary["plan"]["cores"] == 2
    assert_same(result, alone)
    pd.testing.assert_frame_equal(scored, alone.predictions, atol=1e-4)


def test_the_order_of_the_records_changes_nothing(herd, alone, tmp_path):
    herd.phenotypes.sample(frac=1, random_state=0).to_csv(tmp_path / "shuffled.csv", index=False)
    assert_same(ed.fit(herd.bed, tmp_path / "shuffled.csv", **OPTIONS), alone)


def test_another_trait_in_the_run_changes_no_draw(herd, alone):
    """The inner folds show it. The final model's repeats fill the spare lanes, so their number differs."""
    both = ed.fit(herd.bed, herd.table, **OPTIONS | {"traits": ["fat", "milk"]}).out_of_fold
    assert np.allclose(both[both["trait"] == "milk"]["bayesb"], alone.out_of_fold["bayesb"], atol=1e-5)


def test_the_seed_is_recorded_and_matters(herd, alone):
    assert_same(ed.fit(herd.bed, herd.table, seed=alone.summary["seed"], **OPTIONS), alone)
    other = ed.fit(herd.bed, herd.table, seed=5, **OPTIONS)
    assert not np.allclose(other.predictions["bayesb"], alone.predictions["bayesb"])


def test_a_dataset_gives_what_its_file_gives_and_resumes_by_content(herd, alone, tmp_path):
    dataset = ed.open_genotypes(herd.bed).load()
    first = ed.fit(dataset, herd.table, out=tmp_path, **OPTIONS)
    assert_same(first, alone)
    assert ed.fit(dataset, herd.table, out=tmp_path, **OPTIONS).summary == first.summary
    dataset["call_genotype"][0, :9] = 1
    with pytest.raises(ed.InputError, match="other inputs or options"):
        ed.fit(dataset, herd.table, out=tmp_path, **OPTIONS)


def test_a_named_work_folder_is_a_cache_that_never_serves_other_phenotypes(herd, alone, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    flipped = ed.fit(herd.bed, herd.phenotypes.assign(milk=-herd.phenotypes["milk"]), work_dir=tmp_path, **OPTIONS)
    packed = sorted(tmp_path.glob("packed-*"))
    assert_same(ed.fit(herd.bed, herd.table, work_dir=tmp_path, **OPTIONS), alone)
    assert not list(tmp_path.glob("run-*"))
    assert np.allclose(flipped.predictions["gblup"], -alone.predictions["gblup"], atol=1e-4)
    assert packed == sorted(tmp_path.glob("packed-*")) != []
    assert (tmp_path / "notes.txt").read_text() == "mine"
