"""Each published data set goes through the command line as it is."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

MAIZE = "maize282_tassel/mdp_"


@pytest.fixture
def fit(data, elpgv, tmp_path):
    """Fit GBLUP, and return its predictions by sample."""

    def run(genotypes, phenotypes, options):
        out = tmp_path / genotypes.replace("/", "_")
        paths = shlex.join(map(str, [data / genotypes, data / phenotypes, "--out", out]))
        elpgv(f"fit {paths} {options} --methods gblup --workers 1")
        return pd.read_csv(out / "predictions.csv", dtype={"sample": str}, index_col="sample")

    return run


@pytest.mark.parametrize(
    ("genotypes", "phenotypes", "options", "samples", "trained"),
    [
        ("mice/mice.bed", "mice/mice_pheno.csv", "--trait Obesity.BMI --where GENDER=F --random cage", 1814, 880),
        ("wheat/wheat_geno.csv", "wheat/wheat_pheno.csv", "--trait yield_1", 599, 599),
        ("pine/pine_geno.csv", "pine/pine_pheno.csv", "--trait DBH_Adj", 926, 860),
        ("potato/TableS1.csv", "potato/TableS2.csv", "--trait total_yield", 221, 187),
        ("potato/geno2.csv", "potato/pheno2.csv", "--trait Yield.Mg.ha --factor env", 336, 336),
        (
            "sheep_horns/sheep_reduced.raw",
            "sheep_horns/sheep_phenotypes.txt",
            "--trait pheno_2 --case 2 --control 1 --ignore 'Horn_Type (Tracy)'",
            160,
            124,
        ),
        (f"{MAIZE}genotype.hmp.txt", f"{MAIZE}phenotype.txt", "--trait EarHT --factor location", 281, 265),
        (
            "soynam/soynam_geno.csv.gz",
            "soynam/soynam_pheno_lines.csv",
            "--trait yield --factor environ --random environ:set --where family=2",
            5180,
            98,
        ),
    ],
)
def test_a_published_set_is_fitted_as_it_is(fit, genotypes, phenotypes, options, samples, trained):
    predictions = fit(genotypes, phenotypes, options)
    assert (len(predictions), predictions["in_training"].sum()) == (samples, trained)
    assert np.isfinite(predictions["gblup"]).all()
    assert predictions["gblup"].std() > 0


def test_maize_gives_the_same_predictions_in_every_form(fit):
    hapmap = fit("maize282/mdp_genotype_test.hmp.txt", "maize282/mdp_traits.txt", "--trait EarHT")["gblup"]
    for form in ("hmp.txt", "vcf", "plk.ped"):
        other = fit(f"{MAIZE}genotype.{form}", f"{MAIZE}traits.txt", "--trait EarHT --missing -999")["gblup"]
        assert (other - hapmap).abs().max(skipna=False) < 0.02 * hapmap.std()
    # The numeric file fills the 3.6% of calls that are missing, mostly with 1.
    numeric = fit("maize282/mdp_numeric.txt", "maize282/mdp_traits.txt", "--trait EarHT")["gblup"]
    assert numeric.corr(hapmap, min_periods=281) > 0.99


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        *((f"example.{suffix}", [4296, 2504, 2]) for suffix in ("vcf.gz", "bcf", "bed", "pgen", "bgen")),
        ("1000G.phase3.broad.withGenotypes.chr20.10100000.vcf.gz", [17, 2535, 2]),
    ],
)
def test_files_without_traits_are_converted(data, elpgv, tmp_path, name, shape):
    elpgv(shlex.join(map(str, ["convert", data / "kg1000" / name, "--out", tmp_path / "kg.zarr", "--workers", 1])))
    assert json.loads((tmp_path / "kg.zarr/call_genotype/.zarray").read_text())["shape"] == shape
