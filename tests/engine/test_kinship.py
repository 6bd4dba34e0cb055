import contextlib
import os
import pickle
import signal
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import zarr

from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.engine import kinship, kinship_store
from elpgv_dist.engine.kinship import cross_product, lower_tiles, tile_edge, tile_memory
from elpgv_dist.engine.kinship_store import MATRIX, open_kinship, tile_tasks, write_kinship
from elpgv_dist.engine.packing import pack
from elpgv_dist.errors import InputError, RunError
from elpgv_dist.genotypes.arrays import array_source

SAMPLES, MARKERS = 130, 2500
IDS, EVERY = np.array([f"s{i}" for i in range(SAMPLES)], object), np.arange(MARKERS)
DIES_AFTER_FOUR_TILES = """
import os, pickle, signal, sys
from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.engine import kinship, kinship_store

class Doomed:
    def __init__(self, runner):
        self.runner = runner
    def __getattr__(self, name):
        return getattr(self.runner, name)
    def run(self, label, tasks, costs=None):
        yield from self.runner.run(label, tasks[:4])
        if label == "Kinship":
            os.kill(os.getpid(), signal.SIGKILL)

if __name__ == "__main__":
    kinship.SHORT_EDGE = 40
    with open_runner(cluster="local", workers=1) as runner:
        kinship_store.write_kinship(*pickle.load(sys.stdin.buffer), Doomed(runner))
"""


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(kinship, "SHORT_EDGE", 40)


@pytest.fixture(scope="module")
def calls():
    rng = np.random.default_rng(0)
    values = rng.binomial(2, rng.uniform(0, 1, (MARKERS, 1)), (MARKERS, SAMPLES)).astype(np.int8)
    values[rng.random(values.shape) < 0.05] = -1
    return values


@pytest.fixture
def packed(calls, tmp_path):
    return pack(array_source(calls), tmp_path / "packed", ThreadRunner(1))


@pytest.fixture
def stored(packed, tmp_path):
    write_kinship(packed, IDS, EVERY, tmp_path / "K.zarr", ThreadRunner(1))
    return tmp_path / "K.zarr"


def plain(calls):
    """Z Z' and VanRaden's divisor, in double precision."""
    values = np.where(calls < 0, np.nan, calls)
    means = np.nanmean(values, axis=1)
    centred = np.nan_to_num(values - means[:, None])
    return centred.T @ centred, (means * (1 - means / 2)).sum()


def matrix(store):
    return zarr.open_array(str(store / MATRIX), mode="r")[:]


@pytest.mark.parametrize("dosages", [False, True])
@pytest.mark.parametrize("edge", [50, 4096])
def test_cross_products_equal_numpy(calls, tmp_path, monkeypatch, dosages, edge):
    monkeypatch.setattr(kinship, "LONGEST_EDGE", edge)
    values = np.where(calls < 0, np.nan, calls).astype(np.float32) if dosages else calls
    packed, expected = pack(array_source(values), tmp_path / "packed", ThreadRunner(1)), plain(calls)[0]
    rows, columns = np.arange(3, SAMPLES), np.arange(0, SAMPLES, 7)
    close = partial(np.testing.assert_allclose, atol=2e-3)
    close(cross_product(packed, rows), expected[np.ix_(rows, rows)])
    close(cross_product(packed, rows, columns), expected[np.ix_(rows, columns)])
    close(cross_product(packed, columns, markers=EVERY[5::3]), plain(calls[5::3])[0][np.ix_(columns, columns)])


def test_sgkit_opens_the_store_and_computes_the_same(calls, stored):
    import sgkit
    import xarray

    dosage = xarray.DataArray(np.where(calls < 0, np.nan, calls), dims=("variants", "samples"))
    means = dosage.mean("samples")
    ds = xarray.Dataset({"call_dosage": dosage.fillna(means), "frequency": means / 2})
    theirs = sgkit.genomic_relationship(ds, ancestral_frequency="frequency", ploidy=2)[MATRIX]
    ours = sgkit.load_dataset(stored)
    assert ours[MATRIX].dims == theirs.dims
    np.testing.assert_allclose(ours[MATRIX].values, theirs.values, atol=2e-6)
    assert ours.sample_id.values.tolist() == IDS.tolist()
    assert stored.stat().st_mode & 0o077 == 0
    assert sorted(path.name for path in stored.parent.iterdir()) == ["K.zarr", "packed"]


@pytest.mark.parametrize(("made", "wanted"), [(EVERY, EVERY), (EVERY, EVERY[40:]), (EVERY[::2], EVERY[::3])])
def test_a_store_is_corrected_to_the_markers_of_a_fit(calls, packed, tmp_path, made, wanted):
    write_kinship(packed, IDS, made, tmp_path / "K.zarr", ThreadRunner(1))
    opened = pickle.loads(pickle.dumps(open_kinship(tmp_path / "K.zarr", packed, wanted)))
    (product, scale), rows, columns = plain(calls[wanted]), np.arange(0, SAMPLES, 2), np.arange(50, 120)
    assert opened.scale == pytest.approx(scale)
    np.testing.assert_allclose(opened.load(rows), product[np.ix_(rows, rows)] / scale, atol=3e-6)
    np.testing.assert_allclose(opened.load(rows, columns), product[np.ix_(rows, columns)] / scale, atol=3e-6)


