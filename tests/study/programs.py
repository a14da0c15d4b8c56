"""Graphs for the tests. Drawn programs have broadcasts, reuse, writes and several outputs."""

import numpy as np
from hypothesis import strategies as st

import tinygrad_nn as tn
from tinygrad_nn import nn, study


class Both(tn.autograd.Function):
    """The sum and the product."""

    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a + b, a * b

    @staticmethod
    def backward(ctx, total, product):
        a, b = ctx.saved_tensors
        return total + product * b, total + product * a


def overwritten(a, b):
    y = a.expand(2, 3).clone()
    y[0] = b.sum()
    y += a
    return y


MOVES = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: a - 2 * b,
    lambda a, b: a / (b * b + 1),
    lambda a, b: a.tanh(),
    lambda a, b: a.relu(),
    lambda a, b: a.mean(),
    lambda a, b: a.expand(2, 3)[1],
    lambda a, b: a.expand(2, 3)[[1, 1]],
    lambda a, b: a.expand(2, 3) @ b.expand(2, 3).T @ a.expand(2, 3),
    lambda a, b: tn.cat([a.expand(2, 3), b.expand(2, 3)]).softmax(0)[1:3],
    lambda a, b: tn.mul(*Both.apply(a, b)),
    lambda a, b: Both.apply(a, b)[1],
    lambda a, b: a.double() * b.float(),
    overwritten,
]
programs = st.lists(
    st.tuples(st.sampled_from(MOVES), st.integers(0, 99), st.integers(0, 99)),
    min_size=1,
    max_size=7,
)


def run(program, device="cpu"):
    """The loss, and a list of the leaves and then of each move's result."""
    random = np.random.default_rng(0)
    xs = [
        tn.tensor(random.uniform(-1, 1, shape), dtype=tn.float32, device=device).requires_grad_()
        for shape in [(2, 3), (3,), (2, 1), ()]
    ]
    for move, i, j in program:
        xs.append(move(xs[-1 - i % len(xs)], xs[j % len(xs)]))
    return sum(x.sum() for x in xs[4:]), xs


def true_gradients(loss, xs):
    """What backward() gives each of xs, under the name that the study tools will find for it."""
    for x in xs:
        x.retain_grad()
    loss.backward()
    return {f"xs[{i}]": x.grad.cpu().numpy() for i, x in enumerate(xs) if x.grad is not None}


def shown(text):
    """The numbers after the = of "grad x = [1, 2]  (a remark)"."""
    numbers = text.split(" = ")[1].split("  (")[0]
    return [float(word) for word in numbers.replace("[", "").replace("]", "").split(",")]


def rounded(array):
    return [float(f"{value:.4g}") for value in array.ravel().tolist()]


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(2, 2)

    def forward(self, x):
        return x + self.inner(x).tanh()


def residual_loss(blocks):
    model, x = nn.Sequential(*(Residual() for _ in range(blocks))), tn.ones(1, 2)
    with study.record():
        return model(x).sum()


HOSTILE = '</script><b>"\\'


def hostile_loss(name=HOSTILE):
    model = nn.Sequential()
    model.add_module(name, nn.Linear(1, 1))
    with study.record():
        return model(tn.ones(1, 1)).sum()  # This line is shown too: </script><b>"<!--


def _layer(kind, *sizes):
    def run(x):
        y = kind(*sizes).to(x.device, x.dtype)(x)
        return y[0] if isinstance(y, tuple) else y

    return run


# A function, the shape of its input, and some of the names in its definition.
LAYERS = {
    "conv": (_layer(nn.Conv2d, 1, 2, 2), (1, 1, 4, 4), ["patches", "filters", "feature_maps"]),
    "max pool": (_layer(nn.MaxPool2d, 2), (1, 1, 4, 4), ["windows"]),
    "mean pool": (_layer(nn.AvgPool2d, 2), (1, 1, 4, 4), ["windows"]),
    "batch norm": (_layer(nn.BatchNorm1d, 2), (4, 2), ["mean", "variance", "x_hat"]),
    "layer norm": (_layer(nn.LayerNorm, 3), (2, 3), ["centred", "std", "x_hat"]),
    "group norm": (_layer(nn.GroupNorm, 2, 4), (1, 4, 2), ["grouped", "variance", "x_hat"]),
    "cross-entropy": (
        lambda x: nn.functional.cross_entropy(x, tn.tensor([0, 2], device=x.device)),
        (2, 3),
        ["log_probabilities", "losses"],
    ),
    "attention": (
        lambda x: nn.functional.scaled_dot_product_attention(x, x.detach(), x.detach().cos()),
        (3, 2),
        ["scores", "weights"],
    ),
    "rnn": (_layer(nn.RNN, 2, 2), (3, 1, 2), ["from_state_2", "h_3"]),
    "lstm": (_layer(nn.LSTM, 2, 2), (3, 1, 2), ["forget_gate_3", "candidate_1", "c_2", "h_3"]),
    "gru": (_layer(nn.GRU, 2, 2), (3, 1, 2), ["reset_gate_1", "update_gate_3"]),
}


def through_time(kind):
    """A loss on the last of 40 steps. An LSTM's forget gate starts open."""
    layer = kind(2, 8)
    if kind is nn.LSTM:
        layer.bias_hh_l0.data[8:16] = 4
    return layer(tn.randn(40, 1, 2))[0][-1].sum()
