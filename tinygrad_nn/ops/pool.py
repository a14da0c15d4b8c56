"""Pooling: the largest value, or the mean, of each window."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..arrays.images import Window
from ..arrays.namespace import XP, Array, Index, Shape
from ..engine.views import keep_layout
from ..errors import ShapeError
from .apply import apply
from .op import Op
from .precision import in_float32
from .shape import along, cat, stack
from .transfer import cast
from .views import grids
from .window import Sizes, as_given, as_images, check_fits, padded, pair

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


def _stacked(x: Tensor, window: Window) -> Tensor:
    """Each window's values along a last axis, with -inf for padding."""
    taps, x = window.taps(window.counts(x.shape[2:])), padded(x, window, -math.inf)
    return stack([x[:, :, *pixels] for _, pixels in taps], -1)


class MaxPool(Op):
    """y = the largest value in each window.

    A small change to any other pixel leaves y as it is, so the gradient of y goes whole to the
    first pixel that holds it. A pixel that is the largest in several windows gets their sum.
    """

    floating = piecewise_linear = True
    returns = ("y", "is_max")

    def forward(xp: XP, x: Array, window: Window) -> tuple[Array, list[Index]]:
        values = xp.window_values(x, window, -math.inf)
        y = functools.reduce(xp.maximum, values) if values[1:] else xp.copy(values[0], "K")
        return y, xp.first_maximum(values, y)

    def backward(xp: XP, grad: Array, x_shape: Shape, is_max: list[Index], window: Window) -> Array:
        return xp.add_to_windows(grad, x_shape, window, masks=is_max)

    def definition(x: Any, window: Window) -> Tensor:
        windows = _stacked(x, window)
        return windows.max(-1).values  # type: ignore[no-any-return]


class SumPool(Op):
    """y = the sum of each window, so a pixel gets the gradients of all the windows that hold it."""

    floating = True

    def forward(xp: XP, x: Array, window: Window) -> Array:
        first, *others = xp.window_values(x, window, 0)
        return functools.reduce(xp.add_into, others, xp.copy(first, "K"))

    def backward(xp: XP, grad: Array, x_shape: Shape, window: Window) -> Array:
        return xp.add_to_windows(grad, x_shape, window)

    def definition(x: Any, window: Window) -> Any:
        taps, x = window.taps(window.counts(x.shape[2:])), padded(x, window)
        windows = stack([x[:, :, *pixels] for _, pixels in taps], -1)
        return windows.sum(-1)


def _pooled(op: type[Op], x: Tensor, window: Window) -> Tensor:
    """As in PyTorch, the result is contiguous unless the input has its channels last."""
    y = apply(op, x, window)
    if not y._array.flags.c_contiguous and y._array.transpose(0, 2, 3, 1).flags.c_contiguous:
        keep_layout(y, [x])
    return y


def _window(
    op: str, x: Tensor, size: Any, stride: Any, padding: Any, dilation: Any, ceil: bool, dims: int
) -> Window:
    size, dilation = pair(op, "kernel_size", size, 1, dims), pair(op, "dilation", dilation, 1, dims)
    stride = size if stride in (None, (), []) else pair(op, "stride", stride, 1, dims)
    borders = []
    for n, k, s, d, p in zip(
        x._array.shape[2:], size, stride, dilation, pair(op, "padding", padding, 0, dims)
    ):
        if 2 * p > k:
            raise ValueError(f"{op}: padding {padding} is more than half of kernel_size {size}")
        # ceil_mode adds one window that hangs over the edge, if it starts before the padding.
        room = n + 2 * p - d * (k - 1) - 1
        more = -room % s if ceil else 0
        borders.append((p, p + more if room + more < n + p else p))
    window = Window(size, stride, dilation, tuple(borders))
    check_fits(op, window, x)
    return window


def _is_whole(x: Tensor, window: Window) -> bool:
    """Whether the one window is the image, so that one reduction does the work of all the taps."""
    return window.size == x._array.shape[2:] and window.padding == ((0, 0), (0, 0))


