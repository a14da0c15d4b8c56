import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.utils.data import (
    ConcatDataset,
    DataLoader,
    Dataset,
    Subset,
    TensorDataset,
    random_split,
)


def test_an_example_is_a_row_of_each_tensor():
    data = TensorDataset(tn.arange(6).reshape(3, 2), tn.tensor([7, 8, 9]))
    assert len(data) == 3
    assert [x.tolist() for x in data[1]] == [[2, 3], 8]
    assert [y.item() for _, y in data] == [7, 8, 9]
    assert data[1:][1].tolist() == [8, 9]


def test_tensors_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match=r"\(3, 2\) and \(4,\)"):
        TensorDataset(tn.zeros(3, 2), tn.zeros(4))
    with pytest.raises(TypeError, match="ndarray"):
        TensorDataset(np.zeros(3))


def test_a_dataset_without_getitem_says_what_to_write():
    with pytest.raises(NotImplementedError, match="__getitem__"):
        Dataset()[0]


@pytest.mark.parametrize("kind", [list, np.array, tn.tensor])
def test_a_subset_looks_its_indices_up(kind):
    subset = Subset(TensorDataset(tn.arange(10) * 2), kind([5, 1, 3]))
    assert len(subset) == 3
    assert subset[0][0].item() == 10
    assert subset[[2, 1]][0].tolist() == [6, 2]
    assert subset[1:][0].tolist() == [2, 6]


@pytest.mark.parametrize(
    ("lengths", "sizes"),
    [([7, 4], [7, 4]), ([0.5, 0.3, 0.2], [6, 3, 2]), ([11, 0], [11, 0]), ([1.0], [11])],
)
def test_a_random_split_deals_each_example_once(lengths, sizes):
    parts = random_split(range(11), lengths)
    assert [len(part) for part in parts] == sizes
    dealt = [x for part in parts for x in part]
    assert sorted(dealt) == list(range(11)) != dealt


def test_a_split_with_its_own_generator_repeats_and_leaves_the_global_one_alone():
    before = tn.get_rng_state()
    a, b = (random_split(range(20), [5, 15], tn.Generator().manual_seed(1))[0] for _ in range(2))
    assert a.indices == b.indices
    assert tn.get_rng_state() == before


@pytest.mark.parametrize("lengths", [[5, 4], [0.5, 0.4], [12, -2], [1.5, -0.5], [5.5, 5.5], []])
def test_lengths_that_do_not_add_up_are_refused(lengths):
    with pytest.raises(ValueError, match="sum to 10"):
        random_split(range(10), lengths)


def test_concatenated_data_sets_follow_one_another():
    data = ConcatDataset([[0, 1], [], range(2, 5)])
    assert len(data) == 5 and list(data) == [0, 1, 2, 3, 4] and (data[-1], data[-5]) == (4, 0)
    assert [batch.tolist() for batch in DataLoader(data, 3)] == [[0, 1, 2], [3, 4]]
    with pytest.raises(IndexError, match="index -6 is out of range for 5"):
        data[-6]
    with pytest.raises(ValueError, match="one or more"):
        ConcatDataset([])
