"""GBLUP against rrBLUP, against a mixed model solved directly on the records, and its solvers against each other."""

import itertools
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from scipy.optimize import minimize

from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.columns import Adjusted, Column, Response
from elpgv_dist.engine.kinship_store import open_kinship, write_kinship
from elpgv_dist.engine.packing import pack
from elpgv_dist.engine.shards import Shards
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.families import Continuous
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.mixed import cholesky
from elpgv_dist.mixed.effects import OtherEffects
from elpgv_dist.mixed.gblup import fit_gblup
from elpgv_dist.mixed.model import MixedModel
from elpgv_dist.mixed.plan import SolverOptions, plan_gblup
from elpgv_dist.mixed.reliability import Reliability
from elpgv_dist.mixed.reml import fit_features
from elpgv_dist.phenotypes.records import Design, Term
from tests.methods.samplers import plain_shape

SOLVERS = ["dense", "matrix-free"]
TOO_SMALL_FOR_A_TASK = 1 << 20


class Bench:
    """Packed genotypes, and fits on them in a new workspace each."""

    def __init__(self, folder, calls):
        self.folder, self._runs = folder, itertools.count()
        self.packed = pack(array_source(np.ascontiguousarray(calls.T)), folder / "packed", ThreadRunner())
        self.n = self.packed.n_samples
        self.z = self.packed.decode(np.arange(self.packed.n_markers)).T.astype(float)
        self.z /= np.sqrt(np.mean(np.sum(self.z**2, axis=1)))

    def column(self, values, training=True, keep=False):
        return SimpleNamespace(values=values, training=training & ~np.isnan(values), keep=keep)

    def fit(self, wanted, design=None, *, memory=1 << 30, runner=None, run=None, **settings):
        workspace = Workspace(runner or ThreadRunner(), self.folder / (run or f"run-{next(self._runs)}"), memory)
        design, options = design or Design.plain(self.n), SolverOptions(**settings)
        columns = [
            Column("y", Continuous(), Response.of(design, own.values, own.training), np.arange(self.n), 0, own.keep)
            for own in wanted
        ]
        stored = options.kinship and open_kinship(options.kinship, self.packed)
        return fit_gblup(self.packed, columns, workspace, options, stored)

    def trait(self, h2, seed):
        rng = np.random.default_rng(seed)
        genetic = np.sqrt(h2) * self.z @ rng.normal(size=self.z.shape[1])
        return genetic, 10 + genetic + np.sqrt(1 - h2) * rng.normal(size=self.n)


