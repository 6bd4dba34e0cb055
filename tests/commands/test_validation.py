"""Accuracy as breeders and clinicians measure it: within groups, forward in time, in new levels, beside baselines."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest

import elpgv_dist as ed
from elpgv_dist.genotypes.arrays import array_source

GBLUP = {"methods": ["gblup"], "workers": 1, "traits": ["y"]}


@pytest.fixture(scope="module")
def populations():
    """Three populations whose means differ for no genetic reason, and a trait that is heritable within them."""
    random, population = np.random.default_rng(1), np.arange(1500) % 3
    frequencies = np.clip(random.uniform(0.2, 0.8, (400, 1)) + random.normal(0, 0.15, (400, 3)), 0.02, 0.98)
    source = array_source(calls := random.binomial(2, frequencies[:, population]))
    genetic = random.normal(size=40) @ calls[:40]
    table = pd.DataFrame({"sample": source.samples, "y": random.normal(0.8 * population), "population": population})
    return source, table.assign(sick=1 * (random.normal(genetic, genetic.std()) > np.quantile(genetic, 0.7)))


@pytest.fixture(scope="module")
def programme():
    """Four years of 150 new lines, each tested at three sites in its year and the next, with an effect of its own."""
    made, random = ed.simulate(samples=600, variants=600, qtl=60, seed=3), np.random.default_rng(3)
    line, own = np.repeat(np.arange(600), 6), random.normal(0, 0.6, 600)
    year, site = 2020 + line % 4 + np.tile([0, 0, 0, 1, 1, 1], 600), np.tile(np.arange(3), 1200)
    y = random.normal((made.true_values["trait"].to_numpy() + own)[line] + np.cos(3 * year + site), 1.5)
    plots = pd.DataFrame({"sample": made.phenotypes["sample"].to_numpy()[line], "year": year, "site": site, "y": y})
    return made.genotypes, plots[year < 2024].assign(
        trial=lambda rows: "T" + (3 * rows["year"] + rows["site"]).astype(str)
    )


def test_accuracy_between_populations_is_not_within_them_and_components_remove_it(populations):
    plain, adjusted = (ed.cross_validate(*populations, pcs=pcs, **GBLUP).comparison.iloc[0] for pcs in (0, 2))
    assert plain["mean"] > 0.45
    assert max(abs(plain["r_within"]), abs(adjusted["mean"])) < 0.08


def test_accuracy_by_level_and_its_baseline_equal_their_definitions(populations):
    source, table = populations
    result = ed.cross_validate(source, table, by="population", splits=[table["sample"][:500]], **GBLUP)
    rows, metrics = result.out_of_fold.merge(table), result.metrics.set_index("method")
    centred = rows[["y", "gblup"]] - rows.groupby("population")[["y", "gblup"]].transform("mean")
    assert metrics["r_within"]["gblup"] == pytest.approx(centred["y"].corr(centred["gblup"]))
    means = rows["population"].map(table[500:].groupby("population")["y"].mean())
    assert metrics.loc["group_mean", ["r", "r_within"]].tolist() == pytest.approx([means.corr(rows["y"]), 0])
    expected = [own["y"].corr(own["gblup"]) for _, own in rows.groupby("population")]
    assert result.by_level.query("method == 'gblup'")["r"].tolist() == pytest.approx(expected)


def test_new_people_are_projected_and_get_even_percentiles_in_every_population(populations, tmp_path):
    source, table = populations
    fit = ed.fit(source, table[:900], pcs=2, by="population", out=tmp_path / "run", **GBLUP | {"traits": ["sick"]})
    assert fit.summary["traits"]["sick"]["calibrated_out_of_fold"]
    assert fit.by_level.query("method == 'gblup'")["auc_genetic"].min() > 0.6
    scored = ed.predict(tmp_path / "run", source, workers=1)
    pd.testing.assert_frame_equal(scored, fit.predictions, atol=1e-3)
    assert kstest(scored["percentile"][:900] / 100, "uniform").statistic < 0.12
    new = scored[900:].merge(table)
    for _, own in new.groupby("population"):
        assert kstest(own["percentile"] / 100, "uniform").statistic < 0.12
        assert own["probability"].mean() == pytest.approx(own["sick"].mean(), abs=0.08)


def test_in_new_litters_the_slope_is_one_and_the_right_model_wins():
    made, random = (
        ed.simulate(samples=800, variants=500, qtl=200, effects="normal", replicates=6),
        np.random.default_rng(0),
    )
    table, litter = made.phenotypes.copy(), np.arange(800) // 5
    table[made.traits] += random.normal(0, 0.7, (160, 6))[litter]
    options = GBLUP | {"traits": made.traits, "group": "litter"}
    right, wrong = (
        ed.cross_validate(made.genotypes, table.assign(litter=litter), random=terms, **options)
        for terms in (["litter"], [])
    )
    assert right.metrics["slope"].mean() == pytest.approx(1, abs=0.1)
    assert right.metrics["r"].mean() > wrong.metrics["r"].mean() + 0.03
    free = right.out_of_fold.merge(made.phenotypes.melt("sample", made.traits, "trait")).groupby(["trait", "split"])
    assert right.metrics["r"].mean() == pytest.approx(
        np.mean([own["gblup"].corr(own["value"]) for _, own in free]), abs=0.03
    )


@pytest.fixture(scope="module")
def forward(programme):
    return ed.cross_validate(*programme, factors=["trial"], forward="year", **GBLUP | {"methods": ["gblup", "rkhs"]})


def test_each_year_is_predicted_from_the_earlier_ones_alone(programme, forward):
    assert forward.metrics["split"].unique().tolist() == ["2021", "2022", "2023"]
    options = GBLUP | {"methods": ["gblup", "rkhs"], "factors": ["trial"]}
    one = ed.cross_validate(*programme, where="year<=2022", test_on="year>2021", **options)
    same = forward.out_of_fold.query("split == '2022'").merge(one.out_of_fold, on="sample")
    assert same["cohort"].tolist() == same["split_y"].tolist()
    np.testing.assert_allclose(same["gblup_x"], same["gblup_y"], atol=1e-4)


def test_lr_statistics_compare_the_values_before_and_after(programme, forward):
    fits = [ed.fit(*programme, factors=["trial"], where=f"year<{year}", **GBLUP).predictions for year in (2023, 2024)]
    new = fits[0]["sample"].isin(forward.out_of_fold.query("split == '2023' and cohort == 'new'")["sample"])
    before, after = ((fit["gblup"] - fit["gblup"][fits[0]["in_training"]].mean())[new] for fit in fits)
    found = forward.metrics.query("split == '2023' and cohort == 'new' and method == 'gblup'").filter(like="lr_")
    expected = [(before - after).mean(), before.cov(after) / before.var(), before.corr(after)]
    assert found.iloc[0].tolist() == pytest.approx(expected, abs=2e-3)


def test_tested_lines_beat_their_own_mean_and_new_ones_have_none(forward):
    r = forward.comparison.set_index(["cohort", "method"])["mean"]
    assert r["already_tested", "ensemble"] > max(r["already_tested", "own_mean"], r["already_tested", "gebv"])
    assert ("new", "own_mean") not in r


def test_the_sample_effect_is_in_the_ensemble_alone_and_goes_with_the_genotype(programme, tmp_path):
    source, plots = programme
    fit = ed.fit(source, plots[plots["sample"] < "S500"], factors=["trial"], **GBLUP)
    table, variances = fit.predictions, fit.summary["traits"]["y"]["variances"]
    share = variances["sample"] / (variances["sample"] + variances["residual"] / table["n_records"])
    left = table["phenotype_adjusted"] - fit.model_effects["estimate"][0] - table["gblup"]
    np.testing.assert_allclose(table["sample_effect"], (share * left).fillna(0), atol=1e-3)
    np.testing.assert_allclose(table["ensemble"], table["gebv"] + table["sample_effect"], atol=1e-9)
    pd.testing.assert_frame_equal(fit.predict(source, workers=1), table, atol=1e-4)
    others = array_source(source.block(slice(None), slice(None))()[:, ::-1], source.samples, source.variants)
    assert not fit.predict(others, workers=1)["sample_effect"].any()
    calls = np.where(np.random.default_rng(0).random((600, 600)) < 0.1, -1, source.block(slice(None), slice(None))())
    fit.save(tmp_path / "run")
    again = ed.predict(tmp_path / "run", array_source(calls, source.samples, source.variants), workers=1)
    np.testing.assert_allclose(again["ensemble"][:499], table["ensemble"][:499], atol=1e-6)


def test_lines_with_one_record_are_shrunk_more_than_those_with_several(programme):
    source, plots = programme
    plots = plots[(plots["sample"] > "S150") | ~plots.duplicated("sample")]
    table = ed.fit(source, plots, factors=["trial"], **GBLUP | {"methods": ["rkhs", "boosting"]}).predictions
    spread = table.groupby(table["n_records"] > 1)["ensemble"].std()
    assert spread[False] < spread[True]


def test_a_group_that_varies_within_samples_holds_out_whole_trials(programme):
    source, plots = programme
    options = GBLUP | {"factors": ["trial"], "group": "site", "folds": 3}
    before, after = (
        ed.cross_validate(source, table, **options).out_of_fold.pivot(index="sample", columns="split", values="gblup")
        for table in (plots, plots.assign(y=plots["y"].mask(plots["site"] == 0, -plots["y"])))
    )
    assert before.notna().all(axis=None)
    assert sorted((before == after).all()) == [False, False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forward": "trial"}, "has no place in an order"),
        ({"forward": "year", "folds": 3}, "--forward already decides"),
        ({"forward": "year", "where": "year=2020"}, "no value of 'year' has 10"),
        ({"test_on": "year>=last"}, "'last' has no place"),
        ({"group": ["site", "year"]}, "varies within samples"),
        ({"pcs": 101}, "past the limit"),
    ],
)
def test_splits_that_cannot_be_made_are_refused(programme, options, message):
    with pytest.raises(ed.InputError, match=message):
        ed.cross_validate(*programme, factors=["trial"], **GBLUP | options)


def test_effects_and_their_standard_errors_equal_the_mixed_model_equations(programme, tmp_path):
    source, plots = programme
    plots = plots[plots["sample"] < "S150"].assign(dose=lambda rows: np.sin(rows.index))
    ed.fit(
        source,
        plots,
        factors=["site"],
        covariates=["dose"],
        random=["trial"],
        no_qc=True,
        out=tmp_path / "run",
        **GBLUP,
    )
    fit = ed.load(tmp_path / "run")
    variances, z = fit.summary["traits"]["y"]["variances"], source.block(slice(None), slice(None))().T.astype(float)
    z = (z - z.mean(axis=0))[pd.Index(source.samples).get_indexer(plots["sample"])] / np.sqrt(z.var(axis=0).sum())
    sites, trials, samples = (pd.get_dummies(plots[name]).to_numpy(float) for name in ("site", "trial", "sample"))
    blocks = [plots[["dose"]] - plots["dose"].mean(), sites, trials, samples, z]
    priors = [0, 0, *(1 / variances[name] for name in ("trial", "sample", "genetic"))]
    design = np.hstack(blocks)
    errors = np.linalg.inv(
        design.T @ design / variances["residual"] + np.diag(np.repeat(priors, [b.shape[1] for b in blocks]))
    )
    unit = np.eye(len(errors))
    contrasts = np.vstack([mean := unit[1:4].mean(axis=0), unit[0], unit[1:4] - mean, unit[4 : 4 + trials.shape[1]]])
    estimates = contrasts @ errors @ design.T @ plots["y"] / variances["residual"]
    assert fit.model_effects["term"].unique().tolist() == ["mean", "dose", "site", "trial"]
    np.testing.assert_allclose(fit.model_effects["estimate"], estimates, atol=1e-4)
    np.testing.assert_allclose(fit.model_effects["se"], np.sqrt(np.diag(contrasts @ errors @ contrasts.T)), rtol=1e-3)


def test_a_baseline_that_new_trials_absorb_has_no_accuracy(programme):
    result = ed.cross_validate(*programme, factors=["trial"], by="site", test_on="year=2023", **GBLUP)
    baseline = result.metrics.query("method == 'group_mean'")
    assert (baseline["r"] == 0).all()
    assert baseline["slope"].isna().all()


def test_a_disease_report_shows_no_small_level_and_a_trait_may_have_none(populations, tmp_path):
    source, table = populations
    table = table[:400].assign(clinic=lambda rows: np.where(rows.index < 6, "tiny", "large"))
    fit = ed.fit(source, table, by="clinic", out=tmp_path, **GBLUP | {"traits": ["y", "sick"]})
    assert set(fit.by_level["level"]) == {"tiny", "large"}
    text = (tmp_path / "report.html").read_text()
    assert "<td>large</td>" in text
    assert "tiny" not in text
