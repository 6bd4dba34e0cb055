"""Keys that a killed driver leaves."""

import errno
import fcntl
import os
import signal
import socket
import subprocess
import sys
import tempfile

import pytest

from elpgv_dist.clusters import folders
from elpgv_dist.clusters.opening import open_runner


@pytest.fixture(autouse=True)
def places(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)


def next_run():
    with open_runner():
        pass


def with_key(parent, name="elpgv-cluster-a"):
    (parent / name).mkdir(parents=True)
    (parent / name / "key.pem").write_text("key")
    return parent / name


def fall_silent(folder):
    os.utime(folder / folders.DRIVER, (0, 0))


def test_the_next_run_removes_the_folder_of_a_killed_driver(tmp_path):
    code = """
import os, signal, elpgv_dist as ed
with ed.cluster("local", workers=1) as client:
    (worker,) = client.run(os.getpgrp).values()
    os.killpg(worker, signal.SIGKILL)
    signal.raise_signal(signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert len(list(tmp_path.glob("tmp/*/key.pem"))) == 1
    next_run()
    assert list(tmp_path.glob("tmp/**/*")) == []


def test_shared_folders_are_cleared_too(tmp_path):
    left = [with_key(folders.cache_folder(), "elpgv-step-1"), with_key(tmp_path / "named")]
    for folder in left:
        with folders.in_use(folder):
            (folder / "elpgv-0a-0.sh").touch()
    with folders.cluster_folder(tmp_path / "named"):
        assert [folder.exists() for folder in left] == [False, False]


def test_a_driver_that_holds_its_lock_keeps_its_keys_even_if_suspended():
    folder = with_key(folders.cache_folder())
    with folders.in_use(folder):
        fall_silent(folder)
        next_run()
        assert (folder / "key.pem").exists()


@pytest.mark.parametrize("locks", ["each node's own", "none"])
def test_where_locks_say_nothing_the_heartbeat_decides(monkeypatch, until, locks):
    def flock(*_):
        if locks == "none":
            raise OSError(errno.ENOSYS, "no locks here")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(folders, "HEARTBEAT_SECONDS", 0.01)
    folder = with_key(folders.cache_folder())
    with folders.in_use(folder):
        if locks != "none":
            monkeypatch.setattr(socket, "gethostname", lambda: "another-node")
        fall_silent(folder)
        until(lambda: (folder / folders.DRIVER).stat().st_mtime)
        next_run()
        assert (folder / "key.pem").exists()
    monkeypatch.setattr(folders, "SILENCE_SECONDS", -60)
    next_run()
    assert not folder.exists()


def test_what_we_did_not_write_stays(tmp_path, monkeypatch):
    unmarked = with_key(tmp_path / "tmp", "elpgv-cluster-mine")
    noted, linked = with_key(tmp_path / "tmp"), with_key(tmp_path / "elsewhere")
    (tmp_path / "tmp" / "elpgv-cluster-link").symlink_to(linked)
    for folder in (noted, linked):
        with folders.in_use(folder):
            (folder / "notes.txt").touch()
    with monkeypatch.context() as another_user:
        another_user.setattr(os, "geteuid", lambda: os.getuid() + 1)
        next_run()
    assert (noted / "key.pem").exists()
    next_run()
    assert [(folder / "key.pem").exists() for folder in (unmarked, linked)] == [True, True]
    assert [path.name for path in noted.iterdir()] == ["notes.txt"]
