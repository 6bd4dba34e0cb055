"""Checks that need no peer: posteriors found by other means, and simulation-based calibration."""

import numpy as np
import pytest
from scipy import stats

from elpgv_dist.methods.bayes import Sampler
from elpgv_dist.methods.bayes.chains import Chains
from elpgv_dist.methods.bayes.latent import RESIDUAL, SAMPLE, TERMS
from elpgv_dist.methods.bayes.schedules import in_memory
from elpgv_dist.methods.bayes.settings import NAMES, Chain
from elpgv_dist.phenotypes.records import Design, Term
from tests.methods.samplers import column_of, problem_of, random_calls

DF, R2 = 5, 0.5


def inverse_chi_square(random, mode, size):
    return mode * (DF + 2) / random.chisquare(DF, size)


def prior_variances(name, random, draws, markers, per_marker):
    """(draws, markers): each marker's variance, drawn from the prior as the methods are defined."""
    if name in ("bayesa", "bayesb"):
        share = 1.0 if name == "bayesa" else 0.1
        scale = random.gamma(1.1, per_marker / share * (DF + 2) / 0.1, (draws, 1))
        return scale / random.chisquare(DF, (draws, markers)) * (random.random((draws, markers)) < share)
    if name == "bayescpi":
        chosen = random.random((draws, markers)) < random.beta(6, 6, (draws, 1))
        return inverse_chi_square(random, per_marker / 0.5, (draws, 1)) * chosen
    if name == "bayesr":
        edges = random.dirichlet(np.ones(4), draws).cumsum(axis=1)
        classes = (random.random((draws, markers, 1)) > edges[:, None, :3]).sum(axis=2)
        return inverse_chi_square(random, per_marker * markers, (draws, 1)) * np.array([0, 1e-4, 1e-3, 1e-2])[classes]
    return random.exponential(2 / random.gamma(1.1, 2 / per_marker / 0.1, (draws, 1)), (draws, markers))


def assert_same_mean(weights, draws, chains):
    """Weighted draws from the prior and the chains agree within their Monte Carlo errors, which are small."""
    expected = weights @ draws
    error = np.sqrt(weights**2 @ (draws - expected) ** 2 + np.var(chains, axis=0, ddof=1) / len(chains))
    assert np.all(np.abs(np.mean(chains, axis=0) - expected) < 3.5 * error)
    assert np.all(error < 0.03 * np.abs(expected).max())


def run_chains(problem, name, y, binary=False):
    columns = [column_of(problem, y, seed, binary) for seed in range(32)]
    found = Sampler.fit([Sampler(name, 4000)], problem, columns)[0]
    return [own.model.effects for own in found], [own.details["residual_variance"] for own in found]


def weighted_posterior(y, covariances, left):
    """Given draws of V from the prior, the posterior mean of left V^-1 y. Flat effects are already taken out."""
    solved = np.linalg.solve(covariances, np.broadcast_to(y, covariances.shape[:2])[..., None])[..., 0]
    logs = -0.5 * (solved @ y + np.linalg.slogdet(covariances)[1])
    weights = np.exp(logs - logs.max())
    return weights / weights.sum(), solved @ left.T


def contrasts(fixed):
    return np.linalg.svd(fixed)[0][:, np.linalg.matrix_rank(fixed) :].T


@pytest.mark.parametrize("name", NAMES)
def test_posterior_mean_equals_the_closed_form_averaged_over_the_prior(name, tmp_path):
    random, problem = np.random.default_rng(1), problem_of(random_calls(3, 20, missing=0.1), tmp_path)
    z = problem.genotypes.load().decode().astype(float)
    y = 5 + z[0] - 0.4 * z[2] + random.normal(size=20)
    y[:6] = np.nan
    known, draws = y[6:], 100_000
    a = contrasts(np.ones((14, 1)))
    za, variance = z[:, 6:] @ a.T, known.var(ddof=1)
    markers = prior_variances(name, random, draws, 3, variance * R2 / problem.genotypes.variances.sum())
    errors = inverse_chi_square(random, variance * (1 - R2), (draws, 1, 1))
    weights, scores = weighted_posterior(a @ known, (za.T * markers[:, None]) @ za + errors * np.eye(13), za)
    effects, residual_variances = run_chains(problem, name, y)
    assert_same_mean(weights, markers * scores, effects)
    assert_same_mean(weights, errors.ravel(), residual_variances)


