"""Random programs give the same values and gradients eagerly, compiled, and on PyTorch.

A program returns every tensor that it names, so a write that reaches too few or too many shows.
`DIFFERENTIAL=0:2000 pytest tests/compiler/test_differential.py -n 2` runs that range of seeds.
"""

import os
import random
import re
import textwrap

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.compare import replay_and_compare

SEEDS = range(*map(int, os.environ.get("DIFFERENTIAL", "0:60").split(":")))
FUSED = SEEDS if "DIFFERENTIAL" in os.environ else SEEDS[:8]  # New kernels take time.
# `{x}` and `{y}` are earlier tensors, `{d}` is an axis of x, and `fit(y, x)` gives y x's shape.
OPS = (
    *("{x} + fit({y}, {x})", "{x} * fit({y}, {x})", "{x} - {x}.mean({d}, True)", "{x} * 0.5"),
    *("{x} / (2 + {y}.square().mean())", "{x}.tanh()", "{x}.sigmoid()", "{x}.clone()", "-{x}"),
    *("F.gelu({x})", "F.silu({x})", "{x}.softmax({d})", "{x}.log_softmax({d}) / 9", "{x}.sin()"),
    *("{x}.sum({d}) / 9", "{x}.mean({d})", "{x}.var({d}, False)", "{x}.logsumexp({d}) / 9"),
    *(
        "{x}.cumsum({d}) / 9",
        "{x}.flip({d})",
        "{x}[None].roll(1, {d})",
        "T.cat([{x}, {x}.sin()], {d})",
    ),
    *("T.stack([{x}, fit({y}, {x})])", "{x} @ {x}.mT / 9", "{x}[[0, -1, 0]]", "{x}.tril()"),
    *("F.linear({x}, fit({y}, {x}.new_ones(5, {x}.shape[-1]))) / 9", "F.pad({x}, (1, 2))"),
    *("F.layer_norm({x}, {x}.shape[-1:], eps=0.1)", "T.where(mask({x}), {x}, 0.5)"),
    *("F.conv2d({x}, fit({y}, {x}.new_ones(4, {x}.shape[1], 3, 3)), padding=1) / 9",) * 3,
    *("F.conv1d({x}, fit({y}, {x}.new_ones(4, {x}.shape[1], 2)), stride=2) / 9",),
    *("F.avg_pool2d({x}, 2)", "F.max_pool2d({x} + ramp({x}), 2) / 9", "{x}.double().float()"),
    *("F.batch_norm({x}, None, None, training=True, eps=0.1)", "{x}.masked_fill(mask({x}), 1)"),
)
VIEWS = (
    *("{x}[0]", "{x}[1:]", "{x}[..., ::2]", "{x}[None]", "{x}.transpose(0, {d})", "{x}.mT"),
    *("{x}.flatten()", "{x}.flatten(1)", "{x}.reshape(-1, {x}.shape[0])", "{x}.contiguous()"),
    *("{x}.movedim(1, -1)", "{x}.chunk(2, {d})[-1]", "{x}.unfold({d}, 2, 2)", "{x}.squeeze()"),
    *("T.einsum('ii...->i...', {x}[:2, :2])", "{x}.unfold({d}, 2, 1) * 1", "{x}.ravel()"),
)
WRITES = (
    *("{x} += fit({y}, {x}).clone()", "{x}.mul_(-0.5)", "{x}.zero_()", "{x}[0] = 0.25"),
    *("{x}.copy_(fit({y}, {x}).clone())", "{x}[..., ::2] *= 1.5", "{x}.fill_({y}.mean())"),
    *("{x}.masked_fill_(mask({x}), -1)", "{x}[[-1]] = {x}[[0]]", "{x} -= {y}.mean()"),
)
HELPERS = """
F = T.nn.functional

def ramp(x):
    return T.arange(x.numel()).reshape(x.shape) % 7 * 9.0

def mask(x):
    return (T.arange(x.numel()) % 3 != 1).reshape(x.shape)

def fit(y, x):
    return y if y.shape == x.shape else y.reshape(-1)[T.arange(x.numel()) % y.numel()].view(x.shape)
"""


def define(source, library):
    scope = {"T": library}
    exec(HELPERS + source, scope)
    return scope


