"""Tables as laboratories and other programs write them: each is read rightly, or refused with its cause."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.matching import match_markers

NAN = np.nan
turned_both_ways = pytest.mark.parametrize("turned", [False, True])


def counts(samples=24, markers=30):
    """Samples by markers, with some calls missing. Each marker has all three calls, and counts its minor allele."""
    rng = np.random.default_rng(0)
    values = rng.binomial(2, rng.uniform(0.03, 0.2, markers), (samples, markers)).astype(float)
    values[rng.random(values.shape) < 0.04] = NAN
    values[:3] = np.arange(3)[:, None]
    return pd.DataFrame(values, [f"K{n + 101}" for n in range(samples)], [f"q{n + 1}" for n in range(markers)])


def spelled(frame, texts, absent="NA"):
    return frame.map(lambda count: absent if np.isnan(count) else texts[int(count)])


def text_of(frame, turned=False, sep=","):
    return (frame.T.rename_axis("marker") if turned else frame.rename_axis("line")).to_csv(sep=sep)


@pytest.fixture
def check(write, read, calls):
    def same_as(expected, text, name="in.txt", **options):
        source = read(write(name, text), **options)
        assert (list(source.samples), list(source.variants["id"])) == (list(expected.index), list(expected))
        assert_allclose(calls(source).T, expected, rtol=1e-6)
        return source

    return same_as


@pytest.mark.parametrize("sep", ",;\t")
@pytest.mark.parametrize("texts", ["012", ["CC", "CT", "TT"]])
@turned_both_ways
def test_notes_and_statistics_are_passed_over(check, sep, texts, turned):
    frame = spelled(counts(), texts)
    frame = frame.T.rename_axis("marker") if turned else frame.rename_axis("line")
    frame.insert(0, "Plate", 1)
    frame.insert(1, "Coat", np.resize(["", "", "", "red"], len(frame)))
    frame.insert(9, "Call rate", 1)
    frame = frame.assign(MAF=0.25, Verdict=np.resize(["", "odd, twice; see", ""], len(frame)), Notes="")
    assert check(counts(), frame.to_csv(sep=sep)).description["note"] == "no calls in Call rate, MAF, Verdict, Notes"


@pytest.mark.parametrize("place", [0, -1])
def test_a_slip_in_an_outer_column_does_not_make_it_notes(write, read, place):
    frame = spelled(counts() * 0, "012")
    frame.iloc[5, place] = "o"
    with pytest.raises(InputError, match=r"line 7, column q\d+: 'o'"):
        read(write("in.csv", text_of(frame)))


@turned_both_ways
def test_an_unknown_statistic_is_no_sample(write, read, turned):
    frame = counts()
    frame.loc["PIC"] = np.linspace(0.1, 0.4, frame.shape[1])
    path = write("in.csv", text_of(frame, turned))
    with pytest.raises(InputError, match="'PIC' has values unlike"):
        read(path)
    assert len(read(path, missing=["call=none"]).samples) == 25


def test_the_parents_of_a_cross_are_samples(check):
    frame = counts().rename({"K101": "Father", "K102": "Mother"})
    check(frame, text_of(frame, turned=True))


@turned_both_ways
@pytest.mark.parametrize("texts", ["AHG", "THC", "AHB", "BHD", "SHR", "phl", "MHW"])
def test_h_is_the_heterozygote_of_its_marker(check, turned, texts):
    frame = spelled(counts(), texts, "-")
    if texts in ("AHG", "THC"):
        frame["q2"] = spelled(counts(), "GHT", "N")["q2"]
    source = check(counts(), text_of(frame, turned))
    assert source.variants.loc[0, ["ref", "alt"]].tolist() == [texts[0].upper(), texts[2].upper()]


def test_h_beside_one_allele_or_three(write, read, calls):
    source = read(write("in.csv", "marker,a,b,c,d\np,T,H,T,T\nq,H,H,H,H\nr,A,A,C,H\ns,A,C,G,H\n"))
    assert_array_equal(calls(source)[:4], [[0, 1, 0, 0], [1, 1, 1, 1], [0, 0, 2, 1], [0, 2, 0, NAN]])


def test_one_new_sample_keeps_its_h_calls(write, read, calls):
    frame = spelled(counts(), "AHG").assign(q2=spelled(counts(), "THC")["q2"])
    frame.loc["new"] = np.resize(["H", "H", "G", "A"], 30)
    trained, new = (read(write(f"{len(part)}.csv", text_of(part))) for part in (frame[:-1], frame[-1:]))
    match = match_markers(trained.variants, new.variants)
    values = calls(new)[match.index, 0]
    assert_array_equal(match.index, range(30))
    assert_array_equal(np.where(match.flip, 2 - values, values), np.resize([1, 1, 2, 0], 30))


@pytest.mark.parametrize(
    ("texts", "absent"),
    [
        (["0/0", "0/1", "1/1"], "-1/-1"),
        (["0|0", "1|0", "1|1"], "0|-1"),
        (["A/A", "A/G", "G/G"], "-1/-1"),
        (["A/A", "A/G", "G/G"], "0/0"),
        (["A:A", "A:G", "G:G"], "Uncallable"),
        (["A:A", "A:G", "G:G"], "?:?"),
        (["AA", "AB", "BB"], "-1"),
    ],
)
def test_missing_calls_among_allele_pairs(check, texts, absent):
    check(counts(), text_of(spelled(counts(), texts, absent)))


def test_minus_one_is_no_allele_in_a_ped_file(write, read, calls):
    write("in.map", "1 p 0 5\n")
    path = write("in.ped", "".join(f"f {n} 0 0 1 -9 {call}\n" for n, call in enumerate(["1 1", "1 2", "-1 -1"])))
    assert_array_equal(calls(read(path)), [[0, 1, NAN]])


def test_a_family_that_starts_like_a_comment(write, read):
    write("in.map", "1 p 0 5\n")
    assert list(read(write("in.ped", "# herd 7\n#1 a 0 0 1 -9 A A\n#2 b 0 0 1 -9 A G\n")).samples) == ["a", "b"]


def test_a_map_as_spreadsheets_write_it(write, read):
    variants = read(write("in.csv", "marker,chr,pos,a,b\np,1.0,1 500,0,1\nq,10.0,900,2,1\n")).variants
    assert variants[["contig", "position"]].to_numpy().tolist() == [["1", 1500], ["10", 900]]


@pytest.mark.parametrize(("ploidy", "shift"), [(2, 0), (2, -1), (4, 0)])
@pytest.mark.parametrize(("below", "above"), [(0.04, 0.06), (0, 0.3), (0.2, 0)])
def test_dosages_that_overshoot_are_moved_back(check, ploidy, shift, below, above):
    expected = counts() * ploidy / 2
    expected.iloc[4, 4:6] = 0.5, ploidy - 1
    given = expected + shift
    given.iloc[0, :2] -= below
    given.iloc[2, :2] += above
    source = check(expected, text_of(given))
    assert source.ploidy == ploidy
    check(expected[2:3], text_of(given[2:3]), "one.csv", like=source.description)


def test_values_centred_on_their_means_do_not_pass_for_overshooting(write, read):
    frame = counts()
    with pytest.raises(InputError, match="not centred"):
        read(write("in.csv", text_of(frame - frame.mean())))


@pytest.mark.parametrize("samples", [1, 2, 24])
@pytest.mark.parametrize(
    "top",
    [
        "".join(f"#%file-{n}=/data/run 7/plate, {n}.CEL\n" for n in range(3000)) + "marker",
        "".join(f"setting{n}=on\n" for n in range(300)) + "marker",
        "[Header]\nGSGT Version\t2.0\nContent\t\tchip.bpm\nNum SNPs\t30\n[Data]\n",
    ],
    ids=["comments", "settings", "illumina"],
)
def test_a_preamble(check, top, samples):
    frame = counts()[:samples].fillna(0)
    check(frame, top + text_of(frame, True, "\t").removeprefix("marker"), like={"ploidy": 2})


def test_a_genomestudio_table(check):
    calls = spelled(counts(), ["AA", "AB", "BB"], "NC").T
    columns = {"Address": 4100, "GenTrain Score": 0.8}
    for sample in calls:
        columns |= {f"{sample}.GType": calls[sample], f"{sample}.Score": 0.9, f"{sample}.Top Alleles": "AG"}
    check(counts(), pd.DataFrame(columns).rename_axis("Name").to_csv())


@pytest.mark.parametrize("headings", [("Sample", "Line"), ("Entry", "Name"), ("No.", "Taxa"), ("Sample", "IID")])
def test_a_numbering_of_the_rows_gives_way_to_names(check, headings):
    frame = counts().rename_axis(headings[1]).reset_index().rename_axis(headings[0])
    check(counts(), frame.set_axis(frame.index[::-1] + 3).to_csv())


def test_numbers_stay_the_ids_beside_descriptions(write, read):
    frame = counts().set_axis(range(1, 25)).rename_axis("Sample")
    frame.insert(0, "Site", np.resize(["north", "south"], 24))
    frame.insert(0, "Strain", np.resize(["dark", "pale"], 24))
    assert list(read(write("in.csv", frame.to_csv())).samples) == [str(n) for n in range(1, 25)]
    frame.insert(0, "Tag", counts().index)
    with pytest.raises(InputError, match=r"numbers its rows.*'K101'.*IID"):
        read(write("in.csv", frame.to_csv()))
    assert read(write("in.csv", frame.rename_axis("IID").to_csv())).samples[0] == "1"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("0_a 0_b_1 0_c", "a b_1 c"),
        ("0_a_1 0_b_1 0_c_1", "a_1 b_1 c_1"),
        ("a_a b_1_b_1 c_c", "a b_1 c"),
        ("f_a f_b_1 g_c", "a b_1 c"),
        ("f_1_a f_1_b g_c", "f_1_a f_1_b g_c"),
    ],
)
def test_traw_ids_with_underscores(write, read, names, expected):
    text = f"CHR SNP (C)M POS COUNTED ALT {names}\n1 p 0 5 A G 0 1 2\n".replace(" ", "\t")
    assert list(read(write("in.traw", text)).samples) == expected.split()


@turned_both_ways
@pytest.mark.parametrize("names", [("{}_1", "{}_2"), ("{}", "{}.1"), ("{}", "{}"), ("{}a", "{}b"), ("A1_{}", "A2_{}")])
@pytest.mark.parametrize("texts", [("AAG", "AGG"), ("112", "122"), ("001", "011")])
def test_one_allele_a_cell_is_refused(write, read, turned, names, texts):
    halves = [
        spelled(counts(), alleles).rename(columns=name.format) for alleles, name in zip(texts, names, strict=True)
    ]
    frame = pd.concat(halves, axis=1).iloc[:, np.arange(60).reshape(2, 30).T.ravel()]
    with pytest.raises(InputError, match="each marker twice"):
        read(write("in.csv", text_of(frame, turned)))


@turned_both_ways
@pytest.mark.parametrize("name", ["{}|F|0-10:A>G-10:A>G", "X{}.F.0.10.A.G.10.A.G"])
def test_darts_numbers_are_counts_only_if_the_user_says_so(write, read, check, turned, name):
    frame = counts().set_axis([name.format(7000 + n) for n in range(30)], axis=1)
    with pytest.raises(InputError, match="DArT"):
        read(write("in.csv", text_of(frame, turned)))
    check(frame, text_of(frame, turned), missing=["call=none"])
    check(frame, text_of(spelled(frame, "ARG"), turned))


def test_an_unclear_table_with_numbers_for_headings_is_asked_about(write, read, check):
    frame = pd.DataFrame(np.random.default_rng(1).binomial(2, 0.5, (40, 30))).rename(index=str).add_prefix("c")
    with pytest.raises(InputError, match="markers in rows or in columns"):
        read(write("in.csv", frame.T.rename_axis("id").to_csv()))
    check(frame, text_of(frame, turned=True))


@pytest.mark.parametrize("sep", ",\t")
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("*,*,plate,plate\nCloneID,RepAvg,a,b\n7,1,0,2\n8,1,1,2\n", "DArT report"),
        ("CloneID,SNP,a,b\n7001,10:A>G,0,2\n7002,9:C>T,1,2\n", "DArT"),
        ("[Header]\nNum SNPs,2\n[Data]\nSNP Name,Sample ID,Allele1 - Top,Allele2 - Top\np,a,A,G\n", "FinalReport"),
        ("[Header]\nNum SNPs,2\n[Data]\n,a,b\np,AA|0.91,--|0.00\nq,AB|0.80,BB|0.77\n", "GenCall score"),
        ("a,012051201201\nb,112001201205\n", "in one string"),
        ("ID,Chip,Call...\na,1,012051201201\nb,1,112001201205\n", "in one string"),
        ("y,id,p,q,r\n,,1,1,X\n5.1,a,A,H,B\n4.2,b,H,H,A\n", "R/qtl"),
        ("id,p,q,r\n,1,1,2\n,0,1,0\na,1,2,0\nb,0,1,1\n", "R/qtl"),
        ("y,,,5.1,4.2\nid,,,a,b\np,1,0,A,H\nq,1,5,H,H\nr,2,0,B,A\n", "rotated R/qtl"),
        ("id,,a,b\np,1,A,H\nq,1,H,B\nr,2,H,A\n", "rotated R/qtl"),
        ("id,p,q,r\na,A,H,C\nb,B,D,A\n", "dominant call"),
        ("id,p,q,r\na,N,H,S\nb,S,N,H\n", "N may be a parent"),
        ("id,p,q,r\na,A,C,G\nb,T,Z,G\n", "line 3, column q: 'Z' is no nucleotide"),
        ("id,p,q\na,A/G,0/1\nb,A/A,1/1\n", "all in one way"),
        ("sample,marker,call\na,p,AA\na,q,AG\n", "one row a sample and marker"),
        ("id,snp,dose\nk1,p1,0\nk1,p2,1\nk2,p1,2\nk2,p2,1\n", "one row a sample and marker"),
        ("SNP,Chr,Pos\np,1,500\nq,1,900\n", "a map of markers"),
        ("SNP,Chr,Pos,cM\np,1,5,0.1\nq,1,9,0.2\n", "a map of markers"),
        ("p1,p2,p3,line\n0,1,2,k1\n1,1,0,k2\n", "'line' after the calls"),
        ("line,p,,q,\na,A,G,C,C\nb,A,A,C,T\n", "two columns"),
    ],
)
def test_other_layouts_are_refused_with_their_cause(write, read, text, cause, sep):
    with pytest.raises(InputError, match=cause):
        read(write("in.txt", text.replace(",", sep)))


def test_a_wide_title_above_samples_that_are_named_by_numbers(check):
    frame = counts()[:8].fillna(0).set_axis([str(101 + number) for number in range(8)])
    check(frame, "Genotypes of the wheat trial\n" + text_of(frame, True, " "))
