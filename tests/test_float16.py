import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.nn import functional as F


def bias_gradient(x):
    bias = x.new_zeros(x.size(1), requires_grad=True)
    (x + bias).backward(tn.ones_like(x))
    return bias.grad


LONG_SUMS = {
    "sum": lambda x: (x / 20).sum(0),
    "mean": lambda x: x.mean(0),
    "cumsum": lambda x: (x / 20).cumsum(0)[-1],
    "norm": lambda x: x.norm(),
    "var": lambda x: x.var(0),
    "batch_norm": lambda x: F.batch_norm(x, None, None, training=True),
    "layer_norm": lambda x: F.layer_norm(x.T, len(x)),
    "bias gradient": bias_gradient,
}


@pytest.mark.parametrize("name", LONG_SUMS)
def test_a_long_float16_sum_neither_stalls_nor_overflows(name):
    x = (tn.randn(6000, 4) * 10 + 20).half()
    found, expected = LONG_SUMS[name](x), LONG_SUMS[name](x.double())
    assert found.dtype == tn.float16
    np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=2e-3, atol=1e-3)
