import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from elpgv_dist.commands.combine import combine
from elpgv_dist.ensemble.rules import opposed_members
from elpgv_dist.errors import InputError
from elpgv_dist.evaluation import metrics


@pytest.fixture
def tables():
    random = np.random.default_rng(0)
    truth = random.normal(100, 1, 400)
    noise = {"obs": 1, "a": 0.5, "b": 1, "c": 2}
    table = pd.DataFrame({name: truth + random.normal(0, size, 400) for name, size in noise.items()})
    return table[:300].copy(), table[300:].copy()


@pytest.mark.parametrize("seed", range(3))
def test_the_weights_are_those_of_the_authors_program(data, seed):
    folder = data / "elpgv_cattle_preds"
    result = combine(folder / "mkg_train.csv", folder / "mkg_test.csv", ensemble_rule="reference", seed=seed)
    expected = {"BayesA": 0.10, "BayesB": 0.61, "BayesCpai": 0.23, "GBLUP": 0.05}
    assert dict(result.weights.to_numpy()) == pytest.approx(expected, abs=0.06)


def test_the_authors_two_files(data, tmp_path):
    train, test = (data / "elpgv_cattle_preds" / f"example{part}File.txt" for part in ("Training", "Testing"))
    combine(train, test, ensemble_rule="reference", out=tmp_path)
    written, weights = (pd.read_csv(tmp_path / name) for name in ("predictions.csv", "weights.csv"))
    pd.testing.assert_frame_equal(written.drop(columns="ensemble"), pd.read_csv(test, sep="\t"))
    assert written["ensemble"].to_numpy() == pytest.approx(written[weights["method"]] @ weights["weight"].to_numpy())
    assert json.loads((tmp_path / "summary.json").read_text())["test"]["r"] is None


@pytest.mark.parametrize("tag", ["{:05d}", "{:.1f}"])
def test_ids_and_text_pass_through_and_columns_match_by_name(tables, tmp_path, tag):
    expected = combine(*tables, ensemble_rule="out-of-fold").predictions["ensemble"].tolist()
    for name, table in zip(("train", "test"), tables, strict=True):
        table = table.assign(tag=[tag.format(row) for row in table.index], plot_id="1.10", note="NA, or not")
        table.iloc[:, :: 1 if name == "train" else -1].to_csv(tmp_path / f"{name}.csv", index=False)
    combine(tmp_path / "train.csv", tmp_path / "test.csv", ensemble_rule="out-of-fold").save(tmp_path / "out")
    written = pd.read_csv(tmp_path / "out" / "predictions.csv", dtype=str)
    assert written.iloc[0, :3].tolist() == ["NA, or not", "1.10", tag.format(300)]
    assert written["ensemble"].astype(float).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("binary", [False, True])
def test_rescaling_gives_a_slope_of_one_and_keeps_the_level(tables, binary):
    train = tables[0].assign(obs=1 + (tables[0]["obs"] > 100)) if binary else tables[0]
    ensemble = combine(train, train, ensemble_rule="out-of-fold").predictions["ensemble"]
    assert metrics.slope(ensemble, train["obs"]) == pytest.approx(1)
    assert ensemble.mean() == pytest.approx(100, abs=0.2)


@pytest.mark.parametrize("rule", ["out-of-fold", "reference", "mean"])
@pytest.mark.parametrize("rows", [1, 100])
def test_test_phenotypes_change_nothing(tables, rule, rows):
    train, test = tables[0], tables[1][:rows]
    results = [combine(train, each, ensemble_rule=rule) for each in (test, test.drop(columns="obs"))]
    assert results[0].predictions["ensemble"].tolist() == results[1].predictions["ensemble"].tolist()
    assert results[0].summary["signal"]


