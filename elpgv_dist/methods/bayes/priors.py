"""The priors on marker effects. A prior is its starting values and the update of its own parameters.

Each update works on the lanes in `mine`, and leaves the others as they are. Scales follow BGLR (Pérez and de los
Campos 2014): a scaled inverse chi-square with scale S is S over a chi-square, and its mode is S / (df + 2).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from elpgv_dist.arrays import Floats
from elpgv_dist.engine.draws import Stream, gamma, larger, log, magnitude, normal, uniform, words
from elpgv_dist.engine.jit import lean_kernel
from elpgv_dist.engine.vectors import Lanes, aligned, full, lanes_of, load, sqrt, store, where
from elpgv_dist.methods.bayes.mixture import NEVER, Mixture, new_mixture
from elpgv_dist.methods.bayes.settings import SamplerSettings

_MARKER, _SCALE, _SHARE, _STRETCH = range(10, 14)
_CPI_START = 2000  # markers with an effect, at most


class Parameters(NamedTuple):
    """One column a lane. Every prior has one `scale`, itself with the prior Gamma(`shape`, `rate`).

    It goes with the size of the effects to the `power` 2 or -2. `relative` is each class's variance as a multiple
    of the common one. `counts` is the Dirichlet prior of the shares, from class 0, with 0 for an absent class.
    """

    df: Floats
    scale: Floats
    shape: Floats
    rate: Floats
    power: Floats
    relative: Floats
    counts: Floats


@lean_kernel
def stretch(state: Mixture, prior: Parameters, target: Floats, residuals: Floats, stream: Stream, lanes: Lanes) -> None:
    """Multiply all the effects by one factor, with their prior's scale to match (Liu and Sabatti 2000).

    Thousands of effects pin their scale down, so that alone it creeps. Here the factor is proposed from the
    likelihood and accepted on the scale's prior. The markers' variances are drawn anew straight afterwards.
    """
    squares = product = full(0.0, lanes)
    for i in range(len(target)):
        residual = load(residuals, i, lanes)
        value = load(target, i, lanes) - residual
        squares, product = squares + value * value, product + value * residual
    first, second, third, _ = words(stream, _STRETCH, 0, 0, lanes)
    factor = 1 + product / squares + normal(first, second) * sqrt(load(state.noise, 0, lanes) / squares)
    factor = where((squares > 1e-6) & (factor > 0), factor, 1)
    scale, power = load(prior.scale, 0, lanes), load(prior.power, 0, lanes)
    new_scale = where(power > 0, scale * factor * factor, scale / (factor * factor))
    log_ratio = (power * load(prior.shape, 0, lanes) - 1) * log(factor) - load(prior.rate, 0, lanes) * (
        new_scale - scale
    )
    accepted = log(uniform(third)) < log_ratio
    factor = where(accepted, factor, 1)
    store(prior.scale, 0, where(accepted, new_scale, scale))
    for j in range(len(state.effects)):
        store(state.effects, j, factor * load(state.effects, j, lanes))
    for i in range(len(target)):
        residual = load(residuals, i, lanes)
        store(residuals, i, residual - (factor - 1) * (load(target, i, lanes) - residual))


@lean_kernel
def own_variances(state: Mixture, prior: Parameters, mine: Floats, stream: Stream, lanes: Lanes) -> None:
    """BayesA and BayesB: a variance for each marker, and the scale that they share.

    The scale is drawn with the variances of markers that have no effect integrated out, and those then follow
    from their prior. Conditioning on them, as BGLR does, gives the same posterior but holds the scale back.
    """
    chosen, df, scale = load(mine, 0, lanes) > 0, load(prior.df, 0, lanes), load(prior.scale, 0, lanes)
    count = precisions = full(0.0, lanes)
    for j in range(len(state.effects)):
        effect, active = load(state.effects, j, lanes), load(state.classes, j, lanes) > 0
        chi_square = 2 * gamma(0.5 * where(active, df + 1, df), stream, _MARKER, j, lanes)
        precision = chi_square / (scale + effect * effect)
        count += where(active, 1, 0)
        precisions += where(active, precision, 0)
        store(state.marker_precision, j, where(chosen, precision, load(state.marker_precision, j, lanes)))
    shape, rate = load(prior.shape, 0, lanes) + 0.5 * df * count, load(prior.rate, 0, lanes) + 0.5 * precisions
    new_scale = where(chosen, gamma(shape, stream, _SCALE, 0, lanes) / rate, scale)
    store(prior.scale, 0, new_scale)
    factor = where(chosen, scale / new_scale, 1)
    for j in range(len(state.effects)):
        precision = load(state.marker_precision, j, lanes)
        store(state.marker_precision, j, where(load(state.classes, j, lanes) > 0, precision, precision * factor))


@lean_kernel
def common_variance(state: Mixture, prior: Parameters, mine: Floats, stream: Stream, lanes: Lanes) -> None:
    """BayesCpi and BayesR: the classes' shares, and one variance, 1 / `scale`, of which each has a fixed multiple."""
    chosen, n_classes = load(mine, 0, lanes) > 0, len(state.class_precision)
    shape, rate, all_shares = load(prior.shape, 0, lanes), load(prior.rate, 0, lanes), full(0.0, lanes)
    for k in range(n_classes + 1):
        count = squares = full(0.0, lanes)
        for j in range(len(state.effects)):
            effect, member = load(state.effects, j, lanes), load(state.classes, j, lanes) == k
            count += where(member, 1, 0)
            squares += where(member, effect * effect, 0)
        if k:
            shape, rate = shape + 0.5 * count, rate + 0.5 * squares / load(prior.relative, k - 1, lanes)
        prior_count = load(prior.counts, k, lanes)
        share = gamma(larger(prior_count + count, 1), stream, _SHARE, k, lanes)
        all_shares += where(prior_count > 0, share, 0)
        own = where(prior_count > 0, log(share), NEVER)
        store(state.log_share, k, where(chosen, own, load(state.log_share, k, lanes)))
    for k in range(n_classes + 1):
        store(state.log_share, k, load(state.log_share, k, lanes) - where(chosen, log(all_shares), 0))
    precision = gamma(shape, stream, _SCALE, 0, lanes) / rate
    store(prior.scale, 0, where(chosen, precision, load(prior.scale, 0, lanes)))
    for k in range(n_classes):
        own = precision / load(prior.relative, k, lanes)
        store(state.class_precision, k, where(chosen, own, load(state.class_precision, k, lanes)))


