import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tests.helpers import check, leaf
from tests.nn.oracle import compare, generators, shapes
from tinygrad_nn import nn

CASES = [
    ("Sigmoid", {}),
    ("LogSigmoid", {}),
    ("Tanh", {}),
    ("ReLU", {}),
    ("SiLU", {}),
    ("GELU", {}),
    ("GELU", {"approximate": "tanh"}),
    *(("LeakyReLU", {"negative_slope": slope}) for slope in (0.01, 0.0, -0.5, 3.0)),
    ("ELU", {}),
    ("ELU", {"alpha": 0.3}),
    ("ReLU6", {}),
    ("Hardtanh", {}),
    ("Hardtanh", {"min_val": 0.0, "max_val": 6.0}),
    ("Softplus", {}),
    ("Softplus", {"beta": 2.5, "threshold": 1.1}),
    ("Softplus", {"beta": -2.0}),
    ("Softmax", {"dim": -1}),
    ("LogSoftmax", {"dim": 0}),
]
each_activation = pytest.mark.parametrize(("name", "options"), CASES, ids=map(str, CASES))


@each_activation
@settings(max_examples=5)
@given(shape=shapes, rng=generators)
def test_activation_matches_pytorch_to_second_order(name, options, device, shape, rng):
    x = rng.normal(size=shape) * 3
    compare(lambda lib, x: getattr(lib.nn, name)(**options)(x), x, device=device)


@each_activation
def test_activation_matches_pytorch_at_kinks_and_far_out_in_float32(name, options):
    x = np.float32([0, -0.0, 1, -1, 6, 1e-20, 19.9, 20.1, -30, 90, -90, 1e4, -1e4])
    function = lambda lib, x: getattr(lib.nn, name)(**options)(x)  # noqa: E731
    compare(function, x, order=1, rtol=1e-5, atol=1e-6)


@each_activation
def test_activation_passes_nan_on_and_takes_an_empty_batch(name, options):
    module = getattr(nn, name)(**options)
    assert module(tn.tensor([math.nan])).isnan().all()
    assert module(tn.zeros(0, 3)).shape == (0, 3)


@pytest.mark.parametrize(
    ("function", "values", "slopes"),
    [
        (F.elu, [-1, math.inf], [0, 1]),
        (F.leaky_relu, [-math.inf, math.inf], [0.01, 1]),
        (F.softplus, [0, math.inf], [0, 1]),
        (F.logsigmoid, [-math.inf, 0], [1, 0]),
        (F.hardtanh, [-1, 1], [0, 0]),
    ],
)
def test_activation_takes_its_limit_at_infinity(function, values, slopes):
    x = leaf([-math.inf, math.inf])
    y = function(x)
    y.backward(tn.ones(2))
    check(y, values)
    check(x.grad, slopes)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_has_a_finite_gradient_where_the_square_overflows(approximate):
    x = leaf([-1e30, 1e30])
    F.gelu(x, approximate).sum().backward()
    check(x.grad, [0, 1])


@pytest.mark.parametrize("name", ["ReLU", "ReLU6", "SiLU", "LeakyReLU", "ELU", "Hardtanh"])
def test_in_place_activation_overwrites_its_input_and_keeps_the_gradient(name, device):
    x = tn.tensor([-2.0, -0.5, 0.5, 2.0], device=device, requires_grad=True)
    h, expected = x * 1, getattr(nn, name)()(x)
    assert getattr(nn, name)(inplace=True)(h) is h
    assert h.equal(expected)
    assert tn.autograd.grad(h.sum(), x)[0].equal(tn.autograd.grad(expected.sum(), x)[0])
    with pytest.raises(RuntimeError, match="leaf"):
        getattr(nn, name)(inplace=True)(x)


def test_numpy_options_do_not_widen_float32():
    x, half = tn.ones(2), np.float64(0.5)
    results = F.leaky_relu(x, half), F.elu(x, half), F.softplus(x, half), F.hardtanh(x, -half, half)
    assert {y.dtype for y in results} == {tn.float32}


def test_softmax_gives_the_lectures_answer():
    check(nn.Softmax()(tn.tensor([0.4, 0.1, 0.9, 0.5])), [0.22, 0.16, 0.37, 0.25], atol=0.006)


def test_softmax_needs_a_dim_only_beyond_a_matrix():
    check(F.log_softmax(tn.zeros(3, 2)).exp(), np.full((3, 2), 0.5))
    with pytest.raises(ValueError, match="dim="):
        F.softmax(tn.zeros(2, 2, 2))


@given(shape=shapes, shared=st.booleans(), rng=generators)
def test_prelu_matches_pytorch(device, shape, shared, rng):
    x = rng.integers(-2, 3, shape) * rng.random(shape)
    weight = rng.normal(size=1 if shared or len(shape) < 2 else shape[1])
    order = 2 if x.all() else 1  # There is no second derivative at the kink.
    compare(
        lambda lib, *xs: lib.nn.functional.prelu(*xs),
        x,
        weight,
        device=device,
        learned=2,
        order=order,
    )


def test_prelu_starts_at_a_quarter():
    check(nn.PReLU(2)(tn.tensor([[-4.0, 4.0]])), [[-1, 4]])


def test_srelu_has_three_pieces_and_learns_all_four_values():
    x = leaf([-3.0, 0.5, 4.0])
    values = leaf([-1.0]), leaf([0.5]), leaf([2.0]), leaf([3.0])
    y = F.srelu(x, *values)
    y.sum().backward()
    check(y, [-2, 0.5, 8])
    check(x.grad, [0.5, 1, 3])
    check(tn.cat([value.grad for value in values]), [0.5, -2, -2, 2])


def test_srelu_starts_as_a_leaky_relu_with_values_for_each_channel(device):
    module, x = nn.SReLU(3, device=device), tn.randn(2, 3, 4, device=device) * 3
    assert module(x).allclose(F.leaky_relu(x, 0.2))
    assert list(module.state_dict()) == ["t_left", "a_left", "t_right", "a_right"]
    module.a_left.data[1] = 1
    assert module(x)[:, 1].allclose(x[:, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.gelu(x, "fast"), "approximate"),
        (lambda x: F.hardtanh(x, 1, -1), "min_val"),
        (lambda x: F.softplus(x, beta=0), "beta"),
        (nn.PReLU(4), "3 channels"),
        (nn.SReLU(4), "3 channels"),
    ],
)
def test_bad_option_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(tn.zeros(2, 3, 4))
