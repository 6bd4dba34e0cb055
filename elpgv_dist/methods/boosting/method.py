"""The settings of boosting, and its tasks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from elpgv_dist.arrays import Indices
from elpgv_dist.columns import Adjusted, Column, Cost, Shape
from elpgv_dist.errors import check_count
from elpgv_dist.methods.boosting.trees import Trees
from elpgv_dist.methods.missing_calls import CallDistribution
from elpgv_dist.methods.protocol import Estimate, Method, Problem
from elpgv_dist.methods.ranking import ranking_seconds, top_markers, top_markers_memory
from elpgv_dist.methods.samples import DECODED_BYTES, adjusted_of, check_setting, seed_for, standardised

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed

_FEWEST_MARKERS = 200
# Measured: LightGBM holds the calls by columns and by rows, with loading buffers. Each tree's markers are copied too.
_BYTES_A_CALL = 2.3
_BYTES_A_SAMPLE = 100


@dataclass(frozen=True)
class Boosting(Method):
    """LightGBM's regression trees on the markers that rank highest in the training samples.

    Parameters
    ----------
    markers
        How many markers to keep. Fewer are kept, down to 200, if a task's memory can't hold that many.
    trees, leaves, learning_rate
        The number of trees, the leaves of each, and the share of each tree's fit that counts.
    marker_share
        The share of the markers that each tree draws.
    """

    erratic = True
    markers: int = 2000
    trees: int = 300
    leaves: int = 12
    learning_rate: float = 0.03
    marker_share: float = 0.1
    name: str = "boosting"

    def __post_init__(self) -> None:
        for setting, least in (("markers", 1), ("trees", 1), ("leaves", 2)):
            check_count(f"{self.name}: {setting}", getattr(self, setting), least)
        for setting in ("learning_rate", "marker_share"):
            check_setting(self, setting, 0 < getattr(self, setting) <= 1, "above 0 and at most 1")

    def _memory(self, samples: int, markers: int) -> int:
        pieces = min(4 * DECODED_BYTES, 32 * samples * markers)
        return int(samples * (_BYTES_A_SAMPLE + markers * (_BYTES_A_CALL + self.marker_share))) + pieces

    def _markers_within(self, samples: int, memory: int) -> int:
        """The markers to keep: a tenth fewer, until they fit."""
        markers = self.markers
        while markers > _FEWEST_MARKERS and self._memory(samples, markers) > memory:
            markers = max(int(0.9 * markers), _FEWEST_MARKERS)
        return markers

    @classmethod
    def cost(cls, methods: Sequence[Self], shape: Shape) -> Cost:
        samples, seconds, memory = shape.training_samples, ranking_seconds(shape, shape.columns), 0
        kept = [min(method._markers_within(samples, shape.memory), shape.markers) for method in methods]
        for method, markers in zip(methods, kept, strict=True):
            a_tree = markers * method.marker_share * (2.3e-9 * samples + 2e-7 * method.leaves)
            seconds += shape.columns * (0.08 + 4e-8 * samples * markers + method.trees * a_tree)
            memory = max(memory, method._memory(samples, markers))
        driver = shape.columns * (8 * len(methods) * shape.samples + 24 * max(kept) * -(-shape.markers // 32768))
        return Cost(f"LightGBM on {max(kept):,} markers", seconds, max(memory, top_markers_memory(shape)), driver)

    @classmethod
    def fit(cls, methods: Sequence[Self], problem: Problem, columns: Sequence[Column]) -> list[list[Estimate]]:
        responses = [adjusted_of(column) for column in columns]
        most = max(method.markers for method in methods)
        rankings = top_markers("Ranking markers for boosting", problem, responses, most)
        results = []
        for method in methods:
            tasks = []
            for column, response, ranking in zip(columns, responses, rankings, strict=True):
                count = method._markers_within(len(response.rows), problem.workspace.memory)
                markers, seed = np.sort(ranking.markers[:count]), seed_for(column, method.name)
                tasks.append(
                    partial(_fit_column, method, problem.genotypes, markers, response, column.scored, seed, column.keep)
                )
            costs = [float(len(response.rows)) for response in responses]
            results.append(problem.workspace.run(f"Growing trees for {method.name}", tasks, costs))
        return results


def _fit_column(
    settings: Boosting, genotypes: Packed, markers: Indices, response: Adjusted, scored: Indices, seed: int, keep: bool
) -> Estimate:
    from elpgv_dist.methods.boosting.growing import grow

    values, mean, spread = standardised(response)
    text, calls = "", CallDistribution.of(genotypes, markers, response.rows)
    if len(markers):
        text = grow(settings, genotypes, calls, replace(response, values=values), seed).model_to_string()
    model = Trees.from_lightgbm(text, calls, mean, spread)
    details = {"markers": len(markers), "markers_in_trees": len(model.markers)}
    return Estimate(model.score(genotypes, scored), model if keep else None, details=details)
