"""PLINK 2 binary files, read in place by pgenlib. The counted allele is ALT."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.errors import InputError, damage_reported
from elpgv_dist.genotypes.formats.plink_labels import read_marker_columns, read_samples
from elpgv_dist.genotypes.labels import split_sites
from elpgv_dist.genotypes.source import Read, Source, companion, find_companion, spans
from elpgv_dist.runtime.fingerprints import file_fingerprint, fingerprint


def open_pgen(path: Path) -> Source:
    """Open a pgen file, with the pvar and psam (or bim and fam) files beside it."""
    if find_companion(path, ".pvar.zst") and not find_companion(path, ".pvar"):
        raise InputError(f"{path} has a compressed pvar file; unpack it with plink2 --zst-decompress")
    pvar, psam = companion(path, ".pvar", ".bim"), companion(path, ".psam", ".fam")
    columns = read_marker_columns(pvar)
    alleles = [[ref, *alt.split(",")] for ref, alt in zip(columns.pop("ref"), columns.pop("alt"), strict=True)]
    variants, sites, numbers = split_sites(alleles, **columns)
    samples, families = read_samples(psam)
    # pgenlib needs each site's number of alleles only if some have more than two.
    widths = np.array([len(site) for site in alleles], np.uint8) if len(sites) > len(alleles) else None
    shape = (len(alleles), len(samples))
    dosages = _holds_dosages(path, len(alleles))
    read = partial(_read, str(path), shape, widths, dosages)
    read(sites[-1:], numbers[-1:], slice(0, 1))
    return Source(
        samples,
        variants,
        partial(_locate, read, sites.astype(np.uint32), numbers.astype(np.uint8)),
        dosages=dosages,
        chunks=(8, len(samples)),
        families=families,
        fingerprint=fingerprint([file_fingerprint(file) for file in (path, pvar, psam)]),
        description={
            "format": "PLINK pgen",
            "counted_allele": "ALT",
            "markers_from_further_alleles": len(sites) - len(alleles),
        },
    )


def _holds_dosages(path: Path, n_sites: int) -> bool:
    """Whether any record has dosages, which pgenlib doesn't tell: bits 5 and 6 of the header's record types."""
    with path.open("rb") as file:
        header = file.read(12).ljust(12, b"\0")
        mode, control = header[2], header[11]
        if mode not in (0x10, 0x11):
            return mode in (0x03, 0x04)
        if not control & 4:
            return False
        blocks = spans(n_sites, 1 << 16)
        file.seek(8 * len(blocks), os.SEEK_CUR)
        for block in blocks:
            count = block.stop - block.start
            if (np.frombuffer(file.read(count), np.uint8) & 0x60).any():
                return True
            lengths, allele_counts = count * (1 + (control & 3)), count * (control >> 4 & 3)
            file.seek(lengths + allele_counts + (-(-count // 8) if control >> 6 == 3 else 0), os.SEEK_CUR)
    return False


def _locate(read: Any, sites: Array, numbers: Array, variants: slice, samples: slice) -> Read:
    return partial(read, sites[variants], numbers[variants], samples)


def _read(
    path: str, shape: tuple[int, int], widths: Array | None, dosages: bool, sites: Array, numbers: Array, samples: slice
) -> Array:
    from pgenlib import PgenReader

    block: Array = np.empty((len(sites), samples.stop - samples.start), np.float32 if dosages else np.int8)
    if not block.size:
        return block
    options = {
        "sample_subset": np.arange(samples.start, samples.stop, dtype=np.uint32),
        "allele_idx_offsets": None if widths is None else np.append(0, np.cumsum(widths)).astype(np.uintp),
    }
    with (
        damage_reported(path, "a pgen file that fits its pvar and psam files", RuntimeError),
        PgenReader(os.fsencode(path), raw_sample_ct=shape[1], variant_ct=shape[0], **options) as reader,
    ):
        read = reader.read_dosages if dosages else reader.read
        for row, site, number in zip(block, sites.tolist(), numbers.tolist(), strict=True):
            read(site, row, allele_idx=number)
    # pgenlib gives -9 for a missing call.
    return np.where(block < 0, np.float32("nan"), block) if dosages else np.maximum(block, -1, out=block)
