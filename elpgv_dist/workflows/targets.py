"""What a new store may replace."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from elpgv_dist.errors import InputError


def check_target(out: Path, genotypes: Any, overwrite: bool) -> None:
    """Raise `InputError` unless a store of these genotypes may be written at `out`. Only a store is ever replaced."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    if not (out / ".zgroup").is_file():
        raise InputError(f"{out} exists and is not a Zarr store, so it won't be replaced; choose another --out")
    given = genotypes if isinstance(genotypes, list | tuple) else [genotypes]
    inputs = [Path(path).expanduser().resolve() for path in given if isinstance(path, str | os.PathLike)]
    if any(path.is_relative_to(out.resolve()) for path in inputs):
        raise InputError(f"writing to {out} would replace the input; choose another --out")
    if not overwrite:
        raise InputError(f"{out} already exists; choose another --out, or give --overwrite to replace it")
