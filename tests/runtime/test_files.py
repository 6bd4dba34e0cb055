"""Syncing, caches, private folders and locks."""

import errno
import fcntl
import os
import subprocess
import sys

import pytest

from elpgv_dist.errors import RunError
from elpgv_dist.runtime import files, locks

KILLED_ON_ANOTHER_NODE = """
import errno, fcntl, os, socket, sys
def flock(*arguments):
    raise OSError(errno.ENOSYS, "no flock")
fcntl.flock, socket.gethostname = flock, lambda: "another-node"
from elpgv_dist.runtime import locks
locks.LEASE_SECONDS = float(sys.argv[2])
with locks.locked(sys.argv[1]):
    os._exit(0)
"""


def test_a_result_is_synced_before_it_is_renamed_and_its_parent_after(tmp_path, monkeypatch):
    target, synced = tmp_path / "store", {}
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.update({os.fstat(descriptor).st_ino: target.exists()}))
    with files.atomic(target, folder=True) as draft:
        (draft / "array").mkdir()
        (draft / "array/0").write_text("chunk")
    before = {path.stat().st_ino: False for path in (target, target / "array", target / "array/0")}
    assert synced == before | {tmp_path.stat().st_ino: True}


def test_no_cut_or_changed_byte_of_a_cache_passes(tmp_path):
    path = tmp_path / "cache"
    with files.write_cache(path) as file:
        file.write(b"some bytes")
    whole = path.read_bytes()
    assert files.is_intact(path)
    for k in range(len(whole)):
        for damaged in (whole[:k], bytes(k), whole[:k] + bytes([whole[k] ^ 1]) + whole[k + 1 :]):
            path.write_bytes(damaged)
            assert not files.is_intact(path)


def test_a_cache_that_another_user_could_have_written_is_not_read(tmp_path, monkeypatch):
    for name in ("open", "theirs"):
        with files.write_cache(tmp_path / name) as file:
            file.write(b"some bytes")
    (tmp_path / "open").chmod(0o620)
    assert not files.is_intact(tmp_path / "open")
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(RunError, match="other users"), files.read_cache(tmp_path / "theirs"):
        pass


@pytest.mark.parametrize("mode", [0o775, 0o757, 0o1777])
def test_a_shared_folder_gets_a_private_one_inside_it(tmp_path, mode):
    assert files.own_folder(tmp_path) == tmp_path
    tmp_path.chmod(mode)
    own = files.own_folder(tmp_path)
    own.chmod(mode)
    assert files.own_folder(tmp_path) == own
    assert (own.parent, own.stat().st_mode & 0o777, tmp_path.stat().st_mode & 0o7777) == (tmp_path, 0o700, mode)
    own.rmdir()
    own.symlink_to(tmp_path.parent)
    assert files.own_folder(tmp_path) is None


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def no_flock(request, monkeypatch):
    def flock(*arguments):
        raise OSError(request.param, "no flock")

    monkeypatch.setattr(fcntl, "flock", flock)


def test_without_flock_a_live_run_keeps_others_out(no_flock, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 2.0)
    with locks.locked(tmp_path) as held:
        with pytest.raises(RunError, match="in use by another run"), locks.locked(tmp_path):
            pass
        assert held()
    with locks.locked(tmp_path) as held:
        (tmp_path / ".lease").unlink()
        assert not held()


def test_without_flock_a_dead_runs_lock_is_taken_over_from_another_node(no_flock, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.0)
    subprocess.run([sys.executable, "-c", KILLED_ON_ANOTHER_NODE, tmp_path, "1.0"], check=True)
    assert "another-node" in (tmp_path / ".lease").read_text()
    with locks.locked(tmp_path) as held:
        assert held()
