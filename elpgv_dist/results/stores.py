"""Versioned Zarr stores of plain arrays, which can be loaded without running any code from them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.errors import InputError, check_version, damage_reported
from elpgv_dist.runtime.files import atomic

if TYPE_CHECKING:
    from elpgv_dist.runtime.zarr_stores import CheckedStore

_REMEDY = "copy it again, or repeat the run"
damage_explained = partial(damage_reported, form="results", remedy=_REMEDY)


def check_format(path: Path, saved: Mapping[str, Any], kind: str, version: int) -> None:
    """Refuse what is not in the format `kind`, or is in a later version of it than we know."""
    if not isinstance(saved, Mapping) or saved.get("format") != kind or type(saved.get("format_version")) is not int:
        raise InputError(f"{path} is not in the format {kind!r}; give a folder that `elpgv fit` wrote")
    check_version(path, saved["format_version"], version)


def write_arrays(path: Path, attributes: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Write a store, whole and private. Arrays of objects hold text."""
    import zarr

    from elpgv_dist.runtime.zarr_stores import add_array, seal

    with atomic(path, folder=True) as draft:
        root = zarr.open_group(str(draft), mode="w-")
        root.attrs.put(dict(attributes))
        for name, values in arrays.items():
            add_array(root, name, values)
        seal(draft)


@dataclass(frozen=True)
class Store:
    """A store that is open for reading."""

    files: CheckedStore
    attributes: dict[str, Any]

    @classmethod
    def open(cls, path: Path, kind: str, version: int) -> Store:
        """Read the attributes, and check the format, its version and the checksums, which version 1 lacks."""
        from elpgv_dist.runtime.ownership import CHECKSUMS
        from elpgv_dist.runtime.zarr_stores import CheckedStore

        files = CheckedStore(path, remedy=_REMEDY)
        with files.damage_explained():
            if ".zattrs" not in files:
                raise ValueError("its attributes are missing")
        attributes = files.attributes()
        check_format(path, attributes, kind, version)
        if attributes["format_version"] > 1 or CHECKSUMS in files:
            files.check_metadata()
        return cls(files, attributes)

    def group(self, name: str) -> dict[str, Array]:
        """All the arrays in a group of arrays; none if there is no such group."""
        folders = (self.files.path / name).glob("[!.]*/")
        return {folder.name: self._array(f"{name}/{folder.name}") for folder in folders}

    def _array(self, name: str) -> Array:
        self.files.check_array(name)
        with self.files.damage_explained():
            return np.asarray(self.files.array(name)[...])
