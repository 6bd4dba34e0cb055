"""Fingerprints of a run's inputs and options, and the record of them that goes into its summary."""

from __future__ import annotations

import hashlib
import os
import platform
import secrets
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from elpgv_dist import __version__
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes import opening
from elpgv_dist.genotypes.source import Source
from elpgv_dist.runtime.fingerprints import file_fingerprint, fingerprint

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed  # `convert` does without numba

_TABLES = ("phenotypes", "covariate_file", "relatives", "keep", "remove", "extract", "exclude", "controls")
_LIBRARIES = ("numpy", "scipy", "numba", "pandas", "dask", "zarr", "lightgbm")


def options_fingerprint(command: str, options: Mapping[str, Any]) -> str:
    """Digest the package's version and the options. Tables and lists count by their content, wherever they are."""
    contents = {name: _content(name, value) for name, value in options.items() if value is not None}
    return fingerprint(command, __version__, sorted(contents.items()))


def files_fingerprint(genotypes: Any) -> str | None:
    """Digest genotype files without reading them; None for genotypes that are not given as paths."""
    return opening.files_fingerprint(genotypes) if _is_files(genotypes) else None


def content_fingerprint(source: Source, packed: Packed) -> str:
    """Digest genotypes by their calls and their labels."""
    return fingerprint(packed.digest, source.samples, table_fingerprint(source.variants))


def input_paths(genotypes: Any, options: Mapping[str, Any] | None = None) -> list[Path]:
    """The files and folders that these genotypes and options name, or that a Dataset was opened from."""
    values = [*genotypes] if isinstance(genotypes, list | tuple) else [genotypes]
    values += [(options or {}).get(name) for name in (*_TABLES, "kinship")]
    if hasattr(genotypes, "data_vars"):
        values += [genotypes.encoding.get(key) for key in ("source", "elpgv_store")]
    return [Path(value).expanduser() for value in values if _is_path(value)]


@cache
def _library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def recipe(command: str, run: str, genotypes: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """What a summary says of how its results were made."""
    versions = {"elpgv_dist": __version__, "python": platform.python_version()}
    return {
        "command": command,
        "run": run,
        "versions": versions | _library_versions(),
        "options": {
            "genotypes": list(map(str, input_paths(genotypes))) if _is_files(genotypes) else type(genotypes).__name__
        }
        | {name: _described(name, value) for name, value in options.items()},
    }


def _is_files(genotypes: Any) -> bool:
    return not hasattr(genotypes, "data_vars") and bool(input_paths(genotypes))


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _content(name: str, value: Any) -> object:
    if name in (*_TABLES, "kinship") and _is_path(value):
        return _file_content(name, Path(value).expanduser())
    if isinstance(value, pd.DataFrame | pd.Series):
        return table_fingerprint(pd.DataFrame(value))
    if name == "methods":
        return [_method_content(method) for method in value]
    return _nested(value)


def _nested(value: Any) -> object:
    if isinstance(value, Mapping):
        return [(key, _nested(item)) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if isinstance(value, list | tuple | np.ndarray | pd.Series | pd.Index):
        return [_nested(item) for item in value]
    return str(value)


def _file_content(name: str, path: Path) -> str:
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path given for {name.replace('_', ' ')}")
    if path.is_dir():
        return file_fingerprint(path)
    if not path.is_file():
        return secrets.token_hex()  # a pipe can be read only once, so it never counts as the same
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def table_fingerprint(table: pd.DataFrame) -> str:
    """Digest a table's header and cells."""
    return fingerprint(list(table.columns), pd.util.hash_pandas_object(table).to_numpy())


def _method_content(method: Any) -> str:
    """An estimator's `repr` is abridged, and its functions have none, so objects count by their pickles."""
    if isinstance(method, str):
        return method.strip().lower()
    import cloudpickle

    stored = getattr(method, "kinship", None)
    return fingerprint(cloudpickle.dumps(method), _is_path(stored) and _content("kinship", stored))


def _described(name: str, value: Any) -> Any:
    """An option as plain values. Tables and lists of IDs are only counted, so that the summary names no sample."""
    if name == "methods":
        return [method if isinstance(method, str) else repr(method) for method in value]
    if name in (*_TABLES, "splits") and value is not None and not _is_path(value):
        return f"{len(value):,} entries, given from Python"
    return value
