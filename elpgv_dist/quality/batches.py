"""Batches of samples that lack the same markers, as those of one chip or plate do."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from elpgv_dist.arrays import Indices, at_random, evenly
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.patterns import MISSING
from elpgv_dist.genotypes.source import as_dosages

_SEARCHED_SAMPLES, _SEARCHED_MARKERS, _SEEDS = 4000, 512, 200
_FEWEST_SAMPLES = 10
# Less the log of the chance that a sample lacks all of a batch's markers, if calls were missing at random.
_LEAST_SURPRISE = 15.0


class Batch(NamedTuple):
    """About so many `samples`, among them the row `example`, lack the same `share` of the markers."""

    example: int
    samples: int
    share: float


def markers_with_gaps(genotypes: Packed) -> Indices:
    """Those that enough samples lack to make a batch."""
    return np.flatnonzero(genotypes.marker_counts[:, MISSING] >= max(_FEWEST_SAMPLES, 0.005 * genotypes.n_samples))


def find_batches(genotypes: Packed) -> list[Batch]:
    """Grow a batch from the sample with most gaps and those most like it, take its members out, and repeat."""
    n, incomplete = genotypes.n_samples, markers_with_gaps(genotypes)
    rows = at_random(n, _SEARCHED_SAMPLES)
    markers = incomplete[evenly(len(incomplete), _SEARCHED_MARKERS)]
    gaps = np.isnan(as_dosages(genotypes.raw(markers, rows))).T.astype(np.float32, order="C")
    surprise, counts = -np.log(np.maximum(gaps.mean(axis=0), 1 / len(rows))), gaps.sum(axis=1)
    free, untried, batches = counts > 0, counts > 0, []
    for _ in range(_SEEDS):
        if not untried.any() or free.sum() < _FEWEST_SAMPLES:
            break
        untried[seed := np.argmax(counts * untried)] = False
        shared = gaps @ gaps[seed]
        nearest = np.argsort(np.where(free, -shared / (counts + counts[seed] - shared), 1))[:_FEWEST_SAMPLES]
        lacked = gaps[nearest].min(axis=0)
        if surprise @ lacked >= _LEAST_SURPRISE:
            members = free & (gaps @ lacked >= 0.95 * lacked.sum())
            share = float(lacked.mean()) * len(incomplete) / genotypes.n_markers
            batches.append(Batch(int(rows[members][0]), round(members.mean() * n), share))
            free, untried = free & ~members, untried & ~members
    return batches
