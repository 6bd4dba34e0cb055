import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elpgv_dist.errors import InputError
from elpgv_dist.evaluation.splits import outer_splits, single_split

ROWS = np.arange(0, 1198, 2)


def test_folds_partition_the_rows_and_repeats_differ():
    splits = outer_splits(ROWS, folds=5, repeats=2, seed=1)
    assert len({split.name for split in splits}) == len({split.test.tobytes() for split in splits}) == 10
    assert np.array_equal(np.sort(np.concatenate([split.test for split in splits[:5]])), ROWS)
    assert {len(split.test) for split in splits} == {119, 120}


@pytest.mark.parametrize("folds", [4, 5, 10])
def test_a_pair_of_folds_is_left_out_once(folds):
    splits = outer_splits(ROWS, folds=folds, seed=1)
    inner = {np.setdiff1d(split.training, held).tobytes() for split in splits for held in split.inner}
    assert len(inner) == folds * (folds - 1) // 2


@pytest.mark.parametrize("options", [{"folds": 2}, {"folds": 3}, {"folds": 30}, {"test_fraction": 0.1}])
def test_other_splits_have_five_inner_folds(options):
    for split in outer_splits(ROWS, seed=1, **options):
        assert len(split.inner) == 5
        assert np.array_equal(np.sort(np.concatenate(split.inner)), split.training)


def test_monte_carlo_splits_hold_out_the_share_and_extend():
    few, many = (outer_splits(ROWS, test_fraction=0.1, repeats=repeats, seed=3) for repeats in (2, 20))
    assert {len(split.test) for split in many} == {60}
    assert len({split.test.tobytes() for split in many}) == 20
    assert np.array_equal(few[1].test, many[1].test)


def test_a_large_training_set_has_one_hold_out():
    split = single_split(np.arange(200_000), [], seed=1)
    assert [len(held) for held in split.inner] == [10_000]


@pytest.mark.parametrize("options", [{"folds": 5}, {"test_fraction": 0.2}])
@pytest.mark.parametrize("groups", [None, np.arange(500) % 125])
def test_rare_cases_are_spread_evenly(options, groups):
    strata = np.arange(500) < 25
    for split in outer_splits(np.arange(500), groups=groups, strata=strata, repeats=3, seed=2, **options):
        assert (strata[split.test].sum(), len(split.test)) == (5, 100)
        assert {strata[held].sum() for held in split.inner} <= {4, 5}


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.integers(2, 60), min_size=6, max_size=15), st.sampled_from([2, 3, 5, 0.05, 0.5]), st.booleans())
def test_groups_stay_whole_and_no_part_is_empty(sizes, parts, stratified):
    random = np.random.default_rng(sum(sizes))
    groups = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows, strata = np.arange(len(groups)), random.random(len(groups)) < 0.2 if stratified else None
    options = {"folds" if parts > 1 else "test_fraction": parts}
    for split in outer_splits(rows, groups=groups, strata=strata, seed=1, **options):
        assert np.array_equal(np.sort(np.concatenate([split.training, split.test])), rows)
        pairs = [(split.training, split.test)]
        if len(set(groups[split.training])) > 1:
            pairs += [(np.setdiff1d(split.training, held), held) for held in split.inner]
        for kept, held in pairs:
            assert len(kept) and len(held)
            assert not set(groups[kept]) & set(groups[held])


def test_inner_folds_ignore_the_test_samples_strata():
    strata = np.arange(100) % 3 == 0
    changed = np.where(np.arange(100) < 80, strata, ~strata)
    first, second = (single_split(range(80), range(80, 100), strata=each, seed=1) for each in (strata, changed))
    assert all(map(np.array_equal, first.inner, second.inner))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 5, "test_fraction": 0.1}, "not both"),
        ({"test_fraction": 10}, "between 0 and 1"),
        ({"repeats": 0}, "at least 1"),
        ({"folds": 600}, "599 phenotyped samples"),
        ({"groups": np.arange(1198) % 3}, "3 group"),
    ],
)
def test_impossible_splits_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        outer_splits(ROWS, seed=1, **options)
