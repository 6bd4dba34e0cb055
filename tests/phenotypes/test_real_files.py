import numpy as np
import pandas as pd
import pytest

from elpgv_dist.phenotypes.loading import load_phenotypes
from elpgv_dist.phenotypes.options import PhenotypeOptions

# Where each set's genotyped IDs are: a file, and a column or the part of the header that holds them.
SAMPLES = {
    "mice": ("mice/mice.fam", 1),
    "wheat": ("wheat/wheat_geno.csv", 0),
    "pine": ("pine/pine_geno.csv", 0),
    "soynam": ("soynam/soynam_geno.csv.gz", 0),
    "sheep": ("sheep_horns/sheep_reduced.raw", 1),
    "kg1000": ("kg1000/example.fam", 1),
    "maize": ("maize282/mdp_genotype_test.hmp.txt", slice(11, None)),
    "panel": ("potato/TableS1.csv", slice(3, None)),
    "trials": ("potato/geno2.csv", slice(1, None)),
}


def load(data, genotypes, file, **options):
    path, where = SAMPLES[genotypes]
    reading = {"sep": "," if ".csv" in path else r"\s+", "header": None, "dtype": str}
    if isinstance(where, slice):
        ids = pd.read_csv(data / path, nrows=1, **reading).iloc[0, where]
    else:
        ids = pd.read_csv(data / path, usecols=[where], skiprows=int(".fam" not in path), **reading)[where]
    return load_phenotypes(data / file, ids, PhenotypeOptions(**options))


@pytest.mark.parametrize(
    ("genotypes", "file", "options", "column", "matched", "records"),
    [
        ("mice", "mice/mice_pheno.csv", {"traits": "Biochem.HDL", "random": "cage"}, "SUBJECT.NAME", 1814, 1814),
        ("wheat", "wheat/wheat_pheno.csv", {"traits": ["yield_1", "yield_4"]}, "line", 599, 599),
        ("pine", "pine/pine_pheno.csv", {"group": ["Mother", "Father"]}, "Genotype", 861, 861),
        ("panel", "potato/TableS2.csv", {"traits": "total_yield", "covariates": "Grp*"}, "Name", 187, 187),
        ("trials", "potato/pheno2.csv", {"factors": "env", "random": "id:loc"}, "id", 336, 5969),
        ("maize", "maize282/mdp_traits.txt", {"traits": "EarHT"}, "Taxa", 279, 279),
        ("maize", "maize282_tassel/mdp_phenotype.txt", {"traits": "dpoll", "factors": "location"}, "Taxa", 265, 563),
        ("soynam", "soynam/soynam_pheno_lines.csv", {"traits": "oil", "random": "environ:set"}, "strain", 5143, 62572),
        ("soynam", "soynam/soynam_pheno_checks.csv", {"traits": "oil", "factors": "environ"}, "strain", 37, 10721),
        ("kg1000", "kg1000/1000genomes_sampleinfo.tsv", {"case": "FIN", "control": "GBR"}, "IID", 2504, 2504),
    ],
)
def test_published_files_load_as_they_are(data, genotypes, file, options, column, matched, records):
    report = load(data, genotypes, file, **options).report
    joined = report["records"] + report["dropped"]["uninformative"]
    assert (report["id_column"], report["matched"], joined) == (column, matched, records)


def test_tassel_and_gapit_forms_of_one_table_agree(data):
    gapit = load(data, "maize", "maize282/mdp_traits.txt", traits="EarDia").traits[0].values
    tassel = load(data, "maize", "maize282_tassel/mdp_traits.txt", traits="EarDia").traits[0].values
    assert np.isnan(gapit).any()
    np.testing.assert_array_equal(gapit, tassel)


@pytest.mark.parametrize(
    ("file", "matched"),
    [
        ("maize282/Copy of Q_First_Three_Principal_Components.txt", 273),
        ("maize282_tassel/mdp_population_structure.txt", 266),
    ],
)
def test_published_covariate_files(data, file, matched):
    loaded = load(data, "maize", "maize282/mdp_traits.txt", traits="EarHT", covariate_file=data / file)
    assert loaded.report["covariate_file"]["matched"] == matched
    assert loaded.design.covariates.shape[1] == 3


def test_two_of_three_horn_classes(data):
    loaded = load(data, "sheep", "sheep_horns/sheep_phenotypes.txt", traits="pheno_2", case=2, control=1)
    counts = loaded.report["traits"]["pheno_2"]
    assert (counts["cases"], counts["controls"], counts["missing"]) == (67, 57, 36)
