"""Sums of very many float32 terms, against float64. Added one by one, they would be 1% off."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.helpers import check
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

N = 10**6
SHAPES = [
    (N,),
    (N // 2, 2),
    (333_333, 3),
    (4000, 250),
    (2, N // 4, 2),
    (50, 4001, 5),
    (125, 2, 2000, 2),
]


@functools.cache
def million(kind):
    """Values whose rounding errors do not cancel: they are all alike, or far from 0."""
    random = np.random.default_rng(0)
    if kind == "tenths":
        return np.full(N + 250, 0.1, np.float32)
    draw = (random.integers, 1990, 2021) if kind == "years" else (random.normal, 37.7, 0.001)
    return draw[0](*draw[1:], N + 250).astype(np.float32)


@st.composite
def views(draw, device):
    """A million values as a tensor, a function that gives a view of them, and axes of that."""
    shape = draw(st.sampled_from(SHAPES))
    values = million(draw(st.sampled_from(["tenths", "years", "latitudes"])))
    axes = st.integers(0, len(shape) - 1)
    order, axis = draw(st.permutations(range(len(shape)))), draw(axes)
    dims = tuple(draw(st.lists(axes, min_size=1, unique=True)))
    layout = draw(st.sampled_from(["sliced", "dense", "reversed", "expanded"]))
    values, before = values[: np.prod(shape)].reshape(shape), (slice(None),) * axis
    if layout == "sliced":
        values = values.repeat(2, axis)

    def view(x):
        if layout == "expanded":
            x = x[*before, :1].expand(shape)
        elif layout != "dense":
            x = x[*before, :: 2 if layout == "sliced" else -1]
        return x.permute(order)

    return tn.tensor(values, device=device), view, dims


def broadcast_gradient(x, dims):
    shape = [1 if i in dims else n for i, n in enumerate(x.shape)]
    w = x.new_zeros(shape, requires_grad=True)
    return tn.autograd.grad(w.expand(x.shape), w, x)[0].squeeze(dims)


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


REDUCTIONS = {
    "sum": (tn.sum, np.sum),
    "mean": (tn.mean, np.mean),
    "var": (tn.var, lambda x, dims: x.var(dims, ddof=1)),
    "std": (tn.std, lambda x, dims: x.std(dims, ddof=1)),
    "norm": (lambda x, dims: x.norm(2, dims), lambda x, dims: np.sqrt((x * x).sum(dims))),
    "1-norm": (lambda x, dims: x.norm(1, dims), np.sum),
    "logsumexp": (
        lambda x, dims: (x / 2048).logsumexp(dims),
        lambda x, dims: np.log(np.exp(x / 2048).sum(dims)),
    ),
    "prod": (
        lambda x, dims: ((x > 0) * 2**-20 + 1).prod(dims[0]),
        lambda x, dims: ((x > 0) * 2**-20 + 1).prod(dims[0]),
    ),
    "cumsum": (lambda x, dims: x.cumsum(dims[0]), lambda x, dims: x.cumsum(dims[0])),
    "softmax": (lambda x, dims: x.softmax(dims[0]), lambda x, dims: softmax(x, dims[0])),
    "un-broadcasting": (broadcast_gradient, np.sum),
}


def run(mode, function, *tensors):
    if mode == "eager":
        return function(*tensors)
    compiled = tn.compile(function, fuse=mode == "fused")
    results = [compiled(*tensors) for _ in range(2)]
    assert compiled.stats.replays == 1
    return results[1]


def assert_close(found, expected):
    found, expected = (
        x.detach().cpu().numpy() if tn.is_tensor(x) else x for x in (found, expected)
    )
    assert found.dtype == np.float32 and found.shape == expected.shape
    assert np.all(abs(found - expected) <= 1e-4 * abs(expected) + 1e-12)


@pytest.fixture(params=["eager", "unfused", "fused", pytest.param("cuda", marks=pytest.mark.gpu)])
def way(request):
    """How a function is run, and on which device."""
    if request.param == "cuda":
        return "eager", request.getfixturevalue("cuda")
    if request.param == "fused":
        pytest.importorskip("llvmlite")
    return request.param, "cpu"


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_of_a_million_values_is_accurate_in_any_layout(name, way):
    (function, reference), (mode, device) = REDUCTIONS[name], way

    @settings(max_examples=settings.default.max_examples // (1 if way == ("eager", "cpu") else 6))
    @given(views(device))
    def drawn(case):
        x, view, dims = case
        found = run(mode, lambda x: function(view(x), dims), x)
        assert_close(found, reference(view(x).cpu().numpy().astype(float), dims))

    drawn()


def weight_gradient(function, *shape):
    def gradient(x):
        w = x.new_ones(shape, requires_grad=True)
        y = function(x, w)
        return tn.autograd.grad(y, w, tn.full_like(y, 0.125))[0]

    return gradient


def running_mean(x):
    mean = x.new_zeros(2)
    F.batch_norm(x, mean, x.new_ones(2), training=True, momentum=1)
    return mean


def same_id(x):
    return (x[:, 0] < 0).long()


def images(x):
    return x.T.reshape(1, 2, -1, 10)


LAYERS = {
    "matrix times vector": lambda x: x.T @ x[:, 0],
    "linear": weight_gradient(F.linear, 1, 2),
    "tiny linear": weight_gradient(lambda x, w: F.linear(x[:99_999], w), 2, 2),
    "convolution": weight_gradient(lambda x, w: F.conv2d(images(x)[:, :1], w), 1, 1, 1, 1),
    "depthwise": weight_gradient(lambda x, w: F.conv2d(images(x), w, groups=2), 2, 1, 2, 1),
    "depthwise 1-d": weight_gradient(lambda x, w: F.conv1d(x.T, w, groups=2), 2, 1, 2),
    "batch norm": running_mean,
    "layer norm": lambda x: F.layer_norm(x.T, len(x), eps=1) + 1,
    "pool": lambda x: F.adaptive_avg_pool2d(images(x), 1),
    "embedding": weight_gradient(lambda x, w: F.embedding(same_id(x), w) * x, 3, 2),
    "bag": lambda x: F.embedding_bag(same_id(x)[None], x[:3].clone()),
    "indexing": weight_gradient(lambda x, w: w[same_id(x)] * x[:, 0], 3),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_adds_up_very_many_rows_accurately(name, way):
    mode, device = way
    table = tn.full((200_010, 3), 0.1, device=device)
    found = run(mode, lambda x: LAYERS[name](x[:, :-1]), table)
    assert_close(found, LAYERS[name](table[:, :-1].double()).cpu())


def test_a_sparse_update_adds_up_very_many_uses_of_a_row_accurately(way):
    mode, device = way
    table = nn.Embedding(3, 40, sparse=True).to(device)
    optimizer = optim.SGD(table.parameters(), lr=1)

    def step(ids):
        optimizer.zero_grad()
        (table(ids) * 0.1).sum().backward()
        optimizer.step()

    expected = table.weight.detach().cpu().double() - tn.tensor([[0], [4 * 5000], [0]])
    step = step if mode == "eager" else tn.compile(step, fuse=mode == "fused")
    for _ in range(4):
        step(tn.ones(50_000, dtype=tn.int64, device=device))
    assert mode == "eager" or step.stats.replays
    assert_close(table.weight, expected)


@pytest.mark.parametrize("name", ["mean", "std"])
def test_statistics_of_some_columns_of_a_table_are_accurate(name):
    table = np.stack([million("years"), million("latitudes"), million("tenths")], 1)
    found = getattr(tn.from_numpy(table)[:, :-1], name)(0)
    assert_close(found, getattr(table[:, :-1].astype(float), name)(0))


def test_the_gradient_of_a_bias_under_a_mean_of_millions_is_accurate():
    bias = tn.zeros(2, requires_grad=True)
    (tn.zeros(5_000_000, 2) + bias).mean().backward()
    check(bias.grad, [0.5, 0.5])


@pytest.mark.parametrize("rows", [7, 1000, 100_000])
def test_a_constant_column_has_a_deviation_of_exactly_zero(rows):
    assert not tn.tensor([0.1, 37.7]).repeat(rows, 1).std(0).any()
