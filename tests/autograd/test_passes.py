import math
import pickle
import threading
import weakref

import pytest

import tinygrad_nn as tn
from tests.helpers import check, leaf
from tinygrad_nn.autograd import GradcheckError, Variable, grad, gradcheck, gradgradcheck
from tinygrad_nn.autograd.functional import hessian, jacobian
from tinygrad_nn.ops.apply import apply
from tinygrad_nn.ops.op import Op


def test_grad_returns_gradients_and_stores_none():
    x, y = leaf(2.0), leaf(3.0)
    hidden = x * y
    assert [g.item() for g in grad(hidden**2, (x, y, hidden))] == [36, 24, 12]
    assert x.grad is y.grad is hidden.grad is None


def test_backward_with_inputs_reaches_only_those():
    x, y = leaf(2.0), leaf(3.0)
    hidden = x * y
    (hidden**2).backward(inputs=[x, hidden], retain_graph=True)
    tn.autograd.backward([hidden], inputs=x)
    assert (x.grad.item(), hidden.grad.item(), y.grad) == (39, 12, None)


def test_a_view_made_once_serves_every_step(device):
    w = tn.ones(2, 3, device=device, requires_grad=True)
    view, optimizer = w.t()[1:].unsqueeze(0), tn.optim.SGD([w], lr=0.25)
    for _ in range(3):
        optimizer.zero_grad()
        view.square().sum().backward()
        optimizer.step()
    check(w.cpu(), [[1, 0.125, 0.125]] * 2)


def test_a_second_pass_is_refused_only_where_values_were_freed():
    x = leaf([1.0, 2.0])
    joined, doubled = tn.cat([x, x]).sum(), (x * 2).sum()
    for loss in (joined, joined, doubled):
        loss.backward()
    with pytest.raises(RuntimeError, match="Mul saved were freed"):
        doubled.backward()
    check(x.grad, [6, 6])


def test_a_hook_outlasts_freezing_and_thawing():
    x = leaf([1.0, 2.0])
    x.register_hook(lambda g: g * tn.tensor([1.0, 0.0]))
    pickle.dumps(x.requires_grad_(False))
    x.requires_grad_().sum().backward()
    check(x.grad, [1, 0])


def test_threads_that_add_to_one_gradient_lose_nothing():
    x = tn.ones(300, 300, requires_grad=True)  # Large enough that NumPy lets threads overlap.

    def work():
        for _ in range(200):
            (x * 1).sum().backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (x.grad == 800).all()


def test_several_outputs_add_up_even_if_one_comes_from_another():
    x = leaf([1.0, 2.0])
    y = x * x
    weights = [tn.tensor([1.0, 10.0]), None, tn.ones(2)]
    check(grad([y, y.sum(), y], x, weights, retain_graph=True)[0], [6, 48])
    tn.autograd.backward([y, y.sum(), y], weights)
    check(x.grad, [6, 48])
    check(weights[0], [1, 10])


def test_an_unused_input_is_an_error_unless_it_is_allowed():
    x, unused = leaf(1.0), leaf([1.0, 1.0])
    with pytest.raises(RuntimeError, match=r"input 1.*allow_unused"):
        grad(x * 2, (x, unused))
    assert grad(x * 2, (x, unused), allow_unused=True)[1] is None
    check(grad(x * 2, unused, materialize_grads=True)[0], [0, 0])
    with pytest.raises(RuntimeError, match="does not require grad"):
        grad(x * 2, tn.ones(1))


def test_grad_leaves_the_branches_that_it_does_not_need():
    x, w = leaf(2.0), leaf(3.0)
    square = w * w
    grad(x * square, x)
    square.backward()
    check(w.grad, 6.0)


def test_derivatives_go_to_any_order(device):
    x = tn.tensor(0.5, dtype=tn.float64, device=device, requires_grad=True)
    y = x.exp() * x.sin()
    for n in range(1, 6):
        (y,) = grad(y, x, create_graph=True)
        expected = 2 ** (n / 2) * math.exp(0.5) * math.sin(0.5 + n * math.pi / 4)
        assert y.item() == pytest.approx(expected, rel=1e-12)


