import gzip
import shutil

import numpy as np
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose, assert_array_equal

from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.matching import match_markers

NAN = np.nan


@pytest.fixture
def bed(tmp_path):
    values = np.random.default_rng(0).choice([0, 1, 2, NAN], (30, 13))
    labels = {"chromosome": ["1"] * 30, "bp_position": range(1, 31), "allele_1": ["A"] * 30, "allele_2": ["G"] * 30}
    to_bed(tmp_path / "in.bed", values.T, {**labels, "fid": ["F"] * 13})
    return tmp_path / "in.bed", values


@pytest.mark.parametrize(
    ("recode", "suffix"),
    [
        ((), ".ped"),
        (("compound-genotypes",), ".ped"),
        (("tab",), ".ped"),
        (("transpose",), ".tped"),
        (("A",), ".raw"),
        (("A", "include-alt"), ".raw"),
        (("A-transpose",), ".traw"),
        (("vcf-iid",), ".vcf"),
    ],
)
def test_plink_text_exports_read_back(bed, plink, read, calls, recode, suffix):
    prefix = plink("--bfile", bed[0].with_suffix(""), "--recode", *recode, program="plink1.9")
    original, source = read(bed[0]), read(prefix.with_suffix(suffix))
    match = match_markers(original.variants, source.variants)
    assert_array_equal(match.index, range(30))
    assert_array_equal(np.where(match.flip[:, None], 2 - calls(source), calls(source)), bed[1])
    assert_array_equal(source.samples, original.samples)


def test_vcf_ploidies_partial_calls_and_further_alleles(vcf, read, calls):
    source = read(
        vcf(
            "a b c",
            "scaffold_7 5 . A C,T GT 0/1 2|2 1/2",
            "X 9 x G A GT 1 0/1 ./1",
            "Y 2 y G A GT 1 0 .",
            "1 3 m G . GT 0/0 ./. 0/0",
        )
    )
    assert_array_equal(calls(source), [[1, 0, 1], [0, 2, 1], [2, 1, NAN], [2, 0, NAN], [0, NAN, 0]])
    assert list(source.variants["alt"]) == ["C", "T", "A", "A", ""]


def test_haploid_and_tetraploid_vcf(vcf, read, calls):
    haploid = vcf("a b", "1 5 . A C GT 1 0")
    assert (read(haploid).ploidy, calls(read(haploid)).tolist()) == (1, [[1, 0]])
    assert calls(read(haploid, like={"ploidy": 2})).tolist() == [[2, 0]]
    tetraploid = read(vcf("a b", "1 5 . A C GT 0/1/1/1 ./././.", name="four.vcf"))
    assert tetraploid.ploidy == 4
    assert_array_equal(calls(tetraploid), [[3, NAN]])


def test_dosages_win_over_hard_calls(vcf, read, calls):
    records = ["1 1 . A C GT:DS 0/1:0.75 ./.:.", "1 2 . A C GT 1/1 ./.", "1 3 . A C GP 0.1,0.2,0.7 1,0,0"]
    assert_allclose(calls(read(vcf("a b", *records))), [[0.75, NAN], [2, NAN], [1.6, 0]], atol=1e-6)


@pytest.mark.parametrize(
    ("export", "suffix"),
    [
        (("--make-pgen",), ".pgen"),
        (("--export", "bgen-1.2", "ref-first"), ".bgen"),
        (("--export", "bgen-1.1", "ref-first"), ".bgen"),
    ],
)
def test_dosages_in_pgen_and_bgen(vcf, plink, read, calls, export, suffix):
    path = vcf("a b c", "1 1 p A C GT:DS 0|1:1 1|1:2 0|0:0", "1 2 q A C GT:DS 0/1:0.75 ./.:. 1/1:1.95")
    source = read(plink("--vcf", path, "dosage=DS", *export).with_suffix(suffix))
    assert_allclose(calls(source), calls(read(path)), atol=1e-3)
    assert list(source.samples) == ["a", "b", "c"]


def test_further_alleles_in_pgen(vcf, plink, read, calls):
    path = vcf("a b c", "1 1 p A C GT 0|1 1|1 ./.", "1 5 q A C,T GT 0/1 2|2 1/2")
    source = read(plink("--vcf", path, "--make-pgen").with_suffix(".pgen"))
    assert_array_equal(calls(source), calls(read(path)))
    assert source.variants.equals(read(path).variants)


