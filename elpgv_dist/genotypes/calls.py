"""Between calls as allele numbers, as VCF has them, and counts of one allele."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Array, Floats, Mask, Values
from elpgv_dist.errors import InputError

# The ALT of a gVCF that stands for any allele that the site does not list.
PLACEHOLDERS = ("<NON_REF>", "<*>", "<X>")
# How far rounding and imputation may take a dosage past the ploidy.
OVERSHOOT = 0.1
_SINGLE_COPY = ("X", "Y", "Z", "W", "M", "MT")
# VCF Zarr and cyvcf2 pad a call of lower ploidy with this; -1 is a missing allele.
_PADDING = -2
_CALLS_IN_CACHE = 1 << 16


def count_alleles(calls: Array, alleles: Array) -> Array:
    """Count each row's allele in calls of shape (markers, samples, ploidy).

    A call with any allele missing is -1, and one of lower ploidy is scaled up. Counts are int8, or float32 if
    that scaling can give fractions.

    >>> count_alleles(np.array([[[0, 1], [1, -2], [-1, 1]]]), np.array([1]))
    array([[ 1,  2, -1]], dtype=int8)
    """
    step = max(_CALLS_IN_CACHE // max(calls.shape[1], 1), 1)
    starts = range(0, max(len(calls), 1), step)
    return np.concatenate([_count(calls[start : start + step], alleles[start : start + step]) for start in starts])


def _copies(calls: Array) -> list[Array]:
    if calls.shape[2] == 2 and calls.dtype == np.int8:
        # Splitting 16-bit words is several times faster than picking out every other byte.
        words = np.ascontiguousarray(calls).view("<i2")[:, :, 0]
        return [words.astype(np.int8), (words >> 8).astype(np.int8)]
    return [np.ascontiguousarray(calls[:, :, copy]) for copy in range(calls.shape[2])]


def _count(calls: Array, alleles: Array) -> Array:
    ploidy, copies = calls.shape[2], _copies(calls)
    wanted = alleles.astype(calls.dtype)[:, None]
    counts = (copies[0] == wanted).view(np.int8)
    for copy in copies[1:]:
        counts += (copy == wanted).view(np.int8)
    lowest = min(copy.min(initial=0) for copy in copies)
    if lowest >= 0:
        return counts
    missing = copies[0] < 0
    for copy in copies[1:]:
        missing |= copy == -1
    if lowest <= _PADDING:
        present = sum((copy >= 0).view(np.int8) for copy in copies)
        scaled = counts.astype(np.float32) * ploidy / np.maximum(present, 1)
        counts = scaled if ploidy > 2 else scaled.astype(np.int8)
    return counts * ~missing - missing


def may_be_haploid(contig: str) -> bool:
    """Whether a chromosome is named as a sex chromosome or as the mitochondrion."""
    return contig.upper().removeprefix("CHR") in _SINGLE_COPY


def merge_dosages(dosages: Floats, calls: Array, alleles: Array, haploid: Mask, place: Callable[[int], str]) -> Floats:
    """Dosages (markers, samples) on the scale of `count_alleles`, whose count stands in where one is NaN.

    A dosage runs up to the number of alleles in its call. A call that is a lone "." does not show that number: it
    is 1 at the markers that are `haploid` (see `may_be_haploid`), and the full ploidy elsewhere. Dosages that
    contradict their calls are an `InputError`, which names the file and site by `place(row)`.

    >>> calls = np.array([[[0, 1], [1, -2], [1, 1]]])
    >>> merge_dosages(np.float32([[0.75, 0.75, np.nan]]), calls, np.array([1]), np.array([True]), str)
    array([[0.75, 1.5 , 2.  ]], dtype=float32)
    """
    ploidy, counts = calls.shape[2], count_alleles(calls, alleles)
    if calls.min(initial=0) <= _PADDING:
        own = sum((copy != _PADDING).view(np.int8) for copy in _copies(calls))
        own = np.where((own == 0) | ((own == 1) & (counts < 0) & ~haploid[:, None]), np.int8(ploidy), own)
        dosages = dosages * (np.float32(ploidy) / own)
    if (excess := dosages > ploidy + OVERSHOOT).any():
        raise InputError(
            f"{place(int(excess.any(axis=1).argmax()))} has a dosage (DS) above the number of alleles in its call "
            "(GT). If haploid calls have dosages from 0 to 2, make them diploid with bcftools +fixploidy -- -f 2; "
            "or else remove the wrong field with bcftools annotate -x FORMAT/GT or FORMAT/DS"
        )
    _check_direction(dosages, counts, ploidy, place)
    if ploidy == 2 and haploid.any():
        doubled = (counts == 2) & haploid[:, None]
        halved = doubled & (dosages <= 1)
        if halved.sum() >= max(10, 0.2 * doubled.sum()):
            raise InputError(
                f"{place(int(halved.sum(axis=1).argmax()))} has calls of 1/1 with dosages (DS) of 1 or less, as when "
                "haploid calls were made diploid but their dosages were not. Use the file with the haploid calls"
            )
    merged = np.minimum(dosages, ploidy)
    np.copyto(merged, counts, where=np.isnan(merged) & (counts >= 0))
    return merged


def _check_direction(dosages: Array, counts: Array, ploidy: int, place: Callable[[int], str]) -> None:
    """Stop where nearly all of a marker's homozygotes have the dosage of the other homozygote."""
    none, every = counts == 0, counts == ploidy
    low, high = dosages < 0.25 * ploidy, dosages > 0.75 * ploidy
    opposed = (none & high) | (every & low)
    if not opposed.any():
        return
    against, agreeing = opposed.sum(axis=1), ((none & low) | (every & high)).sum(axis=1)
    turned = against > 9 * agreeing
    # With few samples one such marker may be chance, but not a fifth of them all.
    if against[turned].sum() >= 10 and (against[turned].max() >= 10 or turned.mean() > 0.2):
        raise InputError(
            f"{place(int((against * turned).argmax()))} has dosages (DS) that count the other allele than its calls "
            "(GT) do. DS must count ALT: export the file again, or remove DS with bcftools annotate -x FORMAT/DS"
        )


def genotype_copies(n_alleles: int, ploidy: int) -> Values:
    """The copies of each allele but the first in each unphased genotype, in the order of VCF and BGEN.

    >>> genotype_copies(3, 2).T
    array([[0., 1., 2., 0., 1., 0.],
           [0., 0., 0., 1., 1., 2.]])
    """
    genotypes = sorted(combinations_with_replacement(range(n_alleles), ploidy), key=lambda alleles: alleles[::-1])
    return np.eye(n_alleles, max(n_alleles, 2))[np.array(genotypes), 1:].sum(axis=1)


def as_calls(counts: NDArray[np.int8], ploidy: int) -> NDArray[np.int8]:
    """Unphased calls of shape (markers, samples, ploidy) from counts of allele 1."""
    calls = np.empty((*counts.shape, ploidy), np.int8)
    # A few rows at a time, so that the temporaries stay in the processor's cache.
    for start in range(0, len(counts), 16):
        rows, target = counts[start : start + 16], calls[start : start + 16]
        copies = [((rows >= ploidy - copy).view(np.int8) | rows >> 7).view(np.uint8) for copy in range(ploidy)]
        if ploidy == 2:
            # Building each pair as one 16-bit word is several times faster than interleaving bytes.
            np.bitwise_or(copies[1].astype("<u2") << 8, copies[0], out=target.view("<u2")[:, :, 0])
        else:
            target[...] = np.stack(copies, axis=2).view(np.int8)
    return calls
