import gzip
import shutil
import subprocess
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.matching import match_markers
from elpgv_dist.genotypes.store import write_store
from elpgv_dist.limits import LINE_BYTES

NAN = np.nan
SEXES = [
    "1 1 a A C GT:DS 0/1:0.8 1/1:2 0/0:0 0/1:1 ./.:.",
    "X 5000000 x A C GT:DS 1:0.95 1:1 .:0.6 0/1:1.05 1/1:2",
    "Y 1 y A C GT:DS 1:0.95 0:0 .:0.6 .:. .:.",
    "MT 1 mt A C GT:DS 1:0.95 1:1 .:0.6 0:0 1:1",
]
DOUBLED = [[0.8, 2, 0, 1, NAN], [1.9, 2, 1.2, 1.05, 2], [1.9, 0, 1.2, NAN, NAN], [1.9, 2, 1.2, 0, 2]]


@pytest.fixture(params=["vcf", "bcf"])
def either(request, vcf, require):
    """As `vcf`, and again as BCF."""

    def save(samples, *records):
        path = vcf(samples, *records)
        if request.param == "vcf":
            return path
        require(shutil.which("bcftools"), "bcftools is not installed")
        contigs = "".join(f"##contig=<ID={name}>\n" for name in dict.fromkeys(each.split()[0] for each in records))
        text = path.read_text().replace("#CHROM", f"{contigs}#CHROM")
        subprocess.run(["bcftools", "view", "-Ob", "-o", path.with_suffix(".bcf")], input=text.encode(), check=True)
        return path.with_suffix(".bcf")

    return save


def test_a_call_without_a_dosage_counts_as_its_gt(either, read, calls):
    path = either("a b c d", "1 1 p A C GT:DS 0/1 1/1:1.9 1/1:. ./.", "1 2 q A C,T GT:DS 1/2 0/1:0.9,0.1 2/2:.,. 0/0")
    assert_allclose(calls(read(path)), [[1, 1.9, 2, NAN], [1, 0.9, 0, 0], [1, 0.1, 2, 0]])


def test_dosages_without_calls_stop_if_some_samples_seem_haploid(vcf, read, calls):
    diploid = np.random.default_rng(0).binomial(2, 0.4, (200, 4))

    def file(contig, values):
        return vcf(
            "a b c d", *(f"{contig} {n} m{n} A C DS {' '.join(map(str, row))}" for n, row in enumerate(values, 1))
        )

    males = np.minimum(diploid, [1, 2, 2, 1])
    assert_allclose(calls(read(file("X", diploid))), diploid)
    assert_allclose(calls(read(file("1", males))), males)
    with pytest.raises(InputError, match=r"DS without GT.* 2 sample\(s\) stay at 1"):
        read(file("X", males))


def test_haploid_dosages_count_double(either, read, calls):
    assert_allclose(calls(read(either("m1 m2 m3 f1 f2", *SEXES))), DOUBLED)


@pytest.mark.parametrize(
    ("export", "suffix"),
    [
        ("--export vcf vcf-dosage=DS", ".vcf"),
        ("--export vcf vcf-dosage=HDS-force", ".vcf"),
        ("--export bcf vcf-dosage=DS", ".bcf"),
        ("--export bgen-1.2 ref-first", ".bgen"),
        ("--make-pgen", ".pgen"),
    ],
)
def test_the_dosages_that_plink2_writes(vcf, write, plink, read, calls, export, suffix):
    sexes = write("sexes.txt", "#IID SEX\nm1 1\nm2 1\nm3 1\nf1 2\nf2 2\n")
    prefix = plink("--vcf", vcf("m1 m2 m3 f1 f2", *SEXES), "dosage=DS", "--update-sex", sexes, *export.split())
    assert_allclose(calls(read(prefix.with_suffix(suffix))), DOUBLED, atol=1e-3)


def test_a_lone_dot_on_an_autosome_is_no_haploid_call(either, read, calls):
    path = either("a b", "1 1 p A C GT:DS .:0.6 0/1:1", "1 2 q A C GT:DS .:0.6 .:1.4", "1 3 r A C GT:DS 1/1:2.03 0/0:0")
    assert_allclose(calls(read(path)), [[0.6, 1], [0.6, 1.4], [2, 0]])


def test_haploid_and_tetraploid_files_of_dosages_keep_their_scale(vcf, read, calls):
    haploid = read(vcf("a b", "1 1 p A C GT:DS 1:0.9 0", "1 2 q A C GT:DS .:0.6 .:0.4"))
    assert haploid.ploidy == 1
    assert_allclose(calls(haploid), [[0.9, 0], [0.6, 0.4]])
    tetraploid = read(vcf("a b", "1 1 p A C GT:DS 0/1/1/1:2.8 0/0/1/1", "1 2 q A C DS 3.5 1", name="four.vcf"))
    assert_allclose(calls(tetraploid), [[2.8, 2], [3.5, 1]])