@lean_kernel
def exponential_variances(state: Mixture, prior: Parameters, mine: Floats, stream: Stream, lanes: Lanes) -> None:
    """The Bayesian LASSO (Park and Casella 2008). `scale` is lambda squared over the residual variance."""
    chosen, scale = load(mine, 0, lanes) > 0, load(prior.scale, 0, lanes)
    root, variances = sqrt(scale), full(0.0, lanes)
    for j in range(len(state.effects)):
        # The precision is inverse Gaussian (Michael, Schucany and Haas 1976), in a form that does not cancel.
        first, second, third, _ = words(stream, _MARKER, j, 0, lanes)
        size, z = larger(root * magnitude(load(state.effects, j, lanes)), 1e-7), normal(first, second)
        w = 0.5 * z * z / size
        ratio = 1 + w + sqrt(w * (w + 2))
        precision = scale / size * where(uniform(third) * (1 + ratio) < ratio, 1 / ratio, ratio)
        variances += 1 / precision
        store(state.marker_precision, j, where(chosen, precision, load(state.marker_precision, j, lanes)))
    shape, rate = load(prior.shape, 0, lanes) + len(state.effects), load(prior.rate, 0, lanes) + 0.5 * variances
    store(prior.scale, 0, where(chosen, gamma(shape, stream, _SCALE, 0, lanes) / rate, scale))


class _Prior(NamedTuple):
    """One lane's prior and start. An effect of class k starts with the variance `variance * relative[k - 1]`."""

    update: Callable[..., None]
    variance: float
    scale: float
    shape: float
    rate: float
    power: int
    shares: Sequence[float]
    relative: Sequence[float] = (1.0,)
    counts: Sequence[float] = ()


