"""Scoring new files, here and with plink2."""

import gzip
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import elpgv_dist as ed
from elpgv_dist.genotypes.arrays import array_source
from tests.commands.herd import MARKERS, write_bed


def assert_close(scored, expected):
    pd.testing.assert_frame_equal(scored, expected.reset_index(drop=True), atol=2e-4, check_dtype=False)


def test_the_training_file_gets_the_fits_predictions(herd, fitted, tmp_path):
    fit, out = fitted
    for _ in ("scored", "found finished"):
        scored = ed.predict(out, herd.bed, covariate_file=herd.table, out=tmp_path)
        assert_close(scored, fit.predictions)
        assert sum(scored.attrs["markers"].values()) == scored.attrs["model_markers"] == MARKERS - 1


def test_shuffled_markers_swapped_alleles_and_the_other_strand_change_nothing(herd, fitted, tmp_path):
    random = np.random.default_rng(0)
    order, swapped, flipped = random.permutation(MARKERS), random.random(MARKERS) < 0.5, random.random(MARKERS) < 0.2
    markers, alleles = herd.markers.assign(sid=[f"other{n}" for n in range(MARKERS)]), ["allele_1", "allele_2"]
    markers.loc[swapped, alleles] = ["G", "A"]
    markers.loc[flipped, alleles] = markers.loc[flipped, alleles].replace({"A": "T", "G": "C"})
    calls = np.where(swapped, 2 - herd.calls, herd.calls)
    bed = write_bed(tmp_path / "chip.bed", calls[:, order], herd.ids, markers.iloc[order])
    assert_close(fitted[0].predict(bed, covariate_file=herd.phenotypes), fitted[0].predictions)
    assert np.allclose(ed.predict(fitted[1] / "model.zarr", bed)["gebv"], fitted[0].predictions["gebv"], atol=1e-5)


@pytest.mark.parametrize("part", ["", "model.zarr"])
def test_dosages_score_as_calls_do_and_samples_with_few_calls_are_counted(herd, fitted, part, monkeypatch):
    monkeypatch.setattr("elpgv_dist.engine.scoring.SAMPLES_A_TASK", 64)
    monkeypatch.setattr("elpgv_dist.engine.scoring.MARKERS_A_READ", 100)
    monkeypatch.setattr("elpgv_dist.pipeline.scoring.ROWS_A_TASK", 64)
    variants = fitted[0].model.variants.drop(columns="mean")
    dosages = np.delete(herd.calls, 3, axis=1).T * np.float32(1 - 1e-6)
    dosages[:, 0] = np.nan
    scored = ed.predict(fitted[1] / part, array_source(dosages.astype(np.float32), herd.ids, variants))
    expected = fitted[0].predictions["gebv"].where(scored["sample"] != herd.ids[0], 0)
    assert np.allclose(scored["gebv"], expected, atol=1e-4)
    assert scored.attrs["samples_with_few_calls"] == 1


def test_another_format_changes_nothing(herd, fitted, tmp_path, require):
    require(shutil.which("plink2"), "plink2 is not installed")
    plink2("--bfile", herd.bed.with_suffix(""), "--export", "vcf", "id-paste=iid", "--out", tmp_path / "new")
    assert_close(ed.predict(fitted[1], tmp_path / "new.vcf", covariate_file=herd.table), fitted[0].predictions)


def test_one_sample_alone_gets_what_it_gets_in_a_batch(herd, fitted, tmp_path):
    fit, out = fitted
    bed = write_bed(tmp_path / "one.bed", herd.calls[-1:], herd.ids[-1:], herd.markers)
    scored = ed.predict(out, bed, covariate_file=herd.table)
    assert_close(scored, fit.predictions[fit.predictions["sample"] == herd.ids[-1]])


def test_absent_markers_take_the_training_mean_and_too_many_are_refused(herd, fitted, tmp_path):
    fit, out = fitted
    bed = write_bed(tmp_path / "small.bed", herd.calls[:9, :150], herd.ids[:9], herd.markers[:150])
    with pytest.raises(ed.InputError, match=r"149 of the model's 239 markers .* --min-overlap"):
        ed.predict(out, bed, out=tmp_path / "scores")
    assert not (tmp_path / "scores").exists()
    effects = fit.effects.sel(traits="milk", methods="gebv").isel(variants=slice(149))
    centred = np.delete(herd.calls[:9, :150], 3, axis=1) - 2 * effects["variant_frequency"].values
    scored = ed.predict(out, bed, min_overlap=0.5)
    assert np.allclose(scored["gebv"][:9], np.nan_to_num(centred) @ effects["variant_effect"].values, atol=1e-5)


def test_the_model_alone_gives_the_breeding_value_and_says_why_not_more(herd, fitted, tmp_path):
    fit, out = fitted
    shutil.copytree(out / "model.zarr", tmp_path / "model.zarr")
    assert not list((tmp_path / "model.zarr").rglob("*training*"))
    for path in (tmp_path, tmp_path / "model.zarr"):
        scored = ed.predict(path, herd.bed)
        assert np.allclose(scored["gebv"], fit.predictions["gebv"], atol=1e-5)
        assert scored[["ensemble", "rkhs", "gblup_reliability"]].isna().all(axis=None)
        assert "rkhs needs the training samples" in scored.attrs["notes"][0]


def test_a_fit_with_no_additive_member_scores_but_has_nothing_to_export(herd, tmp_path):
    fit = ed.fit(herd.bed, herd.table, traits=["fat"], methods=["rkhs"])
    assert_close(fit.predict(herd.bed), fit.predictions)
    assert fit.predictions["gebv"].isna().all()
    assert fit.effects.sizes["methods"] == 0
    with pytest.raises(ed.InputError, match="no additive method"):
        fit.export(tmp_path / "weights.txt")


