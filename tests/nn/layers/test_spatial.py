import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tests.nn.layers.peer import assert_agrees, flags, normal
from tests.nn.oracle import compare
from tinygrad_nn import nn

AXES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
FACTORS = [2, 3, 0.5, 1.5, 1, 0.7, 1 / 3]


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "area", *AXES])
@settings(max_examples=settings.default.max_examples * 2)
@given(data=st.data())
def test_interpolate_is_pytorchs(mode, data):
    axes = AXES.get(mode) or data.draw(st.integers(1, 3))
    sides = data.draw(st.tuples(*[st.integers(3, 9) | st.just(1)] * axes))
    options = {"mode": mode}
    if min(sides) == 1 or data.draw(flags):
        options["size"] = data.draw(st.tuples(*[st.integers(1, 14)] * axes))
    else:
        # Just over 1 or 2, PyTorch's kernels for "nearest" disagree with each other.
        factors = st.sampled_from(FACTORS + [1.1, 2.1] * (mode != "nearest"))
        options["scale_factor"] = data.draw(factors | st.tuples(*[factors] * axes))
        options["recompute_scale_factor"] = data.draw(st.sampled_from([None, True]))
    if mode in AXES:
        options["align_corners"] = data.draw(flags)
        # With antialias, PyTorch repeats the first row of a result that is one pixel wide.
        wide = options.get("size", [2])[-1] > 1 and ("size" in options or sides[-1] > 5)
        options["antialias"] = axes == 2 and wide and data.draw(flags)
    # If antialias leaves a size as it is, PyTorch's gradient is not that of its own result.
    order = 0 if options.get("antialias") and 1.1 in np.ravel(options.get("scale_factor")) else 1
    x = normal(2, 2, *sides)
    compare(lambda T, x: T.nn.functional.interpolate(x, **options), x, order=order)


@pytest.mark.parametrize("options", [{"scale_factor": 2}, {"size": (3, 7)}])
def test_nearest_copies_infinities_and_bytes_exactly(options):
    x = tn.tensor([[[[1, np.inf], [np.nan, 4]]]])
    assert F.interpolate(x, **options)[0, 0, 0, [0, -1]].tolist() == [1, np.inf]
    image = tn.tensor([[[[0, 255], [7, 8]]]], dtype=tn.uint8)
    assert F.interpolate(image, **options).equal(F.interpolate(image.float(), **options).byte())


def test_a_long_signal_needs_no_square_matrix():
    x = tn.arange(200_000.0)[None, None].double()
    y = F.interpolate(x, 399_999, mode="linear", align_corners=True)
    assert y[0, 0].equal(tn.arange(399_999).double() / 2)


@pytest.mark.parametrize(
    "options, message",
    [
        ({}, "either size or scale_factor"),
        ({"size": 2, "scale_factor": 2}, "either size or scale_factor"),
        ({"size": (2, 2, 2)}, "needs 2 values"),
        ({"size": 2.5}, "must be integers"),
        ({"scale_factor": 0.1}, "above 0"),
        ({"size": 2, "mode": "linear"}, "needs a batch, channels and 1"),
        ({"size": 2, "mode": "cubic"}, "must be one of"),
        ({"size": 2, "align_corners": True}, "align_corners"),
        ({"size": 2, "antialias": True}, "antialias"),
    ],
)
def test_interpolate_names_a_bad_argument(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        F.interpolate(tn.ones(1, 1, 3, 3), **options)


IMAGES, SIGNALS = (2, 4, 3, 5), (2, 4, 7)
LAYERS = {
    "nn.Upsample(scale_factor=2)": IMAGES,
    "nn.Upsample((4, 9), mode='bilinear', align_corners=True)": IMAGES,
    "nn.PixelShuffle(2)": IMAGES,
    "nn.ZeroPad2d((1, 0, 2, -1))": IMAGES,
    "nn.ReflectionPad2d(2)": IMAGES,
    "nn.AvgPool1d(3, 2, 1, True, False)": SIGNALS,
    "nn.AvgPool1d(2)": SIGNALS[1:],
    "nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, 2)": SIGNALS,
    "nn.ConvTranspose1d(4, 2, 2, dilation=2, bias=False)": SIGNALS[1:],
    "nn.GroupNorm(2, 4)": IMAGES,
    "nn.GroupNorm(1, 4, affine=False)": (3, 4),
    "nn.GroupNorm(4, 4, bias=False)": SIGNALS,
    "nn.InstanceNorm2d(4)": IMAGES[1:],
    "nn.InstanceNorm2d(4, 0.1, 0.3, True, True)": IMAGES,
    "nn.RMSNorm(5)": IMAGES,
    "nn.RMSNorm((3, 5), 0.1, False)": IMAGES,
}


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("source", LAYERS)
def test_a_layer_is_pytorchs(device, source, training):
    arrays = [normal(*LAYERS[source])]
    assert_agrees(device, lambda nn: eval(source, {"nn": nn}), arrays, training=training)


def test_a_transposed_signal_can_be_given_its_length():
    layer = nn.ConvTranspose1d(1, 1, 3, 2)
    assert [layer(tn.ones(1, 1, 4), [n]).size(2) for n in (9, 10)] == [9, 10]
    with pytest.raises(ValueError, match=r"ConvTranspose1d.*\(9,\) to \(10,\)"):
        layer(tn.ones(1, 1, 4), [11])


@pytest.mark.parametrize(
    "layer, shape",
    [
        (nn.GroupNorm(2, 4), (2, 6, 3)),
        (nn.GroupNorm(2, 4, affine=False), (2, 3, 3)),
        (nn.InstanceNorm2d(4, track_running_stats=True), (2, 3, 2, 2)),
        (nn.InstanceNorm2d(4), (2, 4, 1, 1)),
        (nn.RMSNorm(4), (4, 1)),
        (nn.PixelShuffle(2), (3, 2, 2)),
    ],
)
def test_a_wrong_shape_is_named(layer, shape):
    with pytest.raises(ValueError, match=str(shape)[1:-1]):
        layer(tn.ones(shape))


@pytest.mark.parametrize("hard", [False, True])
def test_a_seed_gives_pytorchs_gumbel_softmax(device, hard):
    def draw(T, logits):
        T.manual_seed(1)
        return T.nn.functional.gumbel_softmax(logits, 0.7, hard, dim=1)

    compare(draw, normal(3, 4, 2), device=device)