def _bayes_ab(settings: SamplerSettings, per_marker: float, n_markers: int) -> _Prior:
    variance, shape = per_marker / settings.share, settings.scale_shape
    scale = variance * (settings.df + 2)
    return _Prior(own_variances, variance, scale, shape, (shape - 1) / scale, 2, (1 - settings.share, settings.share))


def _common(settings: SamplerSettings, variance: float, *classes: Sequence[float]) -> _Prior:
    shape, rate = settings.df / 2, variance * (settings.df + 2) / 2
    return _Prior(common_variance, variance, 1 / variance, shape, rate, -2, *classes)


def _bayes_cpi(settings: SamplerSettings, per_marker: float, n_markers: int) -> _Prior:
    """The share moves by about one over the root of the number of effects a sweep, so it starts low."""
    counts = [settings.share_counts * share for share in (1 - settings.share, settings.share)]
    start = min(settings.share, 0.1, _CPI_START / n_markers)
    prior = _common(settings, per_marker / settings.share, (1 - start, start), [1.0], counts)
    return prior._replace(scale=start / per_marker)


def _bayes_r(settings: SamplerSettings, per_marker: float, n_markers: int) -> _Prior:
    """The classes start with equal parts of the genetic variance, as far as the markers go round."""
    relative = settings.class_variances
    shares = [min(1 / (len(relative) * n_markers * part), 1 / (len(relative) + 1)) for part in relative]
    counts = [settings.class_counts] * (len(relative) + 1)
    return _common(settings, per_marker * n_markers, [1 - sum(shares), *shares], relative, counts)


def _lasso(settings: SamplerSettings, per_marker: float, n_markers: int) -> _Prior:
    scale, shape = 2 / per_marker, settings.scale_shape
    return _Prior(exponential_variances, per_marker, scale, shape, (shape - 1) / scale, -2, (0.0, 1.0))


_PRIORS = {"bayesa": _bayes_ab, "bayesb": _bayes_ab, "bayescpi": _bayes_cpi, "bayesr": _bayes_r, "bayeslasso": _lasso}


class Priors:
    """The priors of a batch, and the markers' state that they govern."""

    def __init__(
        self, lanes: Sequence[SamplerSettings], variances: Sequence[float], marker_variances: np.ndarray
    ) -> None:
        """`variances` is each lane's var(y), on the scale that its chain works on."""
        width, n_markers, total = len(lanes), len(marker_variances), float(marker_variances.sum())
        priors = [
            _PRIORS[settings.name](settings, variance * settings.r2 / total, n_markers)
            for settings, variance in zip(lanes, variances, strict=True)
        ]
        n_classes = max(len(prior.relative) for prior in priors)
        self.state, self._lanes = new_mixture(n_markers, n_classes, width), lanes_of(width)
        self.parameters = Parameters(*(aligned(rows, width) for rows in (1, 1, 1, 1, 1, n_classes, n_classes + 1)))
        self.parameters.df[:], self.parameters.relative[:] = [settings.df for settings in lanes], 1
        for lane, prior in enumerate(priors):
            self._fill(lane, prior)
        updates = [prior.update for prior in priors]
        self._masks = {update: np.array([own is update for own in updates], np.float32) for update in updates}

    def _fill(self, lane: int, prior: _Prior) -> None:
        state, used = self.state, len(prior.relative)
        for name in "scale", "shape", "rate", "power", "relative", "counts":
            values = np.atleast_1d(getattr(prior, name))
            getattr(self.parameters, name)[: len(values), lane] = values
        state.log_share[: used + 1, lane] = [np.log(share) if share > 0 else NEVER for share in prior.shares]
        if prior.update is common_variance:
            state.class_precision[:used, lane] = prior.scale / np.array(prior.relative)
        else:
            state.marker_precision[:, lane] = 1 / prior.variance

    def update(self, target: Floats, residuals: Floats, stream: Stream) -> None:
        """Draw every lane's prior parameters."""
        stretch(self.state, self.parameters, target, residuals, stream, self._lanes)
        for update, mine in self._masks.items():
            update(self.state, self.parameters, mine, stream, self._lanes)

    def nonzero_share(self) -> Floats:
        """Each lane's present share of markers with an effect."""
        return 1 - np.exp(self.state.log_share[0])
