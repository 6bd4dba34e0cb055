import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.text import cells, tables

NAN = np.nan
seeded = settings(
    max_examples=60, phases=[Phase.generate], deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
CODINGS = {
    "counts": lambda count: str(count),
    "decimals": lambda count: f"{count}.0",
    "centred": lambda count: str(count - 1),
    "pairs": lambda count: ["CC", "TC", "TT"][count],
    "slashes": lambda count: ["C/C", "C/T", "T/T"][count],
    "iupac": lambda count: "CYT"[count],
    "numbered": lambda count: ["0/0", "1|0", "1/1"][count],
}


@seeded
@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(3, 9), st.integers(1, 9)),
    coding=st.sampled_from(sorted(CODINGS)),
    separator=st.sampled_from(",;\t "),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    absent=st.sampled_from(["NA", "-9", ".", "nan"]),
    top=st.sampled_from(["", "\ufeff", "Genotypes\n\n"]),
    turned=st.booleans(),
    quoted=st.booleans(),
)
def test_tables_round_trip(write, read, calls, seed, shape, coding, separator, ending, absent, top, turned, quoted):
    counts = np.random.default_rng(seed).integers(-1, 3, shape)
    counts[:3, 0] = 0, 1, 2
    texts = [[absent if count < 0 else CODINGS[coding](count) for count in row] for row in counts]
    samples = [f"00{number}" for number in range(shape[1])]
    table = pd.DataFrame(texts, [f"q{number}" for number in range(shape[0])], samples)
    table = table.rename_axis("SNP") if turned else table.T.rename_axis("Taxa")
    source = read(write("in.txt", top + table.to_csv(sep=separator, lineterminator=ending, quoting=int(quoted))))
    counts_c = ((source.variants["alt"] == "C") | (source.variants["ref"] == "T")).to_numpy()[:, None]
    assert_array_equal(np.where(counts_c, 2 - calls(source), calls(source)), np.where(counts < 0, NAN, counts))
    assert list(source.samples) == samples


@pytest.mark.parametrize(
    "text",
    [
        "p q r\na 0 1 2\nb 2 NA 1\n",
        ",p,q,r\na,0,1,2\nb,2,,1\n",
        '"","taxa","p","q","r"\n"1","a",0,1,2\n"2","b",2,NA,1\n',
        "FID,IID,p,q,r\nf,a,0,1,2\nf,b,2,NA,1\n",
        "Trial 7,,,,\n,,,,\n ID , p , q , r ,\n a , 0 , 1 , 2 ,\n,,,,\nb,2,#N/A,1,\n",
        "<Numeric>\n<Marker>\tp\tq\tr\na\t0\t1\t2\nb\t2\tNA\t1\n",
        "name;Chr;Pos;a;b\np;1;5;0,0;2,0\nq;1;6;1,0;\nr;2;7;2,0;1,0",
        "line,origin,p,q,r\na,north,0,1,2\nb,south,2,-999,1\n",
        "line,p,q,r\na,0,1,2\nb,2,-1,1\n",
        "line,p,,q,r\na,0,,1,2\nb,2,,NA,1\n",
    ],
)
def test_layouts(write, read, calls, text):
    source = read(write("in.csv", text))
    assert_array_equal(calls(source), [[0, 2], [1, NAN], [2, 1]])
    assert (list(source.samples), list(source.variants["id"])) == (["a", "b"], ["p", "q", "r"])


def test_bimbam_counts_its_first_allele(write, read, calls):
    path = write("in.geno.txt", "rs1, A, T, 0.02, 1.80\nrs2, G, C, NA, 1\n")
    assert_allclose(calls(read(path)), [[0.02, 1.8], [NAN, 1]], rtol=1e-6)
    write("in.geno.ids", "x\ny\n")
    assert (list(read(path).samples), list(read(path).variants["alt"])) == (["x", "y"], ["A", "G"])


def test_hapmap_with_single_letters_and_indels(write, read, calls):
    header = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode a b c d\n"
    rows = [f"p {alleles} 1 5 +{' NA' * 6} {line}\n" for alleles, line in (("A/G", "A R G -"), ("+/-", "+ 0 - N"))]
    assert_array_equal(calls(read(write("in.hmp.txt", header + "".join(rows)))), [[0, 1, 2, NAN]] * 2)


@pytest.mark.parametrize("turned", [False, True])
def test_a_table_with_no_telling_names_is_turned_by_its_values(write, read, calls, monkeypatch, turned):
    monkeypatch.setattr(cells, "BATCH_CELLS", 700)
    monkeypatch.setattr(tables, "TILE_WIDTH", 16)
    rng = np.random.default_rng(1)
    counts = rng.binomial(2, rng.uniform(0.05, 0.95, (90, 1)), (90, 70)).astype(float)
    counts[-1, -1] = 0.5
    table = pd.DataFrame(counts).add_prefix("x").add_prefix("y", axis=0)
    source = read(write("in.csv", (table if turned else table.T).to_csv()))
    assert_array_equal(calls(source), counts)
    assert_array_equal(source.block(slice(11, 53), slice(17, 69))(), counts[11:53, 17:69])


