"""Additive scores straight from a source. With no other model to serve, packing the genotypes first is wasted work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.cluster import progress
from elpgv_dist.cluster.runner import Runner
from elpgv_dist.engine.jit import kernel
from elpgv_dist.genotypes import Source
from elpgv_dist.genotypes.matching import Match
from elpgv_dist.genotypes.reading import spans, spans_holding

_SAMPLES_A_TASK = 16384
_MARKERS_A_READ = 256


@dataclass(frozen=True, eq=False)
class _Weights:
    """The model's markers that were found, in the source's order and for the source's counted alleles."""

    markers: NDArray[np.int64]
    means: NDArray[np.float32]
    effects: NDArray[np.float32]


def stream_scores(
    source: Source, match: Match, means: NDArray[np.float64], effects: NDArray[Any], runner: Runner
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Score each sample by each column of `effects`, and count the model's markers at which it has a call."""
    found = np.flatnonzero(match.index >= 0)
    found = found[np.argsort(match.index[found], kind="stable")]
    flip = match.flip[found]
    weights = _Weights(
        match.index[found],
        np.where(flip, source.ploidy - means[found], means[found]).astype(np.float32),
        np.where(flip[:, None], -effects[found], effects[found]).astype(np.float32, order="C"),
    )
    steps = zip((_MARKERS_A_READ, _SAMPLES_A_TASK), source.chunks, strict=True)
    down, across = (max(step // chunk, 1) * chunk for step, chunk in steps)
    needed = spans_holding(weights.markers, len(source.variants), down)
    tasks = []
    for samples in spans(len(source.samples), across):
        reads = [(span, source.block(span, samples)) for span in needed]
        tasks.append(partial(_score_samples, reads, weights, samples.stop - samples.start))
    parts = dict(runner.run("Scoring", tasks))
    sums = np.hstack([parts[number] for number in range(len(tasks))])
    return sums[:-1].T, sums[-1].astype(np.int64)


def _score_samples(
    reads: list[tuple[slice, Callable[[], NDArray[Any]]]], weights: _Weights, samples: int
) -> NDArray[np.float64]:
    total = np.zeros((weights.effects.shape[1] + 1, samples))
    for done, (span, read) in enumerate(reads):
        progress.report(done / len(reads))
        own = slice(*np.searchsorted(weights.markers, [span.start, span.stop]))
        calls, sums = np.require(read(), requirements=["C", "W"]), np.zeros(total.shape, np.float32)
        lowest = np.float32(-np.inf if calls.dtype.kind == "f" else 0)  # an array's dosages may be negative
        _add_scores(calls, lowest, weights.markers[own] - span.start, weights.means[own], weights.effects[own], sums)
        total += sums
    return total


@kernel
def _add_scores(
    calls: NDArray[Any],
    lowest: np.float32,
    lines: NDArray[np.int64],
    means: NDArray[Any],
    effects: NDArray[Any],
    sums: NDArray[Any],
) -> None:
    """Add centred calls times effects to the rows of `sums`, and count the calls in its last row."""
    centred, counts = np.empty(calls.shape[1], np.float32), sums[-1]
    for marker in range(len(lines)):
        line, mean = calls[lines[marker]], means[marker]
        for sample in range(len(line)):
            called = np.float32(line[sample]) >= lowest  # false for a hard call of -1, and for NaN
            centred[sample] = np.float32(line[sample]) - mean if called else np.float32(0)
            counts[sample] += np.float32(called)
        for column in range(effects.shape[1]):
            effect, row = effects[marker, column], sums[column]
            for sample in range(len(line)):
                row[sample] += effect * centred[sample]