def test_the_length_of_gp_gives_the_ploidy(either, read, calls):
    records = ["X 1 p A C GP 0.2,0.8 0.1,0.2,0.7", "Y 1 q A C GP 0.2,0.8 .", "X 2 r A C DS:GP 0.8:0.2,0.8 1:0,1,0"]
    path = either("m f", *records, "X 3 s A C,T GP 0,0.25,0.75 0,0,0,0,1,0", "X 4 t A C GP 0,0 .")
    assert_allclose(calls(read(path)), [[1.6, 1.6], [1.6, NAN], [1.6, 1], [0.5, 1], [1.5, 1], [NAN, NAN]], atol=1e-6)


def test_phred_probabilities_are_read_where_the_header_says_so(vcf, write, read, calls):
    path = vcf("a b c", "1 1 p A C GP 60,0,60 90,10,0 0,0,0")
    with pytest.raises(InputError, match=r"1:1 has GP above 1.*phred"):
        read(path)
    text = path.read_text().replace('Number=G,Type=Float,Description=""', 'Number=G,Type=Float,Description="Phred"')
    assert_allclose(calls(read(write("phred.vcf", text))), [[1, 2.1 / 1.1, NAN]], atol=1e-5)


def test_dosages_that_contradict_their_calls_are_refused(vcf, read, calls):
    samples, sound = " ".join("abcdefghijkl"), "1 1 p A C GT:DS" + " 0/0:0.1 1/1:1.9" * 6
    with pytest.raises(InputError, match=r"1:2 has dosages \(DS\) that count the other allele"):
        read(vcf(samples, *[sound] * 20, "1 2 q A C GT:DS" + " 0/0:1.9 1/1:0" * 6))
    with pytest.raises(InputError, match="count the other allele"):
        read(vcf("a", *[f"1 {position} . A C GT:DS 0/0:2" for position in range(1, 13)]))
    with pytest.raises(InputError, match=r"X:1 has a dosage \(DS\) above.*fixploidy"):
        read(vcf("m f", "X 1 p A C GT:DS 1:2 0/1:1"))
    with pytest.raises(InputError, match="haploid calls were made diploid"):
        read(vcf(samples, *["X 1 p A C GT:DS" + " 1/1:0.98 1/1:1.9 0/0:0" * 4] * 3))
    assert calls(read(vcf(samples, sound.replace("0/0:0.1", "0/0:1.9", 2))))[0, 0] == pytest.approx(1.9)


@pytest.mark.parametrize("other", ["<NON_REF>", "<*>"])
def test_a_placeholder_is_no_allele(either, read, calls, other):
    records = ["1 1 p A @ GT 0/0 0/1 ./.", "1 2 q A C,@ GT 0/1 1/2 1/1", "1 3 r A C,T,@ GT:DS 0/1:0.9,0,0 2/2 0/3"]
    source = read(
        either("a b c", *(each.replace("@", other) for each in [*records, "1 4 s A @ GT:DS 0/0:0 0/1:1 0/0"]))
    )
    assert list(source.variants["alt"]) == ["", "C", "C", "T", ""]
    assert_allclose(calls(source), [[0, NAN, NAN], [1, NAN, 2], [0.9, 0, NAN], [0, 2, NAN], [0, NAN, 0]])


def markers(*sites):
    table = pd.DataFrame([site.split() for site in sites], columns=["position", "ref", "alt"])
    return table.astype({"position": int}).assign(id="", contig="1")


def test_a_placeholder_in_any_format_matches_by_its_reference_allele():
    match = match_markers(markers("1 A G", "2 G A", "3 C T"), markers("1 A <*>", "2 A <NON_REF>", "3 C T", "3 C <*>"))
    assert (match.index.tolist(), match.flip.tolist()) == ([0, 1, 2], [False, True, False])


def test_reference_blocks_give_the_calls_of_the_markers_in_them(vcf, write, read, tmp_path):
    text = vcf("a", "1 10 . A <NON_REF> GT 0/0", "1 30 . C T,<NON_REF> GT 0/1", "1 31 . G <NON_REF> GT 0/0").read_text()
    text = text.replace("#CHROM", '##INFO=<ID=END,Number=1,Type=Integer,Description="">\n#CHROM')
    source = read(write("blocks.vcf", text.replace(".\tGT", "END=29\tGT", 1)))
    write_store(source, tmp_path / "blocks.zarr", ThreadRunner())
    new = source.variants
    assert read(tmp_path / "blocks.zarr").variants.equals(new)
    match = match_markers(markers("5 A G", "10 AT A", "29 T C", "30 C T", "31 G A", "32 A G"), new)
    assert (match.index.tolist(), match.flip.any()) == ([-1, 0, 0, 1, 2, -1], False)
    with pytest.raises(InputError, match=r"1 of the model's markers lie in reference blocks.*gvcf2vcf"):
        match_markers(markers("29 T C", "30 T C"), new)


