"""Atomic writes, locks and fingerprints."""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from elpgv_dist.errors import RunError

PathLike = str | os.PathLike[str]


def private_folder(path: PathLike) -> Path:
    """Create a folder that only its owner can enter; one that exists is left as it is."""
    folder = Path(path)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(target: PathLike, *, folder: bool = False) -> Iterator[Path]:
    """Yield an empty private file or folder beside `target`, and rename it to `target` once it is whole."""
    target = Path(target)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    private_folder(target.parent)
    try:
        if folder:
            draft.mkdir(mode=0o700)
        else:
            draft.touch(mode=0o600)
        yield draft
        if folder and target.exists():
            # A rename can't replace a folder, and deleting first could leave half of the old one in place.
            old = target.rename(draft.with_suffix(".old"))
            draft.rename(target)
            remove(old)
        else:
            draft.replace(target)
    finally:
        remove(draft)


@contextmanager
def locked(folder: PathLike) -> Iterator[None]:
    """Hold a folder for one run. The system releases the lock if the process dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(Path(folder) / ".lock", mode=0o600)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise RunError(f"{folder} is in use by another run; wait for it to end, or choose another folder") from None
    try:
        yield
    finally:
        lock.release()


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
