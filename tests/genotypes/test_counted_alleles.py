"""Frequencies expose a table that counts other alleles, and never accuse one that doesn't."""

import numpy as np
import pytest

from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.genotypes.counted_alleles import check_counted_alleles
from elpgv_dist.genotypes.matching import Match


def confirmed(new, means, ploidy=2):
    everything = np.arange(len(means))
    match = Match(everything, np.zeros(len(means), bool), {}, everything)
    return check_counted_alleles(array_source(new.astype(np.float32), ploidy=ploidy), match, means, ThreadRunner())


def refused(new, means, ploidy=2):
    try:
        confirmed(new, means, ploidy)
    except InputError:
        return True
    return False


@pytest.mark.parametrize(
    "name",
    [
        "mice/mice.bed",
        "maize282/mdp_numeric.txt",
        "wheat/wheat_geno.csv",
        "potato/geno2.csv",
        "sheep_horns/sheep_reduced.raw",
    ],
)
def test_real_samples_pass_as_they_are_and_are_refused_when_recoded(data, read, calls, name):
    source = read(data / name)
    values, ploidy = calls(source), source.ploidy
    means, new = np.nanmean(values[:, ::2], axis=1), values[:, 1::2]
    singles = [new[:, [number]] for number in range(0, new.shape[1], new.shape[1] // 40)]
    assert not any(refused(batch, means, ploidy) for batch in (new, new[:, :10], new[:, -10:], *singles))
    assert confirmed(new, means, ploidy)
    assert np.mean([refused(ploidy - single, means, ploidy) for single in singles]) >= 0.9
    assert refused(ploidy - new, means, ploidy)
    some = np.random.default_rng(0).random((len(new), 1)) < 0.3
    assert refused(np.where(some, ploidy - new, new), means, ploidy)


def test_a_table_of_minor_alleles_is_refused_though_most_markers_agree():
    random = np.random.default_rng(0)
    frequency = np.where(np.arange(20_000) % 10, 0.1, 0.9)
    new = random.binomial(2, frequency, (1, len(frequency))).T
    assert not refused(new, 2 * frequency)
    assert refused(np.where(frequency[:, None] > 0.5, 2 - new, new), 2 * frequency)


def test_a_biparental_family_cannot_tell():
    random = np.random.default_rng(0)
    for _ in range(50):
        lines = np.repeat(2 * random.integers(0, 2, (40, 35)), 50, axis=0)
        assert not any(confirmed(lines[:, new], lines[:, :30].mean(axis=1)) for new in (slice(30, 31), slice(30, 35)))


def test_a_batch_tells_even_where_all_frequencies_are_near_a_half():
    random = np.random.default_rng(0)
    frequency = random.uniform(0.35, 0.65, 500)
    new = random.binomial(2, frequency, (100, 500)).T
    assert not refused(new, 2 * frequency)
    assert refused(2 - new, 2 * frequency)


def test_more_samples_are_read_where_the_first_cannot_tell():
    families = np.repeat(np.random.default_rng(0).uniform(0.35, 0.65, (100, 8)), 1024, axis=1)
    new = np.random.default_rng(1).binomial(2, families)
    assert not refused(new, new.mean(axis=1))
    assert refused(2 - new, new.mean(axis=1))
