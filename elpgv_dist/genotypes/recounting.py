"""Counts of the alleles that a file has no marker for, at sites with more than two."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.genotypes.matching import Sum
from elpgv_dist.genotypes.source import Read, Source, as_counts, as_dosages
from elpgv_dist.genotypes.views import concatenate, subset
from elpgv_dist.runtime.fingerprints import fingerprint


def with_sums(source: Source, sums: Sequence[Sum]) -> Source:
    """A source followed by the further markers that a `Match` refers to."""
    if not sums:
        return source
    extra = replace(
        source,
        variants=source.variants.iloc[[markers[0] for markers, _ in sums]],
        fingerprint=source.fingerprint and fingerprint(source.fingerprint, sums),
        locate=partial(_locate, source, sums),
    )
    return concatenate([source, extra], ["", ""])


def _locate(source: Source, sums: Sequence[Sum], variants: slice, samples: slice) -> Read:
    groups, weights = zip(*sums[variants], strict=True)
    read = subset(source, variants=np.concatenate(groups)).block(slice(None), samples)
    return partial(_add, read, np.cumsum([0, *map(len, groups[:-1])]), np.array(weights, np.float32), source.ploidy)


def _add(read: Read, starts: Array, weights: Array, ploidy: int) -> Array:
    block = read()
    totals = np.minimum(np.add.reduceat(as_dosages(block), starts) * weights[:, None], ploidy)
    return totals if block.dtype.kind == "f" else as_counts(totals)