def _max_pool(dims: int) -> Callable[..., Any]:
    op = f"max_pool{dims}d"

    def max_pool(
        input: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The largest value in each window and, if asked, its index in the flattened image."""
        x = as_images(op, input, dims)
        window = _window(op, x, kernel_size, stride, padding, dilation, ceil_mode, dims)
        if _is_whole(x, window):
            found = x.flatten(2).max(2)[: 1 + return_indices]
            y, *rest = (t.reshape(*input._array.shape[:-dims], *[1] * dims) for t in found)
            return (y, *rest) if return_indices else y
        values = x if x.is_floating_point() else x.double()  # The border is -inf.
        y = as_given(cast(_pooled(MaxPool, values, window), x.dtype), input, dims)
        if not return_indices:
            return y
        above_border = x.detach().double().clamp(min=-sys.float_info.max)
        winners = _stacked(above_border, window).argmax(-1, True)
        places = _stacked(_places(x).double(), window).expand(*winners.shape[:-1], -1)
        return y, as_given(places.gather(-1, winners)[..., 0].long(), input, dims)

    max_pool.__name__ = max_pool.__qualname__ = op
    return max_pool


max_pool1d, max_pool2d = _max_pool(1), _max_pool(2)


def _places(x: Tensor) -> Tensor:
    return grids((math.prod(x.shape[2:]),), x._xp)[0].reshape(1, 1, *x.shape[2:])


@in_float32
def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window. What `ceil_mode` lets hang over the edge is never counted."""
    x = as_images("avg_pool2d", input, 2)
    window = _window("avg_pool2d", x, kernel_size, stride, padding, 1, ceil_mode, 2)
    if divisor_override == 0:
        raise ValueError("avg_pool2d: divisor_override must not be 0")
    divisor: Any = divisor_override or math.prod(window.size)
    free = [before if count_include_pad else 0 for before, _ in window.padding]
    uncounted = tuple([(a - n, b - n) for (a, b), n in zip(window.padding, free)])
    if not divisor_override and any(map(any, uncounted)):
        ones = x.new_ones(1, 1, *(side + 2 * n for side, n in zip(x.shape[2:], free)))
        divisor = apply(SumPool, ones, window._replace(padding=uncounted))
    total = x.sum((2, 3), True) if _is_whole(x, window) else _pooled(SumPool, x, window)
    return as_given(total / divisor, input, 2)


def _adaptive(op: str, x: Tensor, output_size: Any, dims: int) -> Shape:
    if isinstance(output_size, tuple | list) and len(output_size) == dims:
        output_size = [side if n is None else n for n, side in zip(output_size, x.shape[-dims:])]
    if 0 in x.shape[2:]:
        raise ShapeError(f"{op}: cannot pool an empty image, {tuple(x.shape)}")
    return pair(op, "output_size", output_size, 1, dims)


def _even_window(x: Tensor, counts: Shape) -> Shape | None:
    """The one small window that gives these counts, if there is one."""
    size, rest = zip(*map(divmod, x.shape[2:], counts))
    return None if any(rest) or math.prod(size) > 16 else size


def _spans(x: Tensor, axis: int, count: int) -> list[tuple[Any, ...]]:
    """`count` nearly equal spans that cover an axis."""
    n = x.size(axis)
    return [along(axis, slice(i * n // count, -(-(i + 1) * n // count))) for i in range(count)]


@in_float32
def _adaptive_mean(op: str, input: Tensor, output_size: Any, dims: int) -> Tensor:
    x = as_images(op, input, dims)
    counts = _adaptive(op, x, output_size, dims)
    if counts == (1, 1):
        return as_given(x.mean((2, 3), True), input, dims)
    if size := _even_window(x, counts):
        return as_given(avg_pool2d(x, size), input, dims)
    for axis, count in enumerate(counts, 2):
        x = stack([x[span].mean(axis) for span in _spans(x, axis, count)], axis)
    return as_given(x, input, dims)


def adaptive_avg_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    return _adaptive_mean("adaptive_avg_pool1d", input, output_size, 1)


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """Means over windows that are sized to give `output_size`. None keeps a side as it is."""
    return _adaptive_mean("adaptive_avg_pool2d", input, output_size, 2)


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    x = as_images("adaptive_max_pool2d", input, 2)
    counts = _adaptive("adaptive_max_pool2d", x, output_size, 2)
    if counts == (1, 1):
        return max_pool2d(input, x._array.shape[2:], return_indices=return_indices)
    if size := _even_window(x, counts):
        return max_pool2d(input, size, return_indices=return_indices)
    found = [x, _places(x).expand(x.shape)][: 1 + return_indices]
    for axis in (3, 2):  # Rows first, so that a tie goes to the first pixel in reading order.
        spans = _spans(found[0], axis, counts[axis - 2])
        best = [found[0][span].argmax(axis, True) for span in spans]
        found = [
            cat([t[span].gather(axis, i) for span, i in zip(spans, best)], axis) for t in found
        ]
    y, *rest = (as_given(t, input, 2) for t in found)
    return (y, *rest) if return_indices else y
