import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.layers.peer import assert_agrees, flags, normal
from tinygrad_nn import nn

shapes = st.lists(st.integers(1, 4), min_size=2, max_size=4)


@pytest.mark.parametrize("training", [True, False])
@given(shape=shapes, momentum=st.sampled_from([0.1, 0.6, None]), affine=flags, untracked=flags)
def test_batch_norm_agrees_with_pytorch_over_two_calls(
    device, training, shape, momentum, affine, untracked
):
    def build(nn):
        kind = nn.BatchNorm2d if len(shape) == 4 else nn.BatchNorm1d
        return kind(shape[1], 1e-3, momentum, affine, not untracked)

    arrays = [normal(*shape), normal(*shape, seed=1) + 3]
    assert_agrees(device, build, arrays, lambda fw, layer, a, b: (layer(a), layer(b)), training)


@given(shape=shapes, first=st.integers(0, 1), affine=flags, bias=flags)
def test_layer_norm_agrees_with_pytorch(device, shape, first, affine, bias):
    x = normal(*shape)
    assert_agrees(device, lambda nn: nn.LayerNorm(shape[first:], 1e-3, affine, bias), [x])


@pytest.mark.parametrize("shape", [(1, 2), (4, 3), (4,), (4, 2, 2, 2)])
def test_a_refused_batch_changes_no_statistics(shape):
    layer = nn.BatchNorm1d(2)
    with pytest.raises(ValueError, match=rf"\({shape[0]},"):
        layer(tn.randn(shape))
    assert [x.tolist() for x in layer.buffers()] == [[0, 0], [1, 1], 0]


def test_resetting_gives_a_fresh_layer():
    layer = nn.BatchNorm2d(2)
    layer(tn.randn(3, 2, 2, 2))
    layer.weight.data.fill_(5)
    assert layer.num_batches_tracked.item() == 1
    layer.reset_parameters()
    assert [x.tolist() for x in layer.state_dict().values()] == [[1, 1], [0, 0], [0, 0], [1, 1], 0]


def test_a_training_call_does_not_disturb_the_gradient_of_an_earlier_eval_call(device):
    layer = nn.BatchNorm1d(3, device=device).eval()
    x = tn.randn(5, 3, device=device, requires_grad=True)
    expected = tn.autograd.grad(layer(x).sum(), [x, layer.weight])
    loss = layer(x).sum()
    layer.train()(x * 10 + 5)
    assert all(map(tn.equal, tn.autograd.grad(loss, [x, layer.weight]), expected))