def test_a_users_estimator_scores_until_it_is_saved(herd, tmp_path):
    fit = ed.fit(herd.bed, herd.table, traits=["fat"], methods=["gblup", ("ridge", Ridge(100))], out=tmp_path)
    assert_close(fit.predict(herd.bed), fit.predictions)
    scored = ed.load(tmp_path).predict(herd.bed)
    assert scored["ensemble"].isna().all()
    assert "ridge is your own estimator" in scored.attrs["notes"][0]


def test_predictions_never_replace_their_own_model(herd, fitted):
    with pytest.raises(ed.InputError, match="would replace the input"):
        ed.predict(fitted[1], herd.bed, out=fitted[1], overwrite=True)
    assert ed.load(fitted[1]).summary == fitted[0].summary


def plink2(*arguments):
    subprocess.run(
        ["plink2", "--threads", "1", "--memory", "700", *map(str, arguments)], check=True, capture_output=True
    )


def test_plink2_reproduces_the_breeding_value(herd, fitted, tmp_path, require):
    require(shutil.which("plink2"), "plink2 is not installed")
    fit, out = fitted
    ed.export(out, tmp_path / "weights.txt", trait="milk")
    score = "--score", tmp_path / "weights.txt", 1, 2, 3, "header", "cols=+scoresums"
    plink2("--bfile", herd.bed.with_suffix(""), *score, "--out", tmp_path / "plink")
    sums = pd.read_csv(tmp_path / "plink.sscore", sep="\t")["SCORE1_SUM"]
    assert np.ptp(sums - fit.predictions["gebv"][: len(sums)]) < 1e-4


def test_the_pgs_catalog_file_has_its_header_and_the_same_weights(fitted, tmp_path):
    fit, path = fitted[0], tmp_path / "score.txt.gz"
    with pytest.raises(ed.InputError, match="--trait: milk, sick"):
        fit.export(path, format="pgs", genome_build="GRCh38")
    fit.export(path, format="pgs", trait="sick", genome_build="GRCh38")
    header = [line for line in gzip.decompress(path.read_bytes()).decode().splitlines() if line.startswith("#")]
    assert {"#format_version=2.0", "#trait_reported=sick", "#genome_build=GRCh38", "#variants_number=239"} < set(header)
    table = pd.read_csv(path, sep="\t", comment="#")
    assert list(table)[:6] == ["rsID", "chr_name", "chr_position", "effect_allele", "other_allele", "effect_weight"]
    assert list(table.iloc[0])[:5] == ["rs0", 1, 1000, "A", "G"]
    assert np.allclose(table["effect_weight"], fit.effects["variant_effect"].sel(traits="sick", methods="gebv"))
    with pytest.raises(ed.InputError, match="--overwrite"):
        fit.export(path, trait="sick")


def test_a_table_that_counts_the_other_allele_is_refused_unless_vouched_for(herd, fitted, tmp_path):
    table = pd.DataFrame(herd.calls, pd.Index(herd.ids, name="id"), herd.markers["sid"])
    table.to_csv(tmp_path / "same.csv")
    (2 - table).to_csv(tmp_path / "other.csv")
    expected = fitted[0].predictions["gebv"]
    assert np.allclose(ed.predict(fitted[1], tmp_path / "same.csv")["gebv"], expected, atol=1e-4)
    with pytest.raises(ed.InputError, match=r"count other alleles.*--same-alleles"):
        ed.predict(fitted[1], tmp_path / "other.csv", out=tmp_path / "scores")
    assert not (tmp_path / "scores").exists()
    assert ed.predict(fitted[1], tmp_path / "other.csv", same_alleles=True)["gebv"].corr(expected) < -0.9


def write(table, path):
    table.to_csv(path)
    return path


def test_training_samples_show_the_other_allele_where_frequencies_cannot(tmp_path):
    random = np.random.default_rng(0)
    half = 2 * random.integers(0, 2, (60, 80))
    table = pd.DataFrame(np.vstack([half, 2 - half])).add_prefix("snp").add_prefix("line", axis=0).rename_axis("id")
    table.to_csv(tmp_path / "same.csv")
    (2 - table[:50]).to_csv(tmp_path / "other.csv")
    traits = (table @ random.normal(size=80) + random.normal(0, 5, 120)).rename("y").reset_index()
    fit = ed.fit(tmp_path / "same.csv", traits, methods=["gblup"])
    assert_close(fit.predict(tmp_path / "same.csv"), fit.predictions)
    with pytest.raises(ed.InputError, match=r"other\.csv.* opposed to their phenotypes.*--same-alleles"):
        fit.predict(tmp_path / "other.csv")
    assert len(ed.predict(fit, tmp_path / "other.csv", same_alleles=True)) == 50
    assert_close(fit.predict(write(table[:50], tmp_path / "known.csv")), fit.predictions[:50])
    for unknown in (table[:50].add_prefix("new", axis=0), 2 - table[:50].add_prefix("new", axis=0), table[:3]):
        with pytest.raises(ed.InputError, match=r"new\.csv.* at 80 marker.*can't show.*--same-alleles"):
            fit.predict(write(unknown.rename_axis("id"), tmp_path / "new.csv"))
    assert_close(fit.predict(tmp_path / "new.csv", same_alleles=True), fit.predictions[:3])


def test_maize_with_a_four_allele_site_scores_alike_in_every_format(data):
    maize = data / "maize282_tassel"
    fit = ed.fit(maize / "mdp_genotype.vcf", maize / "mdp_traits.txt", traits=["EarHT"], methods=["gblup"])
    for name in ("mdp_genotype.hmp.txt", "mdp_genotype.plk.ped"):
        assert_close(fit.predict(maize / name), fit.predictions)
