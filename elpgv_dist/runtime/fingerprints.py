"""Digests of values and of files, which name caches and seed the chains."""

from __future__ import annotations

import hashlib
from pathlib import Path

from elpgv_dist.runtime.files import PathLike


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
