"""VCF Zarr, as a store on disk or as an sgkit Dataset."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from elpgv_dist.arrays import Array, Mask
from elpgv_dist.errors import InputError, damage_reported
from elpgv_dist.genotypes.calls import OVERSHOOT, PLACEHOLDERS, count_alleles, may_be_haploid, merge_dosages
from elpgv_dist.genotypes.labels import as_text, sample_labels, split_sites, variant_table
from elpgv_dist.genotypes.loaded import checked_arrays
from elpgv_dist.genotypes.non_markers import NOT_MARKERS
from elpgv_dist.genotypes.source import Read, Source, as_dosages, spans
from elpgv_dist.genotypes.store import CALLS, LABELS, checked_store
from elpgv_dist.runtime.fingerprints import file_fingerprint

if TYPE_CHECKING:
    import xarray as xr

    from elpgv_dist.runtime.zarr_stores import CheckedStore

# In order of preference: dosages win over hard calls.
_CALLS = ("call_dosage", "call_DS", "call_genotype")
# The NaN with which VCF Zarr pads a field that has fewer values than its array has room for.
_PADDING_BITS = 0x7F800002
# A larger `call_DS` is not searched for a value. If it has none the calls are still right, but are held as dosages.
_SEARCHED_DOSAGES = 2**27
Fetch = Callable[[str, slice, slice], Read]


def open_store(path: Path) -> Source:
    """Read a store in place, with Zarr alone."""
    store = checked_store(path)
    with store.damage_explained():
        arrays = {name: store.array(name) for name in (*LABELS, *CALLS) if f"{name}/.zarray" in store}
        source = _open(str(path), arrays, store.attributes(), partial(_fetch_stored, store))
    calls = arrays[source.description["field"]]
    return replace(source, chunks=calls.chunks[:2], fingerprint=file_fingerprint(path))


def _fetch_stored(store: CheckedStore, name: str, variants: slice, samples: slice) -> Read:
    return partial(_read_stored, store, name, variants, samples)


def _read_stored(store: CheckedStore, name: str, variants: slice, samples: slice) -> Array:
    with store.damage_explained():
        return store.array(name)[variants, samples]


def open_dataset(dataset: xr.Dataset) -> Source:
    """Read a Dataset from its own arrays, so that a subset or an edited one is read as it is."""
    arrays = checked_arrays(dataset.transpose("variants", "samples", ..., missing_dims="ignore"))
    source = _open("the Dataset", arrays, dataset.attrs, partial(_fetch_array, arrays))
    chunks = getattr(arrays[source.description["field"]], "chunksize", source.chunks)
    return replace(source, chunks=chunks[:2], description={**source.description, "format": "sgkit Dataset"})


def _fetch_array(arrays: Mapping[str, Any], name: str, variants: slice, samples: slice) -> Read:
    piece = arrays[name][variants, samples]
    if isinstance(piece, np.ndarray):
        return partial(np.asarray, piece)
    import dask

    # Optimising drops the other chunks' tasks, which would otherwise travel with every block.
    return partial(_compute, dask.optimize(piece)[0])


def _compute(piece: Any) -> Array:
    """Compute a Dask array inside a task, fetching those of its chunks that are persisted on workers."""
    import dask.array

    graph = {key: task.result() if hasattr(task, "result") else task for key, task in piece.dask.items()}
    with damage_reported("the Dataset", "a Zarr store", RuntimeError):
        return dask.array.Array(graph, piece.name, piece.chunks, piece.dtype).compute(scheduler="synchronous")


@dataclass(frozen=True)
class _Markers:
    """What a task needs to know of its markers, one row each.

    `unknown` marks those of the site's alleles that are a gVCF's placeholders, and is None if no site has any.
    """

    origin: str
    allele: NDArray[np.int16]
    unknown: Mask | None
    contig: Array | None
    position: Array | None

    def __getitem__(self, rows: slice) -> _Markers:
        columns = {name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, **columns)  # type: ignore[arg-type]

    def place(self, row: int) -> str:
        if self.contig is None or self.position is None:
            return self.origin
        return f"{self.origin} at {self.contig[row][:40]}:{self.position[row]}"


def _open(origin: str, arrays: Mapping[str, Any], attributes: Mapping[Any, Any], fetch: Fetch) -> Source:
    if "sample_id" not in arrays or not any(name in arrays for name in _CALLS):
        raise InputError(f"{origin} holds no genotypes: it needs sample_id, and one of {', '.join(_CALLS)}")
    labels = {key: np.asarray(array[...]) for key, array in arrays.items() if key in LABELS}
    fields = _fields(arrays, fetch)
    name, shape = fields[0], arrays[fields[0]].shape
    # Where a site has one dosage and no calls to go with it, that is of its first alternate allele.
    width = 2 if len(shape) == 2 and "call_genotype" not in fields else None
    # Version 1 has a marker for each placeholder, and the models that were fitted to it have them too.
    placeholders = () if attributes.get("elpgv_store_version") == 1 else PLACEHOLDERS
    variants, sites, alleles, unknown = _variants(labels, attributes, shape[0], width, placeholders)
    samples, families = sample_labels(origin, labels["sample_id"], labels.get("sample_family_id"))
    if "call_genotype" in fields or (name == "call_dosage" and "call_genotype" in arrays):
        ploidy = arrays["call_genotype"].shape[2]
    else:
        ploidy = _dosage_ploidy(fetch, name)
    dosages = name != "call_genotype" or ploidy > 2
    places = [variants[key].to_numpy() if name == "call_DS" else None for key in ("contig", "position")]
    earlier = json.loads(attributes.get("elpgv_description", "{}"))
    return Source(
        samples,
        variants,
        partial(_locate, fetch, fields, sites, _Markers(origin, alleles, unknown, *places), dosages),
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


def _fields(arrays: Mapping[str, Any], fetch: Fetch) -> list[str]:
    """The arrays to read, the chief one first. A call stands in wherever `call_DS` has no value."""
    if "call_dosage" in arrays:
        return [name for name in ("call_dosage", "call_dosage_mask") if name in arrays]
    fields = [name for name in ("call_DS", "call_genotype") if name in arrays]
    if len(fields) == 1:
        return fields
    if math.prod(arrays["call_DS"].shape) <= _SEARCHED_DOSAGES and not _has_values(arrays, fetch, "call_DS"):
        return ["call_genotype"]
    # A GT that is "." throughout is stored as haploid, whatever the ploidy of the dosages.
    if arrays["call_genotype"].shape[2] == 1 and not _has_values(arrays, fetch, "call_genotype"):
        return ["call_DS"]
    return fields


def _has_values(arrays: Mapping[str, Any], fetch: Fetch, name: str) -> bool:
    n_sites, n_samples = arrays[name].shape[:2]
    blocks = (fetch(name, sites, samples)() for sites in spans(n_sites, 1000) for samples in spans(n_samples, 10_000))
    with np.errstate(invalid="ignore"):
        return any((block >= 0).any() for block in blocks)


def _variants(
    labels: Mapping[str, Array],
    attributes: Mapping[Any, Any],
    n_sites: int,
    width: int | None,
    placeholders: tuple[str, ...],
) -> tuple[pd.DataFrame, Array, NDArray[np.int16], Mask | None]:
    """The markers; and for each its site, the number of its allele, and which of its site's are placeholders."""
    table = labels.get("variant_allele", np.empty((n_sites, 0), object))
    table = as_text(table.ravel()).reshape(table.shape)[:, :width]
    unknown = pd.Series(table.ravel()).isin(placeholders).to_numpy().reshape(table.shape)
    order = None
    if unknown.any():
        # A placeholder is no marker. Moved behind the site's other alleles, it is left out with the padding.
        table = np.where(unknown, "", table)
        order = np.argsort(table[:, 1:] == "", axis=1, kind="stable") + 1
        table[:, 1:] = np.take_along_axis(table, order, axis=1)
    places = {"id": labels.get("variant_id"), "position": labels.get("variant_position")}
    places["contig"] = _contigs(labels, attributes)
    if table.shape[1] == 2:
        variants = variant_table(n_sites, ref=table[:, 0], alt=table[:, 1], **places)
        sites, alleles = np.arange(n_sites), np.ones(n_sites, np.int16)
    else:
        listed = [site[:2] + [allele for allele in site[2:] if allele] for site in table.tolist()]
        variants, sites, alleles = split_sites(listed, **places)
    if order is None:
        return variants, sites, alleles.astype(np.int16), None
    if (is_block := unknown[:, 1] & (table[:, 1] == "")).any():
        lengths = labels["variant_length"][sites].astype(np.int64) if "variant_length" in labels else 1
        variants["block_end"] = np.where(is_block[sites], variants["position"] + lengths - 1, 0)
    return variants, sites, order[sites, alleles - 1].astype(np.int16), unknown[sites]


