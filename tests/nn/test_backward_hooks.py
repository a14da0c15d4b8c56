import pytest

import tinygrad_nn as tn
from tests.nn.oracle import same
from tinygrad_nn import nn
from tinygrad_nn.errors import CompileWarning


def hooked(T, device, create_graph):
    """All that the hooks of a model with several inputs and outputs see, and its gradients."""

    class Mixer(T.nn.Module):
        def forward(self, a, scale, b):
            return a * b * scale, a.sum(), b.exp()

    def note(module, grad_input, grad_output):
        seen.extend([*grad_input, *grad_output])

    T.manual_seed(0)
    seen, mixer, layer = [], Mixer(), T.nn.Linear(3, 3).to(device)
    for module in (mixer, layer):
        module.register_full_backward_hook(note)
    mixer.register_full_backward_hook(lambda _, g, __: (2 * g[0], None, g[2]), prepend=True)
    x = T.randn(2, 3).to(device)
    h = layer(x)
    y, total, _ = mixer(layer(h), 3, h)
    loss = y.square().sum() + total + h.sum()
    (grad,) = T.autograd.grad(loss, layer.weight, create_graph=create_graph)
    return [*seen, grad]


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("create_graph", [False, True])
def test_hooks_see_what_pytorchs_see(device, create_graph):
    theirs = hooked(pytest.importorskip("torch"), "cpu", create_graph)
    for a, b in zip(hooked(tn, device, create_graph), theirs, strict=True):
        assert (a is None) == (b is None)
        if a is not None:
            same(a, b, 1e-5, 1e-6)


def test_a_hook_can_be_removed_and_is_idle_without_a_graph():
    layer, x, calls = nn.Tanh(), tn.ones(2, requires_grad=True), []
    with layer.register_full_backward_hook(lambda *args: calls.append(args)):
        layer(x).relu_().sum().backward()
        with tn.no_grad():
            layer(x)
    layer(x).sum().backward()
    assert len(calls) == 1


def test_what_a_hook_cannot_do_is_refused():
    x = tn.ones(2, requires_grad=True)
    for layer, hook, message in [
        (nn.ReLU(inplace=True), print, "inplace=False"),
        (nn.Tanh(), lambda _, g, __: g[0], "tuple of 1"),
        (nn.Tanh(), lambda _, g, __: (g[0][:1],), r"returned \(1,\)"),
    ]:
        layer.register_full_backward_hook(hook)
        with pytest.raises(RuntimeError, match=message):
            layer(x * 2).sum().backward()


def test_a_compiled_step_still_calls_the_hook_each_time():
    layer, calls = nn.Linear(2, 1), []
    layer.register_full_backward_hook(lambda *args: calls.append(1))
    step = tn.compile(lambda x: layer(x).sum().backward())
    with pytest.warns(CompileWarning, match="backward hook"):
        for _ in range(4):
            step(tn.ones(2))
    assert len(calls) == 4
