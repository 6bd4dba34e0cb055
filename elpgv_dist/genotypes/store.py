"""Writing a VCF Zarr store, and loading one as sgkit does."""

from __future__ import annotations

import json
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from elpgv_dist import limits
from elpgv_dist.arrays import Array
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.errors import InputError, check_version
from elpgv_dist.genotypes.calls import PLACEHOLDERS, as_calls
from elpgv_dist.genotypes.source import Read, Source, as_counts, spans
from elpgv_dist.runtime.files import PathLike, atomic

if TYPE_CHECKING:
    import xarray as xr
    import zarr

    from elpgv_dist.runtime.zarr_stores import Absent, CheckedStore

STORE_VERSION = 2
# Variants and samples of a chunk: 32 MB of diploid calls, and 15,000 files an array at 500,000 x 500,000.
CHUNKS = (2048, 8192)
LABELS = (
    "sample_id",
    "sample_family_id",
    "contig_id",
    "variant_contig",
    "variant_position",
    "variant_id",
    "variant_allele",
    "variant_length",
)
CALLS = ("call_dosage", "call_dosage_mask", "call_DS", "call_genotype", "call_genotype_mask")
# No chunk of these is ever all blank, so no writer leaves one out.
NEVER_BLANK = ("sample_id", "contig_id", "variant_id", "variant_allele")


def write_store(source: Source, out: PathLike, runner: Runner) -> None:
    """Write genotypes as the VCF Zarr store of docs/genotypes.md, one task a chunk, in place of any at `out`."""
    import zarr

    from elpgv_dist.runtime.zarr_stores import seal

    with atomic(Path(out).absolute(), folder=True) as draft:
        group = zarr.open_group(str(draft), mode="a")
        group.attrs.update(
            vcf_zarr_version="0.4",
            source="elpgv_dist",
            elpgv_store_version=STORE_VERSION,
            elpgv_description=json.dumps(source.description),
        )
        _write_labels(group, source)
        _create_calls(group, source)
        tasks = [
            partial(_write_chunk, source.block(variants, samples), str(draft), variants, samples, source.ploidy)
            for variants in spans(len(source.variants), CHUNKS[0])
            for samples in spans(len(source.samples), CHUNKS[1])
        ]
        for _ in runner.run("Writing the store", tasks):
            pass
        seal(draft)


def _create(group: zarr.Group, name: str, dimensions: list[str], shape: tuple[int, ...], dtype: Any) -> zarr.Array:
    from numcodecs import Blosc

    from elpgv_dist.runtime.zarr_stores import codecs

    steps = dict(zip(("variants", "samples"), CHUNKS, strict=True))
    bytewide = np.dtype(dtype).itemsize == 1
    array = group.create_dataset(
        name,
        shape=shape,
        chunks=[max(1, min(size, steps.get(axis, size))) for axis, size in zip(dimensions, shape, strict=True)],
        dtype=dtype,
        # xarray would read every value that equals a fill value as missing.
        fill_value=None,
        **codecs(dtype, Blosc("zstd", 1, Blosc.BITSHUFFLE if bytewide else Blosc.SHUFFLE, blocksize=1 << 18)),
    )
    array.attrs["_ARRAY_DIMENSIONS"] = dimensions
    return array


def _write_labels(group: zarr.Group, source: Source) -> None:
    variants = source.variants
    numbers, contigs = pd.factorize(variants["contig"].replace("", "."))
    position = variants["position"].to_numpy()
    ids = variants["id"].replace("", ".").to_numpy(object)
    families = source.families
    alleles, lengths = variants[["ref", "alt"]].replace("", ".").to_numpy(object), None
    if "block_end" in variants:
        is_block = (variants["block_end"] > 0).to_numpy()
        alleles[is_block, 1] = PLACEHOLDERS[0]
        lengths = np.where(is_block, variants["block_end"] - position + 1, variants["ref"].str.len()).astype(np.int64)
    labels: dict[str, tuple[list[str], Array | None]] = {
        "sample_id": (["samples"], np.asarray(source.samples, object)),
        "sample_family_id": (["samples"], families),
        "contig_id": (["contigs"], contigs.to_numpy(object)),
        "variant_contig": (["variants"], numbers.astype(np.int32)),
        "variant_position": (["variants"], position.astype(np.int32 if position.max(initial=0) < 2**31 else np.int64)),
        "variant_id": (["variants"], ids),
        "variant_id_mask": (["variants"], ids == "."),
        "variant_allele": (["variants", "alleles"], alleles),
        "variant_length": (["variants"], lengths),
    }
    for name, (dimensions, values) in labels.items():
        if values is not None:
            _create(group, name, dimensions, values.shape, values.dtype)[...] = values


def _create_calls(group: zarr.Group, source: Source) -> None:
    shape = (len(source.variants), len(source.samples))
    for name, dtype in (("call_genotype", "int8"), ("call_genotype_mask", "bool")):
        _create(group, name, ["variants", "samples", "ploidy"], (*shape, source.ploidy), dtype)
    if source.dosages:
        for name, dtype in (("call_dosage", "float32"), ("call_dosage_mask", "bool")):
            _create(group, name, ["variants", "samples"], shape, dtype)


