"""Genotypes as a pure function of seed, marker and sample, so that any block can be made anywhere.

Every random number is a hash of what it describes. Ancestral haplotypes carry alleles in LD, founders are
mosaics of the ancestors, and each sample has one recombined gamete from each of its family's two founders.
Places on a chromosome are in Morgans.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.engine.jit import kernel

ANCESTORS = 256
FOUNDER_SEGMENT = 0.1
# An ancestor's allele is a threshold on a normal variable: the sum of two smooth fields, which forget their
# value over these distances, and of noise. Their shares of the variance set how LD decays.
FIELD_LENGTHS = (0.005, 0.04)
FIELD_SHARES = (0.4, 0.55)
NOISE_SHARE = 0.05
# A dosage is drawn towards its marker's mean by up to this share, as imputation does when it is unsure.
DOSAGE_SHRINKAGE = 0.3

_FREQUENCY, _FLIP, _FIELD, _NOISE, _FOUNDER, _MEIOSIS, _CALL, _MISSING, _DOSAGE = range(9)


@kernel
def _hash(key: Any, counter: Any) -> np.uint64:
    """Output number `counter` of the SplitMix64 stream that starts at `key`."""
    z = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def _uniform(key: Any, counter: Any) -> float:
    return (float(np.int64(_hash(key, counter) >> np.uint64(12))) + 0.5) * 2.0**-52


@kernel
def _add_normals(key: Any, weight: float, out: Array) -> None:
    """Add nearly normal values, each the standardised sum of the four quarters of a hash."""
    for i in range(len(out)):
        bits = np.int64(_hash(key, i))
        total = (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48 & 0xFFFF)
        out[i] += weight * np.sqrt(3.0) * (total / 65535 - 2)


@kernel
def _minor_frequency(seed: Any, marker: int) -> float:
    return 0.05 + 0.45 * _uniform(_hash(seed, _FREQUENCY), marker)


@kernel
def _ancestral_alleles(seed: Any, marker: int, contig: int, place: float) -> Array:
    latent = np.zeros(ANCESTORS)
    _add_normals(_hash(_hash(seed, _NOISE), marker), np.sqrt(NOISE_SHARE), latent)
    for field in range(len(FIELD_LENGTHS)):
        key = _hash(_hash(_hash(seed, _FIELD), field), contig)
        knot, between = divmod(place / FIELD_LENGTHS[field], 1.0)
        _add_normals(_hash(key, int(knot)), np.sqrt(FIELD_SHARES[field] * (1 - between)), latent)
        _add_normals(_hash(key, int(knot) + 1), np.sqrt(FIELD_SHARES[field] * between), latent)
    frequency = _minor_frequency(seed, marker)
    threshold = np.log(frequency / (1 - frequency)) / 1.7  # close to the normal quantile
    flipped = _uniform(_hash(seed, _FLIP), marker) < 0.5
    alleles = np.empty(ANCESTORS, np.int8)
    for ancestor in range(ANCESTORS):
        alleles[ancestor] = (latent[ancestor] < threshold) != flipped
    return alleles


@kernel
def _descent(seed: Any, sample: int, side: int, family: int, contig: int, place: float) -> tuple[np.uint8, float]:
    """The ancestor from which one haplotype descends at a place, and the place up to which that holds."""
    meiosis = _hash(_hash(_hash(seed, _MEIOSIS), contig), 2 * sample + side)
    crossovers, crossover = 0, -np.log(_uniform(meiosis, 1))
    while crossover <= place:
        crossovers += 1
        crossover -= np.log(_uniform(meiosis, 1 + crossovers))
    strand = (crossovers + int(_uniform(meiosis, 0) < 0.5)) % 2
    founder = _hash(_hash(_hash(seed, _FOUNDER), contig), 4 * family + 2 * side + strand)
    phase = _uniform(founder, 0)
    segment = int(place / FOUNDER_SEGMENT + phase)
    ancestor = np.uint8(_hash(founder, 1 + segment) % np.uint64(ANCESTORS))
    # Ending a hair early keeps rounding from making the answer depend on the marker at which a block began.
    return ancestor, min(crossover, (segment + 1 - phase) * FOUNDER_SEGMENT) - 1e-9


@kernel
def family_calls(seed: Any, markers: Array, contigs: Array, places: Array, first: int, size: int, out: Array) -> None:
    """Fill (markers, samples) with the calls of sorted markers, from sample `first` on, in families of `size`."""
    n = out.shape[1]
    ancestors, until = np.zeros((2, n), np.uint8), np.zeros((2, n))
    for row in range(len(markers)):
        contig, place = contigs[row], places[row]
        if row == 0 or contig != contigs[row - 1]:
            until[:] = -1.0
        for side in range(2):
            for i in range(n):
                if until[side, i] <= place:
                    sample = first + i
                    ancestors[side, i], until[side, i] = _descent(seed, sample, side, sample // size, contig, place)
        alleles = _ancestral_alleles(seed, markers[row], contig, place)
        for i in range(n):
            out[row, i] = alleles[ancestors[0, i]] + alleles[ancestors[1, i]]


@kernel
def independent_calls(seed: Any, markers: Array, first: int, out: Array) -> None:
    """Fill (markers, samples) with calls in Hardy-Weinberg and linkage equilibrium."""
    for row in range(len(markers)):
        key, p = _hash(_hash(seed, _CALL), markers[row]), _minor_frequency(seed, markers[row])
        for i in range(out.shape[1]):
            draw = _uniform(key, first + i)
            out[row, i] = int(draw < p * p) + int(draw < p * (2 - p))


@kernel
def blur(seed: Any, markers: Array, means: Array, first: int, calls: Array) -> Array:
    """Dosages for some calls, to three decimals as in a VCF file."""
    dosages = np.empty(calls.shape, np.float32)
    for row in range(len(markers)):
        key = _hash(_hash(seed, _DOSAGE), markers[row])
        for i in range(calls.shape[1]):
            doubt = DOSAGE_SHRINKAGE * _uniform(key, first + i) ** 2
            dosages[row, i] = np.rint(1000 * (calls[row, i] + doubt * (means[row] - calls[row, i]))) / 1000
    return dosages


@kernel
def expected_calls(seed: Any, markers: Array, flips: bool) -> Array:
    """Twice the frequency at which each marker's counted allele was drawn."""
    means = np.empty(len(markers))
    for row in range(len(markers)):
        minor = _minor_frequency(seed, markers[row])
        flipped = flips and _uniform(_hash(seed, _FLIP), markers[row]) < 0.5
        means[row] = 2 * (1 - minor if flipped else minor)
    return means


@kernel
def hide(seed: Any, markers: Array, first: int, rate: float, missing: Any, out: Array) -> None:
    """Set a random share of the values to `missing`."""
    for row in range(len(markers)):
        key = _hash(_hash(seed, _MISSING), markers[row])
        for i in range(out.shape[1]):
            out[row, i] = missing if _uniform(key, first + i) < rate else out[row, i]
