import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tests.nn.layers.peer import assert_agrees, flags, normal
from tinygrad_nn import nn

padding = st.none() | st.integers(-5, 4)


def ids(shapes):
    return arrays(np.int64, shapes, elements=st.integers(0, 4), fill=st.nothing())


@given(x=ids(array_shapes(min_dims=0, max_side=3)), padding_idx=padding, sparse=flags)
def test_an_embedding_agrees_with_pytorch(device, x, padding_idx, sparse):
    sparse = sparse and x.ndim > 0  # PyTorch's sparse backward fails on a single id.
    assert_agrees(device, lambda nn: nn.Embedding(5, 3, padding_idx, sparse=sparse), [x])


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@given(data=st.data(), ragged=flags, padding_idx=padding, sparse=flags, last=flags, weighted=flags)
def test_a_bag_agrees_with_pytorch(device, mode, data, ragged, padding_idx, sparse, last, weighted):
    x, offsets = data.draw(ids(st.tuples(st.integers(1, 3), st.integers(1, 4)))), None
    if ragged:
        x, cuts = x.ravel(), data.draw(st.lists(st.integers(0, x.size), max_size=3))
        offsets = np.array([0, *sorted(cuts), *[x.size] * last])
    options = {
        "mode": mode,
        "padding_idx": padding_idx,
        "sparse": sparse and mode != "max",
        "include_last_offset": last and ragged,
    }
    weights = normal(*x.shape) if weighted and mode == "sum" else None
    assert_agrees(device, lambda nn: nn.EmbeddingBag(5, 3, **options), [x, offsets, weights])


@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingBag])
def test_rows_start_standard_normal_but_for_the_padding(kind):
    weight = kind(100, 50, padding_idx=-1).weight
    assert not weight[99].any()
    assert weight[:99].std().item() == pytest.approx(1, abs=0.05)


def test_pretrained_rows_are_kept_and_frozen_unless_asked():
    rows = tn.arange(6.0).reshape(3, 2)
    frozen = nn.Embedding.from_pretrained(rows, padding_idx=1)
    assert frozen(tn.tensor([1])).tolist() == [[2, 3]]
    assert not frozen.weight.requires_grad
    bag = nn.EmbeddingBag.from_pretrained(rows, freeze=False, mode="sum")
    assert bag(tn.tensor([[0, 2]])).tolist() == [[4, 6]]
    assert bag.weight.requires_grad
    assert not rows.requires_grad


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: nn.Embedding(3, 2, padding_idx=3), "0 to 2"),
        (lambda: nn.EmbeddingBag(3, 2, mode="avg"), "'avg'"),
        (lambda: nn.Embedding.from_pretrained(tn.zeros(3)), "matrix"),
        (lambda: nn.Embedding(3, 2, _weight=tn.zeros(2, 3)), r"not \(3, 2\)"),
    ],
)
def test_a_bad_setting_gets_advice(mistake, advice):
    with pytest.raises(ValueError, match=advice):
        mistake()


def test_a_nan_in_the_padding_row_reaches_no_bag():
    table = tn.tensor([[float("nan")], [2.0]])
    assert F.embedding_bag(tn.tensor([[0, 1]]), table, padding_idx=0).tolist() == [[2]]
