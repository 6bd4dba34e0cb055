"""Atomic writes, checksums, private folders and room on the disk."""

from __future__ import annotations

import errno
import math
import os
import pickle
import secrets
import shutil
import stat
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from elpgv_dist.errors import InputError, RunError

PathLike = str | os.PathLike[str]

UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)
_CRC_START, _CRC_BYTES = 1, 4  # started from 0, a file of four zero bytes would pass


def private_folder(path: PathLike) -> Path:
    """Create a folder that only its owner can enter; one that exists is left as it is."""
    folder = Path(path)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def cache_folder() -> Path:
    """Where compiled kernels and a cluster's keys can go: under the home folder, which nodes share."""
    return Path.home() / ".cache" / "elpgv_dist"


def _is_own(state: os.stat_result) -> bool:
    """Whether this user owns a file or a folder, and nobody else may write to it."""
    return state.st_uid == os.geteuid() and not state.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def own_folder(path: PathLike) -> Path | None:
    """A folder that only this user can write to: `path` or, if that is shared, a private one inside it.

    None if there can be none, as on a disk that keeps no permissions.
    """
    folder = private_folder(path)
    if _is_own(folder.stat()):
        return folder
    inner = folder / f"private-{os.geteuid()}"
    with suppress(FileExistsError):
        inner.mkdir(mode=0o700)
    if (state := inner.lstat()).st_uid != os.geteuid() or not stat.S_ISDIR(state.st_mode):
        return None
    with suppress(OSError):
        inner.chmod(0o700)
    return inner if _is_own(inner.lstat()) else None


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    with suppress(PermissionError):  # a folder that we may write to but not list
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in UNSUPPORTED:
                raise
        finally:
            os.close(descriptor)


@contextmanager
def atomic(target: PathLike, *, folder: bool = False, durable: bool = True) -> Iterator[Path]:
    """Yield an empty private file or folder beside `target`, and rename it to `target` once it is whole.

    It is synced first, or a power cut could leave the name without the content. Only a cache that is checked
    before use can do without being `durable`.
    """
    target = Path(target)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    private_folder(target.parent)
    try:
        if folder:
            draft.mkdir(mode=0o700)
        else:
            draft.touch(mode=0o600)
        yield draft
        if durable:
            with ThreadPoolExecutor(16) as pool:  # a file system serves syncs that come together with one flush
                list(pool.map(sync, [*draft.rglob("*"), draft]))
        old = draft.with_suffix(".old")
        if folder and target.exists():
            # A rename can't replace a folder, and deleting first could leave half of the old one in place.
            target.rename(old)
        draft.replace(target)
        if durable:
            sync(target.parent)
        remove(old)
    finally:
        remove(draft)


@contextmanager
def full_disk_explained() -> Iterator[None]:
    """Turn the system's error for a full disk or quota into advice."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        place = f" while writing {error.filename}" if error.filename else ""
        raise RunError(
            f"the disk is full{place}; free some space and run the same command again. "
            "Finished work in the output folder or in --work-dir is kept"
        ) from error


def checksum(file: BinaryIO, size: int) -> int:
    """The CRC-32 of a file's next `size` bytes."""
    crc = _CRC_START
    for start in range(0, size, 1 << 20):
        crc = zlib.crc32(file.read(min(1 << 20, size - start)), crc)
    return crc


class _ChecksumWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.crc = file, _CRC_START

    def write(self, data: Any) -> None:
        self.crc = zlib.crc32(data, self.crc)
        self._file.write(data)


@contextmanager
def write_cache(path: Path) -> Iterator[_ChecksumWriter]:
    """Write a private file that ends in its checksum. It is synced only where a crash could also cost an older one."""
    with atomic(path, durable=path.exists()) as draft, draft.open("wb") as file:
        yield (writer := _ChecksumWriter(file))
        file.write(writer.crc.to_bytes(_CRC_BYTES))


@contextmanager
def read_cache(path: Path) -> Iterator[BinaryIO]:
    """Open what `write_cache` wrote. Raises `RunError` if it is gone or damaged, or another user could have changed it.

    The open file is checked, and not its path, since whoever can write to a folder above can swap folders at any time.
    """
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
            state = os.fstat(file.fileno())
            intact = _is_own(state) and checksum(file, state.st_size - _CRC_BYTES).to_bytes(_CRC_BYTES) == file.read()
        except OSError:
            intact = False
        if not intact:
            raise RunError(f"{path} was lost, damaged or opened to other users; run the same command to rebuild it")
        file.seek(0)
        yield file


def load_checkpoint(path: Path) -> Any:
    """Read a pickle that went through `write_cache`. Whoever could make it again asks `is_intact` first."""
    with read_cache(path) as file:
        return pickle.load(file)


def is_intact(path: Path) -> bool:
    """Whether `read_cache` would open a file."""
    with suppress(RunError), read_cache(path):
        return True
    return False


def size_text(size: float, space: str = " ") -> str:
    """Bytes in decimal units, rounded up to two digits.

    >>> size_text(1_234_000_000), size_text(0), size_text(999_999, "")
    ('1.3 GB', '0 B', '1MB')
    """
    rounded = rounded_up(size)
    power = min((len(str(rounded)) - 1) // 3, 4)
    return f"{rounded / 1000**power:g}{space}{('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def rounded_up(size: float) -> int:
    step = 10 ** max(len(str(int(size))) - 2, 0)
    return math.ceil(size / step) * step


def check_disk(needed: int, work_dir: Path, option: str) -> None:
    """Refuse a run that needs more bytes than are free in a folder, or held there by an earlier attempt."""
    free = shutil.disk_usage(next(path for path in (work_dir, *work_dir.parents) if path.exists())).free
    if needed > free and needed > free + sum(file.stat().st_size for file in work_dir.rglob("*") if file.is_file()):
        raise InputError(
            f"this run needs {size_text(needed)} of disk in {work_dir}, where {size_text(free)} is free; "
            f"free some space, or put {option} on a larger disk"
        )
