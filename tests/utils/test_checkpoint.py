import contextlib
import tracemalloc
import weakref

import pytest

import tinygrad_nn as tn
from tests.helpers import no_cycle_collector
from tests.nn.oracle import same
from tinygrad_nn import nn
from tinygrad_nn.utils.checkpoint import checkpoint


def plainly(function, *args, **kwargs):
    return function(*args, **kwargs)


def results(run, device="cpu", order=1):
    """Of a block with dropout, noise, a write, a nested call and a nested result."""
    tn.manual_seed(0)
    layer = nn.Sequential(nn.Linear(4, 8), nn.Dropout(), nn.ReLU(True), nn.LayerNorm(8)).to(device)
    generator = tn.Generator().manual_seed(1)

    def block(x, *, scale):
        h = layer(x) * tn.randn(8, generator=generator, device=device)
        h[0] = h[1].exp()
        return {"y": [run(lambda h: nn.functional.dropout(h).tanh(), h) * scale], "count": 3}

    x = tn.randn(5, 4, device=device, requires_grad=order > 1)
    y = run(block, x, scale=2)["y"][0]
    loss = (y * tn.rand_like(y)).sum()
    if order > 1:
        loss = tn.autograd.grad(loss, x, create_graph=True)[0].square().sum()
    loss.backward()
    return [y, tn.rand(1), tn.rand(1, generator=generator), *(p.grad for p in layer.parameters())]


@pytest.mark.parametrize("order", [1, 2])
def test_it_changes_no_value_gradient_or_later_draw(device, order):
    for a, b in zip(results(checkpoint, device, order), results(plainly, device, order)):
        assert a.equal(b)


def test_batch_norm_counts_the_batch_twice_as_in_pytorch():
    torch = pytest.importorskip("torch")
    states, theirs = [], pytest.importorskip("torch.utils.checkpoint").checkpoint
    for T, run in ((tn, checkpoint), (torch, theirs)):
        T.manual_seed(0)
        model = T.nn.Sequential(T.nn.Linear(3, 3), T.nn.BatchNorm1d(3))
        run(model, T.randn(4, 3), use_reentrant=False).exp().sum().backward()
        states.append([*model.state_dict().values(), model[0].weight.grad])
    for a, b in zip(*states, strict=True):
        same(a, b, 1e-4, 1e-5)


def test_it_keeps_only_the_ends_of_a_block():
    block, x = nn.Sequential(*[nn.Tanh()] * 20), tn.ones(20_000, requires_grad=True)
    tracemalloc.start()
    try:
        y = checkpoint(block, x)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert y.requires_grad and held < 3 * 80_000


@pytest.mark.parametrize("backward", [False, True])
def test_its_input_is_let_go_without_the_cycle_collector(backward):
    with no_cycle_collector():
        x = tn.ones(3, requires_grad=True) * 2
        y, alive = checkpoint(lambda x: x.sin().exp(), x).sum(), weakref.ref(x)
        y = y.backward() if backward else None
        del x
        assert alive() is None


def test_it_runs_once_more_however_many_passes_there_are():
    x, runs = tn.ones(2, requires_grad=True), []

    def contexts():
        return [contextlib.contextmanager(lambda i=i: (yield runs.append(i)))() for i in (1, 2)]

    a, b = checkpoint(lambda x: (x.exp(), x.square()), x, context_fn=contexts)
    a.sum().backward()
    b.sum().backward()
    assert runs == [1, 2] and x.grad.allclose(tn.full((2,), tn.e + 2))
    with pytest.raises(RuntimeError, match="freed"):
        a.sum().backward()
    with tn.no_grad():
        assert not checkpoint(tn.exp, x).requires_grad


def test_without_preserve_rng_state_the_mask_is_drawn_again():
    x = tn.ones(99, requires_grad=True)
    y = checkpoint(nn.Dropout(), x, preserve_rng_state=False)
    y.sum().backward()
    assert not x.grad.equal(y)


@pytest.mark.parametrize("change", ["input", "bias", "mode"])
def test_a_second_run_that_would_differ_is_refused(change):
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Dropout(), nn.Tanh()), tn.ones(3, 2)
    y = checkpoint(lambda x: model(x + 1), x)
    if change == "mode":
        model.eval()
    else:
        (x if change == "input" else model[0].bias.data).add_(1)
    with pytest.raises(RuntimeError, match="checkpoint: "):
        y.sum().backward()
