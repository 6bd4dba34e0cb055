from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import elpgv_dist as ed
from tests.report.pages import ODD_TRAIT, Page


def named(page):
    return [cell for cell in page.cells if cell.startswith("=1+<i>")]


def test_the_page_is_private_and_stands_alone_and_names_stay_text(fit, cv):
    for _, folder in (fit, cv):
        page = Page(folder)
        assert ODD_TRAIT in page.text
        assert not {tag for tag, _ in page.tags} & {"b", "i", "script", "link", "img"}
        assert all(attributes.get("href", "#").startswith("#") for _, attributes in page.tags)
        assert (folder / "report.html").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("number", "trait", "lowest_first"), [(1, "milk", False), (2, "fat", True)])
def test_candidates_are_ranked_in_the_wanted_direction(fit, number, trait, lowest_first):
    result, folder = fit
    ranked = result.predictions.query("trait == @trait").sort_values("gebv", ascending=lowest_first)
    expected = [ranked[ranked["in_training"] == trained].head(10) for trained in (False, True)]
    page = Page(folder, number)
    assert named(page) == pd.concat(expected)["sample"].tolist()
    assert page.cells[page.cells.index(named(page)[0]) + 2] == f"{expected[0]['gblup_reliability'].iloc[0]:.2f}"


def test_a_disease_shows_no_sample_unless_asked(fit, analyse):
    page = Page(fit[1], 4)
    assert "=1+" not in page.text
    assert sum(tag == "circle" for tag, _ in page.tags) < 30
    assert len(named(Page(analyse(ed.fit, ["sick"], ["gblup"], report_ids=True)[1]))) == 20


def test_a_fit_owns_up_to_its_optimism(fit):
    result, folder = fit
    text = Page(folder, 1).text
    assert f"correlate about {result.summary['traits']['milk']['out_of_fold_r']['ensemble']:.2f}" in text
    assert "slightly optimistic" in text
    assert "Is the ensemble better? A fit can't tell" in text


def test_only_noise_is_called_chance(fit, cv):
    for folder, noise in ((fit[1], 3), (cv[1], 2)):
        assert "can't be told from chance" in Page(folder, noise).text
        assert "can't be told from chance" not in Page(folder, 1).text


@pytest.mark.parametrize(
    ("r", "p", "answer"),
    [
        ((0.5, 0.55), (0.01, 0.04), "Yes"),
        ((0.5, 0.55), (0.01, 0.06), "Not clearly"),
        ((0.5, 0.55), (0.2, 0.01), "Not clearly"),
        ((0.5, 0.65), (0.01, 0.01), "No: bayesb"),
        ((0.5, 0.55), (np.nan, np.nan), "One split can't tell"),
    ],
)
def test_the_verdict_rests_on_the_corrected_p_of_every_method(cv, tmp_path, r, p, answer):
    table = cv[0].comparison.assign(p_paired=1e-6, mean=0.6)
    for method, values in zip(("gblup", "bayesb"), zip(r, p, strict=True), strict=True):
        table.loc[table["method"] == method, ["mean", "p_corrected"]] = values
    replace(cv[0], comparison=table).save(tmp_path / "run")
    assert f"Is the ensemble better? {answer}" in Page(tmp_path / "run", 1).text


@pytest.mark.parametrize(
    ("command", "options", "said", "unsaid"),
    [
        ("fit", {"methods": ["gblup"]}, "accuracy was not measured", "Is the ensemble better"),
        ("fit", {"methods": ["rkhs"]}, "Genetic value", "Marker effects"),
        ("fit", {"ensemble_rule": "reference"}, "The reference rule follows", "Observed against predicted"),
        ("cross_validate", {"methods": ["gblup"], "folds": 3}, "gblup reaches r", "Weights"),
        ("cross_validate", {"ensemble_rule": "mean", "folds": 3, "group": "family"}, "count equally", "at random,"),
        ("cross_validate", {"test_on": "year=2024"}, "one test of 42 new samples", "corrected p"),
    ],
)
def test_each_kind_of_run_claims_only_what_it_measured(analyse, command, options, said, unsaid):
    text = Page(analyse(getattr(ed, command), **options)[1]).text
    assert said in text
    assert unsaid not in text
    assert " nan" not in text


def test_quality_control_is_accounted_for(fit):
    page = Page(fit[1])
    assert "239 of 240 markers" in page.text
    assert page.cells[-3:] == ["Markers", "No variation", "1"]


