"""Designs of thousands of levels, whose equations are never dense, against dense algebra."""

import numpy as np
import pandas as pd
import pytest

import elpgv_dist as ed
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.mixed.equations import Equations, compact
from elpgv_dist.mixed.fixed import FixedEffects
from elpgv_dist.phenotypes.records import Design
from tests.mixed.test_gblup import dummies, families, term


def codes_of(layout, rng, levels=700, records=4000):
    herd, other = rng.integers(levels, size=(2, records))
    season = rng.integers(25, size=records)
    return {
        "crossed": [herd, other],
        "overlapping in time": [herd, herd + other % 5],
        "nested": [herd, 2 * herd + other % 2],
        "in separate regions": [herd, other // 7 * 7 + herd % 7],
        "three": [herd, other, rng.integers(levels, size=records)],
        "two nested and one crossed": [herd, 2 * herd + other % 2, other],
        "nested in the second largest": [herd // 5 * 4 + herd % 4, herd, rng.integers(900, size=records)],
        "three interactions": [herd % 25 * 25 + other % 25, herd % 25 * 25 + season, other % 25 * 25 + season],
        "three in time": [herd, herd + other % 5, herd + other % 5 + season % 4],
    }[layout]


LAYOUTS = ["crossed", "overlapping in time", "nested", "in separate regions", "three", "two nested and one crossed"]
LAYOUTS += ["nested in the second largest", "three interactions", "three in time"]


def fixed_effects(codes, covariates, weight):
    factors = tuple(term(f"f{k}", own) for k, own in enumerate(codes))
    names, count = tuple(f"x{k}" for k in range(covariates.shape[1])), len(weight)
    design = Design(count, np.arange(count, dtype=np.int32), weight, covariates, names, factors)
    return FixedEffects(design, np.arange(count), weight)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_fixed_effects_have_full_rank_and_the_least_squares_residuals(layout):
    rng = np.random.default_rng(0)
    codes = codes_of(layout, rng)
    y, weight = rng.normal(size=len(codes[0])), rng.uniform(0.5, 2, len(codes[0]))
    covariates = np.column_stack([rng.normal(size=len(y)), np.sin(codes[0]) + np.cos(codes[1])])
    fixed = fixed_effects(codes, covariates, weight)
    whole = np.hstack([covariates, *map(dummies, codes)])
    values, vectors = np.linalg.eigh(whole.T * weight @ whole)
    basis = whole @ vectors[:, values > 1e-8] / np.sqrt(values[values > 1e-8])
    assert fixed.matrix.shape[1] == basis.shape[1]
    assert "x1" in fixed.aliased and "x0" not in fixed.aliased
    expected = y - basis @ (basis.T @ (weight * y))
    assert Equations([fixed.matrix], [np.inf], weight).residuals(y) == pytest.approx(expected, abs=1e-6)


def test_each_right_side_of_large_random_terms_is_solved_as_if_alone():
    rng = np.random.default_rng(1)
    blocks = [compact(codes)[1] for codes in codes_of("three", rng)]
    equations = Equations(blocks, [0.2, 1, 30], np.ones(4000))
    left = (equations.matrix.T @ equations.matrix).toarray()
    left += np.diag(np.repeat([5, 1, 1 / 30], [block.shape[1] for block in blocks]))
    right = rng.normal(size=(len(left), 40)) * 10.0 ** rng.integers(-8, 8, 40)
    right[:, 3] = 0
    exact, size = np.linalg.solve(left, right), np.abs(right).max(axis=0)
    assert (np.abs(equations.solve(right, precise=True) - exact) <= 1e-9 * size).all()
    assert (np.abs(equations.solve(right) - exact) <= 1e-3 * size).all()
    assert (equations.solve(right)[:, :8] == equations.solve(right[:, :8])).all()


@pytest.mark.parametrize("kind", ["factors", "random"])
def test_two_crossed_terms_of_thousands_of_levels_leave_the_true_variances(kind):
    rng, calls = np.random.default_rng(2), families(300, 400)
    source, rows = array_source(np.ascontiguousarray(calls.T)), np.arange(15_000) % 300
    genetic, (herd, day) = calls.clip(0) @ rng.normal(size=400), rng.integers(1500, size=(2, len(rows)))
    genetic /= 3 * genetic.std()
    y = genetic[rows] + 3 * rng.normal(size=1500)[herd] + 2 * rng.normal(size=1500)[day] + rng.normal(size=len(rows))
    table = pd.DataFrame({"id": source.samples[rows], "herd": herd, "day": day, "y": y})
    fit = ed.fit(source, table, traits="y", methods=["gblup"], **{kind: ["herd", "day"]})
    variances = fit.summary["traits"]["y"]["variances"]
    assert variances["residual"] == pytest.approx(1, abs=0.05)
    if kind == "random":
        assert [variances["herd"], variances["day"]] == pytest.approx([9, 4], rel=0.12)
    assert (
        fit.predictions["gebv"].corr(pd.Series(genetic))
        > 0.88
        > 0.7
        > table.groupby(rows)["y"].mean().corr(pd.Series(genetic))
    )


def test_a_chain_of_fixed_effects_beside_samples_scattered_along_it():
    rng, count = np.random.default_rng(3), 8000
    fixed = fixed_effects(codes_of("overlapping in time", rng, 1000, count), np.empty((count, 0)), np.ones(count))
    equations = Equations([fixed.matrix, compact(rng.integers(600, size=count))[1]], [np.inf, 2], np.ones(count))
    left = (equations.matrix.T @ equations.matrix).toarray()
    left[-600:, -600:] += np.eye(600) / 2
    y = rng.normal(size=(count, 3)) * [0, 1, 1e6]
    expected = y - equations.matrix @ np.linalg.solve(left, equations.matrix.T @ y)
    assert (np.abs(equations.residuals(y) - expected) <= 1e-7 * y.std(axis=0)).all()