def families(n, markers, seed=0):
    """Full-sib families of ten, with a few calls missing."""
    rng = np.random.default_rng(seed)
    parents = rng.random((n // 10, 1, 2, 2, markers)) < rng.uniform(0.1, 0.9, markers)
    calls = np.where(rng.random((n // 10, 10, 2, markers)) < 0.5, parents[..., 0, :], parents[..., 1, :])
    calls = calls.sum(axis=2).reshape(n, markers)
    return np.where(rng.random(calls.shape) < 0.02, -1, calls).astype(np.int8)


def term(name, codes):
    return Term(name, np.asarray(codes, np.int32), tuple(str(level) for level in range(max(codes) + 1)))


def dummies(codes):
    return (codes[:, None] == np.unique(codes)).astype(float)


def trial(bench, seed=1, checks=3):
    """One to five weighted plots a line, in blocks within sites, with a covariate and ungenotyped checks."""
    rng = np.random.default_rng(seed)
    sample = np.repeat(np.arange(bench.n + checks), np.r_[rng.integers(1, 6, bench.n), [8] * checks]).astype(np.int32)
    block, weight = rng.integers(0, 24, len(sample)), rng.uniform(0.5, 2, len(sample))
    age = rng.normal(50, 5, (len(sample), 1))
    design = Design(
        bench.n, sample, weight / weight.mean(), age, ("age",), (term("site", block // 6),), (term("block", block),)
    )
    line = np.r_[bench.trait(0.8, seed)[0] + 0.6 * rng.normal(size=bench.n), np.full(checks, 3.0)]
    others = 0.1 * age[:, 0] + 2.0 * (block // 6) + 0.7 * rng.normal(size=24)[block]
    return design, line[sample] + others + rng.normal(size=len(sample)) / np.sqrt(design.weight)


def solved_directly(bench, design, column, **kernels):
    """REML by a general optimiser on the full covariance of the records."""
    used, kinship = column.training, bench.z @ bench.z.T
    y, sample = column.values[used], design.individual[used]
    own = (sample[:, None] == np.arange(bench.n)).astype(float)
    checks = dummies(sample)[:, np.unique(sample) >= bench.n]
    x = np.hstack([np.ones((len(y), 1)), design.covariates[used], checks])
    x = np.hstack([x, *(dummies(factor.codes[used])[:, 1:] for factor in design.factors)])
    parts = {"genetic": own @ kinship @ own.T, "residual": np.diag(design.weight.mean() / design.weight[used])}
    parts |= {name: own @ kernel @ own.T for name, kernel in kernels.items()}
    parts |= {each.name: 1.0 * (each.codes[used, None] == each.codes[used]) for each in design.random}
    if own.sum(axis=0).max() > 1:
        parts["sample"] = own @ own.T

    def projection(variances):
        inverse = np.linalg.inv(sum(variance * part for variance, part in zip(variances, parts.values(), strict=True)))
        fixed = x.T @ inverse @ x
        log_determinant = np.linalg.slogdet(fixed)[1] - np.linalg.slogdet(inverse)[1]
        return inverse - inverse @ x @ np.linalg.solve(fixed, x.T @ inverse), log_determinant

    def deviance(variances):
        p, log_determinant = projection(variances)
        py = p @ y
        return log_determinant + y @ py, np.array([np.vdot(p, part) - py @ part @ py for part in parts.values()])

    bounds = [(1e-6, None)] * len(parts)
    variances = minimize(deviance, np.full(len(parts), 0.5), jac=True, bounds=bounds, tol=1e-12).x
    p, covariance = projection(variances)[0], variances[0] * own @ kinship
    variates = np.column_stack([part @ p @ y for part in parts.values()])
    gradient = (np.eye(len(parts))[0] - variances[0] / variances.sum()) / variances.sum()
    return {
        "variances": dict(zip(parts, variances, strict=True)),
        "values": covariance.T @ p @ y,
        "reliability": np.sum(covariance * (p @ covariance), axis=0) / (variances[0] * kinship.diagonal()),
        "h2_se": np.sqrt(gradient @ np.linalg.solve(variates.T @ p @ variates / 2, gradient)),
    }


def correlation(left, right):
    return np.corrcoef(left, right)[0, 1]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("small"), families(100, 300))


@pytest.fixture(scope="module")
def medium(tmp_path_factory):
    return Bench(tmp_path_factory.mktemp("medium"), families(1000, 600))


def assert_equals_rrblup(bench, design, reference, case):
    expected = pd.read_csv(reference / f"{case}_values.csv")
    summary = pd.read_csv(reference / f"{case}_summary.csv", index_col="method").loc["GBLUP"]
    (fit,) = bench.fit([bench.column(expected.y.to_numpy(), keep=True)], design)
    variances = fit.details["variances"]
    errors = np.sqrt((1 - fit.reliability) * variances["genetic"] * np.sum(bench.z**2, axis=1))
    assert correlation(fit.values[expected.held_out == 1], expected.GBLUP[expected.held_out == 1]) > 0.99999
    assert np.abs(fit.values - expected.GBLUP).max() < 1e-3 * expected.GBLUP.std()
    assert errors == pytest.approx(expected.GBLUP_se.to_numpy(), rel=1e-3)
    assert variances["genetic"] == pytest.approx(summary.genetic_variance, rel=1e-3)
    assert variances["residual"] == pytest.approx(summary.residual_variance, rel=1e-3)


def test_equals_rrblup_on_wheat(data, reference, tmp_path):
    calls = pd.read_csv(data / "wheat/wheat_geno.csv", index_col=0).to_numpy(np.int8)
    assert_equals_rrblup(Bench(tmp_path, calls), None, reference, "wheat_yield_1")


def test_equals_rrblup_on_mice_with_sex(data, reference, tmp_path):
    with open_bed(data / "mice/mice.bed") as bed:
        bench, ids = Bench(tmp_path, np.maximum(bed.read(dtype="int8", num_threads=1), -1)), bed.iid
    sex = pd.read_csv(data / "mice/mice_pheno.csv", index_col=0).loc[ids, "GENDER"].factorize()[0]
    assert_equals_rrblup(bench, replace(Design.plain(bench.n), factors=(term("sex", sex),)), reference, "mice_hdl")


def assert_equals_direct(bench, design, column, fit):
    expected = solved_directly(bench, design, column)
    assert fit.details["variances"] == pytest.approx(expected["variances"], abs=1e-3)
    assert fit.details["h2_se"] == pytest.approx(expected["h2_se"], rel=0.01)
    assert fit.values == pytest.approx(expected["values"], abs=1e-3)
    assert fit.reliability == pytest.approx(expected["reliability"], abs=1e-3)
    assert bench.packed.multiply(fit.marker_effects[:, None])[:, 0] == pytest.approx(fit.values, abs=1e-5)


def test_a_trial_equals_the_directly_solved_model(small):
    design, y = trial(small)
    column = small.column(y, design.individual % 10 != 3, keep=True)
    (fit,) = small.fit([column], design)
    assert_equals_direct(small, design, column, fit)
    assert json.loads(json.dumps(fit.details, allow_nan=False))["h2_of"].endswith("residual + sample + block")


def test_splits_on_one_decomposition_equal_the_directly_solved_model(small):
    rng = np.random.default_rng(2)
    design = Design(100, np.arange(100, dtype=np.int32), rng.uniform(5, 20, 100), rng.normal(size=(100, 1)), ("x",))
    y = small.trait(0.5, 3)[1] + design.covariates[:, 0]
    columns = [small.column(y, np.arange(100) % 5 != fold, keep=True) for fold in range(3)]
    for column, fit in zip(columns, small.fit(columns, design), strict=True):
        assert_equals_direct(small, design, column, fit)


@pytest.mark.parametrize("repeated", [False, True])
def test_single_precision_is_enough_for_the_dense_solvers(medium, monkeypatch, repeated):
    design, y = trial(medium) if repeated else (Design.plain(medium.n), medium.trait(0.9, 19)[1])
    columns = [medium.column(y, design.individual % 10 != 3, keep=True)]
    (double,) = medium.fit(columns, design, solver="dense")
    monkeypatch.setattr("elpgv_dist.mixed.spectral.SINGLE_PRECISION_FROM", 0)
    (single,) = medium.fit(columns, design, solver="dense")
    assert np.abs(single.values - double.values).max() < 2e-3 * double.values.std()
    assert single.details["h2"] == pytest.approx(double.details["h2"], abs=1e-3)
    assert single.reliability == pytest.approx(double.reliability, abs=1e-3)


def assert_agree(fit, exact):
    assert correlation(fit.values, exact.values) > 0.9999
    assert fit.details["h2"] == pytest.approx(exact.details["h2"], abs=0.01)
    assert fit.details["h2_se"] == pytest.approx(exact.details["h2_se"], rel=0.05)
    assert 0 < fit.details["h2_monte_carlo_error"] <= 0.003
    if exact.reliability is not None:
        error = np.sqrt(np.mean((fit.reliability - exact.reliability) ** 2))
        assert error < 0.03
        assert error == pytest.approx(fit.details["reliability_error"], abs=0.01)


def test_lanczos_agrees_with_the_dense_solver(medium):
    folds = np.arange(medium.n) % 7
    columns = [medium.column(medium.trait(h2, 4)[1], folds != 0, keep=h2 == 0.5) for h2 in (0.2, 0.5, 0.9)]
    columns.append(medium.column(medium.trait(0.5, 5)[1], folds != 1))
    for fit, exact in zip(*(medium.fit(columns, solver=solver) for solver in SOLVERS[::-1]), strict=True):
        assert_agree(fit, exact)


def test_stochastic_reml_agrees_with_the_dense_solver_on_a_trial(medium):
    design, y = trial(medium)
    columns = [medium.column(y, design.individual % 10 != 3, keep=True)]
    assert_agree(*(medium.fit(columns, design, solver=solver)[0] for solver in SOLVERS[::-1]))


@pytest.mark.parametrize("solver", SOLVERS)
def test_no_bit_depends_on_held_out_values_or_on_another_column(medium, solver):
    y, other = medium.trait(0.9, 6)[1], medium.trait(0.97, 7)[1]
    training = np.arange(medium.n) % 4 != 0
    before = medium.fit([medium.column(y, training), medium.column(other, training)], solver=solver)[0]
    changed = [medium.column(np.where(training, y, 99.0), training), medium.column(np.ones(medium.n), training)]
    after = medium.fit(changed, solver=solver, runner=ThreadRunner(2))[0]
    assert np.array_equal(before.values, after.values)
    assert np.array_equal(before.adjusted.values, after.adjusted.values)
    assert before.details == after.details


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("markers", [40, 400])
def test_boundaries_duplicated_genotypes_and_a_constant_response(tmp_path, solver, markers):
    calls = families(200, markers)
    calls[100:120] = calls[:20]
    bench = Bench(tmp_path, calls)
    genetic, noise = bench.trait(1, 8)[0], np.random.default_rng(9).normal(size=200)
    noise[100:120], noise[20:100], noise[120:] = -noise[:20], 0, 0
    columns = [bench.column(y, keep=True) for y in (1e6 * genetic, noise, np.full(200, 0.1))]
    full, none, constant = bench.fit(columns, solver=solver)
    assert full.details["h2"] > 0.99
    assert correlation(full.values, genetic) > 0.9999
    assert none.details["h2"] < 0.001
    assert not constant.values.any() and not constant.reliability.any()
    assert constant.effects.average == pytest.approx(0.1)
    json.dumps([fit.details for fit in (full, none, constant)], allow_nan=False)


@pytest.mark.parametrize("solver", SOLVERS)
def test_precise_records_on_markers_in_complete_ld(tmp_path, solver):
    bench, sample = Bench(tmp_path, np.repeat(families(500, 2), 100, axis=1)), np.arange(5000, dtype=np.int32) // 10
    genetic, design = bench.trait(1, 3)[0], Design(500, sample, np.ones(5000), np.empty((5000, 0)))
    y = genetic[sample] + 1e-3 * np.random.default_rng(0).normal(size=5000)
    (fit,) = bench.fit([bench.column(y)], design, solver=solver)
    assert correlation(fit.values, genetic) > 0.9999
    assert fit.details["h2"] > 0.95
    assert min(fit.details["variances"].values()) > 0


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_constant_response_in_a_trial(small, solver):
    design, y = trial(small)
    (fit,) = small.fit([small.column(np.full(len(y), 7.0), keep=True)], design, solver=solver)
    assert not fit.values.any()
    assert (fit.details["h2"], fit.effects.average) == (0, pytest.approx(7))


def test_aliased_columns_are_reported_and_change_nothing(small):
    design, y = trial(small)
    site, age = design.factors[0], design.covariates
    redundant = replace(
        design,
        covariates=np.hstack([age, 12 * age - 3, np.full_like(age, 0.3)]),
        covariate_names=("age", "months", "constant"),
        factors=(term("region", site.codes // 2), site),
    )
    (plain,), (fit,) = (small.fit([small.column(y)], each) for each in (design, redundant))
    assert fit.details["aliased"] == ["region=1", "months", "constant"]
    assert fit.values == pytest.approx(plain.values, abs=1e-5)
    assert fit.effects.fixed_part(redundant) == pytest.approx(plain.effects.fixed_part(design), abs=1e-5)


def test_random_terms_that_the_design_cannot_tell_apart_change_nothing(small):
    design, y = trial(small)
    extra = (term("line", design.individual), term("plot", np.arange(len(y))), term("place", design.factors[0].codes))
    (plain,), (fit,) = (
        small.fit([small.column(y)], d) for d in (design, replace(design, random=design.random + extra))
    )
    assert correlation(fit.values, plain.values) > 0.999


def test_adjusted_phenotypes_and_levels_that_training_never_saw(medium):
    design, y = trial(medium)
    held_out = design.individual % 5 == 0
    new_site = held_out & (design.factors[0].codes == 3)
    design = replace(design, factors=(term("site", np.where(new_site, 4, design.factors[0].codes)),))
    (fit,) = medium.fit([medium.column(y, ~held_out)], design)
    effects = fit.effects
    assert np.array_equal(OtherEffects.from_arrays(effects.arrays()).fixed_part(design), effects.fixed_part(design))
    assert effects.slopes == pytest.approx([0.1], abs=0.015)
    assert effects.average == pytest.approx(y[~held_out & (design.individual < medium.n)].mean(), abs=0.15)

    def adjusted_means(values, records):
        chosen = np.flatnonzero(records & design.genotyped)
        left = effects.remainder(design, values)[chosen]
        left -= effects.new_levels_parts(design, chosen, left).sum(axis=0)
        rows, own = np.unique(design.individual[chosen], return_inverse=True)
        return rows, np.bincount(own, design.weight[chosen] * left) / np.bincount(own, design.weight[chosen])

    rows, means = adjusted_means(y, ~held_out)
    assert np.array_equal(rows, fit.adjusted.rows) and means == pytest.approx(fit.adjusted.values)
    variances = fit.details["variances"]
    precision = 1 / (variances["sample"] + variances["residual"] / np.bincount(design.individual, design.weight)[rows])
    assert fit.adjusted.precision == pytest.approx(precision / precision.mean())

    rows, means = adjusted_means(y, held_out)
    assert adjusted_means(y + 100 * new_site, held_out)[1] == pytest.approx(means, abs=1e-3)
    assert correlation(means, medium.trait(0.8, 1)[0][rows]) > 0.6


def test_thousands_of_fixed_and_random_levels(medium):
    rng = np.random.default_rng(10)
    sample = np.repeat(np.arange(medium.n, dtype=np.int32), 12)
    herd, visit = sample // 50 * 100 + rng.integers(0, 100, len(sample)), np.arange(len(sample)) // 2
    design = Design(medium.n, sample, np.ones(len(sample)), np.empty((len(sample), 0)))
    design = replace(design, factors=(term("herd", herd),), random=(term("visit", visit),))
    y = medium.trait(1, 11)[0][sample] + 5 * rng.normal(size=2000)[herd] + rng.normal(size=6000)[visit]
    (fit,) = medium.fit([medium.column(y + rng.normal(size=len(y)))], design)
    assert fit.details["variances"] == pytest.approx({"genetic": 1, "residual": 1, "sample": 0, "visit": 1}, abs=0.2)


@pytest.mark.parametrize("solver", SOLVERS)
def test_reliabilities_are_the_same_for_a_stored_model_and_a_single_sample(medium, solver):
    (fit,) = medium.fit([medium.column(medium.trait(0.8, 12)[1], np.arange(medium.n) % 2 == 0, True)], solver=solver)
    arrays = fit.reliability_model.arrays()
    model = Reliability.from_arrays(arrays)
    assert all(name.startswith("training_") for name in arrays)
    assert np.array_equal(model.score(medium.packed, np.arange(medium.n)), fit.reliability)
    assert model.score(medium.packed, np.array([17])) == pytest.approx(fit.reliability[17], abs=1e-5)


def test_reliabilities_match_the_squared_correlation_with_true_values(tmp_path):
    bench, training = Bench(tmp_path, families(400, 500)), np.arange(400) % 4 != 0
    truths, traits = zip(*(bench.trait(0.5, seed) for seed in range(40)), strict=True)
    fits = bench.fit([bench.column(y, training, keep=True) for y in traits])
    values, reliabilities = np.array([fit.values for fit in fits]), np.array([fit.reliability for fit in fits])
    for rows in (training, ~training):
        realised = correlation(values[:, rows].ravel(), np.array(truths)[:, rows].ravel()) ** 2
        assert reliabilities[:, rows].mean() == pytest.approx(realised, abs=0.03)


def test_a_dense_fit_sketches_reliabilities_that_would_be_too_large(tmp_path):
    bench = Bench(tmp_path, families(200, 3000))
    columns = [bench.column(bench.trait(0.5, 13)[1], np.arange(200) % 4 != 0, keep=True)]
    (exact,), (sketched,) = (bench.fit(columns, solver="dense", memory=memory) for memory in (1 << 30, 4 << 20))
    error = np.sqrt(np.mean((sketched.reliability - exact.reliability) ** 2))
    assert exact.details["reliability_error"] == 0
    # Relatives share their errors, so what twenty families realise is only roughly the standard error.
    assert 0.5 < error / sketched.details["reliability_error"] < 2


def test_shards_on_workers_agree_with_one_task(medium, client):
    from elpgv_dist.clusters.opening import open_runner

    columns = [medium.column(medium.trait(0.9, 14)[1], np.arange(medium.n) % 4 != 0, keep=True)]
    with client.as_current(), open_runner() as runner:
        (fit,), (exact,) = (medium.fit(columns, runner=runner, memory=m) for m in (TOO_SMALL_FOR_A_TASK, 1 << 30))
    assert (fit.details["solver"], exact.details["solver"]) == ("matrix-free", "dense")
    assert correlation(fit.values, exact.values) > 0.9999
    assert fit.details["h2"] == pytest.approx(exact.details["h2"], abs=0.01)
    assert fit.reliability.mean() == pytest.approx(exact.reliability.mean(), abs=0.02)


def test_an_interrupted_driver_resumes_without_repeating_products(medium, monkeypatch):
    columns, calls, project = [medium.column(medium.trait(0.9, 15)[1])], [], Shards.project

    def counted(self, values):
        calls.append(None)
        if len(calls) == stop:
            raise KeyboardInterrupt
        return project(self, values)

    monkeypatch.setattr(Shards, "project", counted)
    stop = 0
    (unbroken,), needed = medium.fit(columns, memory=TOO_SMALL_FOR_A_TASK), len(calls)
    stop = needed + needed // 2
    with pytest.raises(KeyboardInterrupt):
        medium.fit(columns, memory=TOO_SMALL_FOR_A_TASK, run="broken")
    (resumed,) = medium.fit(columns, memory=TOO_SMALL_FOR_A_TASK, run="broken")
    assert np.array_equal(resumed.values, unbroken.values)
    assert len(calls) == 2 * needed + 1


def test_a_stored_kinship_gives_the_same_fit(small, tmp_path):
    names = np.array([f"line{k}" for k in range(100)], object)
    write_kinship(small.packed, names, np.arange(300), tmp_path / "K.zarr", ThreadRunner())
    columns = [small.column(small.trait(0.5, 16)[1], np.arange(100) % 4 != 0)]
    (fit,), (stored,) = small.fit(columns), small.fit(columns, kinship=tmp_path / "K.zarr")
    assert stored.values == pytest.approx(fit.values, abs=1e-4)


def test_features_give_what_gblup_gives(small):
    y, trained = small.trait(0.5, 17)[1], np.arange(100) % 4 != 0
    (fit,) = small.fit([small.column(y, trained)])
    phenotypes = Adjusted(np.flatnonzero(trained), y[trained], np.ones(75))
    variances, effects = fit_features(np.array_split(small.z[trained], 4), 300, phenotypes)
    assert small.z @ effects == pytest.approx(fit.values, abs=1e-3)
    assert variances.variance("genetic") == pytest.approx(fit.details["variances"]["genetic"], rel=1e-3)


def test_a_second_genetic_term_needs_only_its_covariance(small):
    design, y = trial(small)
    kernels = {"genetic": small.z @ small.z.T, "pairs": (small.z @ small.z.T) ** 2}
    y += np.r_[np.random.default_rng(3).multivariate_normal(np.zeros(100), kernels["pairs"]), 0, 0, 0][
        design.individual
    ]
    response = Response.of(design, y, ~np.isnan(y))
    model = MixedModel(response, list(kernels))
    found = cholesky.solve(model, kernels, model.contrasts(response)).variances
    expected = solved_directly(small, design, small.column(y), pairs=kernels["pairs"])["variances"]
    assert expected["pairs"] > 0.2
    assert {name: found.variance(name) for name in expected} == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("samples", "markers", "columns", "solver"),
    [
        (599, 1279, 600, "dense"),
        (5024, 42_500, 1, "matrix-free"),
        (5024, 42_500, 100, "dense"),
        (20_000, 20_000, 1, "matrix-free"),
        (100_000, 100_000, 2, "matrix-free, on shards"),
    ],
)
def test_the_solver_follows_the_shape(samples, markers, columns, solver):
    cost = plan_gblup(plain_shape(samples, markers, columns, 600e6), SolverOptions()).cost
    assert cost.solver == solver
    assert max(cost.task_memory, cost.driver_memory) <= 600_000_000
