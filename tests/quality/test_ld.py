import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.quality import ld, thinning


def with_nan(calls):
    return np.where(calls < 0, np.nan, calls).astype(np.float32)


def pairwise_r2(calls):
    return np.nan_to_num(pd.DataFrame(with_nan(calls).T).corr().to_numpy() ** 2)


@pytest.mark.parametrize("convert", [np.asarray, with_nan])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_no_pair_in_a_window_is_above_the_threshold(linked_calls, checked, monkeypatch, convert, missing):
    monkeypatch.setattr(ld, "SEGMENT_MARKERS", 400)
    monkeypatch.setattr(thinning, "READ_CALLS", 1)
    calls, contigs = linked_calls(900, 150, missing=missing), np.repeat([0, 1], [600, 300])
    shuffle = np.random.default_rng(0).permutation(900)
    place = {"contigs": contigs[shuffle].astype(str), "positions": shuffle * 1000}
    before = np.sort(shuffle[checked(convert(calls[shuffle]), **place).markers])
    result = checked(convert(calls[shuffle]), ld_prune=0.3, **place)
    kept = np.isin(before, shuffle[result.markers])
    apart = abs(np.subtract.outer(*[np.arange(len(before))] * 2))
    near = (apart > 0) & (apart <= ld.WINDOW) & np.equal.outer(contigs[before], contigs[before])
    r2 = pairwise_r2(calls[before]) * near
    assert r2[kept][:, kept].max() <= 0.3 + 1e-6
    assert (r2[~kept].max(axis=1) > 0.3 - 1e-6).all()
    assert (r2[~kept][:, kept].max(axis=1) > 0.3 - 1e-6).mean() > 0.97
    assert result.report["markers"]["removed"]["ld_prune"] == (~kept).sum() > 100


def test_the_window_follows_file_order_and_ends_with_the_chromosome(checked):
    calls = np.random.default_rng(0).integers(0, 3, (ld.WINDOW + 3, 300), np.int8)
    calls[ld.WINDOW], calls[ld.WINDOW + 2] = calls[0], calls[1]
    assert np.setdiff1d(np.arange(len(calls)), checked(calls, ld_prune=0.5).markers).tolist() == [ld.WINDOW]
    assert len(checked(calls, ld_prune=0.5, contigs=["a"] * 100 + ["b"] * (len(calls) - 100)).markers) == len(calls)


def test_pruning_keeps_the_commoner_allele(checked):
    calls = np.array([[2] * 4 + [0] * 16, [2] * 5 + [0] * 15], np.int8)
    assert checked(calls, ld_prune=0.5).markers.tolist() == [1]


def test_workers_change_nothing(linked_calls, checked, client):
    calls = linked_calls(4500, 80)
    options = {"sample_call_rate": 0.9, "hwe": 1e-4, "ld_prune": 0.5}
    with client.as_current(), open_runner() as runner:
        spread = checked(calls, runner=runner, **options)
    alone = checked(calls, **options)
    np.testing.assert_array_equal(spread.markers, alone.markers)
    assert spread.report == alone.report


@pytest.mark.parametrize("convert", [np.asarray, with_nan])
@pytest.mark.parametrize("mapped", [True, False])
def test_clumping_equals_a_plain_loop(linked_calls, prepare, convert, mapped):
    calls, rng = linked_calls(500, 200, seed=2), np.random.default_rng(1)
    rows, order = np.sort(rng.permutation(200)[:150]), rng.permutation(500)[:350]
    contigs, positions = np.arange(500) // 200 * mapped, np.arange(500) % 200 * 50_000 * mapped
    r2, expected = pairwise_r2(calls[:, rows]), []
    for marker in order:
        near = [k for k in expected if contigs[k] == contigs[marker] and abs(positions[k] - positions[marker]) <= 250e3]
        if not (r2[marker, near] > 0.2).any():
            expected.append(marker)
    assert ld.clump(prepare(convert(calls))[0], order, rows, contigs, positions, 0.2).tolist() == expected
    assert len(expected) < 300


def test_plink_finds_no_pair_left(linked_calls, checked, tmp_path, require):
    require(shutil.which("plink2"), "plink2 is not installed")
    calls = linked_calls(ld.WINDOW, 300, seed=3)
    kept = checked(calls, ld_prune=0.2).markers
    to_bed(tmp_path / "kept.bed", with_nan(calls[kept]).T, {"chromosome": ["1"] * len(kept)})
    command = f"plink2 --bfile kept --threads 1 --memory 640 --indep-pairwise {ld.WINDOW} 1 0.2"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "plink2.prune.out").read_text() == ""
    assert 10 < len(kept) < 150
