"""Values at which a shortcut in an op would overflow, cancel, or spread a NaN."""

import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.helpers import check, leaf
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F


def test_a_product_of_large_and_small_factors_does_not_overflow():
    x = leaf([[100.0, 0.01]] * 32)
    x.prod().backward()
    check(x.prod(), 1)
    check(x.grad, [[0.01, 100]] * 32)
    check(tn.tensor([0.0, 1, 1e30, 1e30]).prod(), 0)
    check(tn.tensor([300.0, 300, 0.001, 0.001]).half().prod(), 0.09, rtol=2e-3)


def test_the_input_of_log_softmax_may_be_written_to_afterwards():
    x = leaf([0.0, 0.0])
    h = x * 1
    y = h.log_softmax(0)
    h /= 2
    y[0].backward()
    check(x.grad, [0.5, -0.5])


def test_smooth_l1_loss_stays_within_float16():
    error = tn.tensor([1000.0]).half()
    check(F.smooth_l1_loss(error, error * 0, beta=200), 900)


def test_binary_cross_entropy_with_logits_keeps_its_extremes():
    assert F.binary_cross_entropy_with_logits(tn.tensor(math.inf), tn.tensor(0.0)) == math.inf
    x = leaf([16.0])
    F.binary_cross_entropy_with_logits(x, tn.ones(1), pos_weight=tn.tensor([0.1])).backward()
    check(x.grad, [-0.1 * math.exp(-16)], atol=0)


@pytest.mark.parametrize("index", [0, [0]])
def test_a_write_that_detect_anomaly_stops_changes_nothing(index):
    y = leaf([1.0, 2.0]) * 1
    with pytest.raises(RuntimeError, match="nan"), tn.autograd.detect_anomaly():
        y[index] = math.nan
    check(y, [1, 2])
    assert y.grad_fn.name == "Mul"


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_bad_pixel_spoils_only_the_windows_that_hold_it(bad):
    x = tn.ones(4, 3, 32, 32)
    x[0, 0, 10, 10] = bad
    assert (~F.conv2d(x, tn.ones(4, 3, 3, 3), padding=1).isfinite()).sum() == 4 * 9


def test_a_numpy_eps_or_a_bool_divisor_leaves_the_dtype_as_it_is():
    x, eps = tn.randn(3, 4), np.float64(1e-5)
    batch_norm = tn.nn.BatchNorm1d(4, eps)
    results = batch_norm(x), batch_norm.eval()(x), tn.nn.LayerNorm(4, eps)(x)
    assert {y.dtype for y in results} == {tn.float32}
    assert tn.div(tn.tensor([7]), True, rounding_mode="trunc").dtype == tn.int64


def test_a_products_gradient_is_finite_where_only_a_pair_overflows():
    x = leaf([1e-30, 1, 1e20, 1e20])
    x.prod().backward()
    check(x.grad[1:], [1e10, 1e-10, 1e-10], atol=0)


def test_float16_pools_and_negative_powers_stay_in_range():
    image = tn.full((1, 1, 64, 64), 100.0).half()
    check(F.adaptive_avg_pool2d(image, 2), np.full((1, 1, 2, 2), 100))
    check(tn.tensor(16.0).half() ** -4, 2**-16, atol=0)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_gradient_of_a_max_pool_goes_to_a_nan(compiled, device):
    def gradient(x):
        return tn.autograd.grad(F.max_pool2d(x, 2).sum(), x)[0]

    x = tn.tensor([[[math.inf, math.nan, 0, 0], [0, 2, 0, 1]]], device=device, requires_grad=True)
    run = tn.compile(gradient, fuse=False) if compiled else gradient
    run(tn.ones_like(x, requires_grad=True))
    assert run(x).flatten().tolist() == [0, 1, 0, 0, 0, 0, 0, 1]


def test_a_max_pool_gives_the_index_of_a_pixel_and_never_of_its_padding():
    x = tn.tensor([[-math.inf, -math.inf, math.nan, 0]])
    assert F.max_pool1d(x, 2, padding=1, return_indices=True)[1].tolist() == [[0, 2, 3]]


def test_a_max_pool_of_integers_is_exact():
    assert F.max_pool1d(tn.tensor([[2**24 + 1, 0, 1, 2]]), 2).tolist() == [[2**24 + 1, 2]]


@pytest.mark.parametrize("layer", [nn.ReLU(), nn.LeakyReLU(), nn.ReLU6(), nn.MaxPool1d(2, 1, 1)])
def test_the_second_derivative_of_a_piecewise_linear_net_is_zero(layer):
    x = leaf([[1.0], [2.0]])
    (slope,) = tn.autograd.grad(layer(nn.Linear(1, 3)(x)).sum(), x, create_graph=True)
    check(tn.autograd.grad(slope.sum(), x)[0], [[0], [0]])


def test_dropout_takes_a_tensor_for_its_rate_and_replays_as_it_changes(device):
    x, dropout = tn.ones(1000, device=device), tn.compile(F.dropout, fuse=False)
    for p, values in ((0.5, [0, 2]), (0.75, [0, 4]), (0.0, [1]), (1.0, [0])):
        for run in (F.dropout, dropout):
            y = run(x, tn.tensor(p, device=device))
            assert y.unique().tolist() == values and abs((y == 0).float().mean() - p) < 0.06
    assert dropout.stats.replays == 3
    with pytest.raises(ValueError, match="between 0 and 1"):
        dropout(x, tn.tensor(1.5, device=device)).tolist()
