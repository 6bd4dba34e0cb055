import csv

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from elpgv_dist.results.tables import read_written_table, write_table


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_formulas_are_guarded_and_ordinary_ids_are_unchanged(tmp_path):
    ordinary, formulas = (
        ["007", "33-16", "-5", "1e5", "NA", "Björk", "a=b"],
        ["=1+1", "+A1", "-A1", "@x", " =1", "\t=1"],
    )
    write_table(pd.DataFrame({"=id": ordinary + formulas, "value": -1.5}), tmp_path / "table.csv")
    header, *rows = cells(tmp_path / "table.csv")
    assert header == ["'=id", "value"]
    assert rows == [[text, "-1.5"] for text in (*ordinary, *(f"'{formula}" for formula in formulas))]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.text("='+-@ \t\n\",;1aé", max_size=5), st.floats(allow_infinity=False)), min_size=1))
def test_any_text_and_any_number_come_back(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    table = pd.DataFrame(rows, columns=["sample", "value"])
    write_table(table, path)
    read = read_written_table(path, ["sample"])
    assert list(read["sample"]) == list(table["sample"])
    np.testing.assert_array_equal(read["value"], table["value"])
