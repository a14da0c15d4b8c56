import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.layers.peer import assert_agrees, flags, normal, sizes
from tinygrad_nn import nn

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
batches = st.sampled_from([(2,), (1,), (3,), ()])


def draw_options(data, axes):
    groups = data.draw(st.integers(1, 3))
    return data.draw(
        st.fixed_dictionaries(
            {
                "in_channels": st.integers(1, 3).map(lambda n: n * groups),
                "out_channels": st.integers(1, 3).map(lambda n: n * groups),
                "kernel_size": sizes(1, 4, axes),
                "stride": sizes(1, 3, axes),
                "padding": sizes(0, 3, axes),
                "dilation": sizes(1, 2, axes),
                "groups": st.just(groups),
                "bias": flags,
            }
        )
    )


@pytest.mark.parametrize("axes", [1, 2])
@given(data=st.data(), batch=batches, named=st.sampled_from([None, None, "same", "valid"]))
def test_a_convolution_agrees_with_pytorch(device, axes, data, batch, named):
    options = draw_options(data, axes) | ({"padding": named, "stride": 1} if named else {})
    modes = ["zeros"] * 4 + ["reflect", "replicate", "circular"]
    options["padding_mode"] = data.draw(st.sampled_from(modes))
    x = normal(*batch, options["in_channels"], *data.draw(st.tuples(*[st.integers(1, 9)] * axes)))
    assert_agrees(device, lambda nn: getattr(nn, f"Conv{axes}d")(**options), [x])


@given(data=st.data(), batch=batches, extra=sizes(0, 1))
def test_a_transposed_convolution_agrees_with_pytorch(device, data, batch, extra):
    options = draw_options(data, 2) | {"output_padding": extra}
    x = normal(*batch, options["in_channels"], *data.draw(st.tuples(*[st.integers(1, 5)] * 2)))
    assert_agrees(device, lambda nn: nn.ConvTranspose2d(**options), [x])


def test_a_transposed_convolution_gives_the_size_asked_for():
    layer, x = nn.ConvTranspose2d(1, 1, 3, stride=2, padding=1), tn.zeros(1, 1, 4, 4)
    assert layer(x, output_size=(1, 1, 8, 7)).shape == (1, 1, 8, 7)
    with pytest.raises(ValueError, match=r"\(7, 7\) to \(8, 8\)"):
        layer(x, output_size=(9, 9))


@pytest.mark.parametrize(("kind", "fan_in"), [(nn.Conv2d, 4 * 9), (nn.ConvTranspose2d, 100 * 9)])
def test_weights_start_within_one_over_the_root_of_the_fan_in(kind, fan_in):
    for x in kind(8, 200, 3, groups=2).parameters():
        assert 0.9 < x.abs().max().item() * fan_in**0.5 <= 1.0001


def test_a_layer_prints_the_settings_that_differ_from_the_defaults():
    layer = nn.Conv2d(2, 4, 3, padding=1, groups=2, bias=False)
    settings = "kernel_size=(3, 3), stride=(1, 1), padding=(1, 1), groups=2, bias=False"
    assert repr(layer) == f"Conv2d(2, 4, {settings})"


@pytest.mark.parametrize(
    "options",
    [
        {"groups": 3},
        {"in_channels": 0},
        {"kernel_size": 2.5},
        {"stride": 0},
        {"dilation": (1, 1, 1)},
        {"padding": -1},
        {"padding": "full"},
        {"padding": "same", "stride": 2},
        {"padding_mode": "mirror"},
    ],
)
def test_a_bad_setting_is_refused_by_name(options):
    with pytest.raises(ValueError, match=f"Conv2d: .*{next(iter(options))}"):
        nn.Conv2d(**{"in_channels": 2, "out_channels": 4, "kernel_size": 3} | options)
