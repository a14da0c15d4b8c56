"""Preparing and comparing features: padding, one-hot codes and directions."""

from __future__ import annotations

from collections.abc import Sequence

from ..._tensor import Tensor
from ...creation import arange
from ...errors import ShapeError
from ...ops.arguments import Dims, check_integers, numpy_names, sizes_of
from ...ops.index import check_range
from ...ops.shape import along, cat

_MODES = ("constant", "reflect", "replicate", "circular")


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Add a border. `pad` is (before, after) for the last axis, then the one before, and so on.

    A negative width crops. Two more after 1 2 3 are `value` twice if "constant", 2 1 if "reflect",
    3 3 if "replicate" and 1 2 if "circular".
    """
    if mode not in _MODES:
        raise ValueError(f"pad: mode must be one of {_MODES}, not {mode!r}")
    if value and mode != "constant":
        raise ValueError(f"pad: value={value} needs mode='constant', not {mode!r}")
    widths = sizes_of(pad)
    if len(widths) % 2 or len(widths) > 2 * input.ndim:
        raise ShapeError(
            f"pad: {widths} must be pairs of widths, at most one for each axis of shape "
            f"{tuple(input.shape)}"
        )
    y = input
    for axis, before, after in zip(reversed(range(input.ndim)), widths[::2], widths[1::2]):
        if before or after:
            y = _pad_axis(y, axis, before, after, mode, value or 0)
    return y.clone() if y is input else y


def _pad_axis(x: Tensor, axis: int, before: int, after: int, mode: str, value: float) -> Tensor:
    def part(x: Tensor, start: int, stop: int) -> Tensor:
        return x[along(axis, slice(start, stop))]

    left, right, n = max(before, 0), max(after, 0), x.shape[axis]
    kept = part(x, left - before, max(n - (right - after), 0))
    length, widest = n + min(before, 0) + min(after, 0), max(left, right)
    too_wide = {"reflect": widest >= n, "replicate": not n, "circular": widest > length}
    if length < 0 or too_wide.get(mode):
        raise ShapeError(
            f"pad: axis {axis} has only {n} elements, too few for widths ({before}, {after}) in "
            f"mode {mode!r}; use smaller widths"
        )
    shapes = [(*x.shape[:axis], width, *x.shape[axis + 1 :]) for width in (left, right)]
    if mode == "constant":
        start, end = (x.new_full(shape, value) for shape in shapes)
    elif mode == "reflect":
        start, end = part(x, 1, left + 1).flip(axis), part(x, n - 1 - right, n - 1).flip(axis)
    elif mode == "replicate":
        start, end = part(x, 0, 1).expand(shapes[0]), part(x, n - 1, n).expand(shapes[1])
    else:
        start, end = part(kept, length - left, length), part(kept, 0, right)
    return cat([start, kept, end], axis)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Each label as a row of zeros with a 1 at that place, in int64.

    By default the largest label sets the width. That reads a value, so a compiled step must say it.
    """
    check_integers("one_hot", "the labels", tensor)
    if num_classes == -1:
        if not tensor.numel():
            raise ValueError("one_hot: there are no labels to count classes from; give num_classes")
        num_classes = int(tensor.max()) + 1
    message = f"one_hot: label {{}} is out of range; use 0 to {num_classes - 1}"
    check_range(tensor, 0, num_classes, message)
    return (tensor[..., None] == arange(num_classes, device=tensor.device)).long()


@numpy_names
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """x / max(‖x‖ₚ, eps), along `dim`."""
    return input / input.norm(p, dim, True).clamp(min=eps)


@numpy_names
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """x1·x2 / (max(‖x1‖, eps)·max(‖x2‖, eps)), along `dim`. The two broadcast."""
    if x1.shape != x2.shape:
        shape = (x1.detach() + x2.detach()).shape
        x1, x2 = x1.expand(shape), x2.expand(shape)
    return (normalize(x1, 2, dim, eps) * normalize(x2, 2, dim, eps)).sum(dim)