def test_repeated_weighted_records_with_checks_and_random_effects(tmp_path):
    random, n, draws = np.random.default_rng(2), 9, 100_000
    sample = np.repeat(np.arange(n + 1), [1, 4, 2, 1, 3, 2, 1, 2, 2, 4]).astype(np.int32)  # the last is ungenotyped
    size, weight = len(sample), random.uniform(0.3, 2, len(sample))
    site, cage = (Term("t", random.integers(k, size=size).astype(np.int32), tuple("abcde"[:k])) for k in (2, 5))
    age = random.normal(size=(size, 1))
    design = Design(n, sample, weight, age, ("age",), (site,), (cage,))
    problem = problem_of(random_calls(3, n), tmp_path, design)
    z = np.pad(problem.genotypes.load().decode(), ((0, 0), (0, 1)))[:, sample].astype(float)
    y = z[0] + site.codes + age[:, 0] + random.normal(size=5)[cage.codes] + random.normal(size=size) / np.sqrt(weight)
    used = sample != 2
    a = contrasts(np.column_stack([np.ones(size), site.codes, age, sample == n])[used])
    variance, za = y[used].var(ddof=1), z[:, used] @ a.T
    markers = prior_variances("bayescpi", random, draws, 3, variance * R2 / problem.genotypes.variances.sum())
    covariances = (za.T * markers[:, None]) @ za
    for pattern, part in [
        (np.diag(weight[used].mean() / weight), 1),
        ((sample[:, None] == sample) & (sample < n), 1 / 3),
        (cage.codes[:, None] == cage.codes, 1 / 3),
    ]:
        scale = inverse_chi_square(random, variance * (1 - R2) * part, (draws, 1, 1))
        covariances += scale * (a @ pattern[np.ix_(used, used)] @ a.T)
    weights, scores = weighted_posterior(a @ y[used], covariances, za)
    assert_same_mean(weights, markers * scores, run_chains(problem, "bayescpi", np.where(used, y, np.nan))[0])


def test_probit_posterior_equals_importance_sampling(tmp_path):
    random, problem, draws = np.random.default_rng(3), problem_of(random_calls(2, 40), tmp_path), 400_000
    z = problem.genotypes.load().decode().astype(float)
    y = (z[0] + random.normal(size=40) > 0.5).astype(float)
    markers = prior_variances("bayescpi", random, draws, 2, R2 / problem.genotypes.variances.sum())
    effects, intercept = np.sqrt(markers) * random.normal(size=(draws, 2)), random.uniform(-2, 1, (draws, 1))
    weights = np.exp(stats.norm.logcdf((2 * y - 1) * (intercept + effects @ z)).sum(axis=1) - intercept[:, 0] ** 2 / 50)
    assert_same_mean(weights / weights.sum(), effects, run_chains(problem, "bayescpi", y, binary=True)[0])


@pytest.mark.parametrize("name", NAMES)
def test_simulation_based_calibration(name, tmp_path):
    """With the truth drawn from the prior, its rank among posterior draws is uniform (Talts et al. 2018)."""
    random, n, p, ranks = np.random.default_rng(4), 60, 40, []
    problem, sampler = problem_of(random_calls(p, n), tmp_path), Sampler(name, phenotypic_variance=1.0)
    genotypes = problem.genotypes
    z = genotypes.load().decode()
    for batch in range(10):
        effects = np.sqrt(prior_variances(name, random, 32, p, R2 / genotypes.variances.sum())) * random.normal(
            size=(32, p)
        )
        errors = inverse_chi_square(random, 1 - R2, 32)
        ys = effects @ z + np.sqrt(errors[:, None]) * random.normal(size=(32, n))
        lanes = [Chain(sampler, column_of(problem, y, 32 * batch + k)) for k, y in enumerate(ys)]
        chains, schedule = (
            Chains(lanes, 32, np.arange(n), genotypes.variances),
            in_memory(genotypes.load(), 32),
        )
        truth, below = np.array([errors, (effects**2).sum(axis=1), effects.sum(axis=1), (effects != 0).sum(axis=1)]), 0
        truth += 1e-9 * random.normal(size=truth.shape)  # breaks ties
        for _ in range(9):
            for _ in range(150):
                chains.sweep(schedule)
            drawn = chains.priors.state.effects.astype(float)
            state = [
                chains.latent.variances[RESIDUAL],
                (drawn**2).sum(axis=0),
                drawn.sum(axis=0),
                (drawn != 0).sum(axis=0),
            ]
            below += state + 1e-9 * random.normal(size=truth.shape) < truth
        ranks.append(below)
    for own in np.hstack(ranks):
        assert stats.chisquare(np.bincount(own, minlength=10)).pvalue > 0.001


def test_variances_of_samples_and_cages_are_recovered(tmp_path):
    random, n = np.random.default_rng(5), 400
    sample, cage = np.repeat(np.arange(n, dtype=np.int32), 5), random.integers(300, size=5 * n).astype(np.int32)
    design = Design(n, sample, np.ones(5 * n), np.empty((5 * n, 0)), random=(Term("cage", cage, ("",) * 300),))
    problem = problem_of(random_calls(16, n), tmp_path, design)
    errors, own, shared = random.normal(size=5 * n), random.normal(0, 2, n), random.normal(0, 1.5, 300)
    y = errors + own[sample] + shared[cage]
    lanes = [Chain(Sampler("bayesa"), column_of(problem, y, seed)) for seed in range(32)]
    chains = Chains(lanes, 32, np.arange(n), problem.genotypes.variances)
    schedule = in_memory(problem.genotypes.load(), 32)
    for _ in range(300):
        chains.sweep(schedule)
    variances = chains.latent.variances[[RESIDUAL, SAMPLE, TERMS]].mean(axis=1) * y.var()
    np.testing.assert_allclose(variances, [errors.var(), own.var(), shared.var()], rtol=0.1)
