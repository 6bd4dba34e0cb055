import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elpgv_dist.errors import InputError
from elpgv_dist.phenotypes.loading import load_phenotypes
from elpgv_dist.phenotypes.options import PhenotypeOptions
from elpgv_dist.tables.cells import numbers
from elpgv_dist.tables.reading import read_table

IDS = ["007", "7", "Zoë", "d"]
CLEAN = "id,yield_t,site\n007,1.5,a\n7,-2.25,b\nZoë,NA,a\nd,40.5,b\n"
PLINK = "f 007 1.5\nf 7 -2.25\nf Zoë -9\nf d 40.5\n"
VALUES = [1.5, -2.25, np.nan, 40.5]
QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def values_of(path, ids=IDS, **options):
    return load_phenotypes(path, ids, PhenotypeOptions(**options)).traits[0].values


def saved(folder, content, name="traits.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


SAME = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r").rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": " " + CLEAN.replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Trial of 2024\n\n" + CLEAN,
    "padded notes": "Trial,,\nExported:,2024-05-01,\n,,\n" + CLEAN,
    "comments": "# made by hand, in May, 2024\n" + CLEAN + "# end\n",
    "empty rows": CLEAN.replace("\n", "\n,,\n\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace("yield_t", "Yield T"),
    "units": CLEAN.replace("site\n", "site\n,t/ha,\n"),
    "total": CLEAN + "Total,39.75,\n",
    "minus sign": CLEAN.replace("-", "\u2212"),
    "decomposed accent": CLEAN.replace("ë", "e\u0308"),
    "R row numbers": '"id" "yield_t"\n"1" "007" 1.5\n"2" "7" -2.25\n"3" "Zoë" NA\n"4" "d" 40.5\n',
    "R row names": '"yield_t"\n"007" 1.5\n"7" -2.25\n"Zoë" NA\n"d" 40.5\n',
    "TASSEL": "<Trait>\tyield_t\t\n007\t1.5\n7\t-2.25\nZoë\t-999\nd\t40.5\n",
    "PLINK 1": "FID IID yield_t\n" + PLINK.replace(" ", "\t"),
    "PLINK 2": "#IID\tyield_t\n" + PLINK.replace("f ", "").replace(" ", "\t"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    np.testing.assert_array_equal(values_of(saved(tmp_path, SAME[form]), traits="yield_t"), VALUES)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.pheno", PLINK),
        ("a.txt", PLINK),
        ("a.pheno", "g stranger 3\n" + PLINK),
        ("a.fam", "f 007 0 0 1 1.5\nf 7 0 0 2 -2.25\nf Zoë 0 0 1 -9\nf d 0 0 0 40.5\n"),
        ("a.psam", "##note\n#FID\tIID\tSEX\tPHENO1\nf\t007\t1\t1.5\nf\t7\t2\t-2.25\nf\tZoë\t1\tNA\nf\td\t1\t40.5\n"),
        ("a.csv", "007,1.5\n7,-2.25\nZoë,\nd,40.5\n"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
    ],
)
def test_the_only_trait_is_found_with_or_without_a_header(tmp_path, name, content):
    np.testing.assert_array_equal(values_of(saved(tmp_path, content, name)), VALUES)


def test_years_are_names(tmp_path):
    path = saved(tmp_path, "line,2019,2020\n007,1,5.5\n7,2,6.5\n")
    assert values_of(path, traits="2020").tolist() == [5.5, 6.5]


def test_the_sheet_that_names_the_samples_is_read(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"note": ["text"] * 40}).to_excel(book, sheet_name="About")
        frame = pd.read_csv(io.StringIO(CLEAN), dtype={"id": str})
        frame.to_excel(book, sheet_name="Plots", index=False, startrow=2, startcol=1)
    loaded = load_phenotypes(tmp_path / "a.xlsx", IDS, PhenotypeOptions())
    np.testing.assert_array_equal(loaded.traits[0].values, VALUES)
    assert loaded.report["sheet"] == "Plots"


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"y": [0.3, 0.1, 0.2]}, index=[30000000000, 10, 20]),
        pd.DataFrame({"y": [0.3, 0.1, 0.2]}, index=pd.Index(["30000000000", "10", "20"], name="tree")),
        pd.DataFrame({"tree": [3e10, 10.0, 20.0, np.nan], "y": [0.3, 0.1, 0.2, 5]}),
        pd.DataFrame({"id": pd.Categorical([30000000000, 10, 20]), "y": [0.3, 0.1, 0.2]}, index=[10, 20, 5]),
    ],
)
def test_a_frame_may_hold_its_ids_as_numbers_or_as_the_index(frame):
    assert values_of(frame, ["10", "20", "30000000000"]).tolist() == [0.1, 0.2, 0.3]