def test_hundreds_of_traits_each_get_a_row_on_a_small_page(cv, tmp_path):
    result, names = cv[0], [f"trait{number}" for number in range(300)]
    milk = {name: getattr(result, name).query("trait == 'milk'") for name in result.TABLES}
    tables = {name: pd.concat(table.assign(trait=trait) for trait in names) for name, table in milk.items()}
    replace(result, traits=dict.fromkeys(names, result.traits["milk"]), **tables).save(tmp_path / "run")
    assert all(f" {name} " in Page(tmp_path / "run").text for name in names[::100])
    assert (tmp_path / "run" / "report.html").stat().st_size < 1e6


def test_a_later_year_is_judged_by_its_new_samples(analyse):
    def with_second_records(bed, table, **options):
        again = table.query("year == 2021").assign(year=2024, milk=lambda rows: rows["milk"] + 0.1 * rows["age"])
        return ed.cross_validate(bed, pd.concat([again, table]), **options)

    result, folder = analyse(with_second_records, test_on="year=2024")
    r = result.metrics.query("method == 'ensemble'").set_index("split")["r"]
    assert f"correlate {r['new']:.2f} with the phenotypes of new samples" in Page(folder).text
    assert f"usually easier, it is {r['already_tested']:.2f}" in Page(folder).text


def test_a_stray_new_sample_does_not_decide_the_verdict(analyse):
    def with_one_newcomer(bed, table, **options):
        again = table.assign(year=2025, milk=lambda rows: rows["milk"] + 0.1 * rows["age"]).dropna(subset="milk")
        return ed.cross_validate(bed, pd.concat([again, table.drop(again.index[0])]), **options)

    result, folder = analyse(with_one_newcomer, methods=["gblup"], test_on="year=2025")
    r = result.metrics.set_index(["split", "method"])["r"]["already_tested", "gblup"]
    assert f"correlate {r:.2f} with the phenotypes of samples that have training records" in Page(folder).text
    assert "Only 1 of the tested samples had no training records" in Page(folder).text
    assert ["new", "gblup", "1"] in [line.split()[:3] for line in repr(result).splitlines()]


def test_chains_too_short_to_judge_are_not_called_stable(fit, cv):
    for _, folder in (fit, cv):
        page = Page(folder, 1)
        assert "bayesb ended before the estimates were stable" in page.text
        assert "bayesb no 100" in page.text


def test_the_printed_standard_error_is_the_reports(cv):
    se = cv[0].comparison.query("trait == 'milk' and method == 'ensemble'")["se_corrected"].item()
    line = next(line for line in repr(cv[0]).splitlines() if line.startswith("ensemble"))
    assert line.split()[3] == f"{se:.3f}"
    assert f"{se:.3f}" in Page(cv[1], 1).cells


def test_records_without_a_value_are_mentioned_only_if_there_are_any(fit, analyse):
    def with_whole_records(bed, table, **options):
        return ed.fit(bed, table.dropna(subset="milk"), **options)

    assert "no usable value" in Page(fit[1]).text
    assert "no usable value" not in Page(analyse(with_whole_records, methods=["gblup"])[1]).text


def test_the_headline_is_about_the_list_that_is_shown(analyse):
    result, folder = analyse(ed.fit, methods=["gblup", "rkhs"])
    figures = {"out_of_fold_r": {"ensemble": 0.71, "gebv": 0.28, "gblup": 0.28, "rkhs": 0.7}}
    replace(result, traits={"milk": replace(result.traits["milk"], **figures)}).save(folder.with_name("other"))
    text = Page(folder.with_name("other")).text
    assert "The breeding values correlate about 0.28" in text
    order = ["What is the model?", "fixed effects of sex", "as a share of", "What was flagged?", "Top candidates"]
    places = [text.index(part) for part in [*order, "over the mean", "Structure", "Residuals by sex", "Weights"]]
    assert places == sorted(places)


@pytest.mark.parametrize(("traits", "shown"), [(["milk"], True), (["milk", "sick"], False)])
def test_flagged_samples_are_counted_but_not_named_beside_a_disease(analyse, traits, shown):
    def with_a_typo(bed, table, **options):
        return ed.fit(bed, table.assign(milk=table["milk"].mask(table.index == 5, 230)), **options)

    text = Page(analyse(with_a_typo, traits, ["gblup"])[1], 1).text
    assert "Outlier (1, set aside)" in text
    assert ("=1+<i>005</i> 230, where" in text) == shown
