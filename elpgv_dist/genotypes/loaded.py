"""The arrays of a Dataset that the user loaded, made to read their store with the checks that we make."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.store import CALLS, LABELS, checked_store

if TYPE_CHECKING:
    import xarray as xr

    from elpgv_dist.runtime.zarr_stores import CheckedStore


def checked_arrays(dataset: xr.Dataset) -> dict[str, Any]:
    """The labels and calls, as NumPy or Dask arrays. The Dataset itself is left as it is."""
    open_once = cache(checked_store)
    source = Path(dataset.encoding.get("source", ""))
    arrays = {}
    for name in (*LABELS, *CALLS):
        if name not in dataset.variables:
            continue
        variable = dataset.variables[name]
        if variable.chunks is None and not variable._in_memory:
            variable = variable.chunk(variable.encoding.get("preferred_chunks", {}))
        arrays[name], lazy = _redirected(variable.data, open_once)
        if not lazy and "chunks" in variable.encoding and source.name and (source / name / ".zarray").is_file():
            _check_loaded(open_once(source.absolute()), name)
    return arrays


def _redirected(data: Any, open_once: Callable[[Path], CheckedStore]) -> tuple[Any, bool]:
    """A Dask array like `data` that reads local stores through `CheckedStore`, and whether it reads any store."""
    import dask.array
    from dask.highlevelgraph import HighLevelGraph

    if not isinstance(data, dask.array.Array):
        return data, False
    layers, lazy = dict(data.dask.layers), False
    # Dask keeps the object that it slices its chunks from in a layer of its own.
    for key in [key for key in layers if str(key).startswith("original-")]:
        wrapper = layers[key][key]
        if (array := _zarr_array(wrapper)) is None:
            continue
        lazy, path = True, getattr(array.chunk_store, "path", None)
        if isinstance(path, str) and array.path and (Path(path, ".zgroup").is_file() or Path(path).is_file()):
            checked = open_once(Path(path).absolute()).array(array.path)
            layers[key] = {key: _rewrapped(wrapper, checked)}
    graph = HighLevelGraph(layers, data.dask.dependencies)
    return dask.array.Array(graph, data.name, data.chunks, meta=data), lazy


def _inner(wrapper: Any) -> str:
    """The attribute that holds the next of xarray's layers of lazy indexing and decoding."""
    return "array" if hasattr(wrapper, "array") else "_array"


def _zarr_array(wrapper: Any) -> Any:
    while wrapper is not None and not hasattr(wrapper, "chunk_store"):
        wrapper = getattr(wrapper, _inner(wrapper), None)
    return wrapper


def _rewrapped(wrapper: Any, array: Any) -> Any:
    """The same layers around another Zarr array."""
    if hasattr(wrapper, "chunk_store"):
        return array
    outer = copy.copy(wrapper)
    setattr(outer, _inner(wrapper), _rewrapped(getattr(wrapper, _inner(wrapper)), array))
    return outer


def _check_loaded(store: CheckedStore, name: str) -> None:
    if store.chunks(name)[1] and store.array(name).fill_value is None:
        raise InputError(
            f"the Dataset's {name} was loaded from {store.path}, which leaves out the chunks that are all zero, and "
            "Zarr 2 gives arbitrary values for them; give the store's path, or open it with `open_genotypes`"
        )
