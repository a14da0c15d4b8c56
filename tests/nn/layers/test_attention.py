import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.layers.peer import assert_agrees, normal
from tinygrad_nn.ops.apply import apply
from tinygrad_nn.ops.attention import Attention


@pytest.mark.parametrize("masking", ["none", "causal", "bool", "added"])
@given(
    batch=st.sampled_from([(2, 3), (2,), ()]),
    queries=st.integers(1, 4),
    keys=st.integers(1, 4),
    scale=st.sampled_from([None, 0.7]),
    axes=st.integers(2, 4),
)
def test_attention_agrees_with_pytorch(device, masking, batch, queries, keys, scale, axes):
    def attend(fw, _, *inputs):
        options = {"is_causal": masking == "causal", "scale": scale}
        return fw.nn.functional.scaled_dot_product_attention(*inputs, **options)

    noise = normal(*(*batch, queries, keys)[-axes:], seed=5)
    mask = {"bool": noise > -0.5, "added": np.where(noise > -0.5, noise, -np.inf)}.get(masking)
    q, k, v = normal(*batch, queries, 3), normal(*batch, keys, 3, seed=1), normal(*batch, keys, 2)
    assert_agrees(device, lambda nn: nn.Identity(), [q, k, v, mask], attend)


def both_ways(arrays, mask, causal, p):
    """The output and gradients of the op, and of its definition."""
    for attend in (functools.partial(apply, Attention), Attention.definition):
        q, k, v = (tn.tensor(x, requires_grad=True) for x in arrays)
        y = attend(q, k, v, mask, causal, 0.3, p, tn.tensor([12345, 678]) if p else None)
        y.backward(tn.linspace(-1, 1, y.numel()).reshape(y.shape))
        yield [x.detach().numpy() for x in (y, q.grad, k.grad, v.grad)]


@pytest.mark.parametrize("p", [0.0, 0.25])
@pytest.mark.parametrize("masking", ["none", "causal", "bool", "added"])
@pytest.mark.parametrize("heads, queries, keys", [((2, 3), 70, 90), ((2,), 310, 250), ((), 5, 7)])
def test_attention_in_blocks_equals_its_definition(heads, queries, keys, masking, p):
    random = np.random.default_rng(0)
    sizes = (queries, 8), (keys, 8), (keys, 5)
    arrays = [random.standard_normal((*heads, *size), np.float32) for size in sizes]
    allowed = tn.rand(queries, keys) < 0.7
    allowed[3] = False
    masks = {"bool": allowed, "added": tn.randn(queries, keys).masked_fill(~allowed, -tn.inf)}
    for ours, textbook in zip(*both_ways(arrays, masks.get(masking), masking == "causal", p)):
        np.testing.assert_allclose(ours, textbook, 1e-4, 2e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("which", range(3))
@pytest.mark.parametrize("causal", [False, True])
def test_a_value_that_is_not_finite_reaches_the_queries_that_see_it(causal, which, bad):
    arrays = list(np.random.default_rng(0).standard_normal((3, 2, 300, 8), np.float32))
    arrays[which][1, 200, 2] = bad
    ours, textbook = both_ways(arrays, None, causal, 0.0)
    # The textbook's product also multiplies a hidden value by its weight of 0. A block may skip it.
    seeing = slice(200 if causal and which == 2 else 0, None)
    np.testing.assert_allclose(ours[0][:, seeing], textbook[0][:, seeing], 1e-4, 2e-5)
    assert not np.isfinite(ours[0]).all()
    for found, expected in zip(ours, textbook):
        finite = np.isfinite(expected)
        np.testing.assert_allclose(found[finite], expected[finite], 1e-4, 2e-5)
