from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize, nnls
from scipy.stats import dirichlet, t

from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.ensemble import restarts
from elpgv_dist.ensemble.rules import WeightCase, fit_weights, reference_method
from elpgv_dist.errors import InputError
from elpgv_dist.evaluation import metrics


def make_case(methods=4, n=500, seed=0):
    """Half of the members are nearly alike, as the additive methods are."""
    random = np.random.default_rng(seed)
    causes = random.normal(size=(n, 3))
    predictions = causes @ random.random((3, methods)) + random.normal(size=(n, methods)) * random.random(methods)
    predictions[:, : methods // 2] = predictions[:, :1] + random.normal(0, 0.1, (n, methods // 2))
    return WeightCase(predictions, causes @ [1, 0.6, 0.3] + random.normal(10, 1.5, n), seed)


def as_disease(case):
    return replace(case, target=1.0 * (case.target > 11), fitness="auc")


def fit(case, rule="out-of-fold"):
    return fit_weights([case], rule, ThreadRunner())[0]


@pytest.mark.parametrize("methods", [1, 2, 4, 6, 10])
@pytest.mark.parametrize("seed", range(3))
def test_out_of_fold_reaches_non_negative_least_squares(methods, seed):
    case = make_case(methods, seed=seed)
    oracle = nnls(case.predictions - case.predictions.mean(axis=0), case.target - case.target.mean())[0]
    found = fit(case)
    assert found.weights.sum() == pytest.approx(1)
    assert found.fitness == pytest.approx(metrics.r(case.predictions @ oracle, case.target), abs=1e-5)
    assert found.scale * found.weights == pytest.approx(oracle, abs=0.02)
    assert metrics.slope(found.apply(case.predictions), case.target) == pytest.approx(1)


def test_the_members_units_do_not_matter():
    case, units = make_case(), np.array([1, 1e4, 1e-4, 1])
    rescaled = replace(case, predictions=case.predictions * units)
    assert fit(rescaled).apply(rescaled.predictions) == pytest.approx(fit(case).apply(case.predictions), abs=1e-3)


@pytest.mark.parametrize("rule", ["out-of-fold", "reference"])
def test_constant_members_get_nothing_and_identical_ones_share(rule):
    case = make_case(2)
    wider = np.column_stack([case.predictions, case.predictions[:, 1], np.full(500, 0.1)])
    first, second = fit(case, rule).weights
    assert fit(replace(case, predictions=wider), rule).weights == pytest.approx(
        [first, second / 2, second / 2, 0], abs=1e-4
    )


@pytest.mark.parametrize("binary", [False, True])
def test_no_signal_gives_equal_weights(binary):
    case = as_disease(make_case()) if binary else make_case()
    permuted = [replace(case, target=np.random.default_rng(seed).permutation(case.target)) for seed in range(20)]
    results = fit_weights(permuted, "out-of-fold", ThreadRunner())
    assert sum(result.signal for result in results) <= 2
    degenerate = [replace(case, target=np.ones(500)), replace(case, predictions=np.zeros((500, 4)))]
    for result in [*map(fit, degenerate), *(result for result in results if not result.signal)]:
        assert (result.weights.tolist(), result.scale, result.signal) == ([0.25] * 4, 1, False)


def test_auc_weights_beat_a_fine_grid_and_every_member():
    case = as_disease(make_case(2, seed=1))
    case = replace(case, predictions=np.exp(case.predictions))  # far from normal
    grid = [metrics.auc(case.predictions @ [share, 1 - share], case.target) for share in np.linspace(0, 1, 101)]
    found = fit(case)
    assert found.fitness == metrics.auc(case.predictions @ found.weights, case.target)
    assert found.fitness >= max(max(grid) - 5e-4, grid[0], grid[-1])


@pytest.mark.parametrize("binary", [False, True])
def test_a_member_that_only_mirrors_the_covariates_gets_no_weight(binary):
    genetic, offset, noise, other = np.random.default_rng(0).normal(size=(4, 30_000))
    liability = 0.7 * genetic + offset + noise
    target = 1.0 * (liability > 0) if binary else liability
    found = fit(
        WeightCase(np.column_stack([genetic, offset + 0.5 * other]), target, 0, "auc" if binary else "r", offset)
    )
    assert found.scale * found.weights == pytest.approx([0.7, 0], abs=0.04)


def test_results_depend_on_no_batch_or_worker(client, monkeypatch):
    cases = [make_case(seed=1), as_disease(make_case(seed=2)), make_case(3, seed=3)]
    alone = [fit(case).weights.tolist() for case in cases]
    monkeypatch.setattr(restarts, "TASK_SECONDS", 1e-9)
    with client.as_current(), open_runner() as on_workers:
        for runner in (None, ThreadRunner(2), on_workers):
            assert [each.weights.tolist() for each in fit_weights(cases, "out-of-fold", runner)] == alone


def test_the_reference_method_fits_the_known_phenotypes_best():
    predictions = np.array([[1, 0, 1.0], [3, 0, 2], [2, 0, 3], [9, 0, -9]])
    assert reference_method(predictions, np.array([1, 2, 3, np.nan])) == 2
    assert reference_method(predictions, np.array([3, 2, 1, np.nan])) == 0


def test_bad_input():
    with pytest.raises(InputError, match="out-of-fold, reference, mean"):
        fit(make_case(), "best")
    with pytest.raises(InputError, match="missing or infinite"):
        fit(replace(make_case(), predictions=np.full((500, 2), np.nan)))


def with_erratic(case, *methods):
    return replace(case, erratic=np.isin(np.arange(case.predictions.shape[1]), methods))


@pytest.mark.parametrize("seed", range(3))
def test_erratic_members_get_the_shares_of_the_posterior_mode(seed):
    case, flat = make_case(6, n=150, seed=seed), dirichlet(np.ones(6))
    assert fit(replace(case, predictions=case.predictions[:, :4])).signal

    def deviance(shares):
        unexplained = 1 - metrics.r(case.predictions @ shares, case.target) ** 2
        return 150 * np.log(unexplained) - 2 * t.logpdf(shares[4:], 4, flat.mean()[4:], flat.var()[4:] ** 0.5).sum()

    whole = LinearConstraint(np.ones(6), 1, 1)
    modes = [minimize(deviance, start, bounds=[(0, 1)] * 6, constraints=whole, tol=1e-10) for start in np.eye(6)]
    mode = min(modes, key=lambda each: each.fun).x
    found = fit(with_erratic(case, 4, 5))
    assert found.weights[4:] == pytest.approx(mode[4:], abs=0.002)
    assert found.weights[4:] != pytest.approx(fit(case).weights[4:], abs=0.005)
    assert metrics.slope(found.apply(case.predictions), case.target) == pytest.approx(1)


@pytest.mark.parametrize("binary", [False, True])
def test_the_prior_predicts_better_from_few_samples_and_fades_with_many(binary):
    genetic, noise, *errors = np.random.default_rng(0).normal(size=(5, 30_000))
    predictions = np.column_stack([genetic + size * error for size, error in zip([0.4, 0.5, 0.7], errors, strict=True)])
    liability = genetic + 2 * noise
    whole = WeightCase(predictions, 1.0 * (liability > 0) if binary else liability, 0, "auc" if binary else "r")
    parts = [replace(whole, predictions=predictions[k::150], target=whole.target[k::150]) for k in range(20)]

    def accuracy(cases):
        found = fit_weights(cases, "out-of-fold", None)
        return np.mean([metrics.r(each.apply(predictions), genetic) for each in found])

    assert accuracy([with_erratic(part, 1, 2) for part in parts]) > accuracy(parts) + 0.005
    assert fit(with_erratic(whole, 1, 2)).weights == pytest.approx(fit(whole).weights, abs=0.03)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_the_prior_lets_no_useless_member_spoil_the_ensemble(unit):
    case, junk = make_case(), np.random.default_rng(1).normal(0, unit, 500)
    found = fit(with_erratic(replace(case, predictions=np.column_stack([case.predictions, junk])), 4))
    assert found.fitness > fit(case).fitness - 0.002


@pytest.mark.parametrize("erratic", [[2], [0, 1, 2]])
def test_there_is_no_prior_unless_the_other_members_predict(erratic):
    genetic, noise, *useless = np.random.default_rng(0).normal(size=(4, 150))
    case = WeightCase(np.column_stack([*useless, genetic]), genetic + 3 * noise, 0)
    found = fit(with_erratic(case, *erratic))
    assert found.signal
    assert found.weights.tolist() == fit(case).weights.tolist()


def test_the_prior_counts_identical_members_once_and_constant_ones_not_at_all():
    case = make_case(2, n=60)
    wider = replace(case, predictions=np.column_stack([case.predictions, case.predictions[:, 1], np.ones(60)]))
    first, second = fit(with_erratic(case, 1)).weights
    assert fit(with_erratic(wider, 1, 2, 3)).weights == pytest.approx([first, second / 2, second / 2, 0], abs=1e-3)
