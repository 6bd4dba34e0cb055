"""What `ct` and `allele_score` share: rank and clump markers in a column's training set and in its inner folds."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Indices, Values
from elpgv_dist.clusters.progress import report
from elpgv_dist.columns import Adjusted, Column, Cost, Shape
from elpgv_dist.engine.packed import Packed
from elpgv_dist.errors import check_count
from elpgv_dist.genotypes.source import spans
from elpgv_dist.methods.additive import estimates
from elpgv_dist.methods.logistic import case_shares, log_odds_ratios
from elpgv_dist.methods.protocol import Estimate, Method, Problem
from elpgv_dist.methods.ranking import Ranking, batch_size, rank_markers, ranking_memory, ranking_seconds
from elpgv_dist.methods.samples import adjusted_of, check_setting, part_of, seed_for
from elpgv_dist.quality.ld import clump

CLUMPED_A_CONTIG = 4096
_SCORED_AT_ONCE = 32


class Fold(NamedTuple):
    """Part of a training set, its clumped markers, and the rest of the set."""

    training: Adjusted
    ranking: Ranking
    held_out: Adjusted


class _Job(NamedTuple):
    """What a task needs of a column. `shares` are its samples' classes, if effects are to be log odds ratios."""

    whole: Adjusted
    seed: int
    shares: Values | None


