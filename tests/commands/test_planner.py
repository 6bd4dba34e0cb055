"""Plans, refusals, and what a failed run leaves for the next."""

import errno
import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest

import elpgv_dist as ed
from elpgv_dist.engine import workspace
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.methods.gblup import Gblup
from elpgv_dist.pipeline import session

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
    assert [(step.name, step.columns) for step in plan.steps[1:-1]] == [("gblup", 2), ("bayesb", 2)]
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
    ed.fit(array_source(calls, herd.ids), herd.table, traits=["fat"], methods=["gblup"])
    assert not list(tmp_path.iterdir())
    assert sorted(herd.bed.parent.iterdir()) == before


def test_a_strangers_work_folder_is_left_alone(herd, tmp_path):
    (tmp_path / ".work").mkdir()
    (tmp_path / ".work/notes.txt").write_text("mine")
    with pytest.raises(ed.InputError, match="did not write"):
        ed.fit(herd.bed, herd.table, out=tmp_path, **OPTIONS)
    assert [path.name for path in tmp_path.rglob("*")] == [".work", "notes.txt"]


def test_workers_that_cannot_see_the_temporary_folder_are_explained(herd, monkeypatch):
    monkeypatch.setattr("elpgv_dist.clusters.opening._appears", lambda path: False)
    with pytest.raises(ed.RunError, match=r"not visible.*work_dir="):
        ed.fit(herd.bed, herd.table, **OPTIONS)


def test_a_solver_that_is_unknown_or_cannot_fit_is_refused(herd):
    with pytest.raises(ed.InputError, match="no solver 'fast'"):
        Gblup(solver="fast")
    with pytest.raises(ed.InputError, match=r"gblup can't run in 500 kB.*--memory \S+ would do"):
        ed.fit(herd.bed, herd.table, traits=["fat"], methods=[Gblup(solver="dense")], memory="500kB")


def trial(samples, records, levels):
    random = np.random.default_rng(0)
    table = {"id": samples[np.arange(records) % len(samples)], "fat": random.normal(size=records)}
    return pd.DataFrame(table | {name: random.integers(levels, size=records) for name in ("herd", "day")})


@pytest.mark.parametrize(
    ("levels", "options", "solver"),
    [(3, {"random": ["herd"]}, "dense"), (2500, {"random": ["herd", "day"]}, "matrix-free")],
)
def test_the_solver_that_is_printed_is_the_one_that_runs(herd, levels, options, solver):
    table, options = trial(np.asarray(herd.ids), 6000, levels), options | {"traits": "fat", "methods": ["gblup"]}
    assert ed.plan(herd.bed, table, **options).steps[1].cost.solver == solver
    assert ed.fit(herd.bed, table, **options).summary["traits"]["fat"]["diagnostics"]["gblup"]["solver"] == solver


def test_a_plan_grows_with_markers_records_traits_and_random_terms():
    ids = np.array([f"s{number}" for number in range(3000)], dtype=object)

    def plan(markers=5000, records=3000, traits=1, **options):
        genotypes = Unreadable(ids, pd.DataFrame({"id": np.arange(markers).astype(str)}))
        names, table = [f"y{k}" for k in range(traits)], trial(ids, records, 50)
        table = table.assign(**dict.fromkeys(names, table["fat"]))
        return ed.plan(genotypes, table, traits=names, methods=[Gblup(solver="dense")], **options)

    small = plan()
    assert plan(random=["herd"]).steps[1].cost.seconds > small.steps[1].cost.seconds
    for larger in (plan(markers=200_000), plan(records=100_000), plan(traits=20)):
        assert larger.seconds > small.seconds
        assert larger.driver_memory > small.driver_memory + 40e6


def test_markers_too_many_for_a_task_move_the_dense_solver_to_the_driver():
    calls = np.random.default_rng(0).integers(3, size=(60_000, 40), dtype=np.int8)
    source = array_source(calls)
    table = pd.DataFrame({"id": source.samples, "y": calls[:5000].sum(axis=0)})
    small, large = (ed.fit(source, table, traits="y", methods=["gblup"], memory=size) for size in ("22MB", "1GB"))
    assert small.summary["plan"]["steps"][1]["cost"]["solver"] == "dense, on the driver"
    assert small.predictions["gebv"].tolist() == pytest.approx(large.predictions["gebv"].tolist())
