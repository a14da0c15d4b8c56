import itertools
from collections import Counter

import pytest

import tinygrad_nn as tn
from tinygrad_nn.utils.data import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)


def test_each_pass_is_a_new_shuffle_of_every_index():
    sampler = RandomSampler(range(30))
    first, second = list(sampler), list(sampler)
    assert sorted(first) == sorted(second) == list(range(30))
    assert first != second


def test_more_samples_than_examples_goes_round_again():
    counts = Counter(RandomSampler(range(4), num_samples=10))
    assert sorted(counts.values()) == [2, 2, 3, 3]


@pytest.mark.parametrize("replacement", [False, True])
def test_a_sampler_of_ten_billion_draws_stays_lazy(replacement):
    sampler = RandomSampler(range(5), replacement, num_samples=10**10)
    assert len(sampler) == 10**10
    assert set(itertools.islice(sampler, 5000)) == set(range(5))


def test_restoring_the_random_state_repeats_a_pass():
    sampler, state = RandomSampler(range(30)), tn.get_rng_state()
    first = list(sampler)
    tn.set_rng_state(state)
    assert list(sampler) == first


def test_a_subset_sampler_shuffles_only_its_indices():
    order = list(SubsetRandomSampler(range(10, 30)))
    assert sorted(order) == list(range(10, 30)) != order


def test_a_weighted_sampler_follows_its_weights():
    counts = Counter(WeightedRandomSampler([1, 0, 3], 4000))
    assert counts[1] == 0
    assert counts[2] / 4000 == pytest.approx(0.75, abs=0.03)
    assert sorted(WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]


@pytest.mark.parametrize(
    ("n", "drop_last", "sizes"),
    [(7, False, [3, 3, 1]), (7, True, [3, 3]), (6, False, [3, 3]), (2, True, []), (0, False, [])],
)
def test_a_batch_sampler_knows_its_length(n, drop_last, sizes):
    sampler = BatchSampler(SequentialSampler(range(n)), 3, drop_last)
    assert [len(batch) for batch in sampler] == sizes
    assert len(sampler) == len(sizes)


def test_there_must_be_something_to_draw():
    with pytest.raises(ValueError, match="size of the data set"):
        RandomSampler([])
    with pytest.raises(ValueError, match="num_samples"):
        RandomSampler([1], num_samples=0)
