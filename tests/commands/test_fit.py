"""What `fit` and `cross_validate` return, save and load."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import elpgv_dist as ed
from elpgv_dist.methods.bayes import Sampler
from elpgv_dist.pipeline.options import Options
from tests.commands.herd import CANDIDATES, SAMPLES, draw_calls, write_bed

COLUMNS = "sample trait in_training n_records phenotype_adjusted prediction ensemble gebv gblup_reliability"


def test_every_sample_is_predicted_on_the_traits_scale(herd, fitted):
    fit, _ = fitted
    assert list(fit.predictions) == [*COLUMNS.split(), "gblup", "bayesb", "rkhs", "boosting", "probability"]
    milk = fit.predictions[fit.predictions["trait"] == "milk"]
    assert list(milk["sample"]) == list(herd.ids)
    assert list(milk["in_training"]) == [True] * (SAMPLES - CANDIDATES) + [False] * CANDIDATES
    assert milk["prediction"][milk["in_training"]].mean() == pytest.approx(herd.phenotypes["milk"].mean(), abs=0.02)
    assert np.corrcoef(milk["ensemble"][-CANDIDATES:], herd.true_values[-CANDIDATES:])[0, 1] > 0.5
    by_sex = (milk["phenotype_adjusted"] - herd.true_values).groupby(herd.phenotypes["sex"]).mean()
    assert abs(by_sex["M"] - by_sex["F"]) < 0.4


def test_the_summarys_weights_rebuild_the_ensemble_and_the_breeding_value(fitted):
    fit, out = fitted
    for name, trait in json.loads((out / "summary.json").read_text())["traits"].items():
        rows = fit.predictions[fit.predictions["trait"] == name]
        assert list(trait["gebv_weights"]) == ["gblup", "bayesb"]
        for column, prefix in (("ensemble", ""), ("gebv", "gebv_")):
            weights = pd.Series(trait[f"{prefix}weights"])
            assert weights.sum() == pytest.approx(1)
            assert np.allclose(rows[column], trait[f"{prefix}scale"] * rows[weights.index] @ weights)


def test_the_folder_is_private_and_loads_as_it_was_saved(fitted, tmp_path):
    fit, out = fitted
    shown = {path.name for path in out.iterdir() if not path.name.startswith(".")}
    assert shown >= {"predictions.csv", "out_of_fold.csv", "model.zarr", "training.zarr", "summary.json", "elpgv.log"}
    assert not (out / ".work").exists()
    assert all(path.stat().st_mode & 0o077 == 0 for path in (out, *out.iterdir()))
    ed.load(out).save(tmp_path / "copy")
    loaded = ed.load(tmp_path / "copy")
    assert loaded.summary == fit.summary
    for table in ("predictions", "out_of_fold", "weights"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(fit, table), check_exact=True)
    assert loaded.effects.identical(fit.effects)
    assert repr(loaded) == repr(fit)


def test_text_that_looks_like_code_stays_text(herd, tmp_path):
    ids = ["=1+1", "<b>x</b>", "33-16", "@sum", "'=2", *herd.ids[5:]]
    bed = write_bed(tmp_path / "odd.bed", herd.calls, ids, herd.markers)
    table = pd.DataFrame({"id": ids, "=2+2": herd.phenotypes["fat"], "<b>y</b>": herd.phenotypes["milk"]})
    fit = ed.fit(bed, table, traits=["=2+2", "<b>y</b>"], methods=["gblup"], out=tmp_path / "run")
    cells = pd.read_csv(tmp_path / "run/predictions.csv", dtype=str)
    assert list(cells["sample"][:8]) == ["'=1+1", "<b>x</b>", "33-16", "'@sum", "''=2", "005", "006", "007"]
    assert list(cells["trait"].unique()) == ["'=2+2", "<b>y</b>"]
    loaded = ed.load(tmp_path / "run")
    assert loaded.predictions[["sample", "trait"]].equals(fit.predictions[["sample", "trait"]])
    assert list(loaded.model.traits) == ["=2+2", "<b>y</b>"]
    assert "<b>" not in loaded._repr_html_()


@pytest.mark.parametrize("file", ["summary.json", "model.zarr/.zattrs", "training.zarr/.zattrs"])
def test_a_newer_format_is_refused(fitted, tmp_path, file):
    shutil.copytree(fitted[1], tmp_path / "run")
    path = tmp_path / "run" / file
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(ed.InputError, match=r"version 99, which is newer.*upgrade"):
        ed.load(tmp_path / "run")


def test_quality_control_keeps_a_candidates_row_and_lists_remove_it(herd, tmp_path):
    calls = herd.calls.copy()
    calls[0, 20:] = np.nan
    bed = write_bed(tmp_path / "gaps.bed", calls, herd.ids, herd.markers)
    fit = ed.fit(bed, herd.table, traits=["fat"], methods=["gblup"], remove=["001"], exclude=["rs9"])
    rows = fit.predictions.set_index("sample")
    assert "001" not in rows.index
    assert not rows["in_training"]["000"]
    assert np.isfinite(rows["ensemble"]["000"])
    assert set(herd.markers["sid"]) - set(fit.effects["variant_id"].values) == {"rs3", "rs9"}


@pytest.mark.parametrize("methods", [["gblup", "bayescpi"], ["gblup"], ["bayescpi"]])
def test_probabilities_are_calibrated_in_new_samples(herd, tmp_path, methods):
    """One disease's calibration has a sampling error of about 0.05 at this size, so eight are pooled."""
    random = np.random.default_rng(3)
    calls, age = draw_calls(random, 4000), random.normal(size=4000)
    genetic = calls @ random.normal(size=(calls.shape[1], 8))
    sick = (genetic - genetic.mean(0)) / genetic.std(0) + age[:, None] + random.normal(size=genetic.shape) > 1
    diseases, ids = [f"disease{number}" for number in range(8)], [f"s{number}" for number in range(4000)]
    table = pd.DataFrame(sick[:800].astype(int), columns=diseases).reindex(range(4000)).assign(id=ids, age=age)
    bed = write_bed(tmp_path / "cohort.bed", calls, ids, herd.markers)
    fit = ed.fit(bed, table, traits=diseases, covariates=["age"], methods=methods, iterations=300)
    new = fit.predictions.assign(sick=sick.T.ravel()).query("not in_training")
    quarters = new.groupby(pd.qcut(new["probability"], 4), observed=True)[["probability", "sick"]].mean()
    assert np.abs(quarters["probability"] - quarters["sick"]).max() < 0.05


