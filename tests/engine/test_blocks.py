import numpy as np
import pytest

from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.engine.packing import pack, repack
from elpgv_dist.errors import RunError
from elpgv_dist.genotypes.arrays import array_source

SHAPES = [(1, 1), (7, 3), (37, 301), (2101, 130), (13, 8300)]


def random_calls(markers, samples, dosages, seed=0):
    random = np.random.default_rng(seed)
    calls = random.binomial(2, random.random((markers, 1)), (markers, samples)).astype(np.float32)
    if dosages:
        calls = (0.9 * calls + 0.2 * random.random(calls.shape)).astype(np.float32)
    calls[(random.random(calls.shape) < 0.2) & (random.random((markers, 1)) < 0.2)] = np.nan
    return calls


def packed_from(calls, dosages, folder):
    values = calls if dosages else np.nan_to_num(calls, nan=-1).astype(np.int8)
    return pack(array_source(values), folder, ThreadRunner())


def centred(calls):
    means = np.nansum(calls, axis=1, dtype=float) / np.maximum((~np.isnan(calls)).sum(axis=1), 1)
    return np.nan_to_num(calls - means[:, None])


@pytest.mark.parametrize("dosages", [False, True])
@pytest.mark.parametrize(("markers", "samples"), SHAPES)
def test_operations_equal_numpy(markers, samples, dosages, tmp_path):
    random, calls = np.random.default_rng(1), random_calls(markers, samples, dosages)
    packed, z = packed_from(calls, dosages, tmp_path), centred(calls)
    np.testing.assert_allclose(packed.variances, (z**2).mean(axis=1), atol=1e-6)
    np.testing.assert_array_equal(packed.sample_missing, np.isnan(calls).sum(axis=0))
    np.testing.assert_array_equal(packed.marker_counts[:, 1], (np.round(calls) == 1).sum(axis=1))
    for rows in np.arange(samples), np.flatnonzero(random.random(samples) < 0.7):
        block, own = packed.load(rows), z[:, rows]
        np.testing.assert_allclose(block.raw(), calls[:, rows], atol=1e-6)
        chosen = random.integers(markers, size=9)
        np.testing.assert_allclose(packed.decode(chosen, rows), own[chosen], atol=1e-6)
        np.testing.assert_allclose(block.gram(chosen), own[chosen] @ own[chosen].T, atol=1e-2)
        for k in 1, 9, 35:
            effects, residuals = random.normal(size=(markers, k)), random.normal(size=(len(rows), k))
            for product in block.multiply(effects), packed.multiply(effects, rows):
                np.testing.assert_allclose(product, own.T @ effects, atol=1e-3)
            for sums in block.project(residuals), packed.project(residuals, rows):
                np.testing.assert_allclose(sums, own @ residuals, atol=1e-3)


def test_a_column_does_not_depend_on_its_lane_or_its_neighbours(tmp_path):
    block = packed_from(random_calls(100, 90, False), False, tmp_path).load()
    effects = np.random.default_rng(2).normal(size=(100, 32))
    together = block.multiply(effects)
    for width in 1, 16:
        np.testing.assert_array_equal(block.multiply(effects[:, -width:]), together[:, -width:])
        np.testing.assert_array_equal(block.project(together[:, -width:]), block.project(together)[:, -width:])


def test_a_block_may_end_inside_a_byte(tmp_path):
    calls = random_calls(40, 50, False)
    block = packed_from(calls, False, tmp_path).load(markers=slice(8, 19))
    np.testing.assert_array_equal(block.missing_by_sample(), np.isnan(calls[8:19]).sum(axis=0))
    np.testing.assert_allclose(block.multiply(np.ones((11, 1)))[:, 0], centred(calls)[8:19].sum(axis=0), atol=1e-5)


@pytest.mark.parametrize("dosages", [False, True])
def test_repack_reorders_flips_and_fills_absent_markers(dosages, tmp_path):
    calls = random_calls(30, 200, dosages)
    packed, rows = packed_from(calls, dosages, tmp_path / "all"), np.arange(5, 170, 2)
    markers, flip, means = np.array([20, -1, 3, 4]), np.array([True, False, False, True]), np.array([1, 1, 0.5, 0])
    part = repack(packed, tmp_path / "part", ThreadRunner(), markers=markers, rows=rows, flip=flip, means=means)
    expected = np.stack([1 - calls[20], np.zeros(200), calls[3] - 0.5, 2 - calls[4]])[:, rows]
    np.testing.assert_allclose(part.load().decode(), np.nan_to_num(expected), atol=1e-6)


@pytest.mark.parametrize(("value", "dosages"), [(2, False), (0.3, True), (np.nan, False)])
def test_a_constant_marker_has_no_variance(value, dosages, tmp_path):
    assert packed_from(np.full((1, 77), value, np.float32), dosages, tmp_path).variances[0] == 0


def test_a_damaged_cache_is_named(tmp_path):
    packed = packed_from(random_calls(30, 200, False), False, tmp_path)
    packed.file(0).write_bytes(b"short")
    with pytest.raises(RunError, match="cut short"):
        packed.load()
