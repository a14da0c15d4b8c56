import numpy as np
import pytest

import tinygrad_nn as tn
from tests.helpers import check, leaf
from tinygrad_nn import testing
from tinygrad_nn.autograd import Function, grad

X = np.array([0.5, -1.0, 1.5])


def function(forward, backward):
    rules = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (Function,), rules).apply


class ScaledExp(Function):
    """Saves its output and a number, and has a second output that is not differentiable."""

    @staticmethod
    def forward(ctx, x, scale):
        y, sign = (x * scale).exp(), x.sign()
        ctx.save_for_backward(y)
        ctx.mark_non_differentiable(sign)
        ctx.scale = scale
        return y, sign

    @staticmethod
    def backward(ctx, grad, unused):
        return grad * ctx.saved_tensors[0] * ctx.scale, None


class SumAndProduct(Function):
    @staticmethod
    def forward(a, b):
        return a + b, a * b

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, of_sum, of_product):
        a, b = ctx.saved_tensors
        return of_sum + of_product * b, of_sum + of_product * a


def test_a_function_that_saves_its_output_has_every_derivative(device):
    testing.check(ScaledExp.apply, X, 0.5, order=3, device=device)
    assert [y.requires_grad for y in ScaledExp.apply(leaf(1.0), 2)] == [True, False]


def test_outputs_may_go_unused_and_inputs_may_broadcast_or_repeat(device):
    testing.check(SumAndProduct.apply, X, X[:2, None], device=device)
    testing.check(lambda x: SumAndProduct.apply(x, x)[1], X, device=device)


def test_a_function_knows_which_inputs_need_gradients():
    def backward(ctx, grad):
        assert ctx.needs_input_grad == (False, True, False)
        return None, -grad, None

    x = leaf(1.0)
    function(lambda ctx, a, b, c: a + b, backward)(tn.tensor(1.0), x, "text").backward()
    check(x.grad, -1.0)


def test_a_function_may_return_its_input_and_write_to_its_gradient():
    x, other = leaf([1.0]), leaf([1.0])
    y = function(lambda ctx, x: x, lambda ctx, grad: grad.neg_())(x)
    (y + other).backward()
    assert x.is_leaf and (x.grad.item(), other.grad.item()) == (-1, 1)


def test_a_tensor_that_backward_returns_is_not_written_to():
    x, kept = leaf([1.0]), tn.ones(1)
    (x + function(lambda ctx, x: x, lambda ctx, grad: kept)(x)).backward()
    x.grad += 1
    assert (x.grad.item(), kept.item()) == (3, 1)


def test_backward_may_run_a_pass_of_its_own():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    def recompute(ctx, incoming):
        with tn.enable_grad():
            x = ctx.saved_tensors[0].detach().requires_grad_()
            return grad(x.sin(), x, incoming)

    testing.check(function(forward, recompute), X, order=1)


def saves_an_intermediate(ctx, x):
    ctx.save_for_backward(2 * x)
    return x * x


def saves_a_list(ctx, x):
    ctx.values = [2 * x]
    return x * x


def saves_its_input(ctx, x):
    ctx.save_for_backward(x)
    return x * x


@pytest.mark.parametrize(
    ("forward", "slope"),
    [
        (saves_an_intermediate, lambda ctx: ctx.saved_tensors[0]),
        (saves_a_list, lambda ctx: ctx.values[0]),
        (saves_its_input, lambda ctx: tn.tensor(2 * ctx.saved_tensors[0].detach().numpy())),
    ],
)
def test_a_second_derivative_that_cannot_be_known_is_refused(forward, slope):
    x = leaf(3.0)
    y = function(forward, lambda ctx, grad: grad * slope(ctx))(x)
    (first,) = grad(y, x, create_graph=True)
    check(first, 6.0)
    with pytest.raises(RuntimeError, match="Custom has no second derivative"):
        (first + x).backward()


def test_a_change_to_a_saved_input_is_refused():
    x = leaf([1.0]) * 1
    y = function(saves_its_input, lambda ctx, grad: grad)(x)
    x += 1
    with pytest.raises(RuntimeError, match=r"Custom.*in-place"):
        y.backward()


def test_a_forward_that_changes_its_input_is_refused():
    with pytest.raises(RuntimeError, match="changed an input in place"):
        function(lambda ctx, x: x.mul_(2), lambda ctx, grad: grad)(leaf([1.0]) * 1)


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda ctx, grad: grad, "1 gradients for 2 arguments"),
        (lambda ctx, grad: (grad, None, grad), "3 gradients for 2 arguments"),
        (lambda ctx, grad: (grad[:1], None), r"shape \(2,\)"),
        (lambda ctx, grad: (grad.numpy(), None), "got a NumPy array"),
    ],
)
def test_gradients_that_do_not_fit_are_refused(backward, message):
    x = leaf([1.0, 2.0])
    with pytest.raises(RuntimeError, match=f"Custom.backward.*{message}"):
        function(lambda ctx, x, n: x * n, backward)(x, 2).sum().backward()
    assert x.grad is None


@pytest.mark.parametrize("name", ["constants", "non_differentiable", "outputs"])
def test_an_attribute_of_ctx_reaches_backward_whatever_its_name(name):
    class Scale(tn.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            setattr(ctx, name, (2.0, 3.0))
            return x * 5

        @staticmethod
        def backward(ctx, grad):
            return grad * sum(getattr(ctx, name))

    x = tn.ones(1, requires_grad=True)
    Scale.apply(x).backward()
    assert x.grad.item() == 5
