"""PLINK 1 binary files, read in place. The counted allele is A1."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.formats.plink_labels import read_markers, read_samples
from elpgv_dist.genotypes.source import Source, companion
from elpgv_dist.runtime.fingerprints import file_fingerprint, fingerprint

_MAGIC = b"\x6c\x1b\x01"
# The four counts of each byte as one word. From the low bits up, 00 is two copies of A1, 01 missing, 10 one, 11 none.
_COUNTS = np.array([2, -1, 1, 0], np.int8)[(np.arange(256)[:, None] >> [0, 2, 4, 6]) & 3].view(np.uint32).ravel()


def open_bed(path: Path) -> Source:
    """Open a bed file, with the bim and fam files beside it."""
    bim, fam = companion(path, ".bim"), companion(path, ".fam")
    variants = read_markers(bim)
    samples, families = read_samples(fam)
    stride = -(-len(samples) // 4)
    with path.open("rb") as file:
        magic = file.read(len(_MAGIC))
    if magic != _MAGIC:
        raise InputError(f"{path} is not a marker-major PLINK 1 bed file; write it again with plink --make-bed")
    size, expected = path.stat().st_size, len(_MAGIC) + len(variants) * stride
    if size != expected:
        cause = "is truncated" if size < expected else "is too long"
        raise InputError(
            f"{path} {cause}: it has {size:,} bytes, but {len(variants):,} markers in {bim.name} and "
            f"{len(samples):,} samples in {fam.name} need {expected:,}. Copy or export the three files again"
        )
    return Source(
        samples,
        variants,
        partial(partial, _read, str(path), stride),
        families=families,
        fingerprint=fingerprint([file_fingerprint(file) for file in (path, bim, fam)]),
        description={"format": "PLINK bed", "counted_allele": "A1"},
    )


def _read(path: str, stride: int, variants: slice, samples: slice) -> NDArray[np.int8]:
    """Read only the bytes of the block's samples, so that a tile of a biobank costs no more than its own size."""
    first, last = samples.start // 4, -(-samples.stop // 4)
    packed = np.empty((variants.stop - variants.start, last - first), np.uint8)
    pieces = [packed] if last - first == stride else packed
    with Path(path).open("rb", buffering=0) as file:
        for marker, piece in enumerate(pieces, variants.start):
            file.seek(len(_MAGIC) + marker * stride + first)
            if file.readinto(piece.data) != piece.nbytes:
                raise InputError(f"{path} became shorter while it was being read; run the command again")
    counts = np.empty(packed.shape, np.uint32)
    for start in range(0, len(packed), 64):
        _COUNTS.take(packed[start : start + 64], out=counts[start : start + 64], mode="clip")
    return np.ascontiguousarray(counts.view(np.int8)[:, samples.start - 4 * first : samples.stop - 4 * first])
