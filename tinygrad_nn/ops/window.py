"""The geometry of a window that slides over an image, shared by convolution and pooling."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from ..backend.namespace import XP, Array, Shape
from ..errors import ShapeError
from .apply import apply
from .index import ALL, Spread

if TYPE_CHECKING:
    from .._tensor import Tensor

Sizes: TypeAlias = int | Sequence[int]


class Window(NamedTuple):
    """Each field has an entry for the height and one for the width."""

    size: Shape
    stride: Shape
    dilation: Shape
    padding: tuple[tuple[int, int], ...]  # Before and after.

    def counts(self, sides: Sequence[int]) -> Shape:
        """How many times it fits."""
        return tuple(
            (n + sum(pad) - d * (k - 1) - 1) // s + 1 for n, k, s, d, pad in zip(sides, *self)
        )

    def padded(self, sides: Sequence[int]) -> Shape:
        return tuple(n + sum(pad) for n, pad in zip(sides, self.padding))

    def interior(self, sides: Sequence[int]) -> tuple[slice, ...]:
        """Where the image is inside its padding."""
        return tuple(slice(before, before + n) for n, (before, _) in zip(sides, self.padding))

    def taps(self, counts: Sequence[int]) -> Iterator[tuple[Shape, tuple[slice, ...]]]:
        """Each position (i, j) in the window, and the pixels of the padded image that it visits."""
        for tap in itertools.product(*map(range, self.size)):
            steps = zip(tap, counts, self.stride, self.dilation)
            yield tap, tuple(slice(t * d, t * d + (n - 1) * s + 1, s) for t, n, s, d in steps)

    def check(self, op: str, x: Tensor) -> None:
        if min(self.counts(x.shape[2:])) < 1:
            raise ShapeError(
                f"{op}: a window of {self.size} with dilation {self.dilation} does not fit in an "
                f"image of {tuple(x.shape[2:])}; use a smaller kernel or more padding"
            )


def pair(op: str, name: str, value: Any, least: int = 1, dims: int = 2) -> Shape:
    """An argument as (height, width). A 1-d op is a 2-d op on an image of height 1."""
    values = tuple(map(operator.index, value if isinstance(value, Sequence) else (value,)))
    if len(values) not in (1, dims) or min(values) < least:
        raise ValueError(f"{op}: {name} must be 1 or {dims} integers >= {least}, not {value}")
    return (least,) * (2 - dims) + values * (dims // len(values))


def as_images(op: str, x: Tensor, dims: int) -> Tensor:
    """x as [batch, channels, height, width], from that or from fewer axes."""
    if x.ndim - dims not in (1, 2):
        axes = "channels, " + ("length" if dims == 1 else "height, width")
        raise ShapeError(f"{op}: expected [batch, {axes}] or [{axes}], not {tuple(x.shape)}")
    x = x if x.ndim == dims + 2 else x[None]
    return x if dims == 2 else x[:, :, None]


def as_given(y: Tensor, x: Tensor, dims: int) -> Tensor:
    """Undo `as_images` for a result."""
    y = y if dims == 2 else y[:, :, 0]
    return y if x.ndim == dims + 2 else y[0]


def zero_padded(x: Tensor, window: Window) -> Tensor:
    sides = x.shape[2:]
    if window.padded(sides) == sides:
        return x
    shape = (len(x), *window.padded(sides), x.size(1))
    return apply(Spread, x.movedim(1, 3), shape, ALL, *window.interior(sides)).movedim(3, 1)


# Users see [batch, channels, height, width], but the channels lie last in memory, where a window's
# row is one run of values. These two are views.


def channels_last(xp: XP, x: Array) -> Array:
    return xp.transpose(x, (0, 2, 3, 1))


def channels_first(xp: XP, x: Array) -> Array:
    return xp.transpose(x, (0, 3, 1, 2))
