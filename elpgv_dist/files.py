"""Atomic writes, checksums, private folders, locks and fingerprints."""

from __future__ import annotations

import errno
import hashlib
import logging
import os
import secrets
import shutil
import stat
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from elpgv_dist.errors import RunError

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]

LEASE_SECONDS = 60.0
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)
_CRC_START, _CRC_BYTES = 1, 4  # started from 0, a file of four zero bytes would pass


def private_folder(path: PathLike) -> Path:
    """Create a folder that only its owner can enter; one that exists is left as it is."""
    folder = Path(path)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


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
            if error.errno not in _UNSUPPORTED:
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


def is_intact(path: Path) -> bool:
    """Whether `read_cache` would open a file."""
    with suppress(RunError), read_cache(path):
        return True
    return False


@contextmanager
def locked(folder: PathLike) -> Iterator[Callable[[], bool]]:
    """Hold a folder for one run, and yield a function that tells whether the run still has it.

    The system releases the lock if the process dies. A file system without `flock` gets a lease instead, which its
    holder keeps renewing, and which a run on any node takes over once it has seen no renewal for `LEASE_SECONDS`.
    """
    import filelock

    with ExitStack() as stack:
        try:
            lock = filelock.FileLock(Path(folder) / ".lock", mode=0o600, blocking=False, fallback_to_soft=False)
            lease = None
            try:
                stack.enter_context(lock)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise
                lease = filelock.SoftFileLease(Path(folder) / ".lease", mode=0o600, lease_duration=LEASE_SECONDS)
                if Path(lease.lock_file).exists():
                    logger.info("Waiting a minute or so, to see whether the run that holds %s is alive.", folder)
                stack.enter_context(lease.acquire(timeout=1.5 * LEASE_SECONDS))
        except filelock.Timeout:
            raise RunError(f"{folder} is in use by another run; wait for it to end, or choose another folder") from None
        yield lambda: lease is None or lease.is_lock_held_by_us


def fingerprint(*parts: object) -> str:
    """Digest numeric arrays by content, lists and tuples by their items, and all else by `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, list | tuple):
            content = fingerprint(*part).encode()
        elif hasattr(part, "tobytes") and hasattr(part, "dtype") and hasattr(part, "tolist"):
            content = part.tobytes() if part.dtype.kind in "biuf" else repr(part.tolist()).encode()
        else:
            content = repr(part).encode()
        digest.update(len(content).to_bytes(8, "little"))
        digest.update(content)
    return digest.hexdigest()[:32]


def file_fingerprint(path: PathLike) -> str:
    """Digest the names, sizes and times of change of a file, or of all the files in a folder."""
    root = Path(path).resolve()
    files = sorted(file for file in root.rglob("*") if file.is_file()) if root.is_dir() else [root]
    states = ((file, file.stat()) for file in files)
    return fingerprint([(str(file), state.st_size, state.st_mtime_ns, state.st_ctime_ns) for file, state in states])