def test_a_gradient_penalty_trains_through_the_gradient():
    x, w = leaf([1.0, 2.0]), leaf([3.0, 4.0])
    (slope,) = grad((w * x * x).sum(), x, create_graph=True)
    slope.square().sum().backward()
    check(w.grad, [24, 128])


def test_backward_with_create_graph_leaves_a_gradient_that_has_a_graph():
    x = leaf(2.0)
    (x**3).backward(create_graph=True)
    (x**2).backward(create_graph=True)
    check(x.grad, 16.0)
    check(grad(x.grad, x)[0], 14.0)


def test_a_change_to_a_value_that_a_second_derivative_needs_is_never_silent():
    x, scale = leaf(2.0), tn.tensor(3.0)
    (slope,) = grad(x * x * scale, x, create_graph=True)
    scale.zero_()
    try:
        check(grad(slope, x)[0], 6.0)
    except RuntimeError as error:
        assert "in-place" in str(error)


def test_only_leaves_and_retained_tensors_keep_a_gradient():
    x = leaf([1.0, 2.0])
    kept, dropped = x * 2, x * 3
    kept.retain_grad()
    loss = (kept * dropped).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    check(kept.grad, [6, 12])
    check(x.grad, [24, 48])
    assert dropped.grad is None


def test_a_leaf_can_be_its_own_loss_and_a_gradient_takes_the_leafs_dtype():
    x = leaf(1.0)
    x.backward()
    (x.double() * 2).backward(tn.tensor(3))
    assert x.grad.item() == 7 and x.grad.dtype == tn.float32


def test_hooks_run_in_order_on_the_whole_gradient_until_removed(device):
    x, seen = tn.ones(2, device=device, requires_grad=True), []
    y = x * 1
    doubling = y.register_hook(lambda g: g * 2)
    y.register_hook(lambda g: seen.append(g.tolist()))
    x.register_hook(lambda g: g.clamp(max=3))
    loss = y.sum() + y[0]
    loss.backward(retain_graph=True)
    assert x.grad.tolist() == [3, 2]
    doubling.remove()
    loss.backward()
    assert seen == [[4, 2], [2, 1]]


def test_a_hook_that_writes_to_its_gradient_changes_no_other():
    a, b = leaf([1.0]), leaf([1.0])
    b.register_hook(lambda g: g.mul_(5))
    (a + b).backward()
    assert (a.grad.item(), b.grad.item()) == (1, 5)


def test_a_hook_is_differentiated_under_create_graph():
    x = leaf(2.0)
    y = x * x
    with y.register_hook(lambda g: g * x):
        (slope,) = grad(y, x, create_graph=True)
    check(grad(slope, x)[0], 8.0)


def test_grad_modes_nest_and_are_restored_after_an_error():
    x = leaf(1.0)
    with pytest.raises(KeyError), tn.no_grad():
        with tn.enable_grad():
            assert (x * 2).requires_grad
        assert not (x * 2).requires_grad and not tn.is_grad_enabled()
        raise KeyError
    with tn.inference_mode():
        assert not (x * 2).requires_grad
    with tn.set_grad_enabled(False):
        assert not (x * 2).requires_grad
    assert (x * 2).requires_grad


