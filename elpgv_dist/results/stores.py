"""Versioned Zarr stores of plain arrays, which can be loaded without running any code from them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.errors import InputError
from elpgv_dist.files import atomic

# Zarr hands each chunk to whichever codecs the store names, and one of its codecs is pickle.
_SAFE_CODECS = {"blosc", "vlen-utf8"}


def check_version(path: Path, saved: Mapping[str, Any], kind: str, version: int) -> None:
    """Refuse what is not in the format `kind`, or is in a later version of it than we know."""
    if not isinstance(saved, Mapping) or saved.get("format") != kind or type(saved.get("format_version")) is not int:
        raise InputError(f"{path} is not in the format {kind!r}; give a folder that `elpgv fit` wrote")
    if saved["format_version"] > version:
        raise InputError(
            f"{path} has format version {saved['format_version']}, which is newer than this elpgv_dist can read "
            f"(version {version}); upgrade elpgv_dist"
        )


def write_arrays(path: Path, attributes: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write a store, whole and private. Arrays of objects hold text."""
    import zarr
    from numcodecs import Blosc, VLenUTF8

    with atomic(path, folder=True) as draft:
        root = zarr.open_group(str(draft), mode="w-")
        root.attrs.put(dict(attributes))
        for name, values in arrays.items():
            array = np.asarray(values)
            text = VLenUTF8() if array.dtype == object else None
            root.array(name, array, compressor=Blosc("lz4"), object_codec=text, fill_value=None)


@dataclass(frozen=True)
class Store:
    """A store that is open for reading."""

    path: Path
    attributes: dict[str, Any]

    @classmethod
    def open(cls, path: Path, kind: str, version: int) -> Store:
        """Read the attributes, and check the format and its version."""
        with damage_explained(path):
            attributes = json.loads((path / ".zattrs").read_text(encoding="utf-8"))
        check_version(path, attributes, kind, version)
        return cls(path, attributes)

    def group(self, name: str) -> dict[str, NDArray[Any]]:
        """All the arrays directly in a group; none if there is no such group."""
        return {file.parent.name: self._array(file.parent) for file in (self.path / name).glob("*/.zarray")}

    def _array(self, folder: Path) -> NDArray[Any]:
        import zarr

        with damage_explained(self.path):
            metadata = json.loads((folder / ".zarray").read_text(encoding="utf-8"))
            codecs = {codec["id"] for codec in (metadata["compressor"], *(metadata["filters"] or ())) if codec}
            if not codecs <= _SAFE_CODECS:
                raise ValueError(f"{folder.name} uses the codec {min(codecs - _SAFE_CODECS)!r}, which we never write")
            array = zarr.open_array(str(folder), mode="r")
            if array.size and len(list(folder.glob("[0-9]*"))) < array.nchunks:
                raise ValueError(f"part of {folder.name} is missing")
            return np.asarray(array[...])


@contextmanager
def damage_explained(path: Path) -> Iterator[None]:
    """Report whatever goes wrong in reading a file of ours as damage to it."""
    try:
        yield
    except InputError:
        raise
    except (FileNotFoundError, NotADirectoryError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or incomplete ({error}); copy it again, or repeat the run") from None