def _write_chunk(read: Read, store: str, variants: slice, samples: slice, ploidy: int) -> None:
    group = open_group(store, "r+")
    block = read()
    if "call_dosage" in group:
        group["call_dosage"][variants, samples] = block
        group["call_dosage_mask"][variants, samples] = np.isnan(block)
    calls = as_calls(as_counts(block), ploidy)
    group["call_genotype"][variants, samples] = calls
    group["call_genotype_mask"][variants, samples] = calls < 0


def open_group(store: str, mode: str = "r") -> zarr.Group:
    """Open a store's arrays, to be read and written on the calling thread alone."""
    import zarr
    from numcodecs import blosc

    blosc.use_threads = False
    return zarr.open_group(store, mode=mode)


def is_store(path: Path) -> bool:
    """Whether genotypes are to be read as a store: they are a folder, or a zip file that is named as one."""
    return path.is_dir() or path.name.lower().endswith((".vcz.zip", ".zarr.zip"))


def checked_store(path: Path) -> CheckedStore:
    """Open a store of genotypes, having checked all that can be checked without reading every call."""
    from elpgv_dist.runtime.ownership import CHECKSUMS
    from elpgv_dist.runtime.zarr_stores import CheckedStore

    store = CheckedStore(path)
    if "zarr.json" in store:
        raise InputError(
            f"{path} is a Zarr format 3 store, and sgkit reads only format 2. "
            "Write it again with zarr_format=2, or give the file that it was made from"
        )
    if ".zgroup" not in store:
        form = "folder" if path.is_dir() else "zip file"
        raise InputError(f"{path} is a {form}, but not a Zarr store. Give a store, or the genotype files themselves")
    with store.damage_explained():
        attributes = store.attributes()
        check_version(path, version := attributes.get("elpgv_store_version", 0), STORE_VERSION)
        store.absent = _absent_chunks(attributes)
        # A copy that sgkit saved has our attributes, but not this file.
        if CHECKSUMS in store:
            store.check_metadata()
        listed = json.loads(store[".zmetadata"])["metadata"] if version and ".zmetadata" in store else {}
        names = [name for name in (*LABELS, *CALLS) if f"{name}/.zarray" in listed or store.listdir(name)]
        for name in names:
            store.check_array(name, dense=name in NEVER_BLANK)
        _check_shapes({name: store.array(name).shape for name in names})
        if store.absent == "zeros" and {"call_genotype", "call_genotype_mask"} <= set(names):
            _check_against_mask(store)
    return store


def _absent_chunks(attributes: dict[str, Any]) -> Absent:
    """From 0.1.8 on, bio2zarr leaves out the chunks that are all zero. Until then it wrote them all, as we do."""
    if release := re.match(r"bio2zarr-(\d+)\.(\d+)\.?(\d*)", str(attributes.get("source"))):
        return "zeros" if tuple(int(part or 0) for part in release.groups()) >= (0, 1, 8) else "damage"
    return "damage" if "elpgv_store_version" in attributes else "fill"


def _check_shapes(shapes: dict[str, tuple[int, ...]]) -> None:
    sizes: dict[str, int] = {}
    for name, shape in shapes.items():
        axes = {"sample": ["samples"], "variant": ["markers"], "call": ["markers", "samples"]}.get(
            name.split("_")[0], []
        )
        for axis, size in zip([*axes, *["alleles a call"] * name.startswith("call_genotype")], shape, strict=False):
            if sizes.setdefault(axis, size) != size:
                raise ValueError(f"{name} has {size:,} {axis}, but other arrays have {sizes[axis]:,}")
    if "variant_allele" in shapes and shapes.get("call_DS", ())[2:] > shapes["variant_allele"][1:]:
        raise ValueError("call_DS has more dosages a call than any site has alleles")
    if sizes.get("alleles a call", 0) > limits.STORE_PLOIDY:
        raise ValueError(f"it claims a ploidy above the limit of {limits.STORE_PLOIDY}")


def _check_against_mask(store: CheckedStore) -> None:
    """A chunk that has missing calls is not all zero, so it was written."""
    calls, mask = "call_genotype", "call_genotype_mask"
    if store.array(calls).chunks == store.array(mask).chunks and store.chunks(mask)[0] - store.chunks(calls)[0]:
        raise ValueError(f"{calls} lacks some of its chunks")


def load_store(path: PathLike) -> xr.Dataset:
    """Open a store as sgkit's lazy Dataset, with every chunk checked as it is read."""
    import sgkit

    store = checked_store(Path(path).absolute())
    with store.damage_explained():
        dataset = sgkit.load_dataset(store, consolidated=False)
    # Only a Dataset that Zarr read unchecked is traced back to its store.
    dataset.encoding.pop("source", None)
    dataset.encoding["elpgv_store"] = str(store.path)  # so that no command replaces the store that it is reading
    return dataset
