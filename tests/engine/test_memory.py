import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.helpers import leaf, no_cycle_collector
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F


def test_a_graph_100_000_ops_deep_runs_backward_and_is_freed():
    x = leaf([0.0])
    with no_cycle_collector():
        before, y = sys.getallocatedblocks(), x
        for _ in range(100_000):
            y = y + 1.0
        y.backward()
        assert (y.item(), x.grad.item()) == (100_000, 1)
        del y
        assert sys.getallocatedblocks() - before < 5_000


class Same(tn.autograd.Function):
    forward = backward = staticmethod(lambda ctx, x: x)


@pytest.mark.parametrize("step", [lambda x: x[:], lambda x: x.add_(1), Same.apply])
def test_a_long_chain_of_views_writes_or_functions_does_not_recurse(step):
    x = leaf([0.0])
    y = x * 1
    for _ in range(5_000):
        y = step(y)
    y.mul_(3).backward()
    assert x.grad.item() == 3


def test_memory_is_flat_over_10_000_steps_with_the_collector_off():
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Dropout(0.1), nn.Linear(4, 2))
    optimizer, x, labels = optim.Adam(model.parameters()), tn.randn(2, 3), tn.tensor([0, 1])

    def train(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            F.cross_entropy(model(x), labels).backward()
            optimizer.step()
        return sys.getallocatedblocks()

    with no_cycle_collector():
        warm = train(500)
        assert train(10_000) - warm < 1_000


def test_views_writes_hooks_functions_and_higher_orders_make_no_cycles():
    def work():
        x = leaf([[1.0, 2.0], [3.0, 4.0]])
        y = Same.apply(x.exp())
        row = y[0]
        row.retain_grad()
        row.register_hook(abs)
        y[:, 1] *= x[0]
        y[[0, 0]] = x
        (slope,) = tn.autograd.grad((row * row).sum(), x, create_graph=True)
        slope.sum().backward()

    work()
    with no_cycle_collector():
        work()
        assert gc.collect() == 0


def test_a_graph_keeps_only_what_its_rules_read():
    w, values = leaf([1.0]), np.ones(1, np.float32)
    alive = weakref.ref(values)
    y = w + tn.from_numpy(values)
    del values
    assert alive() is None and y.requires_grad


def test_backward_frees_saved_values_as_it_goes(no_kernels):
    y = x = tn.ones(2**16, requires_grad=True)
    tracemalloc.start()
    try:
        for _ in range(20):
            y = y.tanh()
        y.sum().backward()
        left, peak = (size / (4 * x.numel()) for size in tracemalloc.get_traced_memory())
    finally:
        tracemalloc.stop()
    assert left < 3 and peak < 25


def test_a_graph_copies_shared_memory_only_while_an_outside_array_lives():
    w, x = tn.ones(3, requires_grad=True), tn.ones(3)
    part = x.numpy()[1:]
    loss = (w * x).sum()
    part[:] = 5
    loss.backward()
    assert w.grad.tolist() == [1, 1, 1]
    del part
    (saved,) = (w * x).grad_fn.saved.values()
    assert saved is x._array


def test_an_embedding_does_not_save_its_table():
    table = tn.ones(4, 2, requires_grad=True)
    loss = tn.nn.functional.embedding(tn.tensor([1, 1]), table).sum()
    table.data.mul_(2)
    loss.backward()
    assert table.grad[:, 0].tolist() == [0, 2, 0, 0]
