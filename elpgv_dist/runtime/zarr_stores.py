"""Zarr stores: checksums on what we write, and checks on all that we read.

A chunk of ours starts with the CRC-32 of its compressed bytes. That is one of numcodecs' codecs, so every Python
reader verifies it. The file `CHECKSUMS` covers the attributes and each array's layout.
"""

from __future__ import annotations

import json
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import zarr
from numcodecs import CRC32, Blosc, VLenUTF8, blosc, get_codec
from numcodecs.abc import Codec

from elpgv_dist import limits
from elpgv_dist.errors import InputError, damage_reported, quoted
from elpgv_dist.runtime.ownership import CHECKSUMS

# What it means that a chunk has no file: damage, the array's fill value (damage if it has none), or else zeros.
Absent = Literal["damage", "fill", "zeros"]

_CRC = {"id": "crc32"}
_CRC_BYTES, _BLOSC_HEADER_BYTES = 4, 16


def codecs(dtype: Any, compressor: Codec | None) -> dict[str, Any]:
    """The keywords with which Zarr creates an array whose chunks have checksums. Objects are text."""
    return {
        "object_codec": VLenUTF8() if np.dtype(dtype).kind == "O" else None,
        # Zarr applies its filters first, so the checksum is of the compressed bytes, and costs next to nothing.
        "filters": [compressor] if compressor else None,
        "compressor": CRC32(),
    }


def add_array(group: zarr.Group, name: str, values: Any, *dimensions: str) -> None:
    """Write an array whole, with checksums. Objects are text."""
    # xarray would read every value that equals a fill value as missing.
    array = group.array(name, values := np.asarray(values), fill_value=None, **codecs(values.dtype, Blosc("lz4")))
    if dimensions:
        array.attrs["_ARRAY_DIMENSIONS"] = dimensions


def seal(folder: Path) -> None:
    """Record the checksums of a new store's metadata, and consolidate it."""
    attributes = json.loads((folder / ".zattrs").read_bytes())
    layouts = {file.parent.relative_to(folder).as_posix(): file for file in sorted(folder.rglob(".zarray"))}
    record = {
        "attributes": {name: _checksum(value) for name, value in attributes.items()},
        "arrays": {name: _checksum(json.loads(file.read_bytes())) for name, file in layouts.items()},
    }
    (folder / CHECKSUMS).write_text(json.dumps(record, indent=1), encoding="utf-8")
    zarr.consolidate_metadata(str(folder))


def _checksum(value: Any) -> int:
    return zlib.crc32(json.dumps(value, sort_keys=True).encode())


@lru_cache(maxsize=32)
def _archive_root(path: Path, changed: int) -> zipfile.Path:
    """Where the store is in a zip file, which may hold the store's folder or its contents."""
    archive = zipfile.Path(path)
    groups = [name.removesuffix(".zgroup") for name in archive.root.namelist() if f"/{name}".endswith("/.zgroup")]
    return archive / min(groups, key=len, default="")


