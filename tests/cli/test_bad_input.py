"""Each gives one message, a failing status, and leaves nothing behind."""

import json
from pathlib import Path

import pytest

from tests.commands.herd import write_bed


def table_with(**columns):
    return lambda herd: herd.phenotypes.assign(**columns).to_csv("traits.csv", index=False)


def repeat_an_id(herd):
    write_bed(herd.bed, herd.calls, ["001", *herd.ids[1:]], herd.markers)


def truncate(herd):
    herd.bed.write_bytes(herd.bed.read_bytes()[:-7])


def zarr_3(herd):
    Path("new.zarr").mkdir()
    Path("new.zarr/zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group"}))


FIT = "fit herd.bed traits.csv --trait fat"
CASES = {
    "unknown trait": (None, "fit herd.bed traits.csv --trait Yeild", ["Yeild", "milk"]),
    "no matching IDs": (table_with(id=lambda table: "cow" + table["id"]), f"{FIT} --id id", ["cow000"]),
    "duplicate IDs": (repeat_an_id, FIT, ["001"]),
    "text in a trait": (table_with(fat=lambda table: ["lots", *table["fat"][1:]]), FIT, ["fat", "lots"]),
    "constant trait": (table_with(fat=1.5), FIT, ["fat"]),
    "truncated bed": (truncate, FIT, ["herd.bed"]),
    "Zarr 3": (zarr_3, "fit new.zarr traits.csv --trait fat", ["Zarr", "3"]),
    "no such file": (None, "cv herd.bed nothing.csv --trait fat", ["nothing.csv"]),
    "files in the wrong order": (None, "fit traits.csv herd.bed --trait fat", ["herd.bed", "phenotypes last"]),
    "unknown method": (None, f"{FIT} --methods gblup,bayesz", ["bayesz", "bayesa"]),
    "two kinds of split": (None, "cv herd.bed traits.csv --trait fat --test-on sex=M --folds 3", ["--folds"]),
    "not a fit": (None, "predict . herd.bed", ["model.zarr"]),
    "another trait ranked": (None, f"{FIT} --lower-is-better milk", ["milk", "fat"]),
}


@pytest.mark.parametrize(("spoil", "line", "words"), CASES.values(), ids=CASES)
def test_bad_input(herd, elpgv, spoil, line, words):
    if spoil:
        spoil(herd)
    before = sorted(Path().iterdir())
    message = elpgv(f"{line} --out run", status=1).stderr.splitlines()[-1]
    assert message.startswith("Error: ")
    assert all(word in message for word in words), message
    assert sorted(Path().iterdir()) == before


def test_a_folder_that_cannot_be_made_is_one_message(herd, elpgv):
    assert elpgv(f"{FIT} --out herd.bed/run", status=1).stderr == "Error: herd.bed/run: Not a directory\n"
