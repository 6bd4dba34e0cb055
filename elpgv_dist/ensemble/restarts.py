"""Run the restarts of DE-PSO as tasks, batched by their cost."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from elpgv_dist.arrays import Array
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.ensemble.depso import PARTICLES, SearchLength, scatter, search
from elpgv_dist.ensemble.fitness import Moments, RankAuc

RESTARTS = 100
# Restarts advance in teams, each with a random stream of its own. Tasks hold whole teams, so batching changes nothing.
TEAMS = 2
TASK_SECONDS = 0.25

RANK_SCHEDULE = SearchLength(iterations=15, clip=True)
RANK_SAMPLES = 5_000

Job = tuple[Callable[[], Array], float]


def average_restarts(
    problems: Sequence[tuple[Moments, int]], schedule: SearchLength, runner: Runner | None
) -> list[Array]:
    """For each fitness and seed, the mean of the restarts' best weights."""
    jobs: list[Job] = [
        (partial(_run_team, fitness, schedule, [seed, team]), _team_seconds(len(fitness.signal), schedule))
        for fitness, seed in problems
        for team in range(TEAMS)
    ]
    means = _run_batched("Ensemble weights", jobs, runner)
    return [np.mean(means[first : first + TEAMS], axis=0) for first in range(0, len(means), TEAMS)]


def refine_by_rank(problems: Sequence[tuple[RankAuc, Array, int]], runner: Runner | None) -> list[Array]:
    """For each exact AUC, weights and seed, go on searching from those weights; keep them if nothing is better."""
    jobs: list[Job] = []
    for fitness, weights, seed in problems:
        sample = fitness.sample(RANK_SAMPLES, np.random.default_rng([seed, TEAMS]))
        jobs.append((partial(_search_exact, sample, weights, [seed, TEAMS + 1]), 0.02 + 2e-5 * len(sample.target)))
    refined = _run_batched("Ensemble AUC", jobs, runner)
    return [max(old, new, key=fitness) for (fitness, old, _), new in zip(problems, refined, strict=True)]


def _run_team(fitness: Moments, schedule: SearchLength, seed: list[int]) -> Array:
    random = np.random.default_rng(seed)
    return search(fitness, scatter(len(fitness.signal), RESTARTS // TEAMS, random), schedule, random).mean(axis=1)


def _team_seconds(methods: int, schedule: SearchLength) -> float:
    return min(schedule.iterations, 10 * methods) * (2e-4 + 5e-5 * methods)


def _search_exact(fitness: RankAuc, weights: Array, seed: list[int]) -> Array:
    """One swarm that starts at `weights`, around them, and at the best single member."""
    random, members = np.random.default_rng(seed), np.eye(len(weights))
    start = weights[:, None, None] / weights.max()
    start = start + np.linspace(0, 0.5, PARTICLES) * (scatter(len(weights), 1, random) - start)
    start[:, 0, -1] = members[fitness(members).argmax()]
    return search(fitness, start, RANK_SCHEDULE, random)[:, 0]


def _run_batched(label: str, jobs: Sequence[Job], runner: Runner | None) -> list[Array]:
    """Run calls in tasks that are long enough to be worth a round trip; results keep the order of the calls."""
    if runner is None:
        return [call() for call, _ in jobs]
    batches: list[list[Callable[[], Array]]] = []
    costs: list[float] = []
    for call, seconds in jobs:
        if not batches or costs[-1] >= TASK_SECONDS:
            batches.append([])
            costs.append(0.0)
        batches[-1].append(call)
        costs[-1] += seconds
    finished = dict(runner.run(label, [partial(_run_all, batch) for batch in batches], costs)) if batches else {}
    return [result for position in range(len(batches)) for result in finished[position]]


def _run_all(calls: Sequence[Callable[[], Array]]) -> list[Array]:
    return [call() for call in calls]
