"""Layers that only rearrange an image, or that treat a signal as an image one pixel high."""

from __future__ import annotations

from ...errors import ShapeError
from ...ops.apply import apply
from ...ops.conv import conv_transpose2d
from ...ops.pool import avg_pool2d
from ...ops.transfer import Clone
from ...ops.window import Sizes, as_given, as_images, pair
from ...tensors.tensor import Tensor


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of x[n, c, t]."""
    op = "avg_pool1d"
    size = pair(op, "kernel_size", kernel_size, 1, 1)
    stride = size if stride is None or stride in ((), []) else pair(op, "stride", stride, 1, 1)
    window = size, stride, pair(op, "padding", padding, 0, 1), ceil_mode, count_include_pad
    return as_given(avg_pool2d(as_images(op, input, 1), *window), input, 1)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The gradient of `conv1d` with respect to its input, for weight[in, out / groups, kernel]."""
    op = "conv_transpose1d"
    if weight.ndim != 3:
        raise ShapeError(f"{op}: the weight needs 3 axes, not shape {tuple(weight.shape)}")
    y = conv_transpose2d(
        as_images(op, input, 1),
        as_images(op, weight, 1),
        bias,
        pair(op, "stride", stride, 1, 1),
        pair(op, "padding", padding, 0, 1),
        pair(op, "output_padding", output_padding, 0, 1),
        groups,
        pair(op, "dilation", dilation, 1, 1),
    )
    return as_given(y, input, 1)


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """x[..., c·r², h, w] as y[..., c, h·r, w·r]: each r² channels become a block of pixels."""
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.size(-3) % (r * r):
        raise ShapeError(
            f"pixel_shuffle: expected [..., channels, height, width] with channels that are a "
            f"multiple of {r}², not {tuple(input.shape)}"
        )
    *batch, channels, h, w = input.shape
    channels //= r * r
    blocks = input.reshape(*batch, channels, r, r, h, w).movedim(-3, -1).transpose(-4, -3)
    return apply(Clone, blocks, "C").reshape(*batch, channels, h * r, w * r)