def test_bgen_with_three_alleles_and_a_haploid_sample(tmp_path, read, calls):
    from bgen import BgenWriter

    with BgenWriter(tmp_path / "in.bgen", 2, samples=["a", "b"]) as file:
        file.add_variant("", "p", "1", 1, ["A", "C", "T"], np.eye(6)[[2, 3]])
        file.add_variant("", "q", "X", 1, ["A", "C"], np.array([[0, 1, NAN], [0, 1, 0]]), ploidy=np.uint8([1, 2]))
    assert_array_equal(calls(read(tmp_path / "in.bgen")), [[2, 0], [0, 1], [2, 1]])


def test_files_of_chromosomes_join_by_sample_id(vcf, write, read, calls):
    first = vcf("a b", "1 1 p A C GT 0/1 1/1", name="1.vcf")
    second = vcf("b a", "2 1 q A C DS 0.5 2", name="2.vcf")
    third = vcf("a b", "MT 1 r A C GT 0 1", name="3.vcf")
    assert_array_equal(calls(read([first, second, third])), [[1, 2], [2, 0.5], [0, 2]])
    with pytest.raises(InputError, match="same samples"):
        read([first, vcf("a c", "2 1 q A C GT 0/0 0/0")])
    tables = [write("1.csv", "line,p\na,-1\nb,1\n"), write("2.csv", "line,q\na,0\nb,1\n")]
    assert_array_equal(calls(read(tables)), [[0, 2], [1, 2]])


def test_family_ids_tell_samples_apart(tmp_path, read):
    to_bed(tmp_path / "in.bed", np.zeros((2, 1)), {"fid": ["x", "y"], "iid": ["1", "1"]})
    assert list(read(tmp_path / "in.bed").samples) == ["x_1", "y_1"]
    to_bed(tmp_path / "in.bed", np.zeros((2, 1)), {"fid": ["x", "x"], "iid": ["1", "1"]})
    with pytest.raises(InputError, match="duplicate sample IDs"):
        read(tmp_path / "in.bed")


def test_faults_of_a_vcf_are_named(vcf, read):
    with pytest.raises(InputError, match=r"duplicate sample IDs.*: a"):
        read(vcf("a a", "1 1 p A C GT 0/1 1/1"))
    with pytest.raises(InputError, match="record 2"):
        read(vcf("a b", "1 1 p A C GT 0/1 1/1", "1 2 q A C GT 0/1"))
    with pytest.raises(InputError, match="no markers"):
        read(vcf("a b"))
    with pytest.raises(InputError, match="allele 2"):
        read(vcf("a b", "1 1 p A C GT 0/2 1/1"))


@pytest.mark.parametrize("suffix", ["vcf.gz", "bcf", "bed", "pgen", "bgen"])
@pytest.mark.parametrize("size", [0, 20, 60_000])
def test_truncated_files_are_refused(data, tmp_path, read, suffix, size):
    for label in ("bim", "fam", "pvar", "psam", "sample"):
        shutil.copyfile(data / f"kg1000/example.{label}", tmp_path / f"cut.{label}")
    (tmp_path / f"cut.{suffix}").write_bytes((data / f"kg1000/example.{suffix}").read_bytes()[:size])
    with pytest.raises(InputError, match=f"cut.{suffix}"):
        read(tmp_path / f"cut.{suffix}")


def test_a_conversion_is_reused_until_its_file_changes(write, read, calls):
    path = write("in.csv.gz", gzip.compress(b"line,p\na,2\n"))
    before = read(path).fingerprint
    assert read(path).fingerprint == before
    write("in.csv.gz", gzip.compress(b"line,p\na,1\nb,2\n"))
    assert calls(read(path)).tolist() == [[1, 2]]
    assert [file.name for file in path.parent.iterdir()] == ["in.csv.gz"]


def test_a_damaged_first_record_of_an_undeclared_contig_is_refused(vcf, read):
    with pytest.raises(InputError, match="record 1"):
        read(vcf("a b", "1 3 p A C GT 0/1 1/x"))


@pytest.mark.parametrize(
    "rest", ["3 p A C . . . GT 0/1 1/x", "3 p A C . . . GT 0/1", "x p A C . . . GT 0/1 1/1", "3 p"]
)
@pytest.mark.parametrize("contig", ["2", "2,3", "<2>", ""])
def test_a_damaged_record_is_refused_where_only_other_contigs_are_declared(write, read, contig, rest):
    header = b'##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    rows = f"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b\n1 1 o A C . . . GT 0/1 1/1\n{contig} {rest}\n"
    with pytest.raises(InputError, match=r"some\.vcf"):
        read(write("some.vcf", header + rows.replace(" ", "\t").encode()))
