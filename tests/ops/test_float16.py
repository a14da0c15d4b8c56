import numpy as np
import pytest

import tinygrad_nn as tn
from tests.helpers import check
from tests.ops.table import TABLE
from tests.ops.test_table import flatten
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F
from tinygrad_nn.testing import to_tensor


def gradient(function, *shape):
    def of(x):
        w = x.new_zeros(shape, requires_grad=True)
        y = function(x, w)
        return tn.autograd.grad(y, w, tn.ones_like(y))[0]

    return of


def zeros(x):
    """A label or an id for each row."""
    return x.new_zeros(len(x), dtype=tn.int64)


LONG_SUMS = {
    "sum": lambda x: (x / 20).sum(0),
    "mean": lambda x: x.mean(0),
    "cumsum": lambda x: (x / 20).cumsum(0)[-1],
    "norm": lambda x: x.norm(),
    "var": lambda x: x.var(0),
    "batch_norm": lambda x: F.batch_norm(x, None, None, training=True),
    "layer_norm": lambda x: F.layer_norm(x.T, len(x)),
    "std": lambda x: (x * 100).std(0),
    "softmax": lambda x: (x * 0).expand(20, -1, -1).flatten().softmax(0) * 4096,
    "logsumexp": lambda x: (x * 0).expand(20, -1, -1).logsumexp((0, 1)),
    "ties for the largest": gradient(lambda x, w: w.expand(20, len(x)).max(), 1),
    "cross-entropy": lambda x: F.cross_entropy(x * 4, zeros(x)),
    "weighted loss": lambda x: F.nll_loss(x, zeros(x), x.new_full((4,), 20)),
    "squared error": lambda x: F.mse_loss(x * 8, x * 0),
    "bag": lambda x: F.embedding_bag(tn.arange(len(x), device=x.device)[None], x),
    "bias gradient": gradient(tn.add, 4),
    "embedding gradient": gradient(lambda x, w: F.embedding(zeros(x), w), 2, 4),
    "indexing gradient": gradient(lambda x, w: w[zeros(x)], 2),
    "depthwise gradient": gradient(lambda x, w: F.conv1d(x.T / 4, w, groups=4), 4, 1, 3),
}


@pytest.mark.parametrize("name", LONG_SUMS)
def test_a_long_float16_sum_neither_stalls_nor_overflows(name, device):
    x = (tn.randn(6000, 4, device=device) * 10 + 20).half()
    found, expected = LONG_SUMS[name](x), LONG_SUMS[name](x.double())
    assert found.dtype == tn.float16
    np.testing.assert_allclose(found.cpu(), expected.cpu(), rtol=2e-3, atol=1e-3)


def outputs_and_gradients(case, arrays, dtype):
    tn.manual_seed(0)
    tensors = [to_tensor(array, dtype) for array in arrays]
    outputs = flatten(case.function(tn, *tensors))
    if terms := [y for y in outputs if y.requires_grad]:
        tn.autograd.backward(terms, [tn.ones_like(y).cumsum(-1) / 8 for y in terms])
    grads = [x.grad for x in tensors if x.grad is not None]
    return [y.detach().double().numpy() for y in outputs + grads]


def scaled(array, scale):
    if type(array) is not np.ndarray or array.dtype.kind != "f":
        return array
    return np.array(np.clip(array * scale, -6e4, 6e4), np.float16).astype(float)


@pytest.mark.parametrize("scale", [1e-3, 300, 2e4])
def test_every_op_reaches_any_result_that_float16_can_hold(scale):
    for row in TABLE:
        case = row.example(side=5)
        if row.op == "F.binary_cross_entropy" and scale > 1:  # It takes only probabilities.
            continue
        arrays = [scaled(array, scale) for array in case.arrays]
        results = (outputs_and_gradients(case, arrays, t) for t in (tn.float16, tn.float32))
        for found, expected in zip(*results, strict=True):
            held = abs(expected) < 65000
            tolerance = 4e-3 * abs(expected[held]).max(initial=0) + 2**-23
            np.testing.assert_allclose(found[held], expected[held], 0, tolerance, err_msg=row.name)


@pytest.mark.parametrize("make", [float, int, tn.tensor, lambda n: tn.tensor(float(n))])
def test_a_number_beside_float16_need_not_fit_in_it(make):
    x = tn.tensor([-60_000.0, 2**-10]).half()
    check((x / make(100_000))[0], -0.6, rtol=1e-3)
    check((x * make(100_000))[1], 97.66, rtol=1e-3)
    check((x + make(100_000))[0], 40_000, rtol=1e-3)
    assert (x / make(100_000)).dtype == tn.float16


def test_a_second_derivative_is_computed_in_float32_too():
    x = tn.tensor([300.0], dtype=tn.float16, requires_grad=True)
    (slope,) = tn.autograd.grad(F.gelu(x) * x.atan(), x, create_graph=True)
    check(slope, [np.pi / 2], rtol=2e-3)
    assert tn.autograd.grad(slope, x)[0].isfinite()


def test_a_node_saves_float16_values_as_they_are():
    x = tn.ones(2, 3, dtype=tn.float16, requires_grad=True)
    node = nn.Linear(3, 4).half()(x).grad_fn
    assert (node.name, {array.dtype for array in node.saved.values()}) == ("Linear", {tn.float16})


def test_a_norm_with_float32_parameters_gives_float16():
    x, batch_norm = tn.tensor([[-1000.0, 1], [1000, 2]]).half(), nn.BatchNorm1d(2, momentum=1)
    results = batch_norm(x), batch_norm.eval()(x), nn.LayerNorm(2)(x)
    assert {y.dtype for y in results} == {tn.float16}
    check(batch_norm.running_var, [2e6, 0.5])


def test_float16_gradients_are_clipped_by_a_factor_that_it_cannot_hold():
    w = nn.Parameter(tn.zeros(10_000).half())
    w.grad = tn.full_like(w, 60_000)
    nn.utils.clip_grad_norm_(w, 0.1)
    check(w.grad, np.full(10_000, 0.001), rtol=1e-3)


def test_a_float16_step_replays():
    model = nn.Sequential(nn.Linear(3, 4), nn.GELU(), nn.LayerNorm(4)).half()

    def step(x):
        loss = F.mse_loss(model(x), x.new_ones(5, 4))
        return tn.autograd.grad(loss, model[0].weight)[0]

    compiled = tn.compile(step, fuse=False)
    for x in tn.randn(3, 5, 3).half():
        assert tn.equal(compiled(x), step(x))
    assert compiled.stats.replays == 2


@pytest.mark.parametrize("name", ["Adam", "RMSprop", "Adagrad", "Adadelta"])
def test_an_optimizer_moves_float16_weights_as_it_does_float32_ones(name):
    weights = [tn.zeros(2, dtype=dtype, requires_grad=True) for dtype in (tn.float16, tn.float32)]
    optimizer = getattr(tn.optim, name)(weights, lr=0.01)
    for _ in range(10):
        for w in weights:
            w.grad = w.new_tensor([2**-14, 0])
        optimizer.step()
    assert weights[0].tolist() == pytest.approx(weights[1].tolist(), rel=0.05, abs=1e-7)