def test_notes_may_be_in_any_encoding_but_ids_may_not(vcf, write, read, calls):
    text = vcf("a b", "1 1 p A C GT 0/1 1/1").read_text()
    noted = text.replace("#CHROM", '##source=génotypage\n##contig=<ID=1,species="maïs">\n#CHROM')
    assert calls(read(write("noted.vcf", noted.replace(".\tGT", "LAB=é\tGT").encode("latin-1")))).tolist() == [[1, 2]]
    with pytest.raises(InputError, match="sample IDs in UTF-8"):
        read(write("ids.vcf", text.replace("\tb", "\tbé").encode("latin-1")))
    with pytest.raises(InputError, match="UTF-8"):
        read(write("names.vcf", text.replace("\tp", "\tpé").encode("latin-1")))


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ("GT:DS 0/1:1 ./.:NA", "'NA' for 'DS' in column 11"),
        ("GT NA 0/1", "'NA' for 'GT' in column 10"),
        ("GT 0/1 0/", "'0/' for 'GT'"),
        ("GT 0/1", "10 columns, but the header has 11"),
        ("GT 0/1 " + "x" * 5000, r"'x{80}\.\.\.' for"),
    ],
    ids=range(5),
)
def test_a_record_that_cannot_be_parsed_is_refused_with_its_cause(vcf, read, record, cause):
    with pytest.raises(InputError, match=f"record 2, has {cause}"):
        read(vcf("a b", "1 1 p A C GT 0/1 1/1", f"1 2 q A C {record}"))


@pytest.mark.parametrize(
    "last", ["GT 0/1 1/1", "GT 0/0/1/1 0/1/1/1", "GT:DS 0/1:1 1/1:1.95", "DS 1 1.95", "GT:PL 0/1:9,0,9 1/1:9,9,0"]
)
def test_a_file_cut_anywhere_in_its_last_call_is_refused(vcf, write, read, last):
    text = vcf("a b", "1 1 p A C GT 0/1 1/1", f"1 2 q A C {last}").read_bytes()
    for size in range(text.rindex(b"\t"), len(text) - 1):
        with pytest.raises(InputError, match="cut short"):
            read(write("cut.vcf", text[:size]))
    with pytest.raises(InputError, match="cut short"):
        read(write("cut.vcf.gz", gzip.compress(text[:-3])))


@pytest.mark.parametrize("last", ["GT 0/1 1/1", "GT:PL 0/1:9,0,9 1/1:9,9,0"])
def test_a_last_line_of_whole_calls_needs_no_line_end(vcf, write, read, calls, last):
    text = vcf("a b", f"1 1 p A C {last}").read_text()
    assert calls(read(write("saved.vcf", text.rstrip()))).tolist() == [[1, 2]]


def test_blank_lines_may_only_end_a_file(vcf, write, read, calls):
    text = vcf("a b", "1 1 p A C GT 0/1 1/1", "1 2 q A C GT 0/0 0/1").read_text()
    assert calls(read(write("spaced.vcf", text + "\n\r\n  \n"))).tolist() == [[1, 2], [0, 1]]
    with pytest.raises(InputError, match="line 7, is blank"):
        read(write("parted.vcf", text.replace("1/1\n", "1/1\n\n")))


@pytest.mark.parametrize(
    ("piece", "part"), [(b"0/1\t", "a line"), (b"##note=" + b"x" * 1016 + b"\n", "a header")], ids=["line", "header"]
)
def test_a_small_file_that_expands_past_the_limit_is_refused(write, read, piece, part):
    megabyte = gzip.compress(piece * (2**20 // len(piece)))
    path = write("long.vcf.gz", gzip.compress(b"##fileformat=VCFv4.2\n") + megabyte * 2048)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"has {part} of over 128 MB"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 3 * LINE_BYTES
    finally:
        tracemalloc.stop()


def test_a_bcf_header_past_the_limit_is_refused(write, read):
    with pytest.raises(InputError, match="a header of over 128 MB"):
        read(write("long.bcf", gzip.compress(b"BCF\2\2" + (2**31).to_bytes(4, "little") + b"##")))
