"""The arguments that convolution and pooling share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from ..arrays.images import Window
from ..arrays.namespace import Shape
from ..errors import ShapeError
from .apply import apply
from .arguments import is_sequence
from .index import ALL
from .shape import Pad
from .views import borrowed

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor

Sizes: TypeAlias = int | Sequence[int]


def check_fits(op: str, window: Window, x: Tensor) -> None:
    if min(window.counts(x._array.shape[2:])) < 1:
        raise ShapeError(
            f"{op}: a window of {window.size} with dilation {window.dilation} does not fit in an "
            f"image of {tuple(x.shape[2:])}; use a smaller kernel or more padding"
        )


def pair(op: str, name: str, value: Any, least: int = 1, dims: int = 2) -> Shape:
    """An argument as (height, width). A 1-d op is a 2-d op on an image of height 1."""
    if type(value) is int and value >= least:
        return value if dims == 2 else least, value
    values = tuple(map(operator.index, value if is_sequence(value) else (value,)))
    if len(values) not in (1, dims) or min(values) < least:
        raise ValueError(f"{op}: {name} must be 1 or {dims} integers >= {least}, not {value}")
    return (least,) * (2 - dims) + values * (dims // len(values))


def as_images(op: str, x: Tensor, dims: int) -> Tensor:
    """x as [batch, channels, height, width], from that or from fewer axes."""
    if x.ndim - dims not in (1, 2):
        axes = "channels, " + ("length" if dims == 1 else "height, width")
        raise ShapeError(f"{op}: expected [batch, {axes}] or [{axes}], not {tuple(x.shape)}")
    if x.ndim == 4:
        return x
    batch, height = ALL if x.ndim == dims + 2 else None, ALL if dims == 2 else None
    return borrowed(x, (batch, ALL, height, ...))


def as_given(y: Tensor, x: Tensor, dims: int) -> Tensor:
    """Undo `as_images` for a result."""
    if x.ndim == 4:
        return y
    batch, height = ALL if x.ndim == dims + 2 else 0, ALL if dims == 2 else 0
    return borrowed(y, (batch, ALL, height, ...))


def padded(x: Tensor, window: Window, value: float = 0) -> Tensor:
    return apply(Pad, x, ((0, 0), (0, 0), *window.padding), value)