def test_other_genotypes_are_refused(calls, stored, tmp_path):
    one_call, exchanged = calls.copy(), calls.copy()
    one_call[7, 100] = (calls[7, 100] + 1) % 3
    pair = [np.flatnonzero(calls[1, 64:] == code)[0] + 64 for code in (0, 1)]
    exchanged[1, pair] = calls[1, pair[::-1]]
    others = [calls[1:], calls[:, 1:], calls[:, ::-1], one_call, exchanged]
    for number, values in enumerate(others):
        with pytest.raises(InputError, match="was made from"):
            open_kinship(stored, pack(array_source(values), tmp_path / str(number), ThreadRunner(1)))


def test_the_same_calls_in_another_layout_are_accepted(calls, stored, tmp_path):
    as_dosages = array_source(np.where(calls < 0, np.nan, calls).astype(np.float32))
    opened = open_kinship(stored, pack(as_dosages, tmp_path / "dosages", ThreadRunner(1)))
    np.testing.assert_array_equal(opened.load(np.arange(SAMPLES)), matrix(stored))


def test_absent_foreign_damaged_and_newer_stores_are_refused(packed, stored, tmp_path):
    with pytest.raises(InputError, match="no kinship at"):
        open_kinship(tmp_path / "absent.zarr", packed)
    with pytest.raises(InputError, match="not written by `elpgv kinship`"):
        open_kinship(packed.folder, packed)
    (stored / MATRIX / "0.1").write_bytes(b"cut")
    with pytest.raises(InputError, match="damaged"):
        open_kinship(stored, packed)
    zarr.open_group(str(stored)).attrs["elpgv_kinship"] = {"format_version": 3}
    with pytest.raises(InputError, match="format version 3"):
        open_kinship(stored, packed)


def test_a_disk_that_is_too_small_is_refused_first(packed, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match="is free"):
        write_kinship(packed, IDS, EVERY, tmp_path / "K.zarr", ThreadRunner(1))
    assert not (tmp_path / "K.zarr").exists()


def test_the_tasks_of_a_biobank_are_few_and_small(tmp_path):
    n = 500_000
    packed = SimpleNamespace(means=np.ones(n), ploidy=2)
    tiles = lower_tiles(n, tile_edge(n))
    assert len(tile_tasks(packed, np.arange(n), tmp_path, tiles)) == 7626
    areas = [(band.stop - band.start) * (other.stop - other.start) * (2 - (band == other)) for band, other in tiles]
    assert sum(areas) == n * n
    assert tile_memory(n) < 300e6


def test_a_killed_worker_changes_nothing(packed, stored, tmp_path, monkeypatch):
    token = tmp_path / "alive"
    token.touch()

    def die_once(task):
        with contextlib.suppress(FileNotFoundError):
            token.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        task()

    def sabotaged(*arguments):
        tasks = tile_tasks(*arguments)
        return [*tasks[:5], partial(die_once, tasks[5]), *tasks[6:]]

    monkeypatch.setattr(kinship_store, "tile_tasks", sabotaged)
    with open_runner(cluster="local", workers=2) as runner:
        write_kinship(packed, IDS, EVERY, tmp_path / "spread.zarr", runner)
    assert not token.exists()
    np.testing.assert_array_equal(matrix(tmp_path / "spread.zarr"), matrix(stored))


def test_a_killed_driver_resumes_without_redoing_tiles(packed, stored, tmp_path):
    out, script = tmp_path / "resumed.zarr", tmp_path / "driver.py"
    script.write_text(DIES_AFTER_FOUR_TILES)
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE, start_new_session=True) as driver:
        driver.communicate(pickle.dumps((packed, IDS, EVERY, out)), timeout=200)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(driver.pid, signal.SIGKILL)
    assert driver.returncode == -signal.SIGKILL
    assert not out.exists()
    finished = {file.name: file.stat().st_mtime_ns for file in tmp_path.glob(f".resumed.zarr.tiles/*/{MATRIX}/[0-9]*")}
    assert len(finished) == 8
    write_kinship(packed, IDS, EVERY, out, ThreadRunner(1))
    np.testing.assert_array_equal(matrix(out), matrix(stored))
    assert {name: (out / MATRIX / name).stat().st_mtime_ns for name in finished} == finished


def test_a_damaged_tile_is_redone_on_resuming(packed, stored, tmp_path, monkeypatch):
    out = tmp_path / "resumed.zarr"
    with monkeypatch.context() as patch:
        patch.setattr(kinship_store, "tile_tasks", lambda *arguments: [*tile_tasks(*arguments)[:-1], int])
        with pytest.raises(RunError):
            write_kinship(packed, IDS, EVERY, out, ThreadRunner(1))
    (tile,) = tmp_path.glob(f".resumed.zarr.tiles/*/{MATRIX}/0.3")
    tile.write_bytes(bytes(tile.stat().st_size))
    write_kinship(packed, IDS, EVERY, out, ThreadRunner(1))
    np.testing.assert_array_equal(matrix(out), matrix(stored))


def test_tiles_of_other_markers_are_never_reused(calls, packed, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(kinship_store, "tile_tasks", lambda *arguments: [*tile_tasks(*arguments)[:-1], int])
        with pytest.raises(RunError, match="run the same command again"):
            write_kinship(packed, IDS, EVERY, tmp_path / "K.zarr", ThreadRunner(1))
    write_kinship(packed, IDS, EVERY[:99], tmp_path / "K.zarr", ThreadRunner(1))
    np.testing.assert_allclose(matrix(tmp_path / "K.zarr"), np.divide(*plain(calls[:99])), atol=2e-6)
