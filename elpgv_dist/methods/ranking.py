"""Rank markers by weighted single-marker regression, for many responses in one pass over the genotypes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from elpgv_dist.arrays import Array, Indices, Values, union
from elpgv_dist.clusters.progress import report
from elpgv_dist.columns import Adjusted, Shape
from elpgv_dist.genotypes.source import spans
from elpgv_dist.methods.protocol import Problem
from elpgv_dist.methods.samples import DECODED_BYTES, piece_rows, standardised

if TYPE_CHECKING:
    from elpgv_dist.engine.blocks import Block
    from elpgv_dist.engine.packed import Packed

_LANES = 32
_TILE_ROWS = 8192
_TILE_MARKERS = 512
_MARKERS_A_TASK = 32768
# Sums are float32, so a marker that is constant in the training rows can show this share of its sum of squares.
_ROUNDING = 1e-3


@dataclass(frozen=True, eq=False)
class Ranking:
    """Markers by falling significance, with the slope on each alone and the share of variance that it explains."""

    markers: Indices
    effects: Values
    explained: Values

    def take(self, places: Array | slice) -> Ranking:
        return Ranking(self.markers[places], self.effects[places], self.explained[places])


class Regressions:
    """The sums that regress some responses on each of a range of markers. `rows` are those that any response has."""

    def __init__(self, responses: Sequence[Adjusted], markers: range) -> None:
        self.markers = markers
        self.rows = union([response.rows for response in responses])
        self._spreads = np.empty(len(responses))
        sides = np.zeros((len(self.rows), 2, len(responses)), np.float32)
        for k, response in enumerate(responses):
            values, _, self._spreads[k] = standardised(response)
            shares = response.precision / response.precision.sum()
            sides[np.searchsorted(self.rows, response.rows), :, k] = np.column_stack([shares, shares * values])
        self._sides = sides.reshape(len(self.rows), -1)
        self._sums = np.zeros((len(markers), 3, len(responses)))

    def add(self, block: Block, positions: slice, first_marker: int) -> None:
        """Add a block whose samples are `rows[positions]`."""
        sides, count = self._sides[positions], len(self._spreads)
        sums = self._sums[first_marker - self.markers.start :][: block.n_markers]
        sums[:, :2] += block.project(sides).reshape(-1, 2, count)
        for part in spans(block.n_markers, piece_rows(8 * block.n_samples)):
            sums[part, 2] += np.square(block.decode(part)) @ sides[:, :count]

    def ranking(self, response: int, count: int) -> Ranking:
        """The best markers that vary in one response's samples. Of equal markers, the first comes first."""
        mean, covariance, square = self._sums[:, :, response].T
        variance = square - mean**2
        varied = np.flatnonzero((variance > _ROUNDING * square) & (covariance != 0))
        slopes = covariance[varied] / variance[varied]
        ranking = Ranking(varied + self.markers.start, slopes * self._spreads[response], slopes * covariance[varied])
        return _best(ranking, count)


def _best(ranking: Ranking, count: int) -> Ranking:
    return ranking.take(np.argsort(-ranking.explained, kind="stable")[:count])


def rank_markers(
    genotypes: Packed, responses: Sequence[Adjusted], count: int, markers: range | None = None
) -> list[Ranking]:
    """Each response's `count` best markers, of all or of a range from a multiple of 8. Runs in this process."""
    sums = Regressions(responses, range(genotypes.n_markers) if markers is None else markers)
    width = max(DECODED_BYTES // (4 * min(len(sums.rows), _TILE_ROWS)) // _TILE_MARKERS, 1) * _TILE_MARKERS
    for first in sums.markers[::width]:
        report(0)
        for positions in spans(len(sums.rows), _TILE_ROWS):
            block = genotypes.load(sums.rows[positions], slice(first, min(first + width, sums.markers.stop)))
            sums.add(block, positions, first)
    return [sums.ranking(k, count) for k in range(len(responses))]


def top_markers(label: str, problem: Problem, responses: Sequence[Adjusted], count: int) -> list[Ranking]:
    """Rank as tasks of the workspace, each for a batch of responses and a range of markers."""
    genotypes, workspace = problem.genotypes, problem.workspace
    ranges = [range(genotypes.n_markers)[span] for span in spans(genotypes.n_markers, _MARKERS_A_TASK)]
    size = batch_size(max(len(response.rows) for response in responses), len(ranges[0]), workspace.memory)
    batches = [responses[batch] for batch in spans(len(responses), size)]
    tasks = [partial(rank_markers, genotypes, batch, count, span) for batch, span in itertools.product(batches, ranges)]
    results = workspace.run(label, tasks)
    return [
        _best(_joined(parts), count)
        for batch in spans(len(results), len(ranges))
        for parts in zip(*results[batch], strict=True)
    ]


def _joined(parts: Sequence[Ranking]) -> Ranking:
    return Ranking(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))


def _response_bytes(samples: int, markers: int) -> int:
    return 56 * samples + 48 * markers


def batch_size(samples: int, markers: int, memory: int) -> int:
    """How many responses to rank in one pass."""
    return int(np.clip(0.4 * memory // _response_bytes(samples, markers), 1, _LANES))


def ranking_memory(shape: Shape, markers: int, least: int = 1) -> int:
    """The bytes of a task that ranks so many markers, for at least `least` responses."""
    batch = min(batch_size(shape.training_samples, markers, shape.memory), shape.columns * least)
    decoded = min(3 * DECODED_BYTES, 12 * shape.training_samples * markers)
    return max(batch, least) * _response_bytes(shape.training_samples, markers) + decoded


def top_markers_memory(shape: Shape) -> int:
    """The bytes of a task of `top_markers`."""
    return ranking_memory(shape, min(shape.markers, _MARKERS_A_TASK))


def ranking_seconds(shape: Shape, responses: int) -> float:
    """The time on one core to rank all markers for so many responses."""
    return shape.training_samples * shape.markers * (1e-9 * -(-responses // _LANES) + 4e-11 * responses)
