"""Plans, refusals, and what a failed run leaves for the next."""

import errno
import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest

import elpgv_dist as ed
from elpgv_dist.engine import workspace
from elpgv_dist.genotypes.arrays import ArraySource
from elpgv_dist.workflows import session

OPTIONS = {"traits": ["fat"], "methods": ["gblup", "bayesb"], "iterations": 20}


@dataclass(frozen=True)
class Unreadable:
    """The labels of genotypes whose calls must not be asked for."""

    samples: np.ndarray
    variants: pd.DataFrame
    ploidy = 2
    dosages = False
    description: dict = field(default_factory=dict)

    def block(self, variants, samples):
        raise AssertionError("a genotype was read")


def test_a_plan_reads_no_genotype_and_a_refusal_names_memory_that_would_do():
    ids = np.array([f"s{number}" for number in range(20_000)], dtype=object)
    genotypes = Unreadable(ids, pd.DataFrame({"id": [f"m{number}" for number in range(20_000)]}))
    table = pd.DataFrame({"id": ids, "fat": np.random.default_rng(0).normal(size=len(ids))})
    with pytest.raises(ed.InputError, match="can't run in 5 MB") as refusal:
        ed.fit(genotypes, table, memory="5MB", **OPTIONS)
    enough = re.search(r"--memory (\S+) would do", str(refusal.value))[1]
    plan = ed.plan(genotypes, table, memory=enough, **OPTIONS)
    assert 5e6 < plan.task_memory <= plan.memory
    assert [(step.name, step.columns) for step in plan.steps[1:]] == [("gblup", 2), ("bayesb", 2)]
    assert plan.disk >= 20_000**2 / 4
    assert "Estimated time" in str(plan)


def test_a_full_disk_loses_nothing_and_the_resumed_run_keeps_its_plan(herd, tmp_path, monkeypatch):
    saved, save = [], workspace.save_checkpoint

    def save_until_full(path, value):
        if len(saved) == room:
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        save(path, value)
        saved.append(path.name)

    monkeypatch.setattr(workspace, "save_checkpoint", save_until_full)
    room = None
    unbroken = ed.fit(herd.bed, herd.table, memory="300MB", **OPTIONS)
    everything, room = sorted(saved), len(saved) - 1
    saved.clear()
    with pytest.raises(ed.RunError, match="the disk is full"):
        ed.fit(herd.bed, herd.table, out=tmp_path, memory="300MB", **OPTIONS)
    assert not (tmp_path / "summary.json").exists()
    room = None
    resumed = ed.fit(herd.bed, herd.table, out=tmp_path, memory="900MB", workers=1, **OPTIONS)
    assert sorted(saved) == everything
    assert resumed.summary["plan"]["memory"] == 300e6
    pd.testing.assert_frame_equal(resumed.predictions, unbroken.predictions, check_exact=True)


def test_checkpoints_of_another_version_or_of_a_plan_too_large_are_not_reused(tmp_path, monkeypatch):
    resources = session.Resources(memory="400MB", work_dir=tmp_path)

    def remembered(resources, value):
        with session.open_session(resources) as opened:
            return opened.workspace("key").remember("step", lambda: value)

    assert [remembered(resources, 1), remembered(resources, 2)] == [1, 1]
    assert remembered(replace(resources, memory="100MB"), 3) == 3
    monkeypatch.setattr(session, "__version__", "99")
    assert remembered(resources, 4) == 4


def test_without_out_nothing_is_left_on_disk(herd, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    calls = np.nan_to_num(herd.calls, nan=-1).astype(np.int8).T
    before = sorted(herd.bed.parent.iterdir())
    ed.fit(ArraySource(calls, herd.ids), herd.table, traits=["fat"], methods=["gblup"])
    assert not list(tmp_path.iterdir())
    assert sorted(herd.bed.parent.iterdir()) == before


def test_a_strangers_work_folder_is_left_alone(herd, tmp_path):
    (tmp_path / ".work").mkdir()
    (tmp_path / ".work/notes.txt").write_text("mine")
    with pytest.raises(ed.InputError, match="did not write"):
        ed.fit(herd.bed, herd.table, out=tmp_path, **OPTIONS)
    assert [path.name for path in tmp_path.rglob("*")] == [".work", "notes.txt"]


def test_workers_that_cannot_see_the_temporary_folder_are_explained(herd, monkeypatch):
    monkeypatch.setattr("elpgv_dist.cluster.opening._appears", lambda path: False)
    with pytest.raises(ed.RunError, match=r"not visible.*work_dir="):
        ed.fit(herd.bed, herd.table, **OPTIONS)
