"""Preparing and comparing features: padding, one-hot codes and directions."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from ...errors import ShapeError
from ...ops.apply import apply
from ...ops.arguments import Dims, check_integers, numpy_names, sizes_of
from ...ops.elementwise import one_value
from ...ops.index import check_range
from ...ops.precision import in_float32
from ...ops.shape import Pad, along, cat
from ...tensors.creation import arange
from ...tensors.tensor import Tensor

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
    pairs = [*zip(widths[::2], widths[1::2]), *[(0, 0)] * (input.ndim - len(widths) // 2)][::-1]
    for axis, (n, (before, after)) in enumerate(zip(input.shape, pairs)):
        length, widest = n + min(before, 0) + min(after, 0), max(before, after)
        too_wide = {"reflect": widest >= n, "replicate": not n, "circular": widest > length}
        if length < 0 or (too_wide.get(mode) and (before or after)):
            raise ShapeError(
                f"pad: axis {axis} has only {n} elements, too few for widths ({before}, {after}) "
                f"in mode {mode!r}; use smaller widths"
            )
    if not any(widths):
        return input.clone()
    if mode == "constant":
        fill = one_value("pad", input, value.item() if isinstance(value, Tensor) else value or 0)
        return apply(Pad, input, tuple(pairs), fill)
    for axis, (before, after) in enumerate(pairs):
        if before or after:
            input = _pad_axis(input, axis, before, after, mode)
    return input


def _pad_axis(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    def part(x: Tensor, start: int, stop: int) -> Tensor:
        return x[along(axis, slice(start, stop))]

    left, right, n = max(before, 0), max(after, 0), x.size(axis)
    kept = part(x, left - before, max(n - (right - after), 0))
    if mode == "reflect":
        start, end = part(x, 1, left + 1).flip(axis), part(x, n - 1 - right, n - 1).flip(axis)
    elif mode == "replicate":
        start = part(x, 0, 1).repeat_interleave(left, axis)
        end = part(x, n - 1, n).repeat_interleave(right, axis)
    else:
        length = kept.size(axis)
        start, end = part(kept, length - left, length), part(kept, 0, right)
    return cat([start, kept, end], axis)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Each label as a row of zeros with a 1 at that place, in int64.

    By default the largest label sets the width. That reads a value, so a compiled step must say it.
    """
    check_integers("one_hot", "the labels", tensor)
    num_classes = operator.index(num_classes)
    if num_classes == -1:
        if not tensor.numel():
            raise ValueError("one_hot: there are no labels to count classes from; give num_classes")
        num_classes = int(tensor.max()) + 1
    message = f"one_hot: label {{}} is out of range; use 0 to {num_classes - 1}"
    check_range(tensor, 0, num_classes, message)
    return (tensor[..., None] == arange(num_classes, device=tensor.device)).long()


@numpy_names
@in_float32
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """x / max(‖x‖ₚ, eps), along `dim`."""
    return input / input.norm(p, dim, True).clamp(min=eps)


@numpy_names
@in_float32
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """x1·x2 / (max(‖x1‖, eps)·max(‖x2‖, eps)), along `dim`. The two broadcast."""
    if x1.shape != x2.shape:
        shape = (x1.detach() + x2.detach()).shape
        x1, x2 = x1.expand(shape), x2.expand(shape)
    return (normalize(x1, 2, dim, eps) * normalize(x2, 2, dim, eps)).sum(dim)