@pytest.mark.parametrize(("training", "expected"), [("-1,0,1", [1, 2, 1]), ("0,1,2", [0, 1, 0]), ("2,3,4", [0, 1, 0])])
def test_one_new_sample_takes_the_training_coding(write, read, calls, training, expected):
    trained = read(write("old.csv", f"line,p,q,r\na,{training}\n"))
    source = read(write("new.csv", ",z\np,0\nq,1\nr,0\n"), like=trained.description)
    assert (calls(source).ravel().tolist(), source.ploidy) == (expected, trained.ploidy)


@pytest.mark.parametrize("code", [3, 5, 9])
def test_a_positive_missing_code_is_never_taken_for_a_count(write, read, calls, code):
    rng = np.random.default_rng(2)
    counts = rng.binomial(2, rng.uniform(0.05, 0.95, 60), (50, 60))
    counts[rng.random(counts.shape) < 0.05] = code
    path = write("in.csv", pd.DataFrame(counts).add_prefix("snp").to_csv())
    with pytest.raises(InputError, match=f"--missing call={code}"):
        read(path)
    assert_array_equal(
        calls(read(path, missing=[str(code), "0", "call=none"])).T, np.where(counts == code, NAN, counts)
    )


def test_triploid_counts_are_read(write, read):
    rng = np.random.default_rng(3)
    counts = rng.binomial(3, rng.uniform(0.05, 0.95, 60), (50, 60))
    assert read(write("in.csv", pd.DataFrame(counts).add_prefix("snp").to_csv())).ploidy == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("line,p,q\n", "needs a header"),
        ("a,0,1,1\nb,1,2,0\n", "needs a header"),
        ("a,0,1,2\nb,1,2,0\n", "needs a header"),
        ("line,p,q\na,0,1\nb,1,2\nc,1", "line 4: 2 fields"),
        ("line,p,q\na,0,1\nb,1,two\nc,1,1\n", "line 3, column q: 'two'"),
        ("line,p,q\na,0,1\na,1,2\n", "duplicate sample IDs"),
        ("line,p,q\na,-0.4,1.6\nb,0.4,-1.6\n", "not centred"),
        ("line,p,q\na,NA,NA\n", "no calls"),
        ("line,p\nJos\xe9,1\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_faults_are_named(write, read, text, message):
    with pytest.raises(InputError, match=message):
        read(write("in.csv", text))


SOUND = {
    "in.csv": 'line,p,q,r\n"a",0,1,2\nb,2,NA,1\nc,0.5,1,1\n',
    "in.tsv": "snp\tchr\tpos\talleles\ta\tb\np\t1\t5\tA/G\tAA\tAG\nq\t1\t6\tC/T\tNN\tTT\n",
    "in.ped": "f a 0 0 1 -9 A A C T\nf b 0 0 2 -9 A G 0 0\n",
    "in.raw": "FID IID PAT MAT SEX PHENOTYPE p_A q_C\nf a 0 0 1 -9 0 1\nf b 0 0 2 -9 2 NA\n",
    "in.txt": "p, A, T, 0.02, 1.80\nq, G, C, NA, 1\n",
}


@settings(seeded, max_examples=120)
@given(st.sampled_from(sorted(SOUND)), st.integers(0, 70), st.integers(0, 70), st.text('\t\n ,;"#A1-.\0', max_size=3))
def test_damage_gives_calls_or_a_message(write, read, calls, name, start, length, insert):
    write("in.map", "1 p 0 5\n1 q 0 6\n")
    path = write(name, SOUND[name][:start] + insert + SOUND[name][start + length :])
    with contextlib.suppress(InputError):
        source = read(path)
        assert calls(source).shape == (len(source.variants), len(source.samples))


@pytest.mark.parametrize(
    ("ploidy", "shift", "code", "message"),
    [(1, 0, -1, "--missing call=-1"), (1, 0, 2, "write NA"), (2, 1, 0, "1/2/3"), (2, 1, NAN, "1/2/3")],
)
def test_a_coding_that_passes_for_another_is_refused(write, read, ploidy, shift, code, message):
    rng = np.random.default_rng(4)
    counts = rng.binomial(ploidy, rng.uniform(0.05, 0.95, 200), (80, 200)) + shift
    table = pd.DataFrame(np.where(rng.random(counts.shape) < 0.05, code, counts)).add_prefix("snp")
    with pytest.raises(InputError, match=message):
        read(write("in.csv", table.to_csv()))


@pytest.mark.parametrize("shift", [0, -1])
def test_hybrids_that_are_mostly_heterozygous_are_read(write, read, calls, shift):
    rng = np.random.default_rng(5)
    counts = sum(rng.binomial(1, rng.beta(0.5, 0.5, 200), (80, 200)) for _ in ("mothers", "fathers"))
    assert_array_equal(calls(read(write("in.csv", pd.DataFrame(counts + shift).add_prefix("snp").to_csv()))).T, counts)


def test_what_describes_the_markers_is_no_sample(write, read):
    assert list(read(write("maf.csv", "marker,MAF,a,b\np,0.25,0,1\nq,0.5,2,0\n")).samples) == ["a", "b"]
    with pytest.raises(InputError, match="'Chromosome' describes the markers"):
        read(write("map.csv", "line,p,q\nChromosome,1,2\na,0,1\nb,2,0\n"))
