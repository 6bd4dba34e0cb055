"""Versioned Zarr stores of plain arrays, which can be loaded without running any code from them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.errors import InputError
from elpgv_dist.runtime.files import atomic

if TYPE_CHECKING:
    from elpgv_dist.runtime.zarr_stores import CheckedStore

_REMEDY = "copy it again, or repeat the run"


def check_version(path: Path, saved: Mapping[str, Any], kind: str, version: int) -> None:
    """Refuse what is not in the format `kind`, or is in a later version of it than we know."""
    if not isinstance(saved, Mapping) or saved.get("format") != kind or type(saved.get("format_version")) is not int:
        raise InputError(f"{path} is not in the format {kind!r}; give a folder that `elpgv fit` wrote")
    if saved["format_version"] > version:
        raise InputError(
            f"{path} has format version {saved['format_version']}, which is newer than this elpgv_dist can read "
            f"(version {version}); upgrade elpgv_dist"
        )


def write_arrays(path: Path, attributes: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Write a store, whole and private. Arrays of objects hold text."""
    import zarr
    from numcodecs import Blosc

    from elpgv_dist.runtime.zarr_stores import codecs, seal

    with atomic(path, folder=True) as draft:
        root = zarr.open_group(str(draft), mode="w-")
        root.attrs.put(dict(attributes))
        for name, values in arrays.items():
            array = np.asarray(values)
            root.array(name, array, fill_value=None, **codecs(array.dtype, Blosc("lz4")))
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
        check_version(path, attributes, kind, version)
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


@contextmanager
def damage_explained(path: Path) -> Iterator[None]:
    """Report whatever goes wrong in reading a file of ours as damage to it."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, NotADirectoryError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or incomplete ({error}); {_REMEDY}") from None
