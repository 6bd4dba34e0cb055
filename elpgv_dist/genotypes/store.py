"""Writing a VCF Zarr store, and loading one as sgkit does."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from elpgv_dist.cluster.runner import Runner
from elpgv_dist.errors import InputError
from elpgv_dist.files import PathLike, atomic
from elpgv_dist.genotypes.calls import as_calls
from elpgv_dist.genotypes.reading import Read, as_counts, damage_reported, families_of, spans
from elpgv_dist.genotypes.source import Source

if TYPE_CHECKING:
    import xarray as xr
    import zarr

STORE_VERSION = 1
# Variants and samples of a chunk: 32 MB of diploid calls, and 15,000 files an array at 500,000 x 500,000.
CHUNKS = (2048, 8192)


def write_store(source: Source, out: PathLike, runner: Runner) -> None:
    """Write genotypes as a VCF Zarr store, one task a chunk. The store appears whole or not at all.

    Calls go to `call_genotype`, unphased, with the counted allele second in `variant_allele`. Dosages go to
    `call_dosage`, and the nearest whole calls to `call_genotype`. Family IDs go to `sample_family_id`.

    Parameters
    ----------
    source
        The genotypes.
    out
        The store's folder; one that exists is replaced.
    runner
        Runs the tasks. Its workers must see `out`.
    """
    import zarr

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
        zarr.consolidate_metadata(str(draft))


def _create(group: zarr.Group, name: str, dimensions: list[str], shape: tuple[int, ...], dtype: Any) -> zarr.Array:
    from numcodecs import Blosc, VLenUTF8

    steps = dict(zip(("variants", "samples"), CHUNKS, strict=True))
    bytewide = np.dtype(dtype).itemsize == 1
    array = group.create_dataset(
        name,
        shape=shape,
        chunks=[max(1, min(size, steps.get(axis, size))) for axis, size in zip(dimensions, shape, strict=True)],
        dtype=dtype,
        # xarray would read every value that equals a fill value as missing.
        fill_value=None,
        compressor=Blosc("zstd", 1, Blosc.BITSHUFFLE if bytewide else Blosc.SHUFFLE, blocksize=1 << 18),
        object_codec=VLenUTF8() if np.dtype(dtype).kind == "O" else None,
    )
    array.attrs["_ARRAY_DIMENSIONS"] = dimensions
    return array


def _write_labels(group: zarr.Group, source: Source) -> None:
    variants = source.variants
    numbers, contigs = pd.factorize(variants["contig"].replace("", "."))
    position = variants["position"].to_numpy()
    ids = variants["id"].replace("", ".").to_numpy(object)
    families = families_of(source)
    labels: dict[str, tuple[list[str], NDArray[Any] | None]] = {
        "sample_id": (["samples"], np.asarray(source.samples, object)),
        "sample_family_id": (["samples"], families),
        "contig_id": (["contigs"], contigs.to_numpy(object)),
        "variant_contig": (["variants"], numbers.astype(np.int32)),
        "variant_position": (["variants"], position.astype(np.int32 if position.max(initial=0) < 2**31 else np.int64)),
        "variant_id": (["variants"], ids),
        "variant_id_mask": (["variants"], ids == "."),
        "variant_allele": (["variants", "alleles"], variants[["ref", "alt"]].replace("", ".").to_numpy(object)),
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


def check_store(path: Path) -> None:
    """Raise `InputError` unless a folder is a store of genotypes that this version can read."""
    if (path / "zarr.json").is_file():
        raise InputError(
            f"{path} is a Zarr format 3 store, and sgkit reads only format 2. "
            "Write it again with zarr_format=2, or give the file that it was made from"
        )
    if not (path / ".zgroup").is_file():
        raise InputError(f"{path} is a folder, but not a Zarr store. Give a store, or the genotype files themselves")
    with damage_reported(path, "a Zarr store", ValueError):
        group = open_group(str(path))
        version = group.attrs.get("elpgv_store_version", 0)
        # Zarr runs whichever codecs a store names, and pickle would run code from it.
        described = [json.loads(file.read_bytes()) for file in (*path.glob("*/.zarray"), *path.glob(".zmetadata"))]
    if '"id": "pickle"' in json.dumps(described):
        raise InputError(f"{path} holds pickled arrays, which could run code; write its text as vlen-utf8")
    if version > STORE_VERSION:
        raise InputError(f"{path} was written by a newer elpgv_dist (store version {version}); upgrade to read it")
    # We write every chunk and no fill value, so Zarr would give arbitrary memory for a chunk that has been lost.
    if version and any(array.size and array.nchunks_initialized < array.nchunks for _, array in group.arrays()):
        raise InputError(f"{path} lacks some of its chunks; copy or convert it again")


def load_store(path: PathLike) -> xr.Dataset:
    """Open a store as the lazy Dataset that `sgkit.load_dataset` gives, without the cost of importing sgkit."""
    import xarray as xr

    store = Path(path).absolute()
    check_store(store)
    dataset = xr.open_zarr(str(store), concat_characters=False, consolidated=(store / ".zmetadata").is_file())
    masks = [name for name in dataset if str(name).endswith("_mask")]
    return dataset.assign({name: dataset[name].astype(bool) for name in masks})
