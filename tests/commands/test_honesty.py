"""Held-out phenotypes never reach a prediction, and noise is never predicted."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import elpgv_dist as ed
from elpgv_dist.families import Continuous
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.methods.boosting import Boosting
from elpgv_dist.methods.registry import DEFAULT_METHODS, METHODS
from elpgv_dist.phenotypes.loading import load_phenotypes
from elpgv_dist.pipeline.options import Options
from elpgv_dist.pipeline.reading import Inputs
from elpgv_dist.pipeline.splitting import partitions_of
from tests.commands.herd import draw_calls


def predictions_of(result):
    return result.out_of_fold.drop(columns=["phenotype_adjusted", "case"], errors="ignore")


@pytest.mark.parametrize(
    ("rule", "methods"),
    [
        ("out-of-fold", [*METHODS, ("ridge", Ridge(100))]),
        ("reference", ["gblup", "bayesa"]),
        ("mean", ["bayesb", "ct"]),
    ],
)
def test_changing_held_out_phenotypes_changes_no_prediction(herd, rule, methods):
    held_out = herd.ids[:40]
    changed = herd.phenotypes.copy()
    changed.loc[:39, "milk"] = 500 - 30 * changed["milk"][:40]
    changed.loc[:39, "sick"] = 1 - changed["sick"][:40]
    options = {"traits": ["milk", "sick"], "factors": ["sex"], "covariates": ["age"], "iterations": 20}
    before, after = (
        ed.cross_validate(herd.bed, table, splits=[held_out], methods=methods, ensemble_rule=rule, **options)
        for table in (herd.phenotypes, changed)
    )
    assert list(before.out_of_fold["sample"]) == [*held_out, *held_out]
    names = [method if isinstance(method, str) else method[0] for method in methods]
    assert (before.out_of_fold.groupby("trait")[[*names, "ensemble"]].std() > 0).all(axis=None)
    assert before.out_of_fold["probability"].count() == len(held_out)
    pd.testing.assert_frame_equal(predictions_of(before), predictions_of(after), check_exact=True)
    assert not np.allclose(before.metrics["r"], after.metrics["r"])


def test_a_fold_is_blind_to_itself_though_its_inner_fits_are_shared(herd):
    options = {"traits": ["fat"], "methods": ["gblup", "bayescpi"], "iterations": 20, "folds": 4}
    before = ed.cross_validate(herd.bed, herd.phenotypes, **options)
    assert [step["columns"] for step in before.summary["plan"]["steps"][1:-1]] == [4 + 6, 4 + 6]
    first = before.out_of_fold["split"] == "fold1"
    changed = herd.phenotypes.copy()
    changed.loc[changed["id"].isin(before.out_of_fold["sample"][first]), "fat"] *= -5
    after = ed.cross_validate(herd.bed, changed, **options)
    pd.testing.assert_frame_equal(predictions_of(before)[first], predictions_of(after)[first], atol=1e-6)
    assert not np.allclose(before.out_of_fold["ensemble"][~first], after.out_of_fold["ensemble"][~first])


def test_permuted_traits_are_not_predicted_by_the_default_ensemble(data):
    wheat, random = pd.read_csv(data / "wheat/wheat_pheno.csv")[:400], np.random.default_rng(0)
    permuted = {f"noise{number}": random.permutation(wheat["yield_1"]) for number in range(20)}
    result = ed.cross_validate(
        data / "wheat/wheat_geno.csv",
        wheat[["line"]].assign(**permuted),
        traits=list(permuted),
        methods=[Boosting(trees=10, markers=100) if name == "boosting" else name for name in DEFAULT_METHODS],
        iterations=20,
        folds=3,
    )
    means = result.metrics.groupby("method")["r"].mean()
    assert set(means.index) == {*DEFAULT_METHODS, "ensemble", "gebv"}
    assert means.abs().max() < 0.04


def test_unphenotyped_samples_cost_no_accuracy_and_no_sweep_time(herd):
    extra = draw_calls(np.random.default_rng(1), 20 * len(herd.ids))
    calls = np.nan_to_num(np.vstack([herd.calls, extra]), nan=-1).astype(np.int8).T
    ids = np.array([*herd.ids, *(f"new{number}" for number in range(len(extra)))], dtype=object)
    options = {"traits": ["fat"], "methods": ["gblup", "bayesb"], "iterations": 300, "ensemble_rule": "mean"}
    few, many = (
        ed.cross_validate(array_source(calls[:, :size], ids[:size]), herd.phenotypes, **options)
        for size in (len(herd.ids), len(ids))
    )
    assert few.comparison["mean"].min() > 0.4
    assert (many.comparison["mean"] > few.comparison["mean"] - 0.02).all()
    few_cost, many_cost = (result.summary["plan"]["steps"][-2]["cost"] for result in (few, many))
    assert many_cost["seconds"] < 1.2 * few_cost["seconds"]


def test_groups_stay_together(herd):
    result = ed.cross_validate(herd.bed, herd.table, traits=["fat"], methods=["gblup"], group="family", folds=4)
    held_out = result.out_of_fold.merge(herd.phenotypes, left_on="sample", right_on="id")
    assert held_out.groupby("family")["split"].nunique().max() == 1
    assert held_out["split"].nunique() == 4


def test_a_later_year_reports_new_and_already_tested_samples_apart(herd):
    early, late = herd.phenotypes[:120].assign(year=2023), herd.phenotypes[80:170].assign(year=2024)
    late["fat"] += 5 + np.random.default_rng(2).normal(0, 0.5, len(late))
    options = {"traits": ["fat"], "factors": ["year"], "test_on": "year=2024", "methods": ["gblup", "bayesa"]}
    result = ed.cross_validate(herd.bed, pd.concat([early, late]), iterations=40, **options)
    cohorts = result.out_of_fold.groupby("split")["sample"].apply(list)
    assert cohorts.to_dict() == {"new": list(herd.ids[120:170]), "already_tested": list(herd.ids[80:120])}
    scores = result.comparison.set_index(["method", "split"])["mean"]["gblup"]
    assert scores["already_tested"] > scores["new"] > 0.2
    assert result.metrics["rmse"].max() < 2
    assert "already_tested" in repr(result)
    blind = ed.cross_validate(herd.bed, pd.concat([early, late.assign(fat=-late["fat"])]), iterations=40, **options)
    pd.testing.assert_frame_equal(predictions_of(result), predictions_of(blind), check_exact=True)


def test_held_out_status_does_not_choose_markers_through_hardy_weinberg(herd, caplog):
    options = {"traits": ["sick"], "methods": ["gblup"], "hwe": 0.2}
    splits = {"last": (herd.ids[:120], herd.ids[120:170])}
    changed = herd.phenotypes.assign(sick=herd.phenotypes["sick"].where(herd.phenotypes.index < 120, lambda y: 1 - y))
    one, other = (ed.cross_validate(herd.bed, table, splits=splits, **options) for table in (herd.phenotypes, changed))
    assert one.summary["qc"]["markers"]["removed"]["hwe"] > 10
    pd.testing.assert_frame_equal(predictions_of(one), predictions_of(other))
    assert "cases and controls alike" in caplog.text
    tested = ed.fit(herd.bed, herd.table, **options).summary["qc"]["hwe"]["samples"]
    assert tested == (herd.phenotypes["sick"] == 0).sum()


def test_groups_and_relatives_bind_the_inner_folds_too(herd, tmp_path):
    (tmp_path / "pairs.txt").write_text("".join(f"{herd.ids[n]} {herd.ids[n + 8]}\n" for n in range(0, 176, 16)))
    given = {"traits": ["fat"], "group": "family", "relatives": tmp_path / "pairs.txt"}
    for command, splits in (("fit", {}), ("cv", {"folds": 3}), ("cv", {"test_fraction": 0.2})):
        options = Options.of(command, given | splits)
        records = load_phenotypes(herd.table, herd.ids, options.phenotypes)
        inputs = Inputs(None, records, {"fat": Continuous()}, {})
        for partition in partitions_of(inputs, np.ones(len(herd.ids), bool), options):
            parts = [partition.split.test, *partition.split.inner]
            clans = np.concatenate([np.unique(rows // 16) for rows in parts])
            assert sorted(clans) == list(range(11))
