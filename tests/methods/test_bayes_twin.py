"""A plain twin of one chain, in float64 and a marker at a time. With the same key, the kernel follows it."""

import math

import numpy as np
import pytest

from elpgv_dist.engine.draws import keys_of
from elpgv_dist.methods.bayes import Sampler
from elpgv_dist.methods.bayes.chains import Chains
from elpgv_dist.methods.bayes.schedules import in_memory
from elpgv_dist.methods.bayes.settings import NAMES, Chain
from tests.engine.plain_draws import Draws
from tests.methods.samplers import column_of, polygenic, problem_of, random_calls

EFFECT, MARKER, SCALE, SHARE, STRETCH, COVARIATE, VARIANCE, TARGET = 0, 10, 11, 12, 13, 22, 24, 25
DF = 5


class Twin:
    def __init__(self, name, z, y, seed):
        self.name, self.key = name, keys_of([(seed, name, 0)])[:, 0]
        self.training, per_marker, p = ~np.isnan(y), 0.5 / (z**2).mean(axis=1).sum(), len(z)
        self.z, self.y = z, (y - np.nanmean(y)) / np.nanstd(y, ddof=1)
        self.effects, self.classes, self.noise = np.zeros(p), np.zeros(p, int), 0.5
        self.relative = np.array([1e-4, 1e-3, 1e-2] if name == "bayesr" else [1.0])
        self.common = name in ("bayescpi", "bayesr")
        share = {"bayesb": 0.1, "bayescpi": 0.1}.get(name, 1.0)
        self.shares = np.array([1 - share, share])
        self.variances = np.full(p, per_marker / share)
        if self.common:
            mode = per_marker * (p if name == "bayesr" else 2)
            self.shape, self.rate, self.power = DF / 2, mode * (DF + 2) / 2, -2
            if name == "bayesr":
                shares = np.minimum(1 / (3 * p * self.relative), 1 / 4)
                self.shares, self.variances = np.array([1 - shares.sum(), *shares]), np.full(p, mode)
            self.scale = 1 / self.variances[0]
        else:
            self.scale, self.power = (
                (2 / per_marker, -2) if name == "bayeslasso" else (per_marker / share * (DF + 2), 2)
            )
            self.shape, self.rate = 1.1, 0.1 / self.scale

    def latent(self, draws):
        """Draw the intercept and the error variance, and make up the held-out residuals."""
        rest = (self.y - self.effects @ self.z)[self.training]
        precision = len(rest) + self.noise / 1e4
        rest -= rest.sum() / precision + draws.normal(COVARIATE, 0) * math.sqrt(self.noise / precision)
        self.noise = (0.5 * (DF + 2) + rest @ rest) / (2 * draws.gamma((DF + len(rest)) / 2, VARIANCE, 0))
        self.residuals = np.array([draws.normal(TARGET, i) for i in range(len(self.y))]) * math.sqrt(self.noise)
        self.residuals[self.training] = rest

    def marker(self, j, draws):
        z = self.z[j]
        self.residuals += z * self.effects[j]
        rhs, penalties = z @ self.residuals, self.noise / (self.variances[j] * self.relative)
        totals = z @ z + penalties
        weights = self.shares * np.r_[1, np.sqrt(penalties / totals) * np.exp(rhs**2 / totals / self.noise / 2)]
        u, self.classes[j], self.effects[j] = draws.uniform(EFFECT, j), 0, 0
        for k in range(1, len(weights)):
            chance = weights[k] / weights[: k + 1].sum()
            if u < chance:
                u, self.classes[j] = u / chance, k
                self.effects[j] = rhs / totals[k - 1] + draws.normal(EFFECT, j) * math.sqrt(self.noise / totals[k - 1])
            else:
                u = (u - chance) / (1 - chance)
        self.residuals -= z * self.effects[j]

    def stretch(self, draws):
        g = self.effects @ self.z
        factor = 1 + g @ self.residuals / (g @ g) + draws.normal(STRETCH, 0) * math.sqrt(self.noise / (g @ g))
        scale = self.scale * factor**self.power
        odds = (scale / self.scale) ** self.shape * math.exp(self.rate * (self.scale - scale)) / factor
        if draws.uniform(STRETCH, 0) < odds:
            self.effects, self.scale = self.effects * factor, scale

    def prior(self, draws):
        b, active, p = self.effects, self.classes > 0, len(self.effects)
        if self.common:
            counts = np.bincount(self.classes, minlength=len(self.shares)) + (1 if self.name == "bayesr" else 6)
            self.shares = np.array([draws.gamma(count, SHARE, k) for k, count in enumerate(counts)])
            squares = (b**2 / self.relative[self.classes - 1]).sum()
            self.scale = draws.gamma(self.shape + active.sum() / 2, SCALE, 0) / (self.rate + squares / 2)
            self.variances[:] = 1 / self.scale
        elif self.name == "bayeslasso":
            for j in range(p):
                mean, square = math.sqrt(self.scale) / abs(b[j]), draws.normal(MARKER, j) ** 2
                root = math.sqrt(4 * mean * self.scale * square + (mean * square) ** 2)
                x = mean + mean * (mean * square - root) / (2 * self.scale)
                self.variances[j] = 1 / (x if draws.uniform(MARKER, j) < mean / (mean + x) else mean**2 / x)
            self.scale = draws.gamma(self.shape + p, SCALE, 0) / (self.rate + self.variances.sum() / 2)
        else:
            chi_squares = np.array([2 * draws.gamma((DF + active[j]) / 2, MARKER, j) for j in range(p)])
            own = (self.scale + b**2) / chi_squares
            rate = self.rate + (1 / own[active]).sum() / 2
            self.scale = draws.gamma(self.shape + DF * active.sum() / 2, SCALE, 0) / rate
            self.variances = np.where(active, own, self.scale / chi_squares)

    def sweep(self, number):
        draws = Draws(self.key, number)
        self.latent(draws)
        for j in range(len(self.z)):
            self.marker(j, draws)
        self.stretch(draws)
        self.prior(draws)


@pytest.mark.parametrize(("width", "dosages"), [(32, False), (16, False), (1, False), (32, True)])
def test_every_lane_follows_its_twin(width, dosages, tmp_path):
    calls = random_calls(141, 53, missing=0.2)
    problem = problem_of(np.where(calls < 0, np.nan, calls).astype(np.float32) if dosages else calls, tmp_path)
    genotypes, y = problem.genotypes, polygenic(problem)
    lanes = [Chain(Sampler(name), column_of(problem, y, seed)) for seed, name in enumerate(NAMES)]
    for together in [[lane] for lane in lanes] if width == 1 else [lanes]:
        chains = Chains(together, width, np.arange(53), genotypes.variances)
        schedule = in_memory(genotypes.load(), width)
        twins = [Twin(c.settings.name, genotypes.load().decode().astype(float), y, c.column.seed) for c in together]
        for number in range(5):
            chains.sweep(schedule)
            for lane, twin in enumerate(twins):
                twin.sweep(number)
                np.testing.assert_allclose(chains.priors.state.effects[:, lane], twin.effects, atol=1e-4)
