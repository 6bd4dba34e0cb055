"""Sources made of other sources: subsets, files joined end to end, calls at one ploidy, and sums of markers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from elpgv_dist.arrays import Array
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.matching import Sum
from elpgv_dist.genotypes.source import Read, Source, as_counts, as_dosages
from elpgv_dist.runtime.fingerprints import fingerprint

# The variants and samples that a subset reads at once, however thinly it picks from them.
TILE = (4096, 8192)


def subset(source: Source, *, variants: ArrayLike | None = None, samples: ArrayLike | None = None) -> Source:
    """Choose markers and samples by index, without reading them. None keeps all."""
    if variants is None and samples is None:
        return source
    markers = np.arange(len(source.variants)) if variants is None else np.asarray(variants, np.int64)
    rows = np.arange(len(source.samples)) if samples is None else np.asarray(samples, np.int64)
    families = source.families
    return replace(
        source,
        samples=source.samples[rows],
        families=None if families is None else families[rows],
        variants=source.variants.iloc[markers].reset_index(drop=True),
        fingerprint=source.fingerprint and fingerprint(source.fingerprint, markers, rows),
        locate=partial(_locate_subset, source, markers, rows),
    )


def _locate_subset(source: Source, markers: Array, rows: Array, variants: slice, samples: slice) -> Read:
    markers, rows = markers[variants], rows[samples]
    down, across = _tiles(markers, TILE[0]), _tiles(rows, TILE[1])
    reads = [[source.block(high[0], wide[0]) for wide in across] for high in down]
    return partial(_gather, reads, down, across, (len(markers), len(rows)), source.dosages)


Tile = tuple[slice, Array, Array]


def _tiles(index: Array, size: int) -> list[Tile]:
    """For each tile that `index` touches: the span to read, what to pick from it, and where that goes."""
    tiles = []
    for number in np.unique(index // size):
        places = np.flatnonzero(index // size == number).astype(np.int32)
        start, stop = int(index[places].min()), int(index[places].max()) + 1
        tiles.append((slice(start, stop), (index[places] - start).astype(np.int16), places))
    return tiles


def _gather(
    reads: list[list[Read]], down: list[Tile], across: list[Tile], shape: tuple[int, int], dosages: bool
) -> Array:
    block = np.empty(shape, np.float32 if dosages else np.int8)
    for line, (_, markers, places) in zip(reads, down, strict=True):
        for read, (_, rows, columns) in zip(line, across, strict=True):
            picked = read()[markers].take(rows, axis=1)
            if columns[-1] - columns[0] + 1 == len(columns):
                block[places, columns[0] : columns[-1] + 1] = picked
            else:
                block[np.ix_(places, columns)] = picked
    return block


def concatenate(sources: Sequence[Source], names: Sequence[str]) -> Source:
    """Join the markers of files that hold the same samples, in the sample order of the first."""
    parts = [_in_order(source, name, sources[0].samples, names[0]) for source, name in zip(sources, names, strict=True)]
    dosages = any(part.dosages for part in parts)
    prints = [part.fingerprint for part in parts]
    return replace(
        parts[0],
        variants=pd.concat([part.variants for part in parts], ignore_index=True),
        ploidy=max(part.ploidy for part in parts),
        dosages=dosages,
        fingerprint=fingerprint(prints) if all(prints) else None,
        locate=partial(_locate_parts, parts, dosages),
    )


def _in_order(source: Source, name: str, samples: Array, first: str) -> Source:
    if np.array_equal(source.samples, samples):
        return source
    if odd := sorted(set(source.samples) ^ set(samples)):
        raise InputError(
            f"{name} and {first} must hold the same samples, but {len(odd)} are in only one of them, "
            f"such as {', '.join(odd[:5])}. Several files are joined by marker, as with one file a chromosome"
        )
    return subset(source, samples=pd.Index(source.samples).get_indexer(samples))


def _locate_parts(parts: Sequence[Source], dosages: bool, variants: slice, samples: slice) -> Read:
    reads, start = [], 0
    for part in parts:
        stop = start + len(part.variants)
        if variants.start < stop and start < variants.stop:
            reads.append(part.block(slice(max(variants.start - start, 0), variants.stop - start), samples))
        start = stop
    return partial(_stack, reads or [parts[0].block(slice(0, 0), samples)], dosages)


def _stack(reads: Sequence[Read], dosages: bool) -> Array:
    return np.concatenate([as_dosages(read()) if dosages else read() for read in reads])


def at_ploidy(source: Source, ploidy: int, marker_ploidy: Array | None = None) -> Source:
    """Scale calls of a lower ploidy up, as PLINK counts a haploid call as 0 or 2."""
    factors = ploidy / (np.full(len(source.variants), source.ploidy) if marker_ploidy is None else marker_ploidy)
    if (factors == 1).all():
        return source
    dosages = source.dosages or ploidy > 2
    return replace(
        source,
        ploidy=ploidy,
        dosages=dosages,
        fingerprint=source.fingerprint and fingerprint(source.fingerprint, ploidy),
        locate=partial(_locate_scaled, source, factors.astype(np.float32 if dosages else np.int8)),
    )


def _locate_scaled(source: Source, factors: Array, variants: slice, samples: slice) -> Read:
    return partial(_scale, source.block(variants, samples), factors[variants, None])


def _scale(read: Read, factors: Array) -> Array:
    return as_dosages(read()) * factors if factors.dtype.kind == "f" else np.maximum(read() * factors, -1)


def with_sums(source: Source, sums: Sequence[Sum]) -> Source:
    """A source followed by the further markers that a `Match` refers to."""
    if not sums:
        return source
    extra = replace(
        source,
        variants=source.variants.iloc[[markers[0] for markers, _ in sums]],
        fingerprint=source.fingerprint and fingerprint(source.fingerprint, sums),
        locate=partial(_locate_sums, source, sums),
    )
    return concatenate([source, extra], ["", ""])


def _locate_sums(source: Source, sums: Sequence[Sum], variants: slice, samples: slice) -> Read:
    groups, weights = zip(*sums[variants], strict=True)
    read = subset(source, variants=np.concatenate(groups)).block(slice(None), samples)
    return partial(_add, read, np.cumsum([0, *map(len, groups[:-1])]), np.array(weights, np.float32), source.ploidy)


def _add(read: Read, starts: Array, weights: Array, ploidy: int) -> Array:
    block = read()
    totals = np.minimum(np.add.reduceat(as_dosages(block), starts) * weights[:, None], ploidy)
    return totals if block.dtype.kind == "f" else as_counts(totals)
