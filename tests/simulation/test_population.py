import numpy as np
import pytest

from elpgv_dist.simulation.population import Population

ALL = slice(None)


@pytest.mark.parametrize(
    "options", [{}, {"missing_rate": 0.1}, {"dosages": True, "missing_rate": 0.1}, {"independent": True}]
)
def test_blocks_do_not_depend_on_how_they_are_cut(options):
    population = Population(203, 1501, seed=1, chromosomes=3, **options)
    pieces = [
        [population.source().block(slice(v, v + 97), slice(s, s + 33))() for s in range(0, 203, 33)]
        for v in range(0, 1501, 97)
    ]
    np.testing.assert_array_equal(np.block(pieces), population.source().block(ALL, ALL)())


def test_single_markers_equal_those_of_a_block_and_seeds_differ():
    population, markers = Population(100, 3000, seed=1), np.array([0, 7, 8, 149, 150, 2999])
    np.testing.assert_array_equal(population.calls(markers), population.source().block(ALL, ALL)()[markers])
    assert (population.calls(markers) != Population(100, 3000, seed=2).calls(markers)).mean() > 0.3


def test_ld_decays_with_distance_and_ends_with_the_chromosome():
    population = Population(2000, 800, seed=1, chromosomes=2, family_size=1)
    r2 = np.corrcoef(population.source().block(ALL, ALL)()) ** 2
    near, middle, far = (np.diagonal(r2[:400, :400], lag).mean() for lag in (1, 8, 100))
    assert near > 0.2 > middle > 0.02 > far
    assert r2[:400, 400:].mean() < 0.001
    assert population.source().variants.groupby("contig")["position"].is_monotonic_increasing.tolist() == [True, True]


def test_full_sibs_share_half_their_genome_give_or_take():
    population = Population(400, 8000, seed=1)
    calls = population.source().block(ALL, ALL)()
    centred, p = calls - calls.mean(axis=1, keepdims=True), calls.mean(axis=1) / 2
    kinship = centred.T @ centred / (2 * p @ (1 - p))
    same = population.source().families[:, None] == population.source().families
    sibs = kinship[same & ~np.eye(400, dtype=bool)]
    assert [np.diag(kinship).mean(), sibs.mean(), kinship[~same].mean()] == pytest.approx([1, 0.5, 0], abs=0.03)
    assert 0.03 < sibs.std() < 0.08


def test_independent_markers_are_in_equilibrium():
    calls = Population(5000, 300, seed=1, independent=True).source().block(ALL, ALL)()
    p = calls.mean(axis=1) / 2
    assert np.quantile(p, [0, 0.5, 1]) == pytest.approx([0.05, 0.275, 0.5], abs=0.03)
    assert (calls == 1).mean(axis=1) == pytest.approx(2 * p * (1 - p), abs=0.025)
    assert (np.corrcoef(calls)[np.triu_indices(300, 1)] ** 2).mean() == pytest.approx(1 / 5000, rel=0.05)


def test_missing_calls_and_dosages_hide_and_blur_the_same_population():
    calls, hidden, dosages = (
        Population(500, 400, seed=1, **options).source().block(ALL, ALL)()
        for options in ({}, {"missing_rate": 0.25}, {"dosages": True})
    )
    assert (hidden == -1).mean() == pytest.approx(0.25, abs=0.005)
    assert np.array_equal(hidden[hidden >= 0], calls[hidden >= 0])
    assert dosages.dtype == np.float32 and 0 <= dosages.min() < dosages.max() <= 2
    assert 0.98 < np.corrcoef(calls.ravel(), dosages.ravel())[0, 1] < 0.999
