"""DE-PSO, the hybrid of differential evolution and a particle swarm of Gu et al. (2024), equations 4 to 13.

Arrays are (methods, restarts, particles), so that all the restarts of a call advance together.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elpgv_dist.arrays import Mask, Values

Fitness = Callable[[Values], Values]

# The settings of the authors' program. Its crossover rate and inertia are 1, so neither appears below.
PARTICLES = 20
TOP_SPEED = 0.01
MUTATION = 0.5
ACCELERATION = 2.0

PATIENCE = 10


@dataclass(frozen=True)
class SearchLength:
    """When a restart stops: after `iterations`, above `enough`, or once PATIENCE iterations gain under `tolerance`.

    The authors redraw a weight that leaves [0, 1]. With `clip` it stays on the bound, so that it can reach zero.
    """

    iterations: int
    enough: float = np.inf
    tolerance: float = -np.inf
    clip: bool = False


PAPER = SearchLength(iterations=20, enough=0.999)
CONVERGED = SearchLength(iterations=1000, tolerance=1e-6, clip=True)


def scatter(methods: int, restarts: int, random: np.random.Generator) -> Values:
    """Starting weights (equation 4)."""
    return random.random((methods, restarts, PARTICLES))


def search(fitness: Fitness, start: Values, schedule: SearchLength, random: np.random.Generator) -> Values:
    """The best weights of each restart, as (methods, restarts)."""
    swarm = _Swarm(fitness, start, schedule.clip, random)
    found, earlier = [], swarm.scores.max(axis=1)
    for iteration in range(1, schedule.iterations + 1):
        swarm.advance()
        best = swarm.scores.max(axis=1)
        done = (best > schedule.enough) | (iteration == schedule.iterations)
        if iteration % PATIENCE == 0:
            done |= best - earlier < schedule.tolerance
            earlier = best
        if done.any():
            found.append(swarm.leaders()[:, done])
            swarm.keep(~done)
            earlier = earlier[~done]
        if done.all():
            break
    return np.concatenate(found, axis=1)


class _Swarm:
    def __init__(self, fitness: Fitness, start: Values, clip: bool, random: np.random.Generator) -> None:
        self.fitness, self.clip, self.random = fitness, clip, random
        self.weights, self.scores = start, fitness(start)
        self.velocities = np.asarray(random.uniform(-TOP_SPEED, TOP_SPEED, start.shape))  # equation 5

    def leaders(self) -> Values:
        """Equations 6 and 13."""
        return self.weights[:, np.arange(len(self.scores)), self.scores.argmax(axis=1)]

    def keep(self, restarts: Mask) -> None:
        self.weights, self.velocities = (np.compress(restarts, a, axis=1) for a in (self.weights, self.velocities))
        self.scores = self.scores[restarts]

    def advance(self) -> None:
        before, leaders = self.weights, self.leaders()[..., None]
        for candidates in (before + self.velocities, self._mutants()):  # equations 7 to 9
            self._select(candidates.clip(0, 1) if self.clip else self._redrawn(candidates, 0, 1))
        own, shared = ACCELERATION * self.random.random((2, *self.scores.shape))
        velocities = self.velocities + own * (self.weights - before) + shared * (leaders - before)  # equation 12
        self.velocities = self._redrawn(velocities, -TOP_SPEED, TOP_SPEED)

    def _select(self, candidates: Values) -> None:
        """Equations 10 and 11: a particle moves to a candidate that is at least as fit."""
        scores = self.fitness(candidates)
        self.weights = np.where(scores >= self.scores, candidates, self.weights)
        self.scores = np.maximum(scores, self.scores)

    def _mutants(self) -> Values:
        """Equation 8. A particle's three partners are those that follow it in a shuffled ring, so all four differ."""
        rings = np.argsort(self.random.random(self.scores.shape), axis=1)
        places = rings.argsort(axis=1)
        first = PARTICLES * np.arange(len(rings))[:, None]
        flat, rings = self.weights.reshape(len(self.weights), -1), rings + first
        k, p, q = (flat.take(rings.take((places + step) % PARTICLES + first), axis=1) for step in (1, 2, 3))
        return k + MUTATION * (p - q)

    def _redrawn(self, values: Values, low: float, high: float) -> Values:
        outside = np.flatnonzero((values < low) | (values > high))
        values.put(outside, self.random.uniform(low, high, len(outside)))
        return values
