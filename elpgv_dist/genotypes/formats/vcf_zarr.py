"""VCF Zarr, as a store on disk or as an sgkit Dataset."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.errors import InputError
from elpgv_dist.files import file_fingerprint
from elpgv_dist.genotypes.calls import count_alleles
from elpgv_dist.genotypes.labels import as_text, sample_labels, split_sites
from elpgv_dist.genotypes.loaded import checked_arrays
from elpgv_dist.genotypes.reading import Genotypes, Read, as_dosages, damage_reported, derive
from elpgv_dist.genotypes.store import CALLS, LABELS, checked_store
from elpgv_dist.genotypes.strays import NOT_MARKERS

if TYPE_CHECKING:
    import xarray as xr

    from elpgv_dist.zarr_stores import CheckedStore

# In order of preference: dosages win over hard calls.
_CALLS = ("call_dosage", "call_DS", "call_genotype")
Fetch = Callable[[str, slice, slice], Read]


def open_store(path: Path) -> Genotypes:
    """Read a store in place, with Zarr alone."""
    store = checked_store(path)
    with store.damage_explained():
        arrays = {name: store.array(name) for name in (*LABELS, *CALLS) if f"{name}/.zarray" in store}
        source = _open(str(path), arrays, store.attributes(), partial(_fetch_stored, store))
    calls = arrays[source.description["field"]]
    return derive(source, chunks=calls.chunks[:2], fingerprint=file_fingerprint(path))


def _fetch_stored(store: CheckedStore, name: str, variants: slice, samples: slice) -> Read:
    return partial(_read_stored, store, name, variants, samples)


def _read_stored(store: CheckedStore, name: str, variants: slice, samples: slice) -> NDArray[Any]:
    with store.damage_explained():
        return store.array(name)[variants, samples]


def open_dataset(dataset: xr.Dataset) -> Genotypes:
    """Read a Dataset from its own arrays, so that a subset or an edited one is read as it is."""
    arrays = checked_arrays(dataset.transpose("variants", "samples", ..., missing_dims="ignore"))
    source = _open("the Dataset", arrays, dataset.attrs, partial(_fetch_array, arrays))
    chunks = getattr(arrays[source.description["field"]], "chunksize", source.chunks)
    return derive(source, chunks=chunks[:2], description={**source.description, "format": "sgkit Dataset"})


def _fetch_array(arrays: Mapping[str, Any], name: str, variants: slice, samples: slice) -> Read:
    piece = arrays[name][variants, samples]
    if isinstance(piece, np.ndarray):
        return partial(np.asarray, piece)
    import dask

    # Optimising drops the other chunks' tasks, which would otherwise travel with every block.
    return partial(_compute, dask.optimize(piece)[0])


def _compute(piece: Any) -> NDArray[Any]:
    """Compute a Dask array inside a task, fetching those of its chunks that are persisted on workers."""
    import dask.array

    graph = {key: task.result() if hasattr(task, "result") else task for key, task in piece.dask.items()}
    with damage_reported("the Dataset", "a Zarr store", RuntimeError):
        return dask.array.Array(graph, piece.name, piece.chunks, piece.dtype).compute(scheduler="synchronous")


def _open(origin: str, arrays: Mapping[str, Any], attributes: Mapping[Any, Any], fetch: Fetch) -> Genotypes:
    name = next((name for name in _CALLS if name in arrays), None)
    if name is None or "sample_id" not in arrays:
        raise InputError(f"{origin} holds no genotypes: it needs sample_id, and one of {', '.join(_CALLS)}")
    labels = {key: np.asarray(array[...]) for key, array in arrays.items() if key in LABELS}
    shape = arrays[name].shape
    variants, sites, alleles = split_sites(
        _alleles(labels.get("variant_allele"), shape),
        id=labels.get("variant_id"),
        contig=_contigs(labels, attributes),
        position=labels.get("variant_position"),
    )
    samples, families = sample_labels(origin, labels["sample_id"], labels.get("sample_family_id"))
    fields = [name, *(["call_dosage_mask"] if name == "call_dosage" and "call_dosage_mask" in arrays else [])]
    ploidy = arrays["call_genotype"].shape[2] if "call_genotype" in arrays else _dosage_ploidy(fetch, name)
    dosages = name != "call_genotype" or ploidy > 2
    earlier = json.loads(attributes.get("elpgv_description", "{}"))
    return Genotypes(
        samples,
        variants,
        partial(_locate, fetch, fields, sites, alleles, dosages),
        ploidy=ploidy,
        dosages=dosages,
        families=families,
        description={
            **{key: earlier[key] for key in ("coding", "missing_codes", NOT_MARKERS) if key in earlier},
            "format": "VCF Zarr",
            "converted_from": earlier.get("converted_from") or earlier.get("format"),
            "field": name,
            "markers_from_further_alleles": len(sites) - shape[0],
        },
    )


def _alleles(table: NDArray[Any] | None, shape: tuple[int, ...]) -> list[list[str]]:
    """Each site's alleles, without padding. Where a site has one dosage, that is of its first alternate allele."""
    if table is None:
        return [[]] * shape[0]
    sites = as_text(table.ravel()).reshape(table.shape)[:, : 2 if len(shape) == 2 else None].tolist()
    return [site[:2] + [allele for allele in site[2:] if allele] for site in sites]


def _contigs(labels: Mapping[str, NDArray[Any]], attributes: Mapping[Any, Any]) -> NDArray[Any] | None:
    numbers = labels.get("variant_contig")
    names = labels.get("contig_id", attributes.get("contigs"))
    return numbers if numbers is None or names is None else as_text(names)[numbers]


def _dosage_ploidy(fetch: Fetch, name: str) -> int:
    some = as_dosages(fetch(name, slice(0, 1024), slice(0, 1024))())
    return max(2, math.ceil(np.nanmax(some, initial=0) - 0.01))


def _locate(
    fetch: Fetch,
    fields: list[str],
    sites: NDArray[Any],
    alleles: NDArray[Any],
    dosages: bool,
    variants: slice,
    samples: slice,
) -> Read:
    wanted = sites[variants]
    span = slice(int(wanted[0]), int(wanted[-1]) + 1) if len(wanted) else slice(0, 0)
    rows = slice(None) if len(wanted) == span.stop - span.start else wanted - span.start
    reads = [fetch(name, span, samples) for name in fields]
    decode = _counts if fields[0] == "call_genotype" else _dosages
    return partial(_read, decode, reads, rows, alleles[variants].astype(np.int16), dosages)


def _read(decode: Callable[..., Any], reads: list[Read], rows: Any, alleles: NDArray[Any], dosages: bool) -> Any:
    block = decode(alleles, *(read()[rows] for read in reads))
    return as_dosages(block) if dosages else block


def _counts(alleles: NDArray[Any], calls: NDArray[Any]) -> NDArray[Any]:
    # `Dataset.where` and fill values turn calls into floats, with NaN for missing.
    return count_alleles(calls if calls.dtype.kind == "i" else np.nan_to_num(calls, nan=-1).astype(np.int16), alleles)


def _dosages(alleles: NDArray[Any], values: NDArray[Any], mask: NDArray[Any] | None = None) -> NDArray[Any]:
    if values.ndim == 3:
        values = values[np.arange(len(values)), :, alleles - 1]
    return values if mask is None else np.where(mask, np.float32("nan"), values)
