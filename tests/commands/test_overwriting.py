"""What `overwrite` replaces, and what counts as a finished result."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import elpgv_dist as ed

COMMANDS = {ed.convert: "convert", ed.qc: "qc", ed.kinship: "kinship"}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "elpgv.log"}


def refused(message, folder, call, *arguments, **options):
    before = contents(folder)
    with pytest.raises(ed.InputError, match=message):
        call(*arguments, overwrite=True, workers=1, **options)
    assert contents(folder) == before


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "results/released/0.1.0.zip", tmp_path / "released")
    return tmp_path / "released"


@pytest.fixture(scope="module")
def stores(herd, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    for command in COMMANDS:
        command(herd.bed, folder / COMMANDS[command], workers=1)
    return folder


@pytest.fixture(params=COMMANDS, ids=COMMANDS.get)
def command(request):
    return request.param


@pytest.fixture
def store(command, stores, tmp_path):
    return shutil.copytree(stores / COMMANDS[command], tmp_path / "out.zarr")


ADDITIONS = {
    "notes.txt": lambda store: (store / "notes.txt").write_text("mine"),
    "sample_id/notes.txt": lambda store: (store / "sample_id/notes.txt").write_text("mine"),
    "call_dosage": lambda store: zarr.open_group(store).array("call_dosage", np.ones(3)),
    "the attribute origin": lambda store: zarr.open_group(store).attrs.update(origin="mine"),
}


@pytest.mark.parametrize("name", ADDITIONS)
def test_what_a_user_added_to_a_store_is_not_lost(herd, command, store, name):
    ADDITIONS[name](store)
    refused(f"did not write .'{name}'", store.parent, command, herd.bed, store)


def test_a_store_of_another_command_or_program_is_not_replaced(herd, command, stores, tmp_path):
    zarr.open_group(tmp_path / "theirs.vcz").array("call_genotype", np.ones((2, 2, 2), "i1"))
    refused("won't be replaced", tmp_path, command, herd.bed, tmp_path / "theirs.vcz")
    for other in set(COMMANDS) - {command}:
        refused("won't be replaced", stores, command, herd.bed, stores / COMMANDS[other])


def test_no_input_is_replaced(herd, stores, tmp_path):
    store = shutil.copytree(stores / "qc", tmp_path / "out.zarr")
    for dataset in (xr.open_zarr(store), ed.open_genotypes(store)):
        refused("replace the input", tmp_path, ed.qc, dataset.isel(samples=slice(50)), store)
    refused("--work-dir is inside", tmp_path, ed.qc, herd.bed, store, work_dir=store / "work")
    (store / "0").write_text(herd.ids[0])
    refused("replace the input", tmp_path, ed.qc, herd.bed, store, remove=store / "0")


@pytest.mark.parametrize("pattern", [".zattrs", ".*", "[sc]*/[0-9]*"])
def test_a_damaged_store_is_no_result_and_can_be_overwritten(herd, command, store, pattern):
    whole = contents(store)
    for path in store.glob(pattern):
        path.write_bytes(path.read_bytes()[:-3])
    (store / ".DS_Store").write_text("a file manager's")
    with pytest.raises(ed.InputError, match="--overwrite"):
        command(herd.bed, store, workers=1)
    command(herd.bed, store, overwrite=True, workers=1)
    assert contents(store) == whole


def test_what_an_earlier_release_wrote_is_ours(herd, released):
    ed.kinship(herd.bed, released / "kinship.zarr", overwrite=True, workers=1)
    assert zarr.open_group(released / "kinship.zarr")["sample_id"].shape == (len(herd.ids),)
    for path in released.rglob("summary.json"):
        os.utime(path)
    options = {"traits": ["milk"], "factors": ["sex"], "methods": ["gblup"], "overwrite": True, "workers": 1}
    ed.fit(herd.bed, herd.table, out=released / "fit", **options)
    ed.simulate(samples=20, variants=30, out=released / "herd", overwrite=True, workers=1)
    assert not list(released.glob("*/replaced-*"))


def test_simulating_replaces_no_real_data(tmp_path):
    options = {"samples": 20, "variants": 30}
    ed.simulate(**options, out=tmp_path / "own", workers=1)
    zarr.open_group(tmp_path / "own/genotypes.zarr").array("sample_weight", np.ones(20))
    refused("sample_weight", tmp_path, ed.simulate, **options, out=tmp_path / "own")
    (tmp_path / "phenotypes.csv").write_text("mine")
    refused(r"already has phenotypes\.csv", tmp_path, ed.simulate, **options, out=tmp_path)


def test_an_edited_table_stops_loading_but_not_predicting(herd, fitted, tmp_path):
    fit, folder = fitted[0], shutil.copytree(fitted[1], tmp_path / "run")
    (folder / "model.zarr/notes.txt").write_text("mine")
    assert len(ed.load(folder).predictions) == len(fit.predictions)
    with pytest.raises(ed.InputError, match=r"notes\.txt"):
        fit.save(folder, overwrite=True)
    fit.predictions.round(3).to_csv(folder / "predictions.csv", sep=";", index=False)
    with pytest.raises(ed.InputError, match=r"predictions\.csv has been edited or damaged"):
        ed.load(folder)
    pd.testing.assert_frame_equal(ed.predict(folder, herd.bed, workers=1), fit.predict(herd.bed, workers=1))
    refused("results of `fit`", tmp_path, ed.predict, fit, herd.bed, out=folder)


@pytest.mark.parametrize("name", ["fit/predictions.csv", "cv/metrics.csv", "cv/out_of_fold.csv"])
def test_a_cut_table_is_found_in_a_folder_without_checksums(released, name):
    path = released / name
    lines = path.read_bytes().splitlines(keepends=True)
    for cut in (b"".join(lines)[:-3], b"".join(lines[: len(lines) // 3])):
        path.write_bytes(cut)
        with pytest.raises(ed.InputError, match=f"damaged.*{path.name}"):
            ed.load(path.parent)
