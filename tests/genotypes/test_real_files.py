import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from numpy.testing import assert_array_equal

from elpgv_dist.genotypes.matching import match_markers
from elpgv_dist.genotypes.views import with_sums


@pytest.mark.parametrize("suffix", ["vcf.gz", "bcf", "bed", "pgen", "bgen"])
def test_every_form_of_kg1000_equals_bed_reader(data, read, calls, suffix):
    source = read(data / f"kg1000/example.{suffix}")
    with open_bed(data / "kg1000/example.bed", num_threads=1) as bed:
        assert_array_equal(calls(source), bed.read().T)
        assert_array_equal(source.samples, bed.iid)
        expected = zip(bed.sid, bed.chromosome, bed.bp_position, bed.allele_2, bed.allele_1, strict=True)
    assert list(source.variants.itertuples(index=False, name=None)) == list(expected)
    assert not source.dosages
    assert_array_equal(source.block(slice(999, 2100), slice(3, 1502))(), calls(source)[999:2100, 3:1502])


@pytest.mark.parametrize(
    ("name", "options", "ploidy"),
    [
        ("wheat/wheat_geno.csv", {}, 1),
        ("pine/pine_geno.csv", {"na_values": [-9]}, 2),
        ("potato/geno2.csv", {}, 4),
        ("maize282/mdp_numeric.txt", {"sep": "\t"}, 2),
    ],
)
def test_numeric_tables_equal_pandas(data, read, calls, name, options, ploidy):
    table = pd.read_csv(data / name, **options)
    table = table.set_index(table.columns[0])
    table = table if "potato" in name else table.T
    source = read(data / name)
    assert_array_equal(calls(source), table.to_numpy(float))
    assert list(source.samples) == list(map(str, table.columns))
    assert list(source.variants["id"]) == list(table.index)
    assert source.ploidy == ploidy


@pytest.mark.parametrize(
    ("name", "shape", "missing"),
    [
        ("soynam/soynam_geno.csv.gz", (4312, 5180), 0.256),
        ("potato/TableS1.csv", (3522, 221), 0.075),
        ("sheep_horns/sheep_reduced.raw", (1684, 160), 0),
        ("mice/mice.bed", (10346, 1814), 0),
    ],
)
def test_published_shapes_and_missing_shares(data, read, calls, name, shape, missing):
    values = calls(read(data / name))
    assert values.shape == shape
    assert np.isnan(values).mean() == pytest.approx(missing, abs=0.001)


def test_tetraploid_letters_count_the_named_allele(data, read, calls):
    source = read(data / "potato/TableS1.csv")
    rows = pd.read_csv(data / "potato/TableS1.csv", nrows=200).iloc[:, 3:]
    expected = [
        row.str.count(allele) for (_, row), allele in zip(rows.iterrows(), source.variants["alt"], strict=False)
    ]
    assert_array_equal(calls(source)[:200], np.array(expected))


def test_a_callers_vcf_equals_plink(data, read, calls, plink):
    path = data / "kg1000/1000G.phase3.broad.withGenotypes.chr20.10100000.vcf.gz"
    assert_array_equal(calls(read(path)), calls(read(plink("--vcf", path, "--make-bed"))))


@pytest.mark.parametrize(
    "name",
    [
        "maize282/mdp_genotype_test.hmp.txt",
        "maize282_tassel/mdp_genotype.hmp.txt",
        "maize282_tassel/mdp_genotype.plk.ped",
    ],
)
def test_maize_forms_match_the_vcf(data, read, calls, name):
    model, new = read(data / "maize282_tassel/mdp_genotype.vcf"), read(data / name)
    match = match_markers(model.variants, new.variants)
    values = calls(with_sums(new, match.sums))[match.index]
    aligned = np.where(match.flip[:, None], 2 - values, values)
    assert (match.index >= 0).all()
    assert_array_equal(aligned, calls(model))