@pytest.mark.parametrize("rule", ["out-of-fold", "reference"])
def test_missing_values_cost_only_their_rows(tables, rule):
    train, test = tables
    expected = combine(train[2:], test[1:], ensemble_rule=rule).predictions["ensemble"]
    train.loc[0, "obs"] = train.loc[1, "a"] = test.loc[300, "b"] = np.nan
    found = combine(train, test, ensemble_rule=rule).predictions["ensemble"]
    assert found.tolist() == pytest.approx([np.nan, *expected], nan_ok=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda train, test: (train, test.drop(columns="b")), "test table has no column 'b'"),
        (lambda train, test: (train.drop(columns="b"), test), "training table has no column 'b'"),
        (lambda train, test: (train.drop(columns="obs"), test), "--trait"),
        (lambda train, test: (train.assign(obs=1.5), test), "constant"),
        (lambda train, test: (train.assign(a=["0.1x", *train["a"][1:]]), test), "'0.1x'"),
        (lambda train, test: (train.assign(year=2020), test.assign(year=2021)), "--methods"),
        (lambda train, test: (train, test.assign(ensemble=0.5)), "already has"),
        (lambda train, test: (train, test[:0]), "no rows"),
        (lambda train, test: (train.assign(line=[*range(299), "Total"]), test), "marked 'Total'"),
        (lambda train, test: (train[:2], test), "at least 3"),
    ],
)
def test_bad_tables_are_explained_and_leave_nothing(tables, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        combine(*change(*tables), ensemble_rule="mean", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_columns_can_be_named(tables):
    train, test = (table.rename(columns={"obs": "milk"}).assign(year=2020) for table in tables)
    result = combine(train, test, ensemble_rule="mean", trait="milk", methods=["c", "a"])
    assert result.predictions["ensemble"].tolist() == pytest.approx(((test["a"] + test["c"]) / 2).tolist())


def test_other_results_and_inputs_are_not_replaced(tables, tmp_path):
    combine(*tables, ensemble_rule="mean", out=tmp_path)
    combine(*tables, ensemble_rule="mean", out=tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        combine(*tables, ensemble_rule="reference", out=tmp_path)
    tables[1].to_csv(tmp_path / "predictions.csv", index=False)
    with pytest.raises(InputError, match="would replace the input"):
        combine(tables[0], tmp_path / "predictions.csv", ensemble_rule="mean", out=tmp_path, overwrite=True)


def test_no_heavy_library_is_loaded(tables, tmp_path):
    tables[0].to_csv(tmp_path / "t.csv", index=False)
    script = (
        "import sys, elpgv_dist as ed; ed.combine('t.csv', 't.csv', ensemble_rule='out-of-fold'); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not {"numba", "dask", "distributed", "sgkit", "xarray", "sklearn"} & set(loaded.stdout.split())


@pytest.mark.parametrize("level", [0, 200])
def test_a_score_that_runs_the_other_way_is_turned_round(tables, tmp_path, level):
    expected = combine(*tables, ensemble_rule="out-of-fold")
    train, test = (table.assign(a=level - table["a"]) for table in tables)
    result = combine(train, test, ensemble_rule="out-of-fold", out=tmp_path)
    summary, weights = json.loads((tmp_path / "summary.json").read_text()), pd.read_csv(tmp_path / "weights.csv")
    assert (summary["turned"], weights["sign"].tolist()) == (["a"], [-1, 1, 1])
    assert (expected.summary["turned"], list(expected.weights)) == ([], ["method", "weight"])
    assert weights["weight"].to_numpy() == pytest.approx(expected.weights["weight"].to_numpy(), abs=1e-4)
    moved = weights["weight"][0] * (tables[0]["obs"].mean() - tables[0]["a"].mean())
    ensemble = result.predictions["ensemble"].to_numpy()
    assert ensemble == pytest.approx(expected.predictions["ensemble"].to_numpy() + moved, abs=1e-3)
    weighted = test[weights["method"]] @ (weights["sign"] * weights["weight"]).to_numpy()
    assert ensemble == pytest.approx(summary["intercept"] + summary["scale"] * weighted.to_numpy())


def test_a_protective_score_is_turned_for_two_classes_and_only_out_of_fold(tables):
    train, test = (table.assign(obs=(table["obs"] > 100) * 1.0, a=-table["a"])[["obs", "a"]] for table in tables)
    summary = combine(train, test, ensemble_rule="out-of-fold").summary
    assert summary["test"]["r"]["ensemble"] == pytest.approx(-summary["test"]["r"]["a"])
    assert summary["test"]["r"]["ensemble"] > 0.4
    for rule in ("mean", "reference"):
        assert combine(train, test, ensemble_rule=rule).summary["turned"] == []


def test_noise_is_not_turned():
    random = np.random.default_rng(0)
    turned = [opposed_members(random.normal(size=(100, 10)), random.normal(size=100)).any() for _ in range(500)]
    assert sum(turned) <= 2


@pytest.mark.parametrize("folds", [5, 10, 50, 200])
def test_the_mean_of_the_other_folds_is_not_turned(folds):
    fold = np.arange(200) % folds
    for phenotypes in np.random.default_rng(0).normal(10, 1, (100, 200)):
        means = (phenotypes.sum() - np.bincount(fold, phenotypes)[fold]) / (200 - 200 / folds)
        assert not opposed_members(means[:, None], phenotypes).any()


def test_warnings_are_in_the_summary(tables, tmp_path):
    train, test = tables
    assert combine(train, test, ensemble_rule="mean").summary["warnings"] == []
    test.loc[300, "a"] = np.nan
    combine(train, test, ensemble_rule="mean", out=tmp_path / "out")
    (warning,) = json.loads((tmp_path / "out/summary.json").read_text())["warnings"]
    assert "1 row(s) lack a prediction" in warning