def test_a_disease_is_scored_with_and_without_its_covariates(herd, tmp_path):
    options = {"traits": ["sick"], "covariates": ["age"], "prevalence": 0.05, "iterations": 100}
    result = ed.cross_validate(herd.bed, herd.table, methods=["gblup", "bayesb"], out=tmp_path, **options)
    auc = result.metrics[result.metrics["method"] == "ensemble"].filter(like="auc").mean()
    assert auc["auc_full"] > max(auc["auc_covariates"], auc["auc_genetic"]) > 0.7
    assert result.out_of_fold.groupby("split")["case"].sum().std() < 1
    assert result.out_of_fold["probability"].mean() < 0.5 * result.out_of_fold["case"].mean()
    trait = result.summary["traits"]["sick"]
    assert (trait["case"], trait["report_ids"]) == ("1", False)
    assert trait["h2_liability"] != trait["h2"]
    pd.testing.assert_frame_equal(ed.load(tmp_path).metrics, result.metrics, check_exact=True)


def test_a_sampler_alone_is_scored_alike_with_and_without_gblup(herd):
    options = {"traits": ["fat"], "ensemble_rule": "mean", "folds": 3}
    sampler = Sampler("bayesb", iterations=40)
    alone = ed.cross_validate(herd.bed, herd.table, methods=[sampler], **options)
    beside = ed.cross_validate(herd.bed, herd.table, methods=["gblup", sampler], **options)
    assert [step["name"] for step in alone.summary["plan"]["steps"][1:-1]] == ["bayesb"]
    assert set(alone.metrics["method"]) == {"bayesb"}
    assert np.allclose(alone.metrics["r"], beside.metrics[beside.metrics["method"] == "bayesb"]["r"])


def test_options_given_by_hand_override_the_preset():
    paper = Options.of("cv", {"preset": "gu2024"})
    assert paper.model.methods == ("gblup", "bayesa", "bayesb", "bayescpi")
    assert (paper.model.ensemble_rule, paper.model.iterations, paper.model.burn_in) == ("reference", 5000, 1000)
    assert (paper.splits.test_fraction, paper.splits.repeats, paper.model.linear) == (0.1, 100, True)
    mine = Options.of("cv", {"preset": "gu2024", "iterations": 200, "folds": 5, "trait_type": "binary"})
    assert (mine.model.ensemble_rule, mine.model.iterations, mine.model.burn_in) == ("reference", 200, None)
    assert (mine.splits.folds, mine.splits.test_fraction, mine.splits.repeats) == (5, None, 1)
    assert not mine.model.linear


def test_a_misspelt_option_is_named():
    with pytest.raises(TypeError, match="no option 'trait'; did you mean 'traits'"):
        ed.fit("herd.bed", "traits.csv", trait="milk")