@pytest.mark.parametrize("decorator", [tn.no_grad, tn.no_grad(), tn.inference_mode()])
def test_no_grad_decorates_functions_and_generators(decorator):
    @decorator
    def modes():
        yield tn.is_grad_enabled()
        yield tn.is_grad_enabled()

    assert not decorator(tn.is_grad_enabled)()
    assert [(inside, tn.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2


def test_threads_differentiate_their_own_graphs_at_once():
    leaves = [leaf([float(i)] * 2000) for i in range(4)]

    def work(x):
        for _ in range(50):
            (x * x).mean().backward()

    threads = [threading.Thread(target=work, args=(x,)) for x in leaves]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for i, x in enumerate(leaves):
        check(x.grad, [i / 20] * 2000)


def test_variable_makes_a_leaf():
    x = Variable(tn.ones(2), requires_grad=True)
    x.sum().backward()
    check(x.grad, [1, 1])


def test_a_jacobian_has_the_outputs_axes_and_then_the_inputs(device):
    matrix, x = tn.arange(6.0, device=device).reshape(2, 3), tn.ones(3, device=device)
    assert jacobian(matrix.mv, x).tolist() == matrix.tolist()
    assert jacobian(tn.t, matrix).shape == (3, 2, 2, 3)
    with tn.no_grad():
        table = jacobian(lambda a, b: (a * b, a.detach()), (x[0] * 2, x[0] * 3))
    assert [[entry.item() for entry in row] for row in table] == [[3, 2], [0, 0]]


def test_a_hessian_holds_each_second_derivative_and_can_be_differentiated():
    x = leaf([1.0, 2.0])
    check(hessian(lambda x: x[0] ** 3 * x[1], x), [[12, 3], [3, 0]])
    check(hessian(tn.sum, x), [[0, 0], [0, 0]])
    check(hessian(tn.dot, (x, x))[0][1], [[1, 0], [0, 1]])
    hessian(lambda x: (x**4).sum(), x, create_graph=True).sum().backward()
    check(x.grad, [24, 48])
    with pytest.raises(RuntimeError, match="one value"):
        hessian(tn.exp, x)


def test_gradcheck_passes_right_rules_and_fails_wrong_ones(device):
    x = tn.randn(2, dtype=tn.float64, device=device, requires_grad=True)
    before = x.tolist()
    assert gradcheck(tn.mul, (x, 2)) and gradgradcheck(tn.sin, x) and gradcheck(tn.mul, (x, x))
    with pytest.raises(GradcheckError, match="output 0 with respect to input 0"):
        gradcheck(lambda x: x * x.detach(), x)
    assert not gradgradcheck(lambda x: x * x.detach(), x, raise_exception=False)
    assert x.tolist() == before and x.grad is None
    with pytest.raises(ValueError, match="float64"):
        gradcheck(tn.sin, leaf([1.0]))


def test_parts_of_one_rule_that_share_memory_are_not_added_into():
    class TwiceTheSum(Op):
        def forward(xp, a, b):
            return 2 * (a + b)

        def backward(xp, grad):
            part = 2 * grad
            return part, part

    a, b = tn.ones(2, requires_grad=True), tn.ones(2, requires_grad=True)
    (a * 10 + apply(TwiceTheSum, a, b)).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([12, 12], [2, 2])


def test_a_leaf_that_is_frozen_and_unfrozen_keeps_its_place_in_the_graph():
    x = tn.tensor(1.0, requires_grad=True)
    doubled = x * 2
    x.requires_grad_(False).requires_grad_(True)
    assert tn.autograd.grad(doubled + x * 3, x)[0].item() == 5


def test_a_generator_under_no_grad_is_also_closed_under_it():
    modes = []

    @tn.no_grad()
    def numbers():
        try:
            yield 1
        finally:
            modes.append(tn.is_grad_enabled())

    next(generator := numbers())
    generator.close()
    assert modes == [False]


def test_a_rule_for_no_operand_is_refused():
    with pytest.raises(TypeError, match="backward_x is the rule of no operand"):

        class Typo(Op):
            def forward(xp, a):
                return -a

            def backward_x(xp, grad):
                return -grad


def test_a_rule_can_use_numpys_names_for_a_second_derivative():
    class Cube(Op):
        def forward(xp, x):
            return xp.arctan(xp.power(x, 3))

        def backward(xp, grad, x):
            return grad * xp.multiply(3, x * x) * xp.power(xp.cos(xp.arctan(x * x * x)), 2)

    x = tn.tensor([0.5, -1.2], dtype=tn.float64, requires_grad=True)
    assert tn.autograd.gradgradcheck(lambda x: apply(Cube, x), x)


def test_a_long_graph_is_freed_without_overflowing_the_stack():
    y = leaf(1.0) + 1
    first = weakref.ref(y.grad_fn)
    for _ in range(10_000):
        y = y + 1
    del y
    assert first() is None


def test_gradcheck_says_that_the_table_it_prints_has_the_outputs_shape():
    x = tn.ones(2, dtype=tn.float64, requires_grad=True)
    with pytest.raises(GradcheckError, match=r"at \(0,\) is, for each entry of that output,"):
        gradcheck(lambda x: x * x.detach(), x)
