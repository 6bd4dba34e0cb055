"""Posterior means of a batch of chains, their Monte Carlo error, and when a chain has run long enough."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from elpgv_dist.arrays import Floats, Values
from elpgv_dist.methods.bayes.settings import SamplerSettings

SEGMENT = 100  # sweeps between the points where residuals are rebuilt, chains are judged, and state is saved
FEWEST_SWEEPS = 800
_EPOCHS_KEPT = 3
_PARTS = 4
_LEAST_SPREAD = 0.1  # of the trait's standard deviation: predictions that barely differ need not be exact


@dataclass(frozen=True)
class Segment:
    """Means over the sweeps `start` to `stop`: of some samples' genetic values, and of the traced parameters."""

    start: int
    stop: int
    values: Floats
    traces: Values


@dataclass
class Averages:
    """Sums over the sweeps after the burn-in.

    Unless the burn-in is given, or the number of sweeps, it grows with the chain. Sweeps are summed in *epochs*
    that start at 100, 200, 400 and so on, and the last three count, so the first eighth to quarter is left out.
    """

    settings: SamplerSettings
    epochs: list[tuple[int, Floats]] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)

    @property
    def last_sweep(self) -> int:
        return self.settings.iterations or self.settings.max_iterations

    @property
    def first_sweep(self) -> int:
        """The first sweep that may count."""
        if self.settings.burn_in is not None:
            return self.settings.burn_in
        return self.last_sweep // 5 if self.settings.iterations else min(SEGMENT, self.last_sweep // 5)

    def segment_end(self, start: int) -> int:
        """Where the segment that starts at this sweep stops."""
        stop = min((start // SEGMENT + 1) * SEGMENT, self.last_sweep)
        return min(stop, self.first_sweep) if start < self.first_sweep else stop

    def add(self, segment: Segment, effect_sums: Floats) -> None:
        """Count a segment, and let the oldest epoch go when a new one starts."""
        growing = self.settings.iterations is None and self.settings.burn_in is None
        if not self.epochs or (growing and segment.start >= 2 * self.epochs[-1][0]):
            self.epochs = [*self.epochs[1 - _EPOCHS_KEPT :], (segment.start, effect_sums)]
        else:
            self.epochs[-1][1][:] += effect_sums
        self.segments = [kept for kept in (*self.segments, segment) if kept.start >= self.burn_in]

    @property
    def burn_in(self) -> int:
        return self.epochs[0][0]

    def effects(self, lane: int) -> Floats:
        """A lane's posterior mean effects."""
        sums = np.sum([sums[:, lane] for _, sums in self.epochs], axis=0)
        return sums / np.float32(self.segments[-1].stop - self.burn_in)

    def traces(self) -> Values:
        """(parameters, lanes): the posterior means of the traced parameters."""
        lengths = [segment.stop - segment.start for segment in self.segments]
        return np.average([segment.traces for segment in self.segments], axis=0, weights=lengths)

    def error(self) -> Values | None:
        """Each lane's Monte Carlo error of genetic values, over their standard deviation, by the batch means method.

        A few long batches allow for long autocorrelation, and pooling over samples makes up for their number.
        """
        if len(self.segments) < 2:
            return None
        lengths = np.array([segment.stop - segment.start for segment in self.segments], float)
        values = np.array([segment.values - segment.values.mean(axis=0) for segment in self.segments])
        parts = np.array_split(np.arange(len(lengths)), min(_PARTS, len(lengths)))
        mean = np.average(values, axis=0, weights=lengths)
        between = sum(
            lengths[part].sum() * (np.average(values[part], axis=0, weights=lengths[part]) - mean) ** 2
            for part in parts
        )
        error_variance = np.mean(between, axis=0) / ((len(parts) - 1) * lengths.sum())
        return np.sqrt(error_variance / np.maximum(mean.var(axis=0), _LEAST_SPREAD**2))