class CheckedStore(zarr.storage.Store):
    """A folder or a zip file, for Zarr to read. Whatever is lost, cut, altered or too large raises `InputError`.

    Left to itself, Zarr gives arbitrary memory for a lost chunk, and Blosc reads past the end of a cut one.
    """

    _writeable = _erasable = False

    def __init__(self, path: Path, absent: Absent = "damage", remedy: str = "copy or convert it again") -> None:
        self.path, self.absent, self.remedy = path, absent, remedy
        self._layouts: dict[str, dict[str, Any]] = {}
        blosc.use_threads = False
        with self.damage_explained():
            self.root = (
                _archive_root(path, path.stat().st_ctime_ns)
                if path.suffix.lower() == ".zip" and path.is_file()
                else path
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.absent, self.remedy)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return type(self).__name__, str(self.path), self.path.stat().st_ctime_ns

    def damage_explained(self) -> AbstractContextManager[None]:
        """Report whatever goes wrong in reading the store as damage to it."""
        return damage_reported(self.path, "a store", remedy=self.remedy)

    def attributes(self) -> dict[str, Any]:
        """The attributes of the whole store."""
        with self.damage_explained():
            return dict(json.loads(self._bytes(".zattrs"))) if ".zattrs" in self else {}

    def array(self, name: str) -> zarr.Array:
        """An array, to be read on the calling thread alone."""
        with self.damage_explained():
            return zarr.Array(self, name, read_only=True)

    def check_metadata(self) -> None:
        """Verify what `seal` recorded. The user may since have added attributes and arrays, or replaced an array."""
        with self.damage_explained():
            record, attributes = json.loads(self._bytes(CHECKSUMS)), self.attributes()
            for name, checksum in record["attributes"].items():
                if _checksum(attributes.get(name)) != checksum:
                    raise ValueError(f"the attribute {name} does not match its checksum")
            for name, checksum in record["arrays"].items():
                layout = self._layout(name)
                if layout["compressor"] == _CRC and _checksum(layout) != checksum:
                    raise ValueError(f"the layout of {name} does not match its checksum")

    def check_array(self, name: str, *, dense: bool = False) -> None:
        """Before anything is allocated, check an array's size, its number of chunks, and one of them.

        A `dense` array must have all its chunks, whatever the rest of the store leaves out.
        """
        with self.damage_explained():
            layout = self._layout(name)
            self._check_size(name)
            present, lacking = self.chunks(name)
            if lacking and (dense or not self._may_lack_chunks(name)):
                raise ValueError(f"{name} lacks some of its chunks")
            if present:
                self.chunk(name, (layout.get("dimension_separator") or ".").join(map(str, min(present))) or "0")

    def chunks(self, name: str) -> tuple[set[tuple[int, ...]], int]:
        """The grid positions of an array's chunk files, and how many chunks have no file."""
        layout = self._layout(name)
        grid = [-(-size // step) for size, step in zip(layout["shape"], layout["chunks"], strict=True)] or [1]
        if isinstance(self.root, Path):
            keys: Iterable[str] = (
                file.relative_to(self.root / name).as_posix() for file in self.root.glob(f"{name}/**/*")
            )
        else:
            folder = f"{self.root.at}{name}/"
            keys = (key.removeprefix(folder) for key in self.root.root.namelist() if key.startswith(folder))
        parts = (key.split(layout.get("dimension_separator") or ".") for key in keys)
        found = {tuple(map(int, part)) for part in parts if len(part) == len(grid) and all(map(str.isdecimal, part))}
        present = {place for place in found if all(k < count for k, count in zip(place, grid, strict=True))}
        return present, math.prod(grid) - len(present)

    def _bytes(self, key: str) -> bytes:
        file = self.root / key
        size = file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
        most = limits.STORE_METADATA_BYTES if file.name.startswith(".") else limits.STORE_CHUNK_BYTES
        if size > most:
            raise InputError(f"{self.path}: {key} has {size:,} bytes, and the limit is {most:,}; {self.remedy}")
        return file.read_bytes()

    def _layout(self, name: str) -> dict[str, Any]:
        if name not in self._layouts:
            if f"{name}/.zarray" not in self:
                raise ValueError(f"{name} is missing")
            layout = json.loads(self._bytes(f"{name}/.zarray"))
            if '"id": "pickle"' in json.dumps(layout):
                raise InputError(
                    f"{self.path} holds pickled arrays, and the codec 'pickle' could run code; "
                    "write its text as vlen-utf8"
                )
            if min(layout["shape"], default=0) < 0 or min(layout["chunks"], default=1) < 1:
                raise ValueError(f"{name} has an impossible shape")
            self._layouts[name] = layout
        return self._layouts[name]

    def _plain_layout(self, name: str) -> dict[str, Any]:
        """The layout less its checksum, which `chunk` takes off. Zarr can then decompress without a further copy."""
        layout = self._layout(name)
        if layout["compressor"] != _CRC:
            return layout
        filters = list(layout["filters"] or ())
        compressor = filters.pop() if filters and filters[-1]["id"] == "blosc" else None
        return layout | {"compressor": compressor, "filters": filters or None}

    def _check_size(self, name: str) -> None:
        layout = self._layout(name)
        if max(layout["shape"], default=0) > limits.STORE_AXIS or _chunk_bytes(layout) > limits.STORE_CHUNK_BYTES:
            raise InputError(
                f"{self.path}: {name} claims the shape {quoted(layout['shape'])} in chunks of "
                f"{quoted(layout['chunks'])}, but the limits are {limits.STORE_AXIS:,} along an axis and "
                f"{limits.STORE_CHUNK_BYTES:,} bytes a chunk; {self.remedy}"
            )

    def _may_lack_chunks(self, name: str) -> bool:
        return self.absent == "zeros" or (self.absent == "fill" and self._layout(name)["fill_value"] is not None)

    def chunk(self, name: str, place: str) -> Any:
        """A chunk's bytes, less their checksum. Raises `ValueError` if they fail a check."""
        key, layout = f"{name}/{place}", self._plain_layout(name)
        data = memoryview(self._bytes(key))
        if self._layout(name)["compressor"] == _CRC:
            expected, data = int.from_bytes(data[:_CRC_BYTES], "little"), data[_CRC_BYTES:]
            if not data or zlib.crc32(data) != expected:
                raise ValueError(f"{key} does not match its checksum")
        if not _has_its_size(data, layout):
            raise ValueError(f"{key} is cut short, or is not of the size that its array states")
        return data

    def _zeros(self, name: str) -> Any:
        layout = self._plain_layout(name)
        data = (
            np.full(layout["chunks"], "", object)
            if layout["dtype"] == "|O"
            else np.zeros(layout["chunks"], layout["dtype"])
        )
        for codec in filter(None, (*(layout["filters"] or ()), layout["compressor"])):
            data = get_codec(codec).encode(data)
        return data

    def getitems(self, keys: Sequence[str], *, contexts: Any) -> dict[str, Any]:
        """The chunks that Zarr asks for. It gives the fill value to any that is left out."""
        found = {}
        with self.damage_explained():
            for key in keys:
                name = next(name for name in list(self._layouts) if key.startswith(f"{name}/"))
                self._check_size(name)
                if key in self:
                    found[key] = self.chunk(name, key.removeprefix(f"{name}/"))
                elif not self._may_lack_chunks(name):
                    raise ValueError(f"{name} lacks some of its chunks")
                elif self._layout(name)["fill_value"] is None:
                    found[key] = self._zeros(name)
        return found

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        name, _, file = key.rpartition("/")
        with self.damage_explained():
            return json.dumps(self._plain_layout(name)).encode() if file == ".zarray" else self._bytes(key)

    def __contains__(self, key: object) -> bool:
        file = self.root / str(key)
        return file.exists() and file.is_file()

    def listdir(self, path: str = "") -> list[str]:
        """The names in a folder of the store; none if there is no such folder."""
        folder = self.root / path
        return sorted(each.name for each in folder.iterdir()) if folder.is_dir() else []

    def __iter__(self) -> Iterator[str]:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def __setitem__(self, key: str, value: Any) -> None:
        raise zarr.errors.ReadOnlyError

    def __delitem__(self, key: str) -> None:
        raise zarr.errors.ReadOnlyError


def _chunk_bytes(layout: dict[str, Any]) -> int:
    return math.prod(layout["chunks"]) * np.dtype(layout["dtype"]).itemsize


def _has_its_size(data: memoryview, layout: dict[str, Any]) -> bool:
    """Whether a chunk's file is as long as Blosc's header says, and expands to what its array needs."""
    expanded = len(data)
    if layout["compressor"]:
        if layout["compressor"]["id"] != "blosc":
            return True
        expanded, stored = (int.from_bytes(data[start : start + 4], "little") for start in (4, 12))
        if stored != len(data) or stored < _BLOSC_HEADER_BYTES:
            return False
    if layout["filters"] == [{"id": "vlen-utf8"}]:
        # Each text has its length before it, in four bytes.
        return 4 * math.prod(layout["chunks"]) < expanded <= limits.STORE_CHUNK_BYTES
    return bool(layout["filters"]) or expanded == _chunk_bytes(layout)
