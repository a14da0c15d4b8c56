import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tests.helpers import check
from tests.nn.oracle import compare, generators


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@given(axes=st.integers(1, 3), batched=st.booleans(), rng=generators)
def test_pad_matches_pytorch(mode, device, axes, batched, rng):
    x = rng.normal(size=(2,) * (1 + batched) + (4, 5, 4)[:axes])
    widths, value = rng.integers(-1, 4, 2 * axes).tolist(), 1.5 if mode == "constant" else None
    compare(lambda lib, x: lib.nn.functional.pad(x, widths, mode, value), x, device=device, order=1)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("constant", [0, 1, 2, 3, 0, 0]),
        ("reflect", [2, 1, 2, 3, 2, 1]),
        ("replicate", [1, 1, 2, 3, 3, 3]),
        ("circular", [3, 1, 2, 3, 1, 2]),
    ],
)
def test_pad_continues_a_vector_and_keeps_its_dtype(mode, expected):
    y = F.pad(tn.tensor([1, 2, 3]), (1, 2), mode)
    assert (y.tolist(), y.dtype) == (expected, tn.int64)


def test_padding_by_nothing_still_copies():
    x = tn.ones(2)
    F.pad(x, (0, 0)).zero_()
    check(x, [1, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([(1,)], "pairs"),
        ([(1, 1, 1, 1)], "pairs"),
        ([(1, 1), "wrap"], "mode"),
        ([(1, 1), "reflect", 2.0], "value"),
        ([(3, 0), "reflect"], "too few"),
        ([(0, 4), "circular"], "too few"),
        ([(-2, -2)], "too few"),
    ],
)
def test_pad_refuses_what_it_cannot_do(arguments, message):
    with pytest.raises(ValueError, match=message):
        F.pad(tn.ones(3), *arguments)


def test_one_hot_rows_add_up_to_a_bag_of_words(device):
    tokens = tn.tensor([2, 0, 2], device=device)
    assert F.one_hot(tokens).tolist() == [[0, 0, 1], [1, 0, 0], [0, 0, 1]]
    assert F.one_hot(tokens, 4).sum(0).tolist() == [1, 0, 2, 0]
    assert F.one_hot(tokens).dtype == tn.int64


@pytest.mark.parametrize(
    ("labels", "classes", "error"),
    [([3], 3, IndexError), ([-1, 1], -1, IndexError), ([1.0], 3, TypeError)],
)
def test_one_hot_refuses_bad_labels(labels, classes, error):
    with pytest.raises(error, match="one_hot"):
        F.one_hot(tn.tensor(labels), classes)


@given(p=st.sampled_from([1, 2, 3]), dim=st.integers(-3, 2), rng=generators)
def test_normalize_matches_pytorch(device, p, dim, rng):
    x = rng.normal(size=(2, 3, 4))
    compare(lambda lib, x: lib.nn.functional.normalize(x, p, dim), x, device=device)


@given(
    shape=st.sampled_from([(2, 3), (1, 3), (2, 1), (3,)]), dim=st.integers(-2, 1), rng=generators
)
def test_cosine_similarity_matches_pytorch(device, shape, dim, rng):
    def similarity(lib, a, b):
        return lib.nn.functional.cosine_similarity(a, b, dim)

    compare(similarity, rng.normal(size=(2, 3)), rng.normal(size=shape), device=device, learned=2)


def test_a_zero_vector_has_no_direction_and_a_finite_gradient():
    zero, other = np.zeros((1, 2)), np.array([[3.0, 4.0]])
    compare(lambda lib, x: lib.nn.functional.normalize(x), zero, order=1)
    compare(lambda lib, *xs: lib.nn.functional.cosine_similarity(*xs), zero, other, order=1)


def test_the_cosine_similarity_module_matches_pytorch(device):
    x = np.arange(6.0).reshape(2, 3)
    compare(lambda lib, a, b: lib.nn.CosineSimilarity(0)(a, b), x, 1 - x, device=device, learned=2)
