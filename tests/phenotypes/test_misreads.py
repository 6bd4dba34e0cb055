import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import elpgv_dist as ed
from elpgv_dist import limits
from elpgv_dist.errors import InputError
from elpgv_dist.phenotypes.lists import select_markers, select_samples
from elpgv_dist.phenotypes.loading import load_phenotypes
from elpgv_dist.phenotypes.options import PhenotypeOptions
from elpgv_dist.tables.cells import numbers
from elpgv_dist.tables.reading import read_table

RANDOM = np.random.default_rng(0)
IDS = [f"K{number}" for number in range(101, 161)]
TABLE = pd.DataFrame({"id": IDS, "y": RANDOM.normal(50, 6, 60).round(2), "sex": [0, 1] * 30})
PCS = pd.DataFrame({"id": IDS, "PC1": RANDOM.normal(size=60), "PC2": RANDOM.normal(size=60), "site": list("pqr") * 20})


def load(table=TABLE, ids=IDS, keep=None, remove=None, **options):
    return load_phenotypes(table, ids, PhenotypeOptions(**{"traits": "y"} | options), keep=keep, remove=remove)


def saved(folder, content, name="file.txt"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def column(values):
    return read_table(pd.DataFrame({"y": values}))


@pytest.mark.parametrize(
    "cells",
    ["6,460.5|950|1,200", "6.460,5|950|1.200", "6 460,5|950|1 200", "6\u202f460.5|950|1200", "6'460.5|950|1'200"],
)
def test_thousands_are_read_where_a_cell_shows_them(cells):
    np.testing.assert_array_equal(numbers(column([*cells.split("|"), "NA"]), "y"), [6460.5, 950, 1200, np.nan])
    assert numbers(column(["1,234,567", "1,200"]), "y").tolist() == [1234567, 1200]


@pytest.mark.parametrize(
    "text",
    [
        "a;y\nK101;1.234\nK102;950\n",
        "a;y\nK101;1,234\nK102;950\n",
        "a;y\nK101;1,234.5\nK102;2.345,5\n",
        "a,y\nK101,6,460.5\nK102,7,944.0\n",
    ],
)
def test_doubtful_thousands_stop(tmp_path, text):
    with pytest.raises(InputError, match="thousands"):
        load(saved(tmp_path, text))


def test_utf_16_without_a_mark_is_named(tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        select_samples(IDS, None, saved(tmp_path, "K101\n".encode("utf-16-le")))


@pytest.mark.parametrize(
    "others", [TABLE["y"], TABLE["y"] / 100, -TABLE["y"], RANDOM.integers(150, 190, 99), [2019, 2020, 2021] * 9]
)
@pytest.mark.parametrize("zeros", [1, 40])
def test_zero_far_from_all_other_values_stops(others, zeros):
    with pytest.raises(InputError, match="--missing 'y=0'"):
        numbers(column([*others, *[0] * zeros]), "y")


@pytest.mark.parametrize(
    "others",
    [
        [1] * 20,
        [1, 2] * 20,
        [100, 150, 200] * 9,
        RANDOM.poisson(12, 200),
        RANDOM.normal(size=99),
        RANDOM.gamma(3, 10, 99),
        RANDOM.lognormal(3, 0.5, 99),
        [0.5, 1] * 9,
    ],
)
def test_true_zeros_are_values(others):
    values = [*others, *[0] * 40]
    assert numbers(column(values), "y").tolist() == values


def test_a_code_for_one_column_leaves_the_others_alone():
    table = TABLE.assign(y=[0, *TABLE["y"][1:]], plants=[*range(100, 159), 0])
    loaded = load(table, covariates="sex", record_weight="plants", missing="Y=0")
    np.testing.assert_array_equal(loaded.traits[0].values, [np.nan, *TABLE["y"][1:-1]])
    assert loaded.design.covariates.ravel().tolist() == TABLE["sex"][:-1].tolist()
    assert load(table, missing="y=none").traits[0].values[0] == 0
    with pytest.raises(InputError, match="'y=0'"):
        load(table, traits="sex", covariates="y")
    with pytest.raises(InputError, match=r"no column 'z' .--missing"):
        load(missing="z=0")


@pytest.mark.parametrize(("counter", "label"), [("Plot", "Line"), ("id", "genotype"), ("no", "cultivar")])
def test_a_running_number_is_not_matched_beside_a_column_of_names(counter, label):
    numbered = [str(number) for number in range(1, 61)]
    table = pd.DataFrame({counter: numbered, label: IDS, "y": TABLE["y"]})
    with pytest.raises(InputError, match=f"may only number the rows.*'{label}'"):
        load(table, numbered)
    for loaded in (load(table, numbered, id=counter), load(table.drop(columns=label), numbered)):
        assert loaded.traits[0].values.tolist() == TABLE["y"].tolist()


@pytest.mark.parametrize(
    ("options", "covariates", "factors"),
    [
        ({"factors": "sex"}, ("PC1", "PC2"), ["sex", "site"]),
        ({"random": "site"}, ("PC1", "PC2", "sex"), []),
        ({"group": "site", "where": "sex=1"}, ("PC1", "PC2"), []),
        ({"covariates": "PC2", "factors": "sex"}, ("PC2",), ["sex"]),
    ],
)
def test_only_a_covariate_of_the_file_leaves_out_its_other_columns(caplog, options, covariates, factors):
    caplog.set_level("INFO")
    design = load(covariate_file=PCS.assign(sex=TABLE["sex"]), **options).design
    assert (design.covariate_names, [term.name for term in design.factors]) == (covariates, factors)
    assert f"covariates {covariates[0]!r}" in caplog.text
    assert ("not used: 'PC1', 'site'" in caplog.text) == ("covariates" in options)


def test_sheets_are_told_apart_by_their_columns_or_not_at_all(tmp_path):
    def book(other):
        with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
            other.to_excel(writer, sheet_name="Other", index=False)
            TABLE[["id", "y"]].to_excel(writer, sheet_name="Plots", index=False)
        return tmp_path / "a.xlsx"

    assert load(book(TABLE[["id"]]), traits=None).report["sheet"] == "Plots"
    assert load(book(PCS)).traits[0].values.tolist() == TABLE["y"].tolist()
    with pytest.raises(InputError, match="'Other', 'Plots' all fit"):
        load(book(TABLE[:15]))


KNOWN = ["K101", "K102", "007", "12", "fam_9x", "1-11"]
NEAR = ["k101", "K-101", "'K101'", "K 101", "7", "12.0", "X12", "f_K101", "9x"]


@pytest.mark.parametrize("entry", NEAR)
def test_a_near_miss_in_a_list_stops(tmp_path, entry):
    for listed in (["K102", entry], saved(tmp_path, f"K102\n{entry}\n")):
        for lists in ((listed, None), (None, listed)):
            with pytest.raises(InputError, match="resembles"):
                select_samples(KNOWN, *lists)


@pytest.mark.parametrize("text", ["K102\nK101 withdrew\n", "K101,K102,007\n", "f K102\nf k101\n", "k101 withdrew\n"])
def test_a_line_that_hides_a_sample_stops(tmp_path, text):
    with pytest.raises(InputError, match=r"Each line must|resembles"):
        select_samples(KNOWN, None, saved(tmp_path, text))


@pytest.mark.parametrize("listed", [pd.DataFrame({"id": ["K101"]}), [("f", "K101")], np.ones(6, bool)])
def test_a_list_from_python_is_flat(listed):
    with pytest.raises(InputError, match="flat list"):
        select_samples(KNOWN, None, listed)


def test_removals_may_match_nobody(tmp_path, caplog):
    assert len(select_samples(KNOWN, None, saved(tmp_path, "# K101\n11-1\nK999\nother 9y\n"))) == 6
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == [
        f"--remove {tmp_path / 'file.txt'} names no sample of the genotypes."
    ]
    assert len(select_markers(["1:2345", "rs1"], None, ["12:345"])) == 2
    with pytest.raises(InputError, match=r"'RS1'.*resembles 'rs1'"):
        select_markers(["1:2345", "rs1"], None, ["RS1"])


def test_an_ungenotyped_sample_is_removed_by_its_exact_id():
    table = pd.concat([TABLE, pd.DataFrame({"id": "Check", "y": [41.0, 42.0], "sex": [0, 1]})])
    assert load(table, factors="sex").report["records"] == 62
    assert load(table, factors="sex", remove=["Check"]).traits[0].values.tolist() == TABLE["y"].tolist()
    with pytest.raises(InputError, match=r"'check'.*resembles 'Check'"):
        load(table, factors="sex", remove=["check"], id="id")


@pytest.mark.parametrize("entry", ["k101", "K0101", "f_K101"])
def test_naming_the_id_column_excuses_no_other_file(entry):
    with pytest.raises(InputError, match=r"--covariate-file.*resembles 'K101'"):
        load(covariate_file=PCS.replace("K101", entry), id="id")
    with pytest.raises(InputError, match=r"--relatives.*resembles 'K101'"):
        load(relatives=pd.DataFrame({"ID1": ["K103", entry], "ID2": ["K104", "K102"]}), id="id")


def test_records_that_change_no_prediction_are_not_counted(tmp_path):
    calls = pd.DataFrame(RANDOM.integers(3, size=(60, 40)), pd.Index(IDS, name="sample")).add_prefix("m")
    calls.to_csv(tmp_path / "calls.csv")
    table = TABLE.assign(y=TABLE["y"] + 3 * calls.to_numpy()[:, :5].sum(axis=1), site=list("pq") * 30, dose=0)
    table.loc[0, "site"], table.loc[1, "dose"], table.loc[2, "site"] = "alone", 1, "shared"
    checks = pd.DataFrame({"id": ["once", "twice", "twice"], "site": ["shared", "p", "own"], "y": 60.0, "dose": 0})
    table = pd.concat([table, checks], ignore_index=True)
    idle = table.index.isin([0, 1, 2, 60, 61, 62])
    options = {"traits": "y", "factors": "site", "covariates": "dose", "methods": ["gblup"], "workers": 1}
    first, second = (ed.fit(tmp_path / "calls.csv", table.assign(y=table["y"] + idle * k), **options) for k in (0, 9))
    pd.testing.assert_frame_equal(first.predictions, second.predictions)
    assert first.predictions["n_records"].tolist() == [0] * 3 + [1] * 57
    report = first.summary["phenotypes"]
    assert (report["records"], report["dropped"]["uninformative"], report["traits"]["y"]["records"]) == (57, 6, 57)
    assert first.summary["traits"]["y"]["training_samples"] == 57
    with pytest.raises(InputError, match="alone in its level"):
        ed.fit(tmp_path / "calls.csv", TABLE.assign(site=IDS, dose=0), **options)


def test_text_past_a_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 2**20)
    with pytest.raises(InputError, match="longer than the limit of 1,048,576 bytes"):
        select_samples(IDS, saved(tmp_path, gzip.compress(b"K" * 2**24), "a.gz"))
    with pytest.raises(InputError, match="expands to over 500 times"):
        load(saved(tmp_path, gzip.compress(b"K101,1\n" * 2**21), "a.gz"))
    with pytest.raises(InputError, match="200,000 columns"):
        load(saved(tmp_path, "1," * 200_001))
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", b" " * 2**24)
    with pytest.raises(InputError, match="expands"):
        load(tmp_path / "a.xlsx")
    monkeypatch.setattr(limits, "LINE_BYTES", 100)
    assert load(saved(tmp_path, gzip.compress(TABLE.to_csv().encode()), "a.gz")).report["records"] == 60


def test_a_stray_cell_far_out_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD4000"] = "id", "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="row 4,000 and column 16,384"):
        load(tmp_path / "a.xlsx")


def test_a_message_quotes_little():
    for table in (TABLE.assign(y=["x" * 9999, *TABLE["y"][1:]]), TABLE.assign(id="x" * 9999)):
        with pytest.raises(InputError) as error:
            load(table)
        assert len(str(error.value)) < 500


@pytest.mark.parametrize(
    ("header", "first", "later"),
    [("id,y,,", "{},1.5,,", "{},2.5,replanted,JB"), ("y", "{},", "{},2.5"), ("", "{},1.5,,,", "{},2.5,1,2,3")],
    ids=["notes", "row names", "no header"],
)
@pytest.mark.parametrize("sparse", [20, 36])
def test_first_rows_that_fill_few_cells_are_no_titles(tmp_path, header, first, later, sparse):
    ids = [f"L{number}" for number in range(60)]
    rows = [(first if number < sparse else later).format(name) for number, name in enumerate(ids)]
    (path := tmp_path / "in.csv").write_text("\n".join([header, *rows]).lstrip() + "\n")
    assert read_table(path, ids).iloc[:, 0].tolist() == ids
