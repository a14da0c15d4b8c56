import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.nn.layers.peer import assert_agrees, flags, normal, sizes


def images(axes):
    leading = st.sampled_from([(2, 3), (1, 1), (2,)])
    return st.builds(lambda a, b: normal(*a, *b), leading, st.tuples(*[st.integers(1, 9)] * axes))


def windows(axes, **more):
    return st.fixed_dictionaries(
        {"kernel_size": sizes(1, 4, axes), "ceil_mode": flags},
        optional={"stride": sizes(1, 3, axes), "padding": sizes(0, 1, axes), **more},
    )


@pytest.mark.parametrize("axes", [1, 2])
@given(data=st.data(), tied=flags)
def test_max_pooling_agrees_with_pytorch_even_on_ties(device, axes, data, tied):
    options = data.draw(windows(axes, dilation=sizes(1, 2, axes), return_indices=flags))
    x = data.draw(images(axes).filter(lambda x: min(x.shape[-axes:]) > 1))
    x = x.round() if tied else x
    assert_agrees(device, lambda nn: getattr(nn, f"MaxPool{axes}d")(**options), [x])


@given(options=windows(2, count_include_pad=flags, divisor_override=st.integers(1, 3)), x=images(2))
def test_average_pooling_agrees_with_pytorch(device, options, x):
    assert_agrees(device, lambda nn: nn.AvgPool2d(**options), [x])


@pytest.mark.parametrize("name", ["AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveMaxPool2d"])
@given(data=st.data(), tied=flags)
def test_adaptive_pooling_agrees_with_pytorch(device, name, data, tied):
    axes = int(name[-2])
    size = data.draw(sizes(1, 5, axes) | st.just((None, 2) if axes == 2 else 1))
    x = data.draw(images(axes))
    options = {"return_indices": data.draw(flags)} if "Max" in name else {}
    assert_agrees(device, lambda nn: getattr(nn, name)(size, **options), [x.round() if tied else x])
