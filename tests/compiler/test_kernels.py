"""Fused code at sizes that reach its threads, tiles and ragged edges, and at the ends of floats."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.compare import assert_same, replay_and_compare, with_gradients
from tinygrad_nn import nn, optim
from tinygrad_nn.engine.mode import Kernels
from tinygrad_nn.nn import functional as F
from tinygrad_nn.testing import to_tensor

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.usefixtures("must_replay")


def uniform(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32).astype(float)


def integers(high, *shape):
    return np.random.default_rng(shape).integers(0, high, shape)


def product(a, b):
    return a @ b


LARGE = {
    "a long chain": (lambda a, b: (a * b + 1).tanh(), uniform(300_007), uniform(300_007)),
    "a transposed operand": (tn.mul, uniform(331, 203), uniform(203, 331).T),
    "broadcasts": (tn.mul, uniform(67, 1, 35), uniform(53, 1)),
    "reversed and strided": (tn.mul, uniform(301, 133)[::-1, ::-1], uniform(301, 266)[:, ::2]),
    "a whole sum": (lambda x: x.square().mean(), uniform(1_000_003)),
    "sums of rows and columns": (lambda x: (x.sum(0), x.sum(1)), uniform(1003, 77)),
    "sums of a middle axis": (lambda x: (x.sum(1), x.sum((0, 2))), uniform(21, 130, 19)),
    "extremes": (lambda x: (x.amax(0), x.amin(1), x.max()), uniform(403, 131)),
    "softmax": (lambda x: x.softmax(1), uniform(517, 101)),
    "cross-entropy": (F.cross_entropy, uniform(2001, 10), integers(10, 2001)),
    "layer norm": (lambda x, w: F.layer_norm(x, (67,), w), uniform(515, 67), uniform(67)),
    "integers and masks": (
        lambda i, j: ((i * 3 - j).maximum(j), (i > j) & (j != 2), (i ^ j).float()),
        integers(9, 211, 173),
        integers(9, 173),
    ),
    "a ragged product": (product, uniform(131, 77), uniform(77, 45)),
    "a product of transposes": (product, uniform(150, 203).T, uniform(99, 150).T),
    "a long inner sum": (product, uniform(19, 6002), uniform(6002, 21)),
    "a flat product": (product, uniform(5, 300), uniform(300, 1001)),
    "stacked products": (product, uniform(3, 1, 37, 29), uniform(5, 29, 50)),
    "convolution": (
        lambda x, w: F.conv2d(x, w, stride=(1, 2), padding=1),
        uniform(6, 5, 19, 23),
        uniform(18, 5, 3, 3),
    ),
    "a product three vectors wide": (product, uniform(131, 77), uniform(77, 41)),
    "a product wider than a block": (
        lambda x, w: (x @ w).tanh(),
        uniform(40, 1024) / 32,
        uniform(1024, 1030),
    ),
    "a large kernel": (F.conv2d, uniform(2, 90, 6, 7), uniform(85, 90, 3, 3)),
    "an RGB image": (lambda x: (x.movedim(1, 3).contiguous() * 2).amax(3), uniform(9, 3, 20, 21)),
    "pooling": (lambda x: F.max_pool2d(x, 3, 2, 1), uniform(5, 19, 21, 23)),
    "rows by a negative index": (lambda x, i: x[i - 40], uniform(80, 43), integers(80, 900)),
    "columns": (lambda x, i: x.index_select(1, i), uniform(40, 90, 3), integers(90, 700)),
    "rows with gaps": (lambda x, i: x[i], uniform(50, 9, 30).T, integers(30, 20, 7)),
    "gather": (lambda x, i: x.gather(1, i), uniform(301, 70), integers(70, 301, 150)),
    "many terms in few places": (
        lambda x, i, y: x.index_add(0, i, y),
        uniform(3),
        integers(3, 40_000),
        uniform(40_000),
    ),
    "scatter": (
        lambda x, i, y: x.scatter(0, i, y),
        uniform(400, 90),
        np.argsort(uniform(400, 90), 0)[:300],
        uniform(300, 90),
    ),
    "a long transposed factor": (product, uniform(700, 155).T, uniform(700, 70)),
    "few rows by a weight": (F.linear, uniform(7, 300), uniform(211, 300), uniform(211)),
    "rows": (lambda i, w: F.embedding(i, w), integers(50, 301, 3), uniform(50, 75)),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_case_equals_eager(name):
    function, *arrays = LARGE[name]
    assert replay_and_compare(function, arrays, True).replays == 2


@pytest.mark.parametrize("name", LARGE)
def test_a_large_case_is_the_same_on_eager_kernels_as_on_numpy(name, monkeypatch):
    def results():
        tensors = [to_tensor(x, tn.float32) for x in LARGE[name][1:]]
        return with_gradients(LARGE[name][0])(*tensors), [x.grad for x in tensors]

    found = results()
    monkeypatch.setattr(Kernels, "least_size", np.inf)
    assert_same(found, results())


@pytest.mark.parametrize("bad", [-401, 400])
def test_a_bad_index_is_refused_before_a_kernel_uses_it(bad):
    x, index = tn.zeros(400, 100), tn.tensor([3] * 99 + [bad])
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds for axis 0 with size 400"):
        x[index]
    with pytest.raises(IndexError):
        x[index] = 1.0
    assert not x.any()


@pytest.mark.parametrize(
    "name",
    [name for name in LARGE if "product" in name or "sum" in name or "transposed" in name]
    + ["convolution", "few rows by a weight", "scatter"],
)
def test_a_large_case_keeps_double_precision(name):
    function, *arrays = LARGE[name]
    assert replay_and_compare(function, arrays, True, tn.float64).replays == 2


def replayed(function, *arrays):
    compiled, tensors = tn.compile(function, fuse=True), list(map(tn.tensor, arrays))
    compiled(*map(tn.ones_like, tensors))
    result = compiled(*tensors)
    assert compiled.stats.replays == 1
    return result


EDGES = np.float32(
    [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 1e-45, -1e-40, 3e38, -3e38, 88.7, 88.8]
)


@pytest.mark.parametrize(
    "name, ulps",
    [
        ("exp", 2),
        ("log", 3),
        ("tanh", 3),
        ("log2", 1),
        ("log10", 1),
        ("sinh", 3),
        ("cosh", 3),
        ("arcsin", 4),
        ("arccos", 4),
        ("arctan", 3),
    ],
)
def test_a_series_is_within_a_few_units_in_the_last_place_for_all_kinds_of_float(name, ulps):
    every_kind = np.arange(0, 2**32, 4099).astype(np.uint32).view(np.float32)
    x = np.concatenate([EDGES, every_kind, np.linspace(-110, 110, 100_001, dtype=np.float32)])
    got = replayed(getattr(tn, name), x).numpy()
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(float))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(rounded[finite]))
    assert (abs(got[finite] - exact[finite]) / np.spacing(abs(rounded[finite]))).max() <= ulps


def test_angles_and_sums_of_logs_are_right_at_the_edges():
    a, b = np.meshgrid(EDGES, EDGES)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(replayed(tn.atan2, a, b), np.arctan2(a, b), 3e-7, 1e-44)
        np.testing.assert_allclose(replayed(tn.logaddexp, a, b), np.logaddexp(a, b), 3e-7, 1e-38)


def test_nan_and_infinity_pass_through_elementwise_ops():
    def function(a, b):
        chosen = a.maximum(b), a.minimum(b), a.clamp(-1, 1), a.relu(), tn.where(a > b, a, b)
        return *chosen, a * b, a - b, a / b, a * 0, a.sqrt(), a == b, a != b, a <= b, a.bool()

    a, b = np.meshgrid(EDGES, EDGES)
    for got, expected in zip(replayed(function, a, b), function(tn.tensor(a), tn.tensor(b))):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity_reach_just_their_own_sums_and_products(value):
    def function(x, w):
        reduced = x.sum(), x.sum(0), x.sum(1), x.amax(0), x.amax(1), x.amin((0, 1))
        return *reduced, x.softmax(1), x @ w, w.T @ x.T

    x, w = uniform(301, 37).astype(np.float32), uniform(37, 21).astype(np.float32)
    x[3, 0] = x[-1, -1] = value
    w[0, 0] = 0
    assert_same(replayed(function, x, w), function(tn.tensor(x), tn.tensor(w)))


def test_the_gradient_of_a_max_pool_goes_to_a_nan():
    def gradient(x):
        x = x.clone().requires_grad_()
        return tn.autograd.grad(F.max_pool1d(x, 2).sum(), x)[0]

    assert replayed(gradient, np.float32([[1, np.nan, 0, 2]])).tolist() == [[0, 1, 0, 1]]


def test_sparse_updates_of_a_large_table_equal_eager():
    tables = []
    for compiling in (True, False):
        tn.manual_seed(0)
        bag = nn.EmbeddingBag(700, 75, sparse=True)
        optimizer = optim.Adagrad(bag.parameters(), 0.1, eps=1e-2)

        def step(ids, bag=bag, optimizer=optimizer):
            optimizer.zero_grad()
            bag(ids).square().sum().backward()
            optimizer.step()

        run = tn.compile(step, fuse=True) if compiling else step
        for high in (700, 700, 700, 3, 700, 90):  # The number of distinct rows varies.
            run(tn.randint(0, high, (203, 5)))
        assert not compiling or run.stats.replays == 4
        tables.append([bag.weight, bag.weight.grad, optimizer.state[bag.weight]])
    assert_same(*tables)


def test_many_large_integers_are_added_exactly():
    index, terms = integers(3, 40_000), 2**45 + integers(2**20, 40_000)
    got = replayed(lambda i, y: y.new_zeros(3).index_add(0, i, y), index, terms)
    assert got.tolist() == [terms[index == i].sum() for i in range(3)]
