"""Kernels under eager ops."""

import copy
import operator

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.compare import assert_same, values
from tests.compiler.test_processes import output, start
from tinygrad_nn import nn, optim
from tinygrad_nn.arrays.devices import CPU
from tinygrad_nn.compiler import eager
from tinygrad_nn.compiler.program.memory import pool
from tinygrad_nn.engine.mode import Kernels
from tinygrad_nn.nn import functional as F
from tinygrad_nn.ops.apply import apply
from tinygrad_nn.ops.op import Op

pytest.importorskip("llvmlite")
LOADED = "import sys; print('llvmlite.binding' in sys.modules)"


@pytest.fixture
def programs(monkeypatch):
    """The names of the functions for which a program has been built."""
    monkeypatch.setattr(eager, "cache", cache := eager.Cache())
    return lambda: [k[0].__qualname__ for k, calls in cache.newer.items() for x in calls if x.run]


def train(make_optimizer, model, steps, between=lambda optimizer: None):
    optimizer = make_optimizer(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        F.cross_entropy(model(tn.randn(70, 90)), tn.randint(3, (70,))).backward()
        optimizer.step()
        between(optimizer)
    return values(model.state_dict())


def network():
    tn.manual_seed(1)
    return nn.Sequential(nn.Linear(90, 80), nn.GELU(), nn.Dropout(0.2), nn.Linear(80, 3))


def test_small_tensors_never_load_llvm_and_the_switch_keeps_large_ones_from_it(monkeypatch):
    step = "import tinygrad_nn as tn; x = tn.ones({0}, {0}, requires_grad=True)\n"
    step += "(x @ x).softmax(0).sum().backward(); tn.optim.Adam([x]).step()\n" + LOADED
    assert [output(start(step.format(n))) for n in (60, 100)] == ["False", "True"]
    monkeypatch.setenv("TINYGRAD_NN_KERNELS", "0")
    assert output(start(step.format(100))) == "False"


def test_results_are_the_same_bits_whatever_the_cache_holds(programs, monkeypatch):
    first, again = (train(optim.AdamW, network(), 4) for _ in range(2))
    assert {"Linear.forward", "Gelu.backward", "update"} <= set(programs())
    monkeypatch.setattr(eager, "MOST_PROGRAMS", 2)
    monkeypatch.setattr(eager, "cache", eager.Cache())
    for other in (again, train(optim.AdamW, network(), 4)):
        assert all(map(np.array_equal, first, other))
    assert len(eager.cache.newer) + len(eager.cache.older) <= 4


@pytest.mark.parametrize("kind", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta"])
def test_settings_that_change_at_each_step_are_followed_by_one_program(kind, programs, monkeypatch):
    def change(optimizer):
        group = optimizer.param_groups[0]
        for name in {"lr", "weight_decay", "momentum", "rho"} & group.keys():
            group[name] *= 0.9
        if "betas" in group:
            group["betas"] = group["betas"][0] * 0.9, 0.99

    extra = {"momentum": 0.9} if kind in ("SGD", "RMSprop") else {}
    make = lambda p: getattr(optim, kind)(p, lr=1e-3, weight_decay=0.1, **extra)  # noqa: E731
    found = train(make, network(), 5, change)
    assert programs().count("update") == 1
    monkeypatch.setattr(Kernels, "least_size", np.inf)
    for a, b in zip(found, train(make, network(), 5, change)):
        np.testing.assert_allclose(a, b, atol=2e-5)


def test_a_number_that_python_branches_on_gets_the_right_program(programs):
    x = tn.rand(200, 200) + 1
    for n in (2.0, 3.0, 0.5, 1.0, 2.0, -1.0):
        np.testing.assert_allclose((x**n).numpy(), x.numpy() ** n, 1e-6)
    assert programs().count("Power.forward") == 5
    assert (x + True).dtype == x.dtype and ((x > 1) + 1).dtype == tn.int64


def test_a_users_op_and_update_rule_are_run_each_time(programs):
    factors = [2, 3]

    class Scale(Op):
        def forward(xp, x):
            return x * factors.pop()

    class Shrink(optim.SGD):
        def update(self, group, xp, g, p, *rest):
            p *= factors[0]

    x = tn.ones(300, 300, requires_grad=True)
    assert [apply(Scale, x.detach())[0, 0].item() for _ in range(2)] == [3, 2]
    x.grad, optimizer = tn.ones_like(x), Shrink([x])
    for factors[:] in ([2], [5]):
        optimizer.step()
    assert x[0, 0].item() == 10 and "update" not in programs()


def test_a_write_that_overlaps_its_source_is_right():
    x = tn.arange(100_000.0)
    x[1:] = x[:-1]
    assert x[1:].tolist() == list(range(99_999))


def test_a_view_keeps_its_memory_when_the_result_has_died():
    row = (tn.ones(300, 300) * 2).numpy()[5]
    others = [tn.ones(300, 300) * 7 for _ in range(3)]
    assert (row == 2).all() and all(copy.deepcopy(x).max() == 7 for x in others)


def test_memory_stays_flat_over_batches_of_many_lengths():
    model, totals = nn.LSTM(32, 64), []
    for length in [*np.random.default_rng(0).permutation(range(10, 30))] * 3:
        model.zero_grad()
        model(tn.ones(length, 16, 32))[0].sum().backward()
        totals.append(pool.total)
    assert totals[-1] <= totals[39]


def convolved(x, weight, padding):
    x, weight = x.clone().requires_grad_(), weight.clone().requires_grad_()
    y = F.conv2d(x, weight, padding=padding)
    y.backward(y.detach().nan_to_num(0, 0, 0).cos())
    return y, x.grad, weight.grad


@pytest.fixture
def winograd(monkeypatch):
    """The steps for which it has been planned."""
    from tinygrad_nn.compiler import cpu

    if not cpu.OWN_PRODUCTS:
        pytest.skip("BLAS does the products here")
    planned, steps_for = [], cpu.winograd.steps_for
    monkeypatch.setattr(cpu.winograd, "steps_for", lambda x: planned.append(x) or steps_for(x))
    monkeypatch.setattr(eager, "cache", eager.Cache())
    return planned


@pytest.mark.parametrize("bad", [0.0, np.nan, np.inf, 3e38])
@pytest.mark.parametrize(
    "shape, outputs, padding", [((6, 64, 16, 16), 64, 1), ((5, 72, 21, 18), 88, 0)]
)
def test_winograd_equals_the_plain_sums(shape, outputs, padding, bad, winograd, monkeypatch):
    x, weight = tn.randn(shape), tn.randn(outputs, shape[1], 3, 3) / 200
    x[1, 2, 5, 6] = bad
    found = values(convolved(x, weight, padding))
    assert len(winograd) == 3
    monkeypatch.setattr(Kernels, "least_size", np.inf)
    expected = values(convolved(x, weight, padding))
    if bad == 3e38:  # The cosine of so large a number is all rounding.
        found, expected = found[:1], expected[:1]
    assert_same(found, expected)


def test_the_number_of_threads_can_be_set():
    script = """
import tinygrad_nn as tn, threadpoolctl
tn.set_num_threads(1)
assert (tn.ones(500, 500) @ tn.ones(500, 500)).max() == 500
print(tn.get_num_threads(), {x["num_threads"] for x in threadpoolctl.threadpool_info()})
"""
    assert output(start(script)) == "1 {1}"


@pytest.mark.parametrize("shape", [(4, 100, 100), (2, 3, 200, 64)])
def test_threads_that_take_different_heads_share_no_scratch_memory(shape, programs, monkeypatch):
    """A race shows only now and then, so this looks at the plan."""
    from tinygrad_nn.compiler.cpu import lowering, products

    if not products.OWN_PRODUCTS or lowering.THREADS < 2:
        pytest.skip("one thread does attention here")
    shared, repeated = [], lowering.repeated

    def watched(body, items, own, threads):
        used = {b for launch in body for b in launch.reads if b.kind == "temporary"}
        shared.extend([used - own] * (threads > 1))
        return repeated(body, items, own, threads)

    monkeypatch.setattr(lowering, "repeated", watched)
    monkeypatch.setattr(tn.backends.threads, "limit", 2)
    x = tn.randn(shape, requires_grad=True)
    F.scaled_dot_product_attention(x, x, x).sum().backward()
    assert shared == [set(), set()]


@pytest.mark.parametrize("value", [2.5, -0.0, 1e-7, 1 + 2**-11 + 2**-30, np.inf, np.nan])
def test_a_float_is_written_into_float16(value):
    x = tn.ones(40_000, dtype=tn.float16).fill_(value)
    assert x.numpy().tobytes() == np.full(40_000, value, np.float16).tobytes()


def test_a_program_for_one_number_is_not_taken_for_another(programs):
    def scale(xp, x, n):
        return x * float(n)

    def shrink(xp, x, n):
        return x * (1 / n)

    def run(function, n):
        return eager.run(operator.call, function, CPU, (np.ones(8, np.float32), n))[0]

    assert [str(run(scale, n)) for n in (0.0, -0.0, np.nan, np.nan)] == [
        "0.0",
        "-0.0",
        "nan",
        "nan",
    ]
    with pytest.raises(ZeroDivisionError):
        run(shrink, 0.0)
    assert run(shrink, 2.0) == 0.5 and len(programs()) == 4


def test_a_float16_table_gets_its_rows_and_their_sums(programs):
    table, ids = tn.randn(900, 50).half().requires_grad_(), tn.randint(900, (3000,))
    rows = F.embedding(ids, table)
    rows.backward(tn.ones_like(rows))
    assert np.array_equal(rows.detach().numpy(), table.detach().numpy()[ids.numpy()])
    assert tn.equal(table.grad[:, 7].long(), tn.bincount(ids, minlength=900))
    assert {"Embedding.forward", "Embedding.backward"} <= set(programs())


@pytest.mark.parametrize("pool", [F.max_pool2d, F.avg_pool2d])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 1, 3, 2), (1, 0, 2, 3), (0, 3, 1, 2)])
def test_a_pool_is_contiguous_unless_its_input_has_the_channels_last(pool, order, kernels):
    y = pool(tn.rand(4, 6, 8, 10).permute(order), 2)
    assert (y.movedim(1, 3) if order == (0, 3, 1, 2) else y).is_contiguous()


@pytest.mark.parametrize("batch", [(7,), (7, 7)])
@pytest.mark.parametrize("shape", [(1, 7), (7, 1), (7, 7)])
def test_a_bias_with_several_axes_gets_its_own_gradient(batch, shape):
    x, weight, bias = tn.rand(*batch, 600), tn.rand(7, 600), tn.rand(shape, requires_grad=True)
    seed = tn.rand(*batch, 7)
    results = F.linear(x, weight, bias), x @ weight.T + bias
    assert_same(*([y, *tn.autograd.grad(y, bias, seed)] for y in results))
