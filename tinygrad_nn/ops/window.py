"""The geometry of a window that slides over an image, shared by convolution and pooling."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ..arrays.namespace import XP, Array, Shape
from ..errors import ShapeError
from .apply import apply
from .arguments import is_sequence
from .index import ALL
from .shape import Pad
from .views import borrowed

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor

Sizes: TypeAlias = int | Sequence[int]


class Window(NamedTuple):
    """Each field has an entry for the height and one for the width."""

    size: Shape
    stride: Shape
    dilation: Shape
    padding: tuple[tuple[int, int], ...]  # Before and after.

    # Every step of training asks the same few questions, so the answers are kept.

    @functools.lru_cache(256)  # noqa: B019
    def counts(self, sides: Shape) -> Shape:
        """How many times it fits."""
        return tuple(
            (n + sum(pad) - d * (k - 1) - 1) // s + 1 for n, k, s, d, pad in zip(sides, *self)
        )

    def padded(self, sides: Sequence[int]) -> Shape:
        return tuple([n + sum(pad) for n, pad in zip(sides, self.padding)])

    def interior(self, sides: Sequence[int]) -> tuple[slice, ...]:
        """Where the image is inside its padding."""
        return tuple([slice(before, before + n) for n, (before, _) in zip(sides, self.padding)])

    @functools.lru_cache(256)  # noqa: B019
    def taps(self, counts: Shape) -> list[tuple[Shape, tuple[slice, ...]]]:
        """Each position (i, j) in the window, and the pixels of the padded image that it visits."""
        lines = [
            [slice(t * d, t * d + (n - 1) * s + 1, s) for t in range(k)]
            for n, k, s, d in zip(counts, self.size, self.stride, self.dilation)
        ]
        return list(zip(itertools.product(*map(range, self.size)), itertools.product(*lines)))

    def check(self, op: str, x: Tensor) -> None:
        if min(self.counts(x._array.shape[2:])) < 1:
            raise ShapeError(
                f"{op}: a window of {self.size} with dilation {self.dilation} does not fit in an "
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


# Users see [batch, channels, height, width], but the channels lie last in memory, where a window's
# row is one run of values. These two are views.


def channels_last(xp: XP, x: Array) -> Array:
    """A view of x[n, c, ...] as [n, ..., c]."""
    return xp.transpose(x, (0, *range(2, x.ndim), 1))


def channels_first(xp: XP, x: Array) -> Array:
    return x if x.ndim == 2 else xp.transpose(x, (0, x.ndim - 1, *range(1, x.ndim - 1)))
