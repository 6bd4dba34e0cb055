import gzip
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

import elpgv_dist as ed

SAMPLES, EACH = 80, 6
NAMED, HUMAN, CATTLE = ["1", "X", "Y", "MT"], ["1", "23", "24", "26"], ["24", "30", "31", "33"]
RELEASED = {
    "plink": "ID\tA1\tWEIGHT\nv1\tG\t-0.02\n",
    "pgs": "###PGS CATALOG SCORING FILE - see https://www.pgscatalog.org/downloads/#dl_ftp_scoring for additional "
    "information\n#format_version=2.0\n##POLYGENIC SCORE (PGS) INFORMATION\n#pgs_id=old\n#pgs_name=old\n"
    "#trait_reported=y\n#weight_type=beta\n#genome_build=NR\n#variants_number=1\n"
    "rsID\teffect_allele\tother_allele\teffect_weight\tallelefrequency_effect\nv1\tG\tA\t-0.02\t0.46\n",
}


@pytest.fixture(scope="module")
def calls():
    """Males and females in turn, on an autosome, X, Y and MT."""
    random = np.random.default_rng(0)
    calls = 2.0 * random.binomial(1, 0.4, (SAMPLES, 4, EACH))
    calls[:, 0], calls[1::2, 1] = (
        random.binomial(2, 0.4, (SAMPLES, EACH)),
        random.binomial(2, 0.4, (SAMPLES // 2, EACH)),
    )
    calls[1::2, 2] = np.nan
    return calls.reshape(SAMPLES, -1)


def write(path, calls, contigs):
    markers = {"chromosome": np.repeat(contigs, EACH), "bp_position": range(1, 4 * EACH + 1)}
    alleles = {"allele_1": ["A"] * 4 * EACH, "allele_2": ["G"] * 4 * EACH}
    to_bed(path, calls, {"sex": [1, 2] * (SAMPLES // 2), **markers, **alleles})
    return path


@pytest.fixture(scope="module")
def fit(calls, tmp_path_factory):
    random = np.random.default_rng(1)
    values = np.nan_to_num(calls, nan=0.8) @ random.normal(size=4 * EACH) + random.normal(size=SAMPLES)
    table = pd.DataFrame({"id": [f"iid{number + 1}" for number in range(SAMPLES)], "y": values})
    fit = ed.fit(write(tmp_path_factory.mktemp("sexes") / "in.bed", calls, NAMED), table, methods=["gblup"])
    assert len(fit.model.variants) == 4 * EACH
    return fit


def mapped(fit, contigs, **columns):
    return replace(fit.model, variants=fit.model.variants.assign(contig=np.repeat(contigs, EACH), **columns))


@pytest.mark.parametrize(
    ("contigs", "chr_set", "species"),
    [
        (NAMED, None, []),
        (["chr1", "chrX", "chrY", "chrM"], None, []),
        (HUMAN, None, []),
        (CATTLE, None, ["--cow"]),
        (["1", "22", "23", "25"], 21, ["--chr-set", "21"]),
    ],
)
def test_plink2_gives_the_breeding_value_of_both_sexes(fit, calls, tmp_path, require, contigs, chr_set, species):
    require(shutil.which("plink2"), "plink2 is not installed")
    ed.export(mapped(fit, contigs), tmp_path / "weights.txt", chr_set=chr_set)
    write(tmp_path / "new.bed", calls, contigs)
    command = "plink2 --threads 1 --memory 700 --bfile new --score weights.txt 1 2 3 header cols=+scoresums"
    subprocess.run([*command.split(), *species], check=True, capture_output=True, cwd=tmp_path)
    sums = pd.read_csv(tmp_path / "plink2.sscore", sep="\t")["SCORE1_SUM"]
    assert np.ptp(sums - fit.predictions["gebv"]) < 1e-3


def test_numbered_autosomes_keep_their_weights_and_a_doubtful_number_is_asked_about(fit, tmp_path):
    effects = fit.effects["variant_effect"].sel(traits="y", methods="gebv")
    cattle, sheep = mapped(fit, ["1", "24", "26", "29"]), mapped(fit, ["1", "24", "25", "26"], position=40_000_000)
    buffalo = mapped(fit, ["1", "22", "23", "24"])
    with pytest.raises(ed.InputError, match=r"end at 24.*--chr-set"):
        ed.export(buffalo, tmp_path / "weights.txt")
    for model, chr_set in [(cattle, None), (sheep, None), (buffalo, 24)]:
        ed.export(model, tmp_path / "weights.txt", chr_set=chr_set, overwrite=True)
        assert np.allclose(pd.read_csv(tmp_path / "weights.txt", sep="\t")["WEIGHT"], effects)


def test_the_pgs_catalogs_own_program_takes_the_export(fit, tmp_path, require):
    with pytest.raises(ed.InputError, match="--genome-build"):
        fit.export(tmp_path / "score.txt", format="pgs")
    model = mapped(fit, NAMED, position=range(4 * EACH))
    ed.export(model, tmp_path / "score.txt", format="pgs", genome_build="GRCh38")
    tool = [sys.executable, "-m", "uv", "tool", "run", "--python", sys.executable, "--from", "pgscatalog.core==1.1.1"]
    found = subprocess.run([*tool, "pgscatalog-format", "--help"], capture_output=True, check=False)
    require(found.returncode == 0, "pgscatalog.core can't be installed")
    subprocess.run([*tool, "pgscatalog-format", "-s", "score.txt", "-t", "GRCh38", "-o", "."], check=True, cwd=tmp_path)
    table = pd.read_csv(tmp_path / "normalised_score.txt", sep="\t")
    effects = fit.effects["variant_effect"].sel(traits="y", methods="gebv")
    assert np.allclose(table["effect_weight"], effects * np.repeat([1, 1, 2, 2], EACH))
    assert np.array_equal(table["chr_position"], [np.nan, *range(1, 4 * EACH)], equal_nan=True)


@pytest.mark.parametrize("format", ["plink", "pgs"])
@pytest.mark.parametrize(("name", "pack"), [("old.txt", bytes), ("old.txt.gz", gzip.compress)])
def test_overwrite_replaces_an_export_of_any_version(fit, tmp_path, format, name, pack):
    (tmp_path / name).write_bytes(pack(RELEASED[format].encode()))
    for _ in range(2):
        fit.export(tmp_path / name, format=format, genome_build="NR", overwrite=True)
    assert pd.read_csv(tmp_path / name, sep="\t", comment="#").iloc[:, 0].nunique() == 4 * EACH


def test_overwrite_replaces_nothing_else(fit, calls, tmp_path):
    fit.save(tmp_path / "run")
    write(tmp_path / "in.bed", calls, NAMED)
    (tmp_path / "notes.txt.gz").write_text("not even gzip")
    (tmp_path / "PGS000001.txt").write_text(RELEASED["pgs"].replace("#weight_type", "#trait_efo=EFO_1\n#weight_type"))
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    for path in before:
        with pytest.raises(ed.InputError, match="is no export"):
            ed.export(tmp_path / "run", path, overwrite=True)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before
