"""Whatever happens to one file of a store, we read what was written or stop."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_array_equal, assert_equal

import elpgv_dist as ed
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.engine.kinship_store import MATRIX, open_kinship
from elpgv_dist.engine.packing import pack
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.genotypes.opening import open_source
from elpgv_dist.genotypes.store import write_store
from elpgv_dist.results.model import read_model, write_model

DOSAGES = np.random.default_rng(0).uniform(0, 2, (40, 30)).astype(np.float32)


def cut(file):
    file.write_bytes(file.read_bytes()[:-3])


def zeroed(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 8] = bytes(8)
    file.write_bytes(data)


def lost(file):
    file.unlink()


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def genotypes(store):
    source = open_source(store, Path(), ThreadRunner(1))
    return source.block(slice(None), slice(None))(), source.samples, source.variants.to_numpy(), source.description


def model(folder):
    found = read_model(folder)
    traits = {
        name: (trait.blend.to_json(), trait.records.to_numpy(), [each.arrays() for each in trait.models.values()])
        for name, trait in found.traits.items()
    }
    return found.variants.to_numpy(), traits


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(Path(__file__).parents[1] / "results/released/0.2.0.zip", folder)
    return folder


@pytest.fixture(scope="module")
def packed(released):
    return pack(
        open_source(released / "herd/genotypes.zarr", released, ThreadRunner(1)), released / "p", ThreadRunner(1)
    )


@pytest.fixture
def store(tmp_path):
    write_store(array_source(DOSAGES), tmp_path / "g.zarr", ThreadRunner(1))
    return tmp_path / "g.zarr"


@pytest.fixture
def fit(released, tmp_path):
    write_model(read_model(released / "fit"), tmp_path / "fit")
    return tmp_path / "fit"


@pytest.fixture
def kinship(released, tmp_path):
    return ed.kinship(released / "herd/genotypes.zarr", tmp_path / "K.zarr", workers=1)


def stops(read, files, damage):
    """The names of the files whose damage stops `read`. Damage to any other must change nothing."""
    expected, stopped = read(), set()
    for file in list(files):
        sound = file.read_bytes()
        damage(file)
        try:
            assert_equal(read(), expected, err_msg=str(file))
        except ed.InputError:
            stopped.add(f"{file.parent.name}/{file.name}")
        file.write_bytes(sound)
    return stopped


def files_in(*folders):
    return [file for folder in folders for file in folder.rglob("*") if file.is_file()]


@pytest.mark.parametrize("damage", [cut, zeroed, lost])
def test_damage_to_a_genotype_store(store, damage):
    stopped = stops(lambda: genotypes(store), files_in(store), damage)
    assert stopped >= {"call_dosage/0.0", "call_dosage/.zarray", "sample_id/0", "variant_id/0", "g.zarr/.zattrs"}


@pytest.mark.parametrize("damage", [cut, zeroed, lost])
def test_damage_to_a_model(fit, damage):
    files = files_in(fit / "model.zarr/traits/0/models/0", fit / "training.zarr/traits/0/records/training_sample")
    stopped = stops(lambda: model(fit), [*files, *fit.glob("*/.zattrs"), *fit.glob("*/.elpgv*")], damage)
    assert stopped >= {"effects/0", "effects/.zarray", "training_sample/0", "model.zarr/.zattrs"}


@pytest.mark.parametrize("damage", [cut, zeroed, lost])
def test_damage_to_a_kinship(kinship, packed, damage):
    stopped = stops(lambda: open_kinship(kinship, packed).load(np.arange(80)), files_in(kinship), damage)
    assert stopped >= {f"{MATRIX}/0.0", f"{MATRIX}/.zarray", "variant_used/0", "K.zarr/.zattrs"}


def test_a_damaged_kinship_is_no_finished_result(released, kinship, packed):
    expected = open_kinship(kinship, packed).load(np.arange(80))
    zeroed(kinship / MATRIX / "0.0")
    with pytest.raises(ed.InputError, match="--overwrite"):
        ed.kinship(released / "herd/genotypes.zarr", kinship, workers=1)
    ed.kinship(released / "herd/genotypes.zarr", kinship, workers=1, overwrite=True)
    assert_array_equal(open_kinship(kinship, packed).load(np.arange(80)), expected)


def test_metadata_that_is_altered_but_well_formed(fit, store):
    attributes = fit / "model.zarr/.zattrs"
    traits = json.loads(attributes.read_text())["traits"]
    traits[0]["blend"]["intercept"] += 1
    edit(attributes, traits=traits)
    with pytest.raises(ed.InputError, match="attribute traits does not match its checksum"):
        model(fit)
    edit(store / "call_dosage/.zarray", order="F")
    with pytest.raises(ed.InputError, match="layout of call_dosage does not match"):
        genotypes(store)


@pytest.mark.parametrize("damage", [cut, lost])
def test_version_1_gets_the_checks_that_it_allows(released, packed, damage):
    herd, fit, kinship = released / "herd/genotypes.zarr", released / "fit", released / "kinship.zarr"
    assert stops(lambda: genotypes(herd), files_in(herd / "call_genotype"), damage) >= {"call_genotype/0.0.0"}
    assert stops(lambda: model(fit), files_in(fit / "model.zarr/traits/0/models/0"), damage) >= {"effects/0"}
    for harm in (damage, zeroed):
        assert stops(lambda: open_kinship(kinship, packed).load(np.arange(80)), [kinship / MATRIX / "0.0"], harm)


def test_a_version_1_model_needs_finite_effects(released, tmp_path):
    shutil.copytree(released / "fit", tmp_path / "fit")
    zarr.open_array(tmp_path / "fit/model.zarr/traits/0/models/0/effects")[3] = np.inf
    with pytest.raises(ed.InputError, match="finite mean or effect"):
        model(tmp_path / "fit")


def test_lost_dosages_do_not_give_way_to_calls(store):
    shutil.rmtree(store / "call_dosage")
    with pytest.raises(ed.InputError, match="call_dosage is missing"):
        genotypes(store)


def test_plain_xarray_verifies_chunks_too(store):
    assert_array_equal(xr.open_zarr(store)["call_dosage"], DOSAGES)
    zeroed(store / "call_dosage/0.0")
    with pytest.raises(RuntimeError, match="checksum"):
        xr.open_zarr(store)["call_dosage"].load()


def test_a_store_that_the_user_edits_or_copies_is_not_damaged(store, tmp_path):
    import sgkit

    sgkit.save_dataset(sgkit.load_dataset(store).isel(samples=slice(5)), tmp_path / "part.zarr")
    assert_array_equal(genotypes(tmp_path / "part.zarr")[0], DOSAGES[:, :5])
    group = zarr.open_group(store)
    group.attrs["note"] = "renamed"
    group["call_dosage"][0, 0] = 0.5
    group.array("sample_id", [f"cow{number}" for number in range(30)], dtype=str, overwrite=True)
    values, samples, *_ = genotypes(store)
    assert (values[0, 0], samples[1]) == (0.5, "cow1")


def test_a_newer_genotype_store_is_refused(store):
    edit(store / ".zattrs", elpgv_store_version=3)
    with pytest.raises(ed.InputError, match="newer than this elpgv_dist"):
        genotypes(store)


@pytest.mark.parametrize(
    ("array", "claim", "cause"),
    [
        ("herd/genotypes.zarr/call_genotype", {"chunks": [10**6, 10**6, 2]}, "limits are"),
        ("herd/genotypes.zarr/call_genotype", {"chunks": [10**4, 10**5, 2]}, "not of the size"),
        ("herd/genotypes.zarr/call_genotype", {"chunks": [0, 80, 2]}, "impossible shape"),
        ("herd/genotypes.zarr/call_genotype", {"shape": [59, 80, 2]}, "59 markers"),
        ("herd/genotypes.zarr/sample_id", {"shape": [10**13]}, "limits are"),
        ("herd/genotypes.zarr/sample_id", {"shape": [10**9]}, "lacks some of its chunks"),
        ("herd/genotypes.zarr/sample_id", {"shape": [10**8], "chunks": [10**8]}, "not of the size"),
        ("fit/model.zarr/variants/mean", {"shape": [10**12], "chunks": [10**12]}, "limits are"),
        ("kinship.zarr/variant_used", {"shape": [10**9], "chunks": [10**9]}, "not of the size"),
        (f"kinship.zarr/{MATRIX}", {"chunks": [10**6, 10**6]}, "limits are"),
    ],
)
def test_an_absurd_size_is_refused(released, packed, array, claim, cause):
    read = {
        "herd": lambda: ed.open_genotypes(released / "herd/genotypes.zarr"),
        "fit": lambda: model(released / "fit"),
        "kinship.zarr": lambda: open_kinship(released / "kinship.zarr", packed).load(np.arange(80)),
    }[array.split("/")[0]]
    layout = released / array / ".zarray"
    sound = layout.read_bytes()
    edit(layout, **claim)
    try:
        with pytest.raises(ed.InputError, match=cause):
            read()
    finally:
        layout.write_bytes(sound)