def _contigs(labels: Mapping[str, Array], attributes: Mapping[Any, Any]) -> Array | None:
    numbers = labels.get("variant_contig")
    names = labels.get("contig_id", attributes.get("contigs"))
    return numbers if numbers is None or names is None else as_text(names)[numbers]


def _dosage_ploidy(fetch: Fetch, name: str) -> int:
    some = as_dosages(fetch(name, slice(0, 1024), slice(0, 1024))())
    return max(2, math.ceil(np.nanmax(some, initial=0) - OVERSHOOT))


def _locate(
    fetch: Fetch, fields: list[str], sites: Array, markers: _Markers, dosages: bool, variants: slice, samples: slice
) -> Read:
    wanted = sites[variants]
    span = slice(int(wanted[0]), int(wanted[-1]) + 1) if len(wanted) else slice(0, 0)
    rows = slice(None) if len(wanted) == span.stop - span.start else wanted - span.start
    reads = [fetch(name, span, samples) for name in fields]
    decode: dict[str, Callable[..., Any]] = {"call_genotype": _counts, "call_DS": _from_ds, "call_dosage": _dosages}
    return partial(_read, decode[fields[0]], reads, rows, markers[variants], dosages)


def _read(decode: Callable[..., Any], reads: list[Read], rows: Any, markers: _Markers, dosages: bool) -> Any:
    block = decode(markers, *(read()[rows] for read in reads))
    return as_dosages(block) if dosages else block


