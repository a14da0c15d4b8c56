"""Random programs of ops, views and writes give the right gradient or a clear error."""

import random
import re
import textwrap

import numpy as np
import pytest
from hypothesis import settings

import tinygrad_nn as tn
from tinygrad_nn.testing import check

# `{x}` and `{y}` are tensors from earlier lines, and `fit(y, x)` gives y the shape of x.
OPS = (
    *("{x} + fit({y}, {x})", "{x} - fit({y}, {x})", "{x} * 0.5", "-{x}", "{x}.clone()"),
    *("{x} * fit({y}, {x})", "{x}.sin()", "{x}.tanh()", "{x}.sum(0)", "{x}.cumsum(-1)"),
    *("{x}[None][[0, 0]]", "tn.stack([{x}, fit({y}, {x})])", "{x}[mask({x})]"),
)
VIEWS = (
    *("{x}[...]", "{x}[None]", "{x}.transpose(0, -1)", "{x}.reshape(-1)", "{x}.squeeze()"),
    *("{x}[0]", "{x}[..., -1]", "{x}[1:]", "{x}[..., ::2]", "{x}[::-1]", "{x}.chunk(2)[-1]"),
    *("{x}.unbind(-1)[0]", "{x}.expand(2, *{x}.shape)", "{x}.contiguous()", "{x}.view(-1)"),
)
WRITES = (
    *("{x} += fit({y}, {x})", "{x} *= fit({y}, {x})", "{x} -= {y}.mean()", "{x}.mul_(-0.5)"),
    *("{x}.copy_(fit({y}, {x}))", "{x}.fill_({y}.sum())", "{x}.tanh_()", "{x}.zero_()"),
    *("{x}[0] = fit({y}, {x}[0])", "{x}[1:] = {x}[:-1]", "{x}[..., ::2] *= 1.5", "{x}[-1] = 0.25"),
    *("{x}[[0, -1, 0]] = fit({y}, {x}[[0, -1, 0]])", "{x}[..., [0, 0]] += {y}.mean()"),
    *("{x}[[-1, -1]] = fit({y}, {x}[0])", "{x}[[-1, 0]] = {x}[[0, -1]]", "{x}[mask({x})] = 1.0"),
    *("{x}[mask({x})] = fit({y}, {x}[mask({x})])", "{x}[mask({x})] = {y}.sum()"),
    *("{x}.masked_fill_(mask({x}), -1)", "{x}[mask({x})] *= 2", "{x}[...] = fit({y}, {x})"),
)
CLEAR = "modified by an in-place operation|one place in memory|cannot be written to"


def fit(y, x):
    """y itself if it has x's shape, so that the two may overlap; otherwise its values, recycled."""
    if y.shape == x.shape:
        return y
    return y.reshape(-1)[tn.arange(x.numel()) % y.numel()].reshape(x.shape)


def mask(x):
    return (tn.arange(x.numel(), device=x.device) % 3 != 1).reshape(x.shape)


def write_program(seed):
    """The source of a function of two matrices. Each line is tried, so that its shapes fit."""
    chance = random.Random(seed)
    lines = ["t0 = a * 1.0", "t1 = b.T.clone()", "t2 = a.new_zeros(3, 3)"]
    scope = {"tn": tn, "fit": fit, "mask": mask, "a": tn.ones(2, 3), "b": tn.ones(3, 2)}
    exec("\n".join(lines), scope)
    names = ["t0", "t1", "t2"]
    while len(lines) < 11:
        kind = chance.choice((OPS, VIEWS, VIEWS, WRITES, WRITES))
        x, y = chance.choice(names), chance.choice([*names, "a", "b"])
        line, name = chance.choice(kind).format(x=x, y=y), f"t{len(names)}"
        try:
            exec(line := line if kind is WRITES else f"{name} = {line}", scope)
        except (IndexError, RuntimeError) as error:
            assert re.search(f"too many indices|0-d tensor|{CLEAR}", str(error)), line
            continue
        if kind is WRITES or scope[name].numel():
            lines.append(line)
            names += [name] * (kind is not WRITES)
    # Squares give every program a second derivative.
    lines.append(f"return [t * t for t in ({', '.join(names)})]")
    return "def program(a, b):\n" + textwrap.indent("\n".join(lines), "    ")


def test_a_random_program_is_right_to_the_second_order_or_refused(device):
    count = settings.default.max_examples * (10 if device == "cpu" else 2)
    refused = 0
    for seed in range(count):
        source, scope = write_program(seed), {"tn": tn, "fit": fit, "mask": mask}
        exec(source, scope)
        a, b = np.random.default_rng(seed).uniform(-0.7, 0.7, (2, 6))
        try:
            check(scope["program"], a.reshape(2, 3), b.reshape(3, 2), device=device)
        except Exception as error:
            if type(error) is not RuntimeError or not re.search(CLEAR, str(error)):
                pytest.fail(f"{error!r}\n{source}")
            refused += 1
    assert refused < count / 3
