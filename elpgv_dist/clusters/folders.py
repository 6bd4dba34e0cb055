"""The private folder of a cluster's keys, scripts and logs, and removing those that killed drivers left."""

from __future__ import annotations

import fcntl
import os
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from elpgv_dist.errors import RunError
from elpgv_dist.runtime.files import cache_folder, private_folder, remove

CERTIFICATE, KEY = "certificate.pem", "key.pem"
DRIVER = ".elpgv-driver"
HEARTBEAT_SECONDS = 30.0
SILENCE_SECONDS = 600.0
_OUR_FILES = (KEY, CERTIFICATE, ".*.partial", "address", "task-*", "worker*.log", "elpgv-*.log", "elpgv-*.sh")
_DASKS_FILES = ("dask-scratch-space",)


@contextmanager
def cluster_folder(parent: Path) -> Iterator[Path]:
    """A private folder for one cluster's keys, scripts and logs, removed afterwards."""
    remove_abandoned(parent)
    try:
        folder = Path(tempfile.mkdtemp(prefix="elpgv-cluster-", dir=private_folder(parent)))
    except OSError as error:
        raise RunError(f"can't write the cluster's keys in {parent}: {error.strerror}") from error
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Show other runs that this folder's driver lives: by a lock, and by a heartbeat where the lock does not reach."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(folder / DRIVER)

    (folder / DRIVER).touch(mode=0o600)
    with (folder / DRIVER).open("wb", buffering=0) as driver:
        # The file names the host on which the lock can be trusted: none, on a file system without locks.
        with suppress(OSError):
            fcntl.flock(driver, fcntl.LOCK_EX)
            driver.write(socket.gethostname().encode())
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()


def remove_abandoned(*parents: Path) -> None:
    """Remove what this user's dead drivers left in the default places and in `parents`. Never waits or fails."""
    places = set(parents)
    with suppress(OSError, RuntimeError):  # there may be no temporary or home folder
        places.add(Path(tempfile.gettempdir()))
        places.add(cache_folder())
    for place in places:
        with suppress(OSError):
            for folder in list(place.glob("elpgv-*")):
                with suppress(OSError):
                    if _is_abandoned(folder):
                        for pattern in (*_OUR_FILES, *_DASKS_FILES, DRIVER):
                            for path in list(folder.glob(pattern)):
                                remove(path)
                        folder.rmdir()


def _is_abandoned(folder: Path) -> bool:
    """A free lock is proof only on the driver's own host, since some file systems keep each node's locks apart."""
    if folder.is_symlink() or folder.stat().st_uid != os.geteuid():
        return False
    with (folder / DRIVER).open("r+b") as driver:
        host = driver.read()
        try:
            fcntl.flock(driver, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:
            host = b""
        silence = time.time() - os.fstat(driver.fileno()).st_mtime
        return host == socket.gethostname().encode() or silence > SILENCE_SECONDS
