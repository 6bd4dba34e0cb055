"""The one driver of a batch of chains, on any schedule."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from elpgv_dist.arrays import Floats, Indices, Values
from elpgv_dist.engine.draws import Stream, keys_of
from elpgv_dist.engine.vectors import aligned, lanes_of
from elpgv_dist.engine.workspace import save_checkpoint
from elpgv_dist.methods.bayes.latent import RESIDUAL, update_latent
from elpgv_dist.methods.bayes.priors import Priors
from elpgv_dist.methods.bayes.records import lay_out
from elpgv_dist.methods.bayes.schedules import Schedule
from elpgv_dist.methods.bayes.settings import Chain, SamplerSettings
from elpgv_dist.runtime.files import is_intact, load_checkpoint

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


_WATCHED_SAMPLES = 512
LEAST_SECONDS_BETWEEN_SAVES = 5.0
WORK_PER_SAVE = 50  # so that saving takes a fiftieth of the time at most


class Chains:
    """The chains of one batch. Spare lanes repeat the last chain, and are ignored."""

    def __init__(self, chains: Sequence[Chain], width: int, rows: Indices, marker_variances: Any) -> None:
        self._chains, filled = chains, [*chains, *[chains[-1]] * (width - len(chains))]
        self._records, self.latent, self._scales = lay_out(filled, rows)
        variances = [scale.variance for scale in self._scales]
        self.priors = Priors([chain.settings for chain in filled], variances, marker_variances)
        self._keys = keys_of([(int(chain.column.seed), chain.settings.name, chain.repeat) for chain in filled])
        self._lanes = lanes_of(width)
        self._watched = np.unique(np.linspace(0, len(rows) - 1, _WATCHED_SAMPLES).astype(int))
        self._averages = Averages(chains[0].settings)
        self.sweeps = 0
        self.effects = np.zeros((len(marker_variances), len(chains)), np.float32)
        self.details: dict[int, dict[str, Any]] = {}

    def sweep(self, schedule: Schedule) -> None:
        """Draw everything once."""
        stream = Stream(self._keys, self.sweeps)
        update_latent(self._records, self.latent, self.priors.state.noise, stream, self._lanes)
        schedule.sweep(self.latent.residuals, self.priors.state, stream)
        self.priors.update(self.latent.target, self.latent.residuals, stream)
        self.sweeps += 1

    def _run_segment(self, schedule: Schedule, report: Callable[[float], None]) -> None:
        start, stop, state = self.sweeps, self._averages.segment_end(self.sweeps), self.priors.state
        sums, traces, expected = aligned(*state.effects.shape), np.zeros((2, len(self._lanes))), self._expected_sweeps()
        while self.sweeps < stop:
            self.sweep(schedule)
            sums += state.expected
            traces[0] += self.latent.variances[RESIDUAL]
            traces[1] += self.priors.nonzero_share()
            report(self.sweeps / max(expected, stop))
        # Rounding would otherwise let the residuals drift away from the effects.
        self.latent.residuals[:] = self.latent.target - schedule.genotypes.multiply(state.effects)
        if start >= self._averages.first_sweep:
            values = schedule.genotypes.multiply(sums)[self._watched] / (stop - start)
            self._averages.add(Segment(start, stop, values, traces / (stop - start)), sums)
            self._retire()

    def _expected_sweeps(self) -> float:
        """The error falls with the root of the sweeps, which tells how long the slowest chain will take."""
        errors, last = self._averages.error(), self._averages.last_sweep
        if self._chains[0].settings.iterations:
            return last
        if errors is None:
            return last / 4
        running = (lane for lane in range(len(self._chains)) if lane not in self.details)
        worst = max(errors[lane] / self._chains[lane].settings.tolerance for lane in running)
        return min(max(1.2 * self.sweeps * worst**2, FEWEST_SWEEPS), last)

    def _retire(self) -> None:
        """Take the results of the chains that stop here. They run on beside the others, but no longer count."""
        errors, traces = self._averages.error(), self._averages.traces()
        for lane, (chain, scale) in enumerate(zip(self._chains, self._scales, strict=False)):
            stable = errors is not None and errors[lane] <= chain.settings.tolerance
            may_stop = chain.settings.iterations is None and self.sweeps >= FEWEST_SWEEPS
            if lane not in self.details and ((stable and may_stop) or self.sweeps == self._averages.last_sweep):
                self.effects[:, lane] = self._averages.effects(lane) * np.float32(scale.unit)
                self.details[lane] = {
                    "residual_variance": float(traces[0, lane] * scale.unit**2 * scale.weight),
                    "nonzero_share": float(traces[1, lane]),
                    "sweeps": self.sweeps,
                    "burn_in": self._averages.burn_in,
                    "monte_carlo_error": None if errors is None else float(errors[lane]),
                }

    def _arrays(self) -> list[Floats]:
        return [*self.latent, *self.priors.state, *self.priors.parameters, self.effects]

    def _restore(self, checkpoint: Path) -> None:
        self.sweeps, self._averages, self.details, arrays = load_checkpoint(checkpoint)
        for array, saved in zip(self._arrays(), arrays, strict=True):
            array[:] = saved

    def run(self, schedule: Schedule, checkpoint: Path, report: Callable[[float], None]) -> None:
        """Sweep until every chain has stopped, from the checkpoint if there is one, saving it now and then."""
        if is_intact(checkpoint):
            self._restore(checkpoint)
        due = time.monotonic() + LEAST_SECONDS_BETWEEN_SAVES
        while len(self.details) < len(self._chains):
            if (now := time.monotonic()) >= due:
                save_checkpoint(checkpoint, (self.sweeps, self._averages, self.details, self._arrays()))
                due = now + max(LEAST_SECONDS_BETWEEN_SAVES, WORK_PER_SAVE * (time.monotonic() - now))
            self._run_segment(schedule, report)
