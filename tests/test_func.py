# ruff: noqa: E501
import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import func, nn

# Each line is run here and in PyTorch. F is the `func` module.
LINES = """
F.grad(lambda x: x.sin().sum())(x), F.grad(F.grad(F.grad(T.tanh)))(x[0])
F.grad(lambda a, b: (a * b * b).sum(), (0, 1))(x, x), F.grad(lambda a, b: a.sum(), -1)(x, v)
F.grad(lambda a: (a * x).sum())(x), F.grad(lambda a: (a * w).sum())(w), F.grad(T.sum)(w)
F.grad(lambda a: ((a * w).square().sum(), a.cos()), has_aux=True)(x)
F.grad(lambda p, k=1: (p["a"] * p["b"][0]).sum() * k)({"a": x, "b": [v]}, k=2)
F.grad_and_value(lambda a: a.prod())(x), F.grad_and_value(lambda a: (a @ a, a), has_aux=True)(x)
T.autograd.grad(F.grad(lambda a: (a * w).sin().sum())(x).sum(), w)
T.no_grad()(F.grad(lambda a: (a * w).sin().sum()))(x)
F.vjp(lambda a, b: (a * b, a.exp()), x, v)[1]((v, x)), F.vjp(T.exp, x)[1](w), F.vjp(T.exp, w)[0]
F.vjp(lambda a: ({"p": a * a, "q": a.sin()}, a), x, has_aux=True)[1]({"p": v, "q": x})
F.jvp(T.sin, (x,), (v,)), F.jvp(lambda a, b: (m @ a, a * b, x), (x, v), (v, x))
F.jvp(lambda a: (a.softmax(0) * w, a + 1), (x,), (v,), has_aux=True), F.jvp(T.exp, (x,), (w,))
F.jvp(F.grad(lambda a: a.logsumexp(0)), (x,), (v,)), F.jvp(T.relu, (x,), (v,))
F.jvp(lambda a: F.jvp(T.sin, (a,), (a,))[1], (x,), (v,)), F.jvp(T.floor, (x,), (v,))
F.jvp(lambda a: T.where(a > 0, a.sqrt(), 0), (x,), (v,))
F.jacrev(lambda a: (m * a).tanh())(x), F.jacfwd(lambda a: (m * a).tanh())(x), F.jacfwd(T.exp)(x[0])
F.jacrev(lambda a, b: (b @ a, a.sum()), (0, 1))(x, m), F.jacrev(lambda a: (a, a))(x)
F.jacfwd(lambda a, b: {"y": b @ a, "z": a.sum()}, (1, 0))(x, m)
F.jacrev(lambda a: (a * w, a), has_aux=True)(x), F.jacfwd(lambda a: (a * w, a), has_aux=True)(x)
F.hessian(lambda a: a.logsumexp(0))(x), F.hessian(lambda a, b: (b @ a).norm(), (0, 1))(x, m)
F.hessian(T.sum)(x), F.jacfwd(F.jacrev(T.sin))(x), F.jacrev(F.jacfwd(T.sin))(x)
F.vmap(T.dot)(m, m), F.vmap(T.dot, (0, None))(m, w), F.vmap(T.sin, -1, 1)(m), F.vmap(F.vmap(T.exp))(m)
F.vmap(lambda p, k: (p["a"] * p["b"] * k, x), ({"a": 0, "b": None}, None), (1, None))(dict(a=m, b=x), 2)
F.vmap(F.grad(lambda a, row: (a @ row).tanh()), (None, 0))(x, m), F.vmap(F.jacrev(T.sin))(m)
F.grad(lambda a: F.vmap(T.dot, (0, None))(m, a).square().sum())(x)
"""


