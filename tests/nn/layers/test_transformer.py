import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.layers.peer import assert_agrees, flags, normal
from tinygrad_nn import nn

pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor")
mask_kinds = st.sampled_from([None, bool, float])


def sequence(length, width, layout):
    batch = {"batch first": (2, length), "time first": (length, 2), "single": (length,)}[layout]
    return normal(*batch, width)


def mask(kind, *shape):
    """One that leaves the first key in view."""
    hidden = normal(*shape, seed=3) > 0.3
    hidden[..., 0] = False
    return kind and (hidden if kind is bool else np.where(hidden, -np.inf, normal(*shape)))


layouts = st.sampled_from(["batch first", "time first", "single"])


@pytest.mark.filterwarnings("ignore:Support for mismatched")
@given(
    layouts,
    st.sampled_from(["self", "memory", "three", "widths"]),
    st.fixed_dictionaries({"bias": flags, "add_bias_kv": flags, "add_zero_attn": flags}),
    st.fixed_dictionaries({"need_weights": flags, "average_attn_weights": flags}),
    mask_kinds,
    mask_kinds,
    flags,
)
def test_multihead_attention_is_pytorchs(
    device, layout, inputs, options, asks, pairs, pad, per_head
):
    widths = {"kdim": 3, "vdim": 5} if inputs == "widths" else {"kdim": 6, "vdim": 6}
    keys, batch = 4 if inputs == "self" else 5, () if layout == "single" else (2,)
    arrays = [sequence(4, 6, layout), sequence(keys, widths["kdim"], layout)]
    arrays += [sequence(keys, widths["vdim"], layout) + 1]
    arrays += [mask(pairs, *[3 * sum(batch or [1])] * per_head, 4, keys), mask(pad, *batch, keys)]

    def call(fw, layer, q, k, v, pairs, pad):
        k, v = {"self": (q, q), "memory": (k, k)}.get(inputs, (k, v))
        return layer(q, k, v, attn_mask=pairs, key_padding_mask=pad, **asks)

    first = layout == "batch first"
    assert_agrees(
        device,
        lambda nn: nn.MultiheadAttention(6, 3, batch_first=first, **widths, **options),
        arrays,
        call,
    )


@given(layouts, st.sampled_from(["relu", "gelu", "silu"]), flags, flags, mask_kinds, flags)
def test_a_transformer_is_pytorchs(device, layout, activation, norm_first, bias, kind, causal):
    def build(nn):
        options = {"batch_first": layout == "batch first", "norm_first": norm_first, "bias": bias}
        function = nn.functional.silu if activation == "silu" else activation
        return nn.Transformer(4, 2, 2, 2, 5, 0.0, function, **options)

    def call(fw, layer, src, tgt, src_padding, memory_mask):
        later = layer.generate_square_subsequent_mask(3, tgt.device, tgt.dtype)
        paddings = {"src_key_padding_mask": src_padding, "memory_key_padding_mask": src_padding}
        return layer(src, tgt, None, later, memory_mask, tgt_is_causal=causal or None, **paddings)

    padding = mask(kind, *[2] * (layout != "single"), 5)
    arrays = [sequence(5, 4, layout), sequence(3, 4, layout), padding, mask(kind, 3, 5)]
    assert_agrees(device, build, arrays, call)


def test_each_copy_of_a_layer_has_its_own_activation_module():
    def build(nn):
        return nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 5, 0.0, nn.PReLU()), 2)

    assert_agrees("cpu", build, [normal(3, 4)])


@pytest.mark.parametrize("need_weights", [False, True])
def test_is_causal_needs_no_mask(need_weights):
    layer, x = nn.MultiheadAttention(4, 2), tn.randn(5, 3, 4)
    expected, _ = layer(x, x, x, attn_mask=nn.Transformer.generate_square_subsequent_mask(5))
    assert layer(x, x, x, need_weights=need_weights, is_causal=True)[0].allclose(
        expected, atol=1e-6
    )


def test_a_sequence_that_is_all_padding_spoils_no_gradient():
    layer, x = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), tn.randn(2, 3, 4)
    layer(x, src_key_padding_mask=tn.tensor([[False] * 3, [True] * 3])).square().sum().backward()
    assert all(p.grad.isfinite().all() for p in layer.parameters())


def test_attention_drops_weights_only_in_training():
    layer, x = nn.MultiheadAttention(4, 1, dropout=0.5), tn.randn(9, 4)
    assert (layer(x, x, x)[1] == 0).any()
    assert not layer(x, x, x, need_weights=False)[0].equal(layer(x, x, x, need_weights=False)[0])
    assert layer.eval()(x, x, x)[1].sum(1).allclose(tn.ones(9))


def test_attention_names_what_does_not_fit():
    layer, x = nn.MultiheadAttention(4, 2), tn.randn(5, 3, 4)
    with pytest.raises(ValueError, match="multiple of num_heads=3"):
        nn.MultiheadAttention(4, 3)
    with pytest.raises(RuntimeError, match="batch_first=False"):
        layer(x, x[:, :1], x[:, :1])
    with pytest.raises(RuntimeError, match=r"key_padding_mask must have shape \(3, 5\)"):
        layer(x, x, x, key_padding_mask=tn.zeros(5, 3).bool())
    with pytest.raises(TypeError, match="attn_mask must be bool or float"):
        layer(x, x, x, attn_mask=tn.zeros(5, 5).long())
    with pytest.raises(ValueError, match="'swish'"):
        nn.TransformerEncoderLayer(4, 2, activation="swish")
