"""Drawing marker effects. Every prior is, for each marker, a mixture of zero and of centred normals."""

from __future__ import annotations

from typing import NamedTuple

from elpgv_dist.arrays import Floats
from elpgv_dist.engine.draws import Stream, exp, larger, log, normal, uniform, words
from elpgv_dist.engine.jit import lean_kernel
from elpgv_dist.engine.vectors import Lanes, aligned, full, load, sqrt, store, where

NEVER = -1e30  # the log share of a class that a prior lacks
_EFFECT = 0  # what the draws are for; priors.py and latent.py number theirs from 10 and 20


class Mixture(NamedTuple):
    """The markers' part of the chains' state. Every array has one column a lane.

    A marker is in class 0, with no effect, or in class k, where its effect has the precision
    `marker_precision[marker] * class_precision[k - 1]`. `expected` is each effect's mean given all else, when
    it was last drawn, and `noise` is the variance of the residuals that the kernel sees.
    """

    effects: Floats
    expected: Floats
    classes: Floats
    marker_precision: Floats
    class_precision: Floats
    log_share: Floats
    noise: Floats


def new_mixture(n_markers: int, n_classes: int, width: int) -> Mixture:
    """A state with no effects and no shares, for the priors to fill in."""
    mixture = Mixture(*(aligned(rows, width) for rows in (*[n_markers] * 4, n_classes, n_classes + 1, 1)))
    mixture.marker_precision[:] = mixture.class_precision[:] = 1
    mixture.log_share[:] = NEVER
    return mixture


@lean_kernel
def sample_block(
    sums: Floats, gram: Floats, first: int, change: Floats, state: Mixture, stream: Stream, lanes: Lanes
) -> None:
    """Draw in turn the effects of the markers from `first`, given their Z'E and Z'Z.

    Each marker's class is drawn with its effect integrated out, then the effect given the class. `sums` is kept
    up to date through `gram`. `change` receives old less new effects: adding Z change renews the residuals.
    """
    noise, n_classes = load(state.noise, 0, lanes), len(state.class_precision)
    half_per_noise = 0.5 / noise
    count = min(len(sums), len(state.effects) - first)
    for j in range(count):
        marker = first + j
        first_word, second_word, third_word, _ = words(stream, _EFFECT, marker, 0, lanes)
        old, u = load(state.effects, marker, lanes), uniform(third_word)
        rhs = load(sums, j, lanes) + old * gram[j, j]
        ridge = noise * load(state.marker_precision, marker, lanes)
        chosen = chosen_inverse = mean_inverse = full(0.0, lanes)
        # Each class contests the winner so far, whose log weight is that of all the classes before it.
        before = load(state.log_share, 0, lanes)
        for k in range(n_classes):
            penalty = ridge * load(state.class_precision, k, lanes)
            inverse = 1 / (penalty + gram[j, j])
            prior = load(state.log_share, k + 1, lanes) + 0.5 * log(penalty * inverse)
            weight = prior + rhs * rhs * (inverse * half_per_noise)
            chance = 1 / (1 + exp(before - weight))
            wins = u < chance
            chosen, chosen_inverse = where(wins, k + 1, chosen), where(wins, inverse, chosen_inverse)
            mean_inverse += chance * (inverse - mean_inverse)
            if k + 1 < n_classes:
                u = where(wins, u / chance, (u - chance) / (1 - chance))
                before = larger(before, weight) - log(larger(chance, 1 - chance))
        new = rhs * chosen_inverse + normal(first_word, second_word) * sqrt(noise * chosen_inverse)
        step = old - new
        for later in range(j + 1, count):
            store(sums, later, load(sums, later, lanes) + step * gram[j, later])
        store(change, j, step)
        store(state.effects, marker, new)
        store(state.expected, marker, rhs * mean_inverse)
        store(state.classes, marker, chosen)
    for j in range(count, len(change)):
        store(change, j, full(0.0, lanes))
