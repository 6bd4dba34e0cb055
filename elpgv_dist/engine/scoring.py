"""Additive genetic values: of packed genotypes, or straight from a source where packing would be wasted work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from elpgv_dist.arrays import Array, Floats, Indices, Values, union
from elpgv_dist.clusters import progress
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.engine.jit import kernel
from elpgv_dist.engine.packed import Packed
from elpgv_dist.genotypes.matching import Match
from elpgv_dist.genotypes.source import Source, spans, spans_holding

SAMPLES_A_TASK = 16384
MARKERS_A_READ = 256


def by_rows(label: str, score: Callable[[Indices], Array], rows: Indices, runner: Runner | None) -> Array:
    """Score some rows: here, or a range a task on the runner's workers."""
    if runner is None or not len(rows):
        return score(rows)
    parts = dict(runner.run(label, [partial(score, rows[part]) for part in spans(len(rows), SAMPLES_A_TASK)]))
    return np.concatenate([parts[number] for number in range(len(parts))])


def additive_values(
    genotypes: Packed, effects: Array, wanted: Sequence[Indices], runner: Runner | None
) -> list[Floats]:
    """For each column of `effects`, the values of the sorted rows that it wants, all in one pass."""
    values = by_rows("Scoring", partial(genotypes.multiply, effects), scored := union(wanted), runner)
    return [values[np.searchsorted(scored, rows), k] for k, rows in enumerate(wanted)]


@dataclass(frozen=True, eq=False)
class _Weights:
    """The model's markers that were found, in the source's order and for the source's counted alleles."""

    markers: Indices
    means: Floats
    effects: Floats


def stream_scores(
    source: Source, match: Match, means: Values, effects: Array, runner: Runner
) -> tuple[Values, Indices]:
    """Score each sample by each column of `effects`, and count the model's markers at which it has a call."""
    found = np.flatnonzero(match.index >= 0)
    found = found[np.argsort(match.index[found], kind="stable")]
    flip = match.flip[found]
    weights = _Weights(
        match.index[found],
        np.where(flip, source.ploidy - means[found], means[found]).astype(np.float32),
        np.where(flip[:, None], -effects[found], effects[found]).astype(np.float32, order="C"),
    )
    steps = zip((MARKERS_A_READ, SAMPLES_A_TASK), source.chunks, strict=True)
    down, across = (max(step // chunk, 1) * chunk for step, chunk in steps)
    needed = spans_holding(weights.markers, len(source.variants), down)
    tasks = []
    for samples in spans(len(source.samples), across):
        reads = [(span, source.block(span, samples)) for span in needed]
        tasks.append(partial(_score_samples, reads, weights, samples.stop - samples.start))
    parts = dict(runner.run("Scoring", tasks))
    sums = np.hstack([parts[number] for number in range(len(tasks))])
    return sums[:-1].T, sums[-1].astype(np.int64)


def _score_samples(reads: list[tuple[slice, Callable[[], Array]]], weights: _Weights, samples: int) -> Values:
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
def _add_scores(calls: Array, lowest: np.float32, lines: Indices, means: Array, effects: Array, sums: Array) -> None:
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