def described(tree):
    if isinstance(tree, dict):
        return {key: described(item) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        return [described(item) for item in tree]
    values = np.round(tree.detach().numpy(), 9) + 0
    return values.tolist(), values.dtype, tree.requires_grad


@pytest.mark.parametrize("line", LINES.strip().splitlines())
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_transforms_give_pytorchs_values_and_nesting(line):
    def run(T):
        x, v, w, *m = T.tensor(np.random.default_rng(0).normal(size=(5, 3)))
        names = {"x": x, "v": v, "w": w.clone().requires_grad_(), "m": T.stack(m)}
        return described(eval(line, {"T": T, "F": T.func, **names}))

    assert run(tn) == run(pytest.importorskip("torch"))


def test_a_jvp_is_the_slope_along_the_tangent(device):
    x, v = tn.randn(2, 3, device=device)
    y, slope = func.jvp(tn.sin, (x,), (v,))
    assert tn.allclose(y, x.sin()) and tn.allclose(slope, x.cos() * v)
    assert not (y.requires_grad or slope.requires_grad)


def test_gradients_for_each_sample_add_up_to_the_batchs():
    model, x = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)), tn.randn(5, 3)
    weights = {name: p.detach() for name, p in model.named_parameters()}
    loss = lambda weights, row: func.functional_call(model, weights, row).square().sum()  # noqa: E731
    each = func.vmap(func.grad(loss), (None, 0))(weights, x)
    assert all(p.grad is None for p in model.parameters())
    model(x).square().sum().backward()
    for name, p in model.named_parameters():
        assert tn.allclose(each[name].sum(0), p.grad, atol=1e-6)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = self.b = nn.Parameter(tn.ones(()))
        self.register_buffer("calls", tn.zeros(()))

    def forward(self, fail=False):
        self.calls = self.calls + 1
        assert not fail
        return self.a * self.b + sum(self.parameters())


def test_functional_call_ties_weights_and_leaves_the_module_as_it_was():
    model, a = Tied(), tn.tensor(3.0, requires_grad=True)
    before, state = dict(vars(model)), {"calls": tn.tensor(5.0)}
    y = func.functional_call(model, ({"a": a}, state), strict=True)
    assert (y.item(), tn.autograd.grad(y, a)[0].item(), state["calls"].item()) == (12, 7, 6)
    assert func.functional_call(model, {"a": a, **state}, tie_weights=False).item() == 7
    with pytest.raises(AssertionError):
        func.functional_call(model, {"a": a, **state}, kwargs={"fail": True})
    assert all(vars(model)[name] is x for name, x in before.items())


def test_vmap_draws_as_it_is_told():
    noise = lambda x: x + tn.rand(())  # noqa: E731
    assert len(func.vmap(noise, randomness="same")(tn.zeros(4)).unique()) == 1
    assert len(func.vmap(noise, randomness="different")(tn.zeros(4)).unique()) == 4
    with pytest.raises(RuntimeError, match="draws at random"):
        func.vmap(noise)(tn.zeros(4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: func.grad(tn.sin)(x), "0-d tensor"),
        (lambda x: func.grad(tn.sum)(x.long()), "floating-point"),
        (lambda x: func.grad(tn.dot, (0, -2))(x, x), "distinct"),
        (lambda x: func.grad(tn.sum, has_aux=True)(x), "aux"),
        (lambda x: func.jvp(tn.sin, x, x), "tuples"),
        (lambda x: func.jvp(tn.sin, (x,), (x[:1],)), "tangent has shape"),
        (lambda x: func.vjp(tn.sin, x)[1]((x, x)), "cotangents must be"),
        (lambda x: func.vmap(tn.add)(x, x[:1]), "one size"),
        (lambda x: func.vmap(tn.add, (0,))(x, x), "nesting"),
        (lambda x: func.vmap(tn.sin, 0, None)(x), "out_dim"),
        (lambda x: func.functional_call(Tied(), {"c": x}), "has no 'c'"),
        (lambda x: func.functional_call(Tied(), {"a": x, "b": -x}), "tied"),
        (lambda x: func.functional_call(Tied(), {"a": x}, strict=True), "calls"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((TypeError, ValueError, RuntimeError, AttributeError), match=message):
        call(tn.arange(3.0))
