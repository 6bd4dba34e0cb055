"""Ordinary flaws in the data are set aside, stop the run, or are reported; and sound data is left alone."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor

import elpgv_dist as ed
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.methods.boosting import Boosting
from tests.commands.herd import draw_calls

GBLUP = {"methods": ["gblup"], "workers": 1}


@pytest.fixture(scope="module")
def families():
    """Sixty families of ten, and a trait."""
    made = ed.simulate(samples=600, variants=1000, qtl=100, effects="normal", seed=2)
    calls = made.genotypes.block(slice(None), slice(None))()
    return calls, made.phenotypes.rename(columns={"trait": "y"}).assign(y=lambda table: table["y"] + 10)


def run(command, calls, table, **options):
    ids = table["sample"].drop_duplicates()[: calls.shape[1]]
    return command(array_source(calls, ids), table, **GBLUP | {"traits": ["y"]} | options)


def flagged(result, kind):
    return result.flagged[result.flagged["kind"] == kind]


def with_values(table, rows, values):
    table = table.copy()
    table.loc[rows, "y"] = values
    return table


def test_a_mouse_typed_ten_times_too_heavy_is_set_aside(data):
    table, trait = pd.read_csv(data / "mice/mice_pheno.csv"), "Obesity.EndNormalBW"
    table = table[["SUBJECT.NAME", "GENDER", trait]].rename(columns={trait: "y"})
    typed = with_values(table, 7, 10 * table["y"][7])
    clean, default, kept = (
        ed.fit(data / "mice/mice.bed", own, factors=["GENDER"], keep_outliers=keep, **GBLUP)
        for own, keep in ((table, False), (typed, False), (typed, True))
    )
    top = [set(fit.predictions.nlargest(50, "gebv")["sample"]) for fit in (clean, default, kept)]
    assert len(top[0] & top[1]) >= 48 > 35 > len(top[0] & top[2])
    assert flagged(default, "outlier")[["sample", "action"]].to_numpy().tolist() == [[table.iloc[7, 0], "set aside"]]
    assert flagged(clean, "outlier").empty


def test_typos_in_either_direction_are_neither_trained_on_nor_scored(families):
    calls, table = families
    typed = with_values(table, [3, 14, 205, 377], table["y"][[3, 14, 205, 377]] * [10, 10, 0.1, 100])
    clean, result = (run(ed.cross_validate, calls, own) for own in (table, typed))
    assert set(flagged(result, "outlier").query("action == 'set aside'")["sample"]) == set(
        table["sample"][[3, 14, 205, 377]]
    )
    assert len(result.out_of_fold) == 596
    assert result.metrics["r"].mean() == pytest.approx(clean.metrics["r"].mean(), abs=0.01)


def test_a_held_out_typo_changes_no_other_prediction_of_its_fold(families):
    calls, table = families
    before, after = (
        run(ed.cross_validate, calls, own, splits=[table["sample"][::5]]).out_of_fold.set_index("sample")["gblup"]
        for own in (with_values(table, 1, 17), with_values(table, [0, 1], [17.5, 17]))
    )
    pd.testing.assert_series_equal(after, before[after.index], check_exact=True)


@pytest.mark.parametrize("kind", ["log-normal", "counts", "scores", "mostly zero", "unequal trials"])
def test_tails_are_no_typos(families, kind):
    (calls, table), random = families, np.random.default_rng(3)
    trial, z = np.arange(600) % 12, table["y"] - 10
    y = {
        "log-normal": np.exp(1.5 * z),
        "counts": random.poisson(np.exp(z - 1)),
        "scores": 1 + 4 * (z > 1.5) + 4 * (z > 2.2),
        "mostly zero": np.maximum(z - 1.2, 0),
        "unequal trials": z * np.where(trial == 0, 6, 1) + 30 * (trial == 1),
    }[kind]
    fit = run(
        ed.fit, calls, table.assign(y=y, trial=trial), factors=["trial"], missing=["none"], trait_type="continuous"
    )
    assert flagged(fit, "outlier").empty


@pytest.mark.parametrize("related", [True, False])
def test_carriers_of_a_rare_large_allele_are_kept(families, related):
    calls, table = families
    carriers = [20, 23, 24, 27] if related else [20, 133, 244, 527]
    if not related:
        calls = np.vstack([calls, np.isin(np.arange(600), carriers)])
    fit = run(ed.fit, calls, with_values(table, carriers, table["y"][carriers] + 12))
    assert flagged(fit, "outlier")["action"].tolist() == ["kept"] * 4
    assert fit.predictions["in_training"].all()


@pytest.mark.parametrize("flaw", ["a litter", "a sample's two records", "one in twelve", "a skewed trait"])
def test_errors_do_not_hide_each_other(families, flaw):
    calls, table = families
    table, rows, options = {
        "a litter": (table.assign(litter=table.index // 4), [20, 21, 22, 23], {"random": ["litter"]}),
        "a sample's two records": (
            pd.concat([table, table.assign(y=table["y"] + np.sin(table.index))], ignore_index=True),
            [5, 605],
            {},
        ),
        "one in twelve": (table, list(range(0, 600, 12)), {}),
        "a skewed trait": (table.assign(y=np.exp(0.4 * (table["y"] - 10))), [int(table["y"].argsort()[400])], {}),
    }[flaw]
    fit = run(ed.fit, calls, with_values(table, rows, 10 * table["y"][rows]), **options)
    assert flagged(fit, "outlier").query("action == 'set aside'")["sample"].tolist() == table["sample"][rows].tolist()


def test_a_group_apart_or_a_trial_in_other_units_stops_the_run(families):
    calls, table = families
    with pytest.raises(ed.InputError, match=r"50 of 600 records lie apart at about 2\d.*--keep-outliers"):
        run(ed.fit, calls, with_values(table, table.index[::12], 2.5 * table["y"][::12]))
    plots = trials_of(table, np.random.default_rng(1))
    with pytest.raises(ed.InputError, match=r"trial 'T03' are about .*other units"):
        run(ed.fit, calls, plots.assign(y=plots["y"].mask(plots["trial"] == "T03", 10 * plots["y"])), factors=["trial"])


def test_heavy_weights_far_random_levels_and_a_later_year_are_no_outliers(families):
    calls, table = families
    table = table.assign(
        weight=1 + 99 * (table.index % 25 == 0), site=table.index // 12, year=1 * (table.index % 20 == 0)
    )
    assert flagged(run(ed.fit, calls, table, record_weight="weight"), "outlier").empty
    far = table.assign(y=table["y"] + 30 * (table["site"] == 7))
    assert flagged(run(ed.fit, calls, far, random=["site"]), "outlier").empty
    later = run(ed.cross_validate, calls, table.assign(y=table["y"] + 15 * table["year"]), test_on="year=1")
    assert len(later.out_of_fold) == 30


def trials_of(table, random, spread=2.0):
    """Three records a sample, in three of twelve trials."""
    plots = pd.concat([table[["sample", "y"]]] * 3, ignore_index=True)
    trial = (np.tile(np.arange(600), 3) // 50 + np.repeat([0, 1, 2], 600)) % 12
    return plots.assign(
        trial=[f"T{k:02}" for k in trial], y=random.normal(plots["y"] + spread * np.sin(3 * trial), 0.7)
    )


def test_a_forgotten_trial_stops_the_run_until_it_is_named(families, tmp_path):
    calls, plots = families[0], trials_of(families[1], np.random.default_rng(1))
    with pytest.raises(ed.InputError, match=r"'trial'.*--factor trial.*--random trial.*--ignore trial.*consequence"):
        run(ed.fit, calls, plots, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    for remedy in ({"factors": ["trial"]}, {"random": ["trial"]}, {"ignore": ["Trial"]}, {"ignore": "all"}):
        assert run(ed.fit, calls, plots, **remedy).flagged.empty
    with pytest.raises(ed.InputError, match="no column 'trail'"):
        run(ed.fit, calls, plots, ignore=["trail"])


def test_a_column_of_numbers_or_of_little_effect_is_only_reported(families):
    calls, table = families
    numbered = trials_of(table, np.random.default_rng(1)).assign(trial=lambda plots: plots["trial"].str[1:].astype(int))
    for plots in (numbered, trials_of(table, np.random.default_rng(1), spread=0.35)):
        (detail,) = flagged(run(ed.fit, calls, plots), "unused column")["detail"]
        assert "'trial' explains" in detail
    herds = table.assign(herd=table.index % 60 + 0.1, other=(table["y"] + np.sin(table.index)).round(1))
    (detail,) = flagged(run(ed.fit, calls, herds.assign(y=herds["y"] + np.sin(7 * herds["herd"]))), "unused column")[
        "detail"
    ]
    assert "'herd' explains" in detail


def test_a_family_that_the_markers_explain_is_not_mentioned(families):
    assert run(ed.fit, *families).flagged.empty


def test_a_consequence_of_the_trait_can_be_ignored(data):
    files = data / "sheep_horns/sheep_reduced.raw", data / "sheep_horns/sheep_phenotypes.txt"
    options = GBLUP | {"traits": ["pheno_2"], "case": "2", "control": "1"}
    with pytest.raises(ed.InputError, match=r"--ignore 'Horn_Type \(Tracy\)'"):
        ed.fit(*files, **options)
    assert ed.fit(*files, ignore=["Horn_Type (Tracy)"], **options).summary["traits"]["pheno_2"]["h2"] > 0.3


@pytest.mark.parametrize("dosages", [False, True])
def test_no_member_learns_the_batch_from_its_missing_calls(dosages):
    random, batch = np.random.default_rng(1), np.arange(800) % 4
    calls = draw_calls(random, 800, 300).T + dosages * random.uniform(0, 0.01, (300, 800))
    calls[(random.random((300, 4)) < [0, 0.25, 0.25, 0.5])[:, batch]] = np.nan
    table = pd.DataFrame({"sample": np.arange(800).astype(str), "y": random.normal(np.array([0, 2, -1, 1])[batch])})
    members = ["gblup", "rkhs", Boosting(trees=60), ("trees", ExtraTreesRegressor(10, max_features=10))]
    result = run(ed.cross_validate, calls, table, methods=members, ensemble_rule="mean", folds=3)
    assert result.comparison["mean"].abs().max() < 0.1
    assert [int(detail.split()[1]) for detail in flagged(result, "genotyping batch")["detail"]] == [200] * 3


def test_samples_entered_twice_share_a_fold_and_count_once(families):
    (calls, table), random = families, np.random.default_rng(4)
    again = np.where(random.random((1000, 200)) < 0.005, 1, calls[:, :200])
    again = np.hstack([calls, np.where(random.random(again.shape) < 0.05, -1, again)]).astype(np.int8)
    twice = pd.concat([table, table[:200].assign(sample=lambda rows: rows["sample"] + "b")], ignore_index=True)
    once, fit = run(ed.fit, calls, table), run(ed.fit, again, twice)
    assert flagged(fit, "duplicate sample")["sample"].tolist() == twice["sample"][600:].tolist()
    assert len(flagged(fit, "copied record")) == 200
    assert fit.summary["traits"]["y"]["h2"] == pytest.approx(once.summary["traits"]["y"]["h2"], abs=0.02)
    disease = twice.assign(y=random.integers(2, size=600)[np.r_[:600, :200]])
    result = run(ed.cross_validate, again, disease)
    assert result.out_of_fold.groupby(result.out_of_fold["sample"].str.removesuffix("b"))["split"].nunique().max() == 1
    assert abs(result.metrics["r"].mean()) < 0.15


def test_copies_in_whole_numbers_in_another_batch_or_of_one_trial_count_once(families):
    calls, table = families
    again = table[:200].assign(sample=lambda rows: rows["sample"] + "b", batch=2)
    twice = pd.concat([table.assign(batch=1), again]).assign(y=lambda rows: np.rint(3 * rows["y"]))
    assert (
        len(flagged(run(ed.fit, np.hstack([calls, calls[:, :200]]), twice, factors=["batch"]), "copied record")) == 200
    )
    plots = pd.concat([trials_of(table, np.random.default_rng(seed)) for seed in (1, 2)]).round(2)
    fit = run(ed.fit, calls, pd.concat([plots, plots[plots["trial"] == "T03"]]), factors=["trial"])
    assert 300 <= len(flagged(fit, "copied record")) < 305


def test_a_test_record_that_copies_a_training_one_is_not_scored(families):
    calls, table = families
    twice = pd.concat([table[:200].assign(sample=lambda rows: "b" + rows["sample"]), table])
    held_out = [[*twice["sample"][:200], *table["sample"][500:]]]
    result = run(ed.cross_validate, np.hstack([calls[:, :200], calls]), twice, splits=held_out)
    assert result.out_of_fold["sample"].tolist() == table["sample"][500:].tolist()


def test_real_clones_count_even_where_some_values_tie(families):
    calls, table = families
    clones = table[:300].assign(
        sample=lambda rows: rows["sample"] + "b", y=lambda rows: rows["y"] + np.resize([0, -1, 1], 300)
    )
    fit = run(ed.fit, np.hstack([calls, calls[:, :300]]), pd.concat([table, clones]).round({"y": 0}))
    assert fit.predictions["in_training"].all()


def test_doubts_about_the_design_are_named(families):
    (calls, table), random = families, np.random.default_rng(5)
    plots = trials_of(table, random).merge(table[["sample", "family"]])
    shuffled = plots["trial"] == "T04"
    plots.loc[shuffled, "y"] = random.permutation(plots["y"][shuffled])
    plots.loc[0, "trial"] = "T000"
    plots["set"] = plots["family"] + "s"
    fit = run(ed.fit, calls, plots, factors=["trial"], random=["sample:trial", "set"])
    found = dict(fit.flagged[["kind", "detail"]].to_numpy().tolist())
    assert fit.flagged["kind"].is_unique
    assert found["lone level"] == "the only record with trial 'T000'; is it 'T00'?"
    assert "--random sample:trial can't be told from the residual" in found["inseparable terms"]
    assert "set each hold one family" in found["confounded with family"]
    assert found["disagreeing trial"].startswith("trial 'T04'")
