"""A mistake in a training step is named, with its values and a fix, and changes nothing."""

import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F


def changed_saved_tensor(model, x):
    loss = model(x).sum()
    x.mul_(2)
    loss.backward()


def second_backward(model, x):
    hidden = model[0](x)
    tn.autograd.grad(hidden.sum(), model[0].weight)
    model[1:](hidden).sum().backward()


def failing_hook(model, x):
    hidden = model[0](x)
    hidden.register_hook(lambda grad: grad[0])
    model[1:](hidden).sum().backward()


MISTAKES = {
    r"linear.*\(3, 5\).*\(4, 3\).*in_features": lambda model, x: model(x.T),
    r"matmul.*\(5, 2\) and \(5, 3\).*transpose": lambda model, x: model(x) @ x,
    r"Add.*\(5, 2\) and \(5, 3\).*reshape": lambda model, x: model(x) + x,
    r"cross_entropy.*label 2.*0 to 1": lambda model, x: F.cross_entropy(
        model(x), tn.tensor([0, 1, 2, 0, 0])
    ),
    r"gather.*index 2.*0 to 1": lambda model, x: model(x).gather(1, tn.full((5, 1), 2)),
    r"reshape.*\(5, 2\).*10 elements.*\(3, -1\)": lambda model, x: model(x).view(3, -1),
    r"index 5.*size 5": lambda model, x: model(x)[tn.tensor([0, 5])],
    r"mse_loss.*\(5, 1\).*\(5,\).*reshape": lambda model, x: F.mse_loss(model(x)[:, :1], x[:, 0]),
    r"Linear.*cpu and cuda:0.*to\(device\)": lambda model, x: model(x.cuda()),
    r"backward.*\(5, 2\).*sum\(\)": lambda model, x: model(x).backward(),
    r"add_.*leaf.*no_grad": lambda model, x: model[0].weight.add_(1),
    r"Linear.*\(5, 4\).*in-place.*clone\(\)": changed_saved_tensor,
    r"Linear.*freed.*retain_graph=True": second_backward,
    r"hook.*\(5, 4\).*\(4,\)": failing_hook,
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_explained_and_leaves_parameters_and_gradients_alone(message, cuda):
    model, x = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)), tn.randn(5, 3)
    model(x).sum().backward()
    before = [(p.tolist(), p.grad.tolist()) for p in model.parameters()]
    with pytest.raises((RuntimeError, ValueError, IndexError), match=message):
        MISTAKES[message](model, x)
    assert [(p.tolist(), p.grad.tolist()) for p in model.parameters()] == before
    assert tn.is_grad_enabled()


SLIPS = {
    r"MSELoss: make the loss first.*MSELoss\(\)\(": lambda x: nn.MSELoss(x, x),
    r"CrossEntropyLoss: make the loss first": lambda x: nn.CrossEntropyLoss(x, x.argmax(1)),
    r"^max: .*\(0, 1\).*amax": lambda x: x.max(dim=(0, 1)),
    r"^min: .*0\.0.*clamp": lambda x: tn.min(x, 0.0),
    r"add\(other, alpha=": lambda x: x.add_(-0.1, x),
    r"sub\(other, alpha=": lambda x: x.sub(0.1, x),
    r"addcmul\(tensor1, tensor2, value=": lambda x: x.addcmul_(0.1, x, x),
    r"addcdiv\(tensor1, tensor2, value=": lambda x: x.addcdiv_(0.1, x, x),
    r"Adam: lr .*'1e-3'.*float\(\)": lambda x: tn.optim.Adam([x], lr="1e-3"),
    r"Adam: betas .*'0.9'": lambda x: tn.optim.Adam([x], betas=("0.9", 0.99)),
}


@pytest.mark.parametrize("message", SLIPS)
def test_a_call_of_the_wrong_form_is_told_the_right_one(message):
    x = tn.ones(2, 3)
    with pytest.raises(TypeError, match=message):
        SLIPS[message](x)
    assert (x == 1).all()
