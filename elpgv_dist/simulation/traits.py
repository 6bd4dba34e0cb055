"""Additive traits on any genotypes, as in the simulations of Gu et al. (2024) and Milton et al. (2014)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from elpgv_dist import limits
from elpgv_dist.arrays import Array, Indices, Values
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.errors import InputError, check_count
from elpgv_dist.families.binary import check_prevalence

# Effect sizes for markers with these standard deviations. Signs are drawn apart, and the scale follows from h2.
EFFECTS: dict[str, Callable[[np.random.Generator, Values], Values]] = {
    "gamma": lambda random, spreads: random.gamma(0.4, 1.66, len(spreads)),
    "equal": lambda random, spreads: 1 / spreads,
    "normal": lambda random, spreads: random.standard_normal(len(spreads)),
}
# Sets these draws apart from those of the splits, which often have the same seed.
STREAM = 7919
CALLS_AT_ONCE = 2**23
CALLS_PER_TASK = 2**26


@dataclass(frozen=True)
class Architecture:
    """How a trait is built. The genetic variance is `h2`, and the residual's is `1 - h2` unless it is given."""

    qtl: int
    h2: float
    effects: str = "gamma"
    residual_variance: float | None = None
    prevalence: float | None = None

    def __post_init__(self) -> None:
        check_count("--qtl", self.qtl, 1)
        if not 0 <= self.h2 <= 1:
            raise InputError(f"--h2 is a share from 0 to 1, not {self.h2}")
        if self.effects not in EFFECTS:
            raise InputError(f"there are no {self.effects!r} effects; choose from {', '.join(EFFECTS)}")
        if self.residual_variance is not None and not 0 < self.residual_variance < np.inf:
            raise InputError(f"--residual-variance must be above 0, not {self.residual_variance}")
        if self.prevalence is not None:
            check_prevalence(self.prevalence)

    @property
    def noise(self) -> float:
        return 1 - self.h2 if self.residual_variance is None else self.residual_variance

    def check_fits(self, n_samples: int, n_markers: int, replicates: int) -> None:
        """Raise InputError if genotypes of this shape can't carry so many of the trait."""
        if replicates * max(n_samples, self.qtl) > limits.SIMULATED_VALUES:
            raise InputError(
                f"{replicates:,} traits with {n_samples:,} samples and {self.qtl:,} QTL each are past the limit of "
                f"{limits.SIMULATED_VALUES:,} values; ask for fewer --replicates at a time"
            )
        if self.qtl > n_markers:
            raise InputError(f"--qtl is {self.qtl}, but there are only {n_markers} markers")
        if self.prevalence is not None and not 0 < round(self.prevalence * n_samples) < n_samples:
            raise InputError(f"at --prevalence {self.prevalence}, {n_samples} samples are all of one class; use more")


@dataclass(frozen=True)
class Panel:
    """Genotypes to put traits on. `read` is picklable, and gives (markers, samples) for sorted markers, with no NaN."""

    read: Callable[[Indices], Array]
    n_samples: int
    n_markers: int


@dataclass(frozen=True, eq=False)
class Replicate:
    """One trait. `true_values` are the centred genotypes at the sorted markers `qtl`, times their `effects`."""

    qtl: Indices
    effects: Values
    true_values: Values
    phenotypes: Array


def simulate_traits(panel: Panel, trait: Architecture, replicates: int, seed: int, runner: Runner) -> list[Replicate]:
    """Draw traits, each with QTL of its own. A replicate depends on the seed and on its number alone."""
    size = max(1, CALLS_PER_TASK // (trait.qtl * panel.n_samples))
    batches = [range(replicates)[first : first + size] for first in range(0, replicates, size)]
    tasks = [partial(_simulate_batch, panel, trait, seed, batch) for batch in batches]
    finished = dict(runner.run("Simulating traits", tasks, [len(batch) for batch in batches]))
    return [replicate for position in range(len(tasks)) for replicate in finished[position]]


def _simulate_batch(panel: Panel, trait: Architecture, seed: int, numbers: range) -> list[Replicate]:
    return [_simulate_one(panel, trait, np.random.default_rng([seed, number, STREAM])) for number in numbers]


def _simulate_one(panel: Panel, trait: Architecture, random: np.random.Generator) -> Replicate:
    qtl, effects, values = _draw_qtl(panel, trait, random)
    if not values.std():
        raise InputError("the effects of the QTL cancel out in every sample; use more samples or another --seed")
    scale = np.sqrt(trait.h2) / values.std()
    phenotypes = scale * values + np.sqrt(trait.noise) * random.standard_normal(panel.n_samples)
    if trait.prevalence is not None:
        ranks = phenotypes.argsort(kind="stable").argsort()
        phenotypes = (ranks >= panel.n_samples - round(trait.prevalence * panel.n_samples)).astype(np.int64)
    order = qtl.argsort()
    return Replicate(qtl[order], scale * effects[order], scale * values, phenotypes)


def _draw_qtl(panel: Panel, trait: Architecture, random: np.random.Generator) -> tuple[Indices, Values, Values]:
    """Random markers that vary, their effects and the genetic values, reading a bounded number of calls at a time."""
    waiting = random.permutation(panel.n_markers)
    qtl, effects, values = np.empty(0, dtype=np.int64), np.empty(0), np.zeros(panel.n_samples)
    while len(qtl) < trait.qtl:
        if not len(waiting):
            raise InputError(f"--qtl is {trait.qtl}, but only {len(qtl)} markers vary")
        drawn, waiting = np.split(waiting, [trait.qtl - len(qtl)])
        pieces = min(len(drawn), -(-len(drawn) * panel.n_samples // CALLS_AT_ONCE))
        for markers in np.array_split(np.sort(drawn), pieces):
            calls = panel.read(markers)
            varying = np.ptp(calls, axis=1) > 1e-6
            centred = calls[varying].astype(np.float64)
            centred -= centred.mean(axis=1, keepdims=True)
            sizes = EFFECTS[trait.effects](random, np.sqrt(np.einsum("ij,ij->i", centred, centred) / panel.n_samples))
            signed = sizes * random.choice([-1, 1], len(sizes))
            values += signed @ centred
            qtl, effects = np.append(qtl, markers[varying]), np.append(effects, signed)
    return qtl, effects, values