@dataclass(frozen=True, eq=False)
class Score:
    """The chosen markers, best first, and their effects. `accuracy` is (folds, candidates): r in the held-out rows."""

    markers: Indices
    effects: Values
    accuracy: Values
    details: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class ClumpedScore(Method):
    """A score of clumped markers, whose size is chosen inside the training rows.

    Parameters
    ----------
    folds, test_fraction
        The size is chosen by K folds or, with `folds=1`, by one split that holds out `test_fraction`.
    clump_r2, clump_distance
        A marker is dropped if its r2 with a better one, within this many base pairs, is higher. None keeps all.
    """

    additive = True
    logistic: ClassVar[bool] = False
    name: str
    folds: int = 5
    test_fraction: float = 0.1
    clump_r2: float | None = 0.1
    clump_distance: int = 250_000

    def __post_init__(self) -> None:
        check_count(f"{self.name}: folds", self.folds, 1)
        check_count(f"{self.name}: clump_distance", self.clump_distance, 0)
        check_setting(self, "test_fraction", 0 < self.test_fraction < 1, "between 0 and 1")
        check_setting(self, "clump_r2", self.clump_r2 is None or 0 <= self.clump_r2 <= 1, "None, or from 0 to 1")

    @abstractmethod
    def candidates(self, n_markers: int) -> int:
        """How many of the best markers are clumped."""

    @abstractmethod
    def choose(self, genotypes: Packed, whole: Adjusted, ranking: Ranking, folds: Sequence[Fold]) -> Score:
        """Choose the size in `folds`, and fit the score to the whole training set, whose markers are `ranking`."""

    @classmethod
    def cost(cls, methods: Sequence[Self], shape: Shape) -> Cost:
        seconds, memory = 0.0, 0
        for method in methods:
            fits, candidates = shape.columns * (method.folds + 1), method.candidates(shape.markers)
            seconds += ranking_seconds(shape, fits) + fits * (0.003 + 2e-9 * candidates * shape.training_samples)
            clumped, rows = min(candidates, 2 * CLUMPED_A_CONTIG), min(shape.training_samples, 16384)
            clumping = clumped * (2 * clumped + 20_000 if shape.dosages else rows // 2)
            memory = max(memory, ranking_memory(shape, shape.markers, method.folds + 1) + clumping)
        driver = shape.columns * (4 * shape.samples + 16 * candidates) + 4 * _SCORED_AT_ONCE * shape.markers
        return Cost("single-marker regressions", seconds, memory, driver)

    @classmethod
    def fit(cls, methods: Sequence[Self], problem: Problem, columns: Sequence[Column]) -> list[list[Estimate]]:
        return [score_columns(problem, columns, method.scores(problem, columns)) for method in methods]

    def scores(self, problem: Problem, columns: Sequence[Column]) -> list[Score]:
        """Fit each column's score. A task takes as many columns as can be ranked in one pass, with their folds."""
        genotypes, workspace = problem.genotypes, problem.workspace
        jobs = [self._job(column) for column in columns]
        most = max(len(job.whole.rows) for job in jobs)
        size = max(batch_size(most, genotypes.n_markers, workspace.memory) // (self.folds + 1), 1)
        tasks = [
            partial(self._fit_batch, genotypes, problem.contigs, problem.positions, jobs[batch])
            for batch in spans(len(jobs), size)
        ]
        return [score for batch in workspace.run(f"Choosing markers for {self.name}", tasks) for score in batch]

    def _job(self, column: Column) -> _Job:
        shares = case_shares(column) if self.logistic else None
        return _Job(adjusted_of(column), seed_for(column, self.name), shares)

    def _fit_batch(
        self, genotypes: Packed, contigs: NDArray[np.int32], positions: Indices, jobs: Sequence[_Job]
    ) -> list[Score]:
        splits = [self._splits(job.whole, job.seed) for job in jobs]
        responses = [job.whole for job in jobs] + [training for own in splits for training, _ in own]
        owners = [*jobs, *(job for job, own in zip(jobs, splits, strict=True) for _ in own)]
        rankings = rank_markers(genotypes, responses, self.candidates(genotypes.n_markers))
        for k, response in enumerate(responses):
            report(k / len(responses))
            rankings[k] = self._clumped(genotypes, contigs, positions, rankings[k], response.rows)
            if (shares := owners[k].shares) is not None:
                ratios = log_odds_ratios(genotypes, rankings[k].markers, response, shares)
                rankings[k] = replace(rankings[k], effects=ratios)
        inner = iter(rankings[len(jobs) :])
        return [
            self.choose(genotypes, job.whole, ranking, [Fold(training, next(inner), rest) for training, rest in own])
            for job, ranking, own in zip(jobs, rankings, splits, strict=False)
        ]

    def _splits(self, whole: Adjusted, seed: int) -> list[tuple[Adjusted, Adjusted]]:
        """Training and held-out parts. A part has three samples or more, if the set has six."""
        count = len(whole.rows)
        order = np.random.default_rng(seed).permutation(count)
        if self.folds == 1:
            masks = [order < min(max(round(self.test_fraction * count), 3), count - 1)]
        else:
            parts = min(self.folds, max(count // 3, 2))
            masks = [order % parts == fold for fold in range(parts)]
        return [(part_of(whole, ~held_out), part_of(whole, held_out)) for held_out in masks]

    def _clumped(
        self, genotypes: Packed, contigs: NDArray[np.int32], positions: Indices, ranking: Ranking, rows: Indices
    ) -> Ranking:
        if self.clump_r2 is None:
            return ranking
        kept = np.zeros(genotypes.n_markers, bool)
        for group in _contig_groups(ranking.markers, contigs):
            kept[clump(genotypes, group, rows, contigs, positions, self.clump_r2, self.clump_distance)] = True
        return ranking.take(kept[ranking.markers])


def _contig_groups(markers: Indices, contigs: NDArray[np.int32]) -> list[Indices]:
    """Each contig's best markers, still best first, in groups of whole contigs that are small enough to clump."""
    markers = markers[np.argsort(contigs[markers], kind="stable")]
    labels = contigs[markers]
    markers = markers[np.arange(len(markers)) - np.searchsorted(labels, labels) < CLUMPED_A_CONTIG]
    labels = contigs[markers]
    return np.split(markers, np.flatnonzero(np.diff(np.searchsorted(labels, labels) // CLUMPED_A_CONTIG)) + 1)


def score_columns(problem: Problem, columns: Sequence[Column], scores: Sequence[Score]) -> list[Estimate]:
    """Predict each column's scored rows from its score."""
    results = []
    for batch in spans(len(columns), _SCORED_AT_ONCE):
        effects = np.zeros((problem.genotypes.n_markers, len(scores[batch])), np.float32)
        for k, score in enumerate(scores[batch]):
            effects[score.markers, k] = score.effects
        details = [score.details for score in scores[batch]]
        results += estimates(problem.genotypes, columns[batch], effects, details, problem.workspace.runner)
    return results
