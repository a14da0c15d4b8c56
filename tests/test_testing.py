import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tinygrad_nn.ops.apply import apply
from tinygrad_nn.ops.op import Op
from tinygrad_nn.testing import Constant, arrays, broadcastable, check, shapes, to_tensor

X = np.array([[0.5, -1.25, 2.0], [1.5, 0.75, -0.25]])


def cube_with(rule):
    class Cube(tn.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return rule(grad, *ctx.saved_tensors)

    return Cube.apply


@given(arrays())
def test_a_right_function_passes_to_the_third_order(device, x):
    check(cube_with(lambda g, x: 3 * x**2 * g), x, reference=lambda x: x**3, order=3, device=device)


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, x: 2 * x**2 * g,
        lambda g, x: 3.01 * x**2 * g,
        lambda g, x: 3 * x**2,
        lambda g, x: (3 * x**2 * g).flip(0),
        lambda g, x: None,
    ],
)
def test_a_wrong_first_derivative_is_caught(rule):
    with pytest.raises(AssertionError, match="order 1 for argument 0"):
        check(cube_with(rule), X)


def test_a_rule_that_is_wrong_only_at_the_second_order_is_caught():
    cube = cube_with(lambda g, x: 3 * x * x.detach() * g)
    check(cube, X, order=1)
    with pytest.raises(AssertionError, match="order 2 for argument 0"):
        check(cube, X)


def test_a_wrong_rule_of_an_op_is_caught_and_its_argument_is_named():
    class Times(Op):
        def forward(xp, a, b):
            return a * b

        def backward(xp, grad, b):
            return grad * b, grad * b

    with pytest.raises(AssertionError, match="order 1 for argument 1"):
        check(lambda a, b: apply(Times, a, b), X, X + 1)
    check(lambda a, b: apply(Times, a, b), X, Constant(X + 1), order=1)


def test_a_rule_that_writes_to_what_it_was_given_is_caught():
    class Double(Op):
        def forward(xp, x):
            return 2 * x

        def backward(xp, grad):
            grad *= 2
            return grad

    with pytest.raises(AssertionError, match="after backward"):
        check(lambda x: apply(Double, x), X)


def test_wrong_values_a_cut_graph_and_widening_are_caught():
    with pytest.raises(AssertionError, match="the reference"):
        check(tn.sin, X, reference=np.cos)
    with pytest.raises(AssertionError, match="order 1"):
        check(tn.Tensor.detach, X)
    with pytest.raises(AssertionError, match=r"output 0 is torch\.float64"):
        check(tn.Tensor.double, X)


def test_a_random_function_is_checked_without_disturbing_the_stream():
    state = tn.get_rng_state()
    check(lambda x: x * tn.rand(x.shape).to(x.dtype), X)
    assert tn.get_rng_state() == state


@pytest.mark.parametrize(
    "wanted",
    [
        lambda x: x.ndim == 0,
        lambda x: x.size == 0,
        lambda x: x.size > 8 and x.flags.c_contiguous,
        lambda x: x.flags.f_contiguous and not x.flags.c_contiguous,
        lambda x: x.size > 1 and min(x.strides) > x.itemsize,
        lambda x: x.size > 1 and min(x.strides) < 0,
    ],
)
def test_arrays_come_in_every_layout(wanted):
    assert wanted(find(arrays(), wanted, settings=settings(max_examples=500, phases=["generate"])))


@given(arrays(shapes(1, min_side=2), 1, 3))
def test_a_tensor_keeps_the_values_and_the_kind_of_layout_of_its_array(device, array):
    x = to_tensor(array, device=device)
    assert x.tolist() == array.tolist() and array.min() >= 1 and array.max() <= 3
    assert x.is_leaf and x.requires_grad and x.is_contiguous() == array.flags.c_contiguous


@given(shapes(), st.data())
def test_broadcastable_shapes_broadcast(shape, data):
    assert np.broadcast_shapes(shape, data.draw(broadcastable(shape))) == shape