def _known(markers: _Markers, calls: Array) -> Array:
    """Calls as integers, in which a placeholder is a missing allele."""
    if calls.dtype.kind != "i":
        # `Dataset.where` and fill values turn calls into floats, with NaN for missing.
        calls = np.nan_to_num(calls, nan=-1).astype(np.int16)
    if markers.unknown is not None:
        for allele in np.flatnonzero(markers.unknown.any(axis=0)).tolist():
            calls = np.where(markers.unknown[:, allele, None, None] & (calls == allele), -1, calls)
    return calls


def _counts(markers: _Markers, calls: Array) -> Array:
    return count_alleles(_known(markers, calls), markers.allele)


def _dosages(markers: _Markers, values: Array, mask: Array | None = None) -> Array:
    if values.ndim == 3:
        values = values[np.arange(len(values)), :, markers.allele - 1]
    return values if mask is None else np.where(mask, np.float32("nan"), values)


def _from_ds(markers: _Markers, values: Array, calls: Array | None = None) -> Array:
    """Dosages by the rules of a VCF file."""
    values, rows = np.atleast_3d(values), np.arange(len(values))
    if not values.size:
        return np.full(values.shape[:2], np.nan, np.float32)
    stored = values[rows, :, np.minimum(markers.allele, values.shape[2]) - 1].astype(np.float32, copy=False)
    dosages = as_dosages(stored)
    further = np.flatnonzero(markers.allele > 1)
    padded = (stored[further].view(np.uint32) == _PADDING_BITS).all(axis=1)
    for row in further[padded | (markers.allele[further] > values.shape[2])]:
        if not np.isnan(values[row, :, 0]).all():
            raise InputError(f"{markers.place(row)} needs one DS for each ALT allele; split it with bcftools norm -m-")
    if markers.unknown is not None:
        blocks = markers.unknown[rows, markers.allele]
        dosages[blocks] = np.where(dosages[blocks] < 0.5, 0, np.nan)
    if calls is None:
        return dosages
    assert markers.contig is not None
    calls, haploid = _known(markers, calls), np.array([may_be_haploid(contig) for contig in markers.contig])
    return merge_dosages(dosages, calls, markers.allele, haploid, markers.place)
