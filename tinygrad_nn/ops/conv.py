"""Convolution and its transpose."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..arrays.images import Window
from ..arrays.namespace import XP, Array, Shape
from ..errors import ShapeError
from .apply import apply
from .index import ALL, ScatterAdd
from .op import Op
from .shape import cat, stack
from .views import borrowed
from .window import Sizes, as_given, as_images, check_fits, padded, pair

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Conv(Op):
    """y[n, o, h, w] = bias[o] + Σ weight[o, c, i, j] · x[n, c, h·stride + i, w·stride + j].

    Each term is a product, so each factor gets the other times g, the gradient of y:
        dx[n, c, h·stride + i, w·stride + j] += Σ_o g[n, o, h, w] · weight[o, c, i, j]
        dweight[o, c, i, j] = Σ_n,h,w g[n, o, h, w] · x[n, c, h·stride + i, w·stride + j]
        dbias[o] = Σ_n,h,w g[n, o, h, w]
    Here x is padded, and i and j count in steps of the dilation. If the weight has one c and x has
    more, it is depthwise: each o reads only its own channel. The three sums are `correlate`,
    `correlate_transposed` and `correlate_images`, in arrays/convolution.py.
    """

    widens = keeps_layout = True

    def forward(xp: XP, x: Array, weight: Array, bias: Array | None, window: Window) -> Array:
        y = xp.correlate(x, weight, window)
        return y if bias is None else xp.scale_channels(y, None, bias)

    def backward_x(xp: XP, grad: Array, weight: Array, window: Window, x_shape: Shape) -> Array:
        return xp.correlate_transposed(grad, weight, window, x_shape)

    def backward_weight(
        xp: XP, grad: Array, x: Array, window: Window, weight_shape: Shape
    ) -> Array:
        return xp.correlate_images(x, grad, window, weight_shape)

    def backward_bias(xp: XP, grad: Array) -> Array:
        return xp.sum_per_channel(grad)

    def definition(x: Any, weight: Tensor, bias: Tensor | None, window: Window) -> Tensor:
        counts, x = window.counts(x.shape[2:]), padded(x, window)
        groups = () if x.size(1) == weight.size(1) else (x.size(1),)  # If depthwise.
        shape = (len(x), *groups, math.prod(weight.shape[1:]), math.prod(counts))
        # A column of `patches` is what one window sees, and a row of `filters` is one filter.
        patches = stack([x[:, :, *at] for _, at in window.taps(counts)], 2).reshape(shape)
        filters = weight.reshape(*groups, -1, shape[-2])
        feature_maps = (filters @ patches).reshape(len(x), len(weight), *counts)
        return feature_maps if bias is None else feature_maps + bias.reshape(-1, 1, 1)


class ConvTranspose(Op):
    """y[n, c, h·stride + i, w·stride + j] += weight[o, c, i, j] · x[n, o, h, w], plus bias[c].

    That is the dx of `Conv`, so here dx is `Conv` of g, and dweight is Conv's with x and g swapped.
    i and j count in steps of the dilation, and the padding is cut off y.
    """

    widens = keeps_layout = True

    def forward(
        xp: XP, x: Array, weight: Array, bias: Array | None, window: Window, sides: Shape
    ) -> Array:
        y = xp.correlate_transposed(x, weight, window, (len(x), weight.shape[1], *sides))
        return y if bias is None else xp.scale_channels(y, None, bias)

    def backward_x(xp: XP, grad: Array, weight: Array, window: Window, x_shape: Shape) -> Array:
        # An output_padding as large as the stride leaves room for a window that x does not have.
        return xp.correlate(grad, weight, window)[:, :, : x_shape[2], : x_shape[3]]

    def backward_weight(
        xp: XP, grad: Array, x: Array, window: Window, weight_shape: Shape
    ) -> Array:
        return xp.correlate_images(grad, x, window, weight_shape)

    def backward_bias(xp: XP, grad: Array) -> Array:
        return xp.sum_per_channel(grad)

    def definition(x: Any, weight: Tensor, bias: Any, window: Window, sides: Shape) -> Tensor:
        shape = (len(x), weight.size(1), *window.padded(sides))
        taps = window.taps(x.shape[2:])
        # Each pixel of x scales a copy of the filter, and the copies add up where they overlap.
        copies = (weight.flatten(1).T @ x.flatten(2)).reshape(*shape[:2], len(taps), *x.shape[2:])
        overlaid: Any = sum(
            apply(ScatterAdd, copies[:, :, tap], shape, ALL, ALL, *pixels)
            for tap, (_, pixels) in enumerate(taps)
        )
        cropped: Tensor = overlaid[:, :, *window.interior(sides)]
        return cropped if bias is None else cropped + bias.reshape(-1, 1, 1)


def _check_channels(
    op: str, x: Tensor, weight: Tensor, bias: Tensor | None, groups: int, channels: Shape
) -> None:
    """`channels` is how many the weight takes in, and gives out."""
    if groups < 1 or len(weight) % groups:
        raise ShapeError(f"{op}: {groups} groups do not divide a weight of {tuple(weight.shape)}")
    if x.size(1) != channels[0]:
        raise ShapeError(
            f"{op}: the input has {x.size(1)} channels, but a weight of shape "
            f"{tuple(weight.shape)} takes {channels[0]}; the channels come before the pixels"
        )
    if bias is not None and bias._array.shape != channels[1:]:
        raise ShapeError(f"{op}: the bias must have shape {channels[1:]}, not {tuple(bias.shape)}")


def _in_groups(
    convolve: Callable[..., Tensor], x: Tensor, weight: Tensor, bias: Tensor | None, groups: int
) -> Tensor:
    if groups == 1:
        return convolve(x, weight, bias)
    biases = [None] * groups if bias is None else bias.chunk(groups)
    width = x.size(1) // groups
    parts = [borrowed(x, (ALL, slice(i * width, (i + 1) * width))) for i in range(groups)]
    size = len(weight) // groups
    weights = [borrowed(weight, (slice(i * size, (i + 1) * size),)) for i in range(groups)]
    return cat(list(map(convolve, parts, weights, biases)), 1)


def _window(
    op: str, weight: Tensor, stride: Sizes, padding: Any, dilation: Sizes, dims: int
) -> Window:
    if weight.ndim != dims + 2 or not weight.numel():
        raise ShapeError(f"{op}: the weight needs {dims + 2} axes, not shape {tuple(weight.shape)}")
    size = (1, *weight._array.shape[2:])[-2:]
    stride, dilation = pair(op, "stride", stride, 1, dims), pair(op, "dilation", dilation, 1, dims)
    if padding == "same" and stride == (1, 1):
        totals = [d * (k - 1) for k, d in zip(size, dilation)]
    elif isinstance(padding, str) and padding != "valid":
        raise ValueError(f"{op}: padding can be 'valid', or 'same' with stride 1, not {padding!r}")
    else:
        totals = [2 * p for p in pair(op, "padding", 0 if padding == "valid" else padding, 0, dims)]
    return Window(size, stride, dilation, tuple([(n // 2, n - n // 2) for n in totals]))


def _conv(dims: int) -> Callable[..., Tensor]:
    op = f"conv{dims}d"

    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Slide weight[out, in / groups, *kernel] over the input, without flipping it."""
        x, window = as_images(op, input, dims), _window(op, weight, stride, padding, dilation, dims)
        check_fits(op, window, x)
        channels = (weight.size(1) * groups, len(weight))
        kernel = as_images(op, weight, dims)
        _check_channels(op, x, kernel, bias, groups, channels)
        copies = len(weight) // groups
        if weight.size(1) == 1 and groups > (1 if copies == 1 else 4):  # Depthwise, in one op.
            x, groups = x if copies == 1 else x.repeat_interleave(copies, 1), 1
        y = _in_groups(lambda *tensors: apply(Conv, *tensors, window), x, kernel, bias, groups)
        return as_given(y, input, dims)

    conv.__name__ = conv.__qualname__ = op
    return conv


conv1d, conv2d = _conv(1), _conv(2)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The gradient of `conv2d` with respect to its input, for weight[in, out / groups, *kernel]."""
    op = "conv_transpose2d"
    x, window = as_images(op, input, 2), _window(op, weight, stride, padding, dilation, 2)
    extra = pair(op, "output_padding", output_padding, 0)
    if any(n >= max(s, d) for n, s, d in zip(extra, window.stride, window.dilation)):
        raise ValueError(f"{op}: output_padding {extra} must be under the stride or the dilation")
    sides = tuple(
        (n - 1) * s + d * (k - 1) + 1 - sum(pad) + more
        for n, more, k, s, d, pad in zip(x.shape[2:], extra, *window)
    )
    if min(*sides, *x.shape[2:]) < 1:
        raise ShapeError(f"{op}: an input of {tuple(x.shape)} would give an image of {sides}")

    def convolve(*tensors: Tensor | None) -> Tensor:
        return apply(ConvTranspose, *tensors, window, sides)

    _check_channels(op, x, weight, bias, groups, (len(weight), weight.size(1) * groups))
    return as_given(_in_groups(convolve, x, weight, bias, groups), input, 2)