def run(source, library, arrays, program=None):
    """The outputs, and the gradients of a weighted sum of them."""
    leaves = [library.tensor(x, dtype=library.float32, requires_grad=True) for x in arrays]
    outputs = (program or define(source, library)["program"])(*leaves)
    sum((y * library.arange(y.numel()).cos().view(y.shape)).sum() for y in outputs).backward()
    return [x.detach().numpy() for x in (*outputs, *(x.grad for x in leaves))]


def write_program(seed):
    """Each line is tried, forward and backward, so that the program is a valid one."""
    chance, generator = random.Random(seed), np.random.default_rng(seed)
    sides = chance.choice([(2, 3, 4, 5), (2, 3, 8, 17, 24)])
    shapes = [chance.choices(sides, k=rank) for rank in (4, chance.choice([2, 3]))]
    shapes[0][0] = min(shapes[0][0], 3)
    arrays = [generator.uniform(-1, 1, shape) for shape in shapes]
    lines, names = ["t0 = a * 1", "t1 = b * 1"], ["t0", "t1"]

    def source(lines, names):
        body = [*lines, f"return [t.clone() for t in ({', '.join(names)})]"]
        return "def program(a, b):\n" + textwrap.indent("\n".join(body), "    ")

    while len(lines) < 12:
        kind = chance.choice((OPS, OPS, VIEWS, VIEWS, WRITES))
        x, y = chance.choice(names[-3:] + names), chance.choice(names)
        line = chance.choice(kind).format(x=x, y=y, d=chance.choice([0, 1, -1]))
        new = [] if kind is WRITES else [f"t{len(names)}"]
        longer = [*lines, f"{new[0]} = {line}" if new else line], names + new
        try:
            results = run(source(*longer), tn, arrays)
        except (IndexError, ValueError, RuntimeError) as error:
            assert type(error) is not RuntimeError or re.search("in-place|one place", str(error))
            continue
        if all(0 < y.size < 50_000 for y in results):
            lines, names = longer
    return source(lines, names), arrays


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_gives_the_same_compiled(seed):
    source, arrays = write_program(seed)
    print(source)
    for fuse in (False, True)[: 1 + (seed in FUSED)]:
        assert replay_and_compare(define(source, tn)["program"], arrays, fuse).replays == 2


@pytest.mark.parametrize("seed", FUSED)
def test_a_random_program_gives_the_same_on_kernels_and_as_a_compiled_node(seed, request):
    source, arrays = write_program(seed)
    print(source)
    expected, compiled = run(source, tn, arrays), tn.compile(define(source, tn)["program"])
    found = [run(source, tn, arrays, compiled) for _ in range(4)]
    assert compiled.stats.replays == 3
    request.getfixturevalue("kernels")
    for results in (*found, run(source, tn, arrays)):
        assert_close(results, expected)


def assert_close(results, expected):
    for got, wanted in zip(results, expected, strict=True):
        scale = np.abs(wanted).max(initial=1)
        np.testing.assert_allclose(got, wanted, 1e-4, 1e-4 * scale, strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_gives_the_same_as_pytorch(seed):
    torch = pytest.importorskip("torch")
    source, arrays = write_program(seed)
    print(source)
    try:
        expected = run(source, torch, arrays)
    except RuntimeError as error:
        assert re.search("inplace|in-place", str(error))
        pytest.skip("PyTorch refuses one of its writes")
    assert_close(run(source, tn, arrays), expected)


def test_a_result_is_not_written_over_memory_that_its_kernel_also_stores_to(fuse):
    source = """
def program(a, b):
    t0, t3 = a * 1, (b * 1).cumsum(1) / 9
    t2 = t0.log_softmax(-1) / 9
    t4 = F.conv2d(t2, fit(t3, t2.new_ones(4, 8, 3, 3)), padding=1) / 9
    t5 = t0.movedim(1, -1)
    t0 += t2.clone()
    t7 = t4.flatten()
    t0.fill_(t3.mean())
    return [t.clone() for t in (t2, t5, t7)]
"""
    arrays = [np.random.default_rng(0).uniform(-1, 1, shape) for shape in [(3, 8, 17, 2), (8, 3)]]
    assert replay_and_compare(define(source, tn)["program"], arrays, fuse).replays == 2