def test_a_frame_is_never_joined_by_order():
    with pytest.raises(InputError, match="no ID matches"):
        values_of(pd.DataFrame({"y": [0.3, 0.1, 0.2]}), ["0", "1", "2"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,yield_t\n", "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN[:-5], "has 2 comma-separated cells"),
        (CLEAN.replace("1.5,a", '1.5,"a'), "quote"),
        (CLEAN.replace("site", "yield_t"), "several columns"),
        (CLEAN.replace("40.5", "dead"), "'dead' in data row 4.*--missing"),
        (CLEAN.replace("40.5", "inf"), "not finite"),
        (CLEAN.replace("40.5", "-9"), "--missing=-9"),
        (CLEAN.replace("40.5", "-999.0"), "--missing=-999"),
        ('id,yield_t\n007,"1,234"\n7,950\n', "decimals or thousands"),
        ("id;yield_t;oil\n007;1.234;2,5\n7;950;3,5\n", "could mark thousands"),
        ("id,yield_t\n007,1,5\n7,2,25\n", "one cell more than the header"),
        ("id,yield_t\n007,1\n7,1\nstranger,2\n", "constant"),
        ("id,yeild_t\n007,1\n", "no column 'yield_t' .--trait.; did you mean 'yeild_t'"),
        ("id,yield_t\nx,1.5\ny,2.5\n", "no ID matches.*'x', 'y'.*'007'"),
        (CLEAN.replace("d,40", "D,40"), "letter case.*'D' and 'd'"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        values_of(saved(tmp_path, content), traits="yield_t")


def test_missing_codes_are_declared_or_disowned(tmp_path):
    table = read_table(saved(tmp_path, "a,b\n-9.0,-999\n2,-9\n"))
    np.testing.assert_array_equal(numbers(table, "a", ["-9"]), [np.nan, 2])
    assert numbers(table, "a", ["none"]).tolist() == [-9, 2]
    with pytest.raises(InputError, match="--missing=-999"):
        numbers(table, "b", ["-9"])


def test_999_is_a_code_only_far_from_the_other_values():
    table = read_table(pd.DataFrame({"score": [*range(12), 999], "yield": [*range(800, 812), 999]}))
    assert numbers(table, "yield")[-1] == 999
    with pytest.raises(InputError, match="--missing=999"):
        numbers(table, "score")


@QUICK
@given(
    rows=st.lists(
        st.tuples(st.text("01aB,;é'\" -", max_size=5), st.floats(-1e12, 1e12) | st.just(np.nan)), min_size=1, max_size=9
    ),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, rows, separator, line_end):
    frame = pd.DataFrame({"id": [f"s{text}s" for text, _ in rows], "y": [value for _, value in rows]})
    text = frame.to_csv(sep=separator, index=False, lineterminator=line_end)
    for source in (saved(tmp_path_factory.getbasetemp(), text), frame):
        table = read_table(source)
        assert table["id"].tolist() == frame["id"].tolist()
        np.testing.assert_array_equal(numbers(table, "y", ["none"]), frame["y"])


def test_damage_gives_a_message_or_a_table_and_never_a_crash(tmp_path):
    generator = np.random.default_rng(1)
    refused = 0
    for text in list(SAME.values()) * 20:
        content = bytearray(text.encode())
        for place in generator.integers(len(content), size=3):
            content[place] = generator.choice(list(b'\0\n\t ,;"#9'))
        try:
            values_of(saved(tmp_path, bytes(content[: generator.integers(2 * len(content))])))
        except InputError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv.gz"])
def test_a_truncated_archive_is_refused(tmp_path, name):
    pd.DataFrame({"id": IDS, "y": VALUES}).to_excel(tmp_path / "whole.xlsx")
    content = (tmp_path / "whole.xlsx").read_bytes() if name == "a.xlsx" else gzip.compress(CLEAN.encode(), mtime=0)
    with pytest.raises(InputError, match="can't be read"):
        read_table(saved(tmp_path, content[:-20], name))


@pytest.mark.parametrize("code", ["-99.9", "-9999.99", "999.9"])
def test_a_missing_code_with_decimals_is_never_a_value(code):
    table = read_table(
        pd.DataFrame({"score": [*range(12), float(code)], "change": [*range(-20000, 4000, 2000), -99.9]})
    )
    assert numbers(table, "change")[-1] == -99.9
    with pytest.raises(InputError, match=f"--missing={code} "):
        numbers(table, "score")
    assert np.isnan(numbers(table, "score", [code])[-1])


@pytest.mark.parametrize(
    "values",
    [
        [*range(150, 170), -1],
        [*np.linspace(0, 9.5, 12), -1, -1],
        [1, 2, 3, 4, 5, -1, -1],
        [1, 2, 2, 1, -1, -1],
        [*range(0, 90, 5), -1, -1, -1],
    ],
)
def test_minus_one_apart_from_a_positive_trait_is_a_code(values):
    table = read_table(pd.DataFrame({"y": values}))
    with pytest.raises(InputError, match="--missing=-1 "):
        numbers(table, "y")
    assert np.isnan(numbers(table, "y", ["-1"])[-1])
    assert numbers(table, "y", ["none"])[-1] == -1


@pytest.mark.parametrize(
    "values", [[-1, 1], [-1, 0, 1], [*range(-1, 9)], [-1, -0.4, 0.2, 1.5, 2.5, 3.1, 7], [-2, -1, 5, 6], [-1, 0, 0.5, 1]]
)
def test_minus_one_on_the_scale_of_the_others_is_a_value(values):
    assert numbers(read_table(pd.DataFrame({"y": values * 5})), "y").tolist() == values * 5
