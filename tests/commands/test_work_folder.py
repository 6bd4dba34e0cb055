"""Damaged and shared work folders."""

import itertools
import os

import pandas as pd
import pytest

import elpgv_dist as ed
from elpgv_dist.pipeline.session import Resources, open_session

OPTIONS = {"traits": ["milk"], "factors": ["sex"], "methods": ["gblup", "rkhs"], "workers": 1}


def damage(path, way):
    content = path.read_bytes()
    half = len(content) // 2
    path.write_bytes([b"", content[:half], content[:half] + b"\x55" * 3 + content[half + 3 :]][way % 3])


def test_whatever_is_damaged_in_the_work_folder_is_rebuilt(herd, tmp_path, monkeypatch):
    for module in ("pipeline.run", "pipeline.checking", "methods.rkhs.method", "mixed.dense"):
        monkeypatch.setattr(f"elpgv_dist.{module}.remove", lambda path: None)
    expected = ed.fit(herd.bed, herd.table, work_dir=tmp_path, **OPTIONS).predictions
    files = sorted(path for path in tmp_path.glob("*/**/*") if path.is_file())
    assert {"0.bin", "0", "spectrum", "memory"} <= {path.name for path in files}
    # At first the steps that wrote tiles and bands still count as done.
    done = {path for path in files if path.suffix == ".pickle" and path.stat().st_size < 20}
    for chosen in ([path for path in files if path not in done and path.name != "memory"], files):
        for way, path in zip(itertools.count(), chosen):
            damage(path, way)
        found = ed.fit(herd.bed, herd.table, work_dir=tmp_path, **OPTIONS).predictions
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def remembered(value, out=None, **resources):
    with open_session(Resources(workers=1, **resources), out) as session:
        return session.workspace("key").remember("step", lambda: value)


def test_a_folder_that_others_can_write_to_still_resumes_but_from_a_private_one(tmp_path):
    assert remembered(1, work_dir=tmp_path) == 1
    tmp_path.chmod(0o1777)
    before = set(tmp_path.iterdir())
    assert [remembered(2, work_dir=tmp_path), remembered(3, work_dir=tmp_path)] == [2, 2]
    (own,) = set(tmp_path.iterdir()) - before
    assert own.stat().st_mode & 0o777 == 0o700
    for path in (own, *own.rglob("*")):
        path.chmod(0o770)
    assert remembered(4, work_dir=tmp_path) == 4


def test_a_disk_that_keeps_no_permissions_gets_no_checkpoints(tmp_path, monkeypatch, caplog):
    (own := tmp_path / f"private-{os.geteuid()}").mkdir()
    own.chmod(0o777)
    tmp_path.chmod(0o777)
    monkeypatch.setattr("pathlib.Path.chmod", lambda *arguments: None)
    assert [remembered(1, work_dir=tmp_path), remembered(2, work_dir=tmp_path)] == [1, 2]
    assert list(tmp_path.rglob("*")) == [own]
    assert "can't be kept private" in caplog.text


def test_a_file_put_in_the_work_folder_outlasts_the_run(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_session(Resources(workers=1), tmp_path) as session:
        session.workspace("key")
        raise KeyboardInterrupt
    with open_session(Resources(workers=1), tmp_path) as session:
        (session.work_dir / "notes.txt").write_text("mine")
    assert [path.name for path in tmp_path.rglob("*")] == [".work", "notes.txt"]


def test_a_damaged_store_in_the_work_folder_is_converted_again(herd, tmp_path):
    expected = ed.open_genotypes(herd.bed, work_dir=tmp_path, workers=1)["call_genotype"].to_numpy()
    (chunk,) = tmp_path.glob("store-*/call_genotype/0*")
    damage(chunk, 2)
    assert (ed.open_genotypes(herd.bed, work_dir=tmp_path, workers=1)["call_genotype"].to_numpy() == expected).all()
