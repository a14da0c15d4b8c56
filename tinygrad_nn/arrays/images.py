"""Batches of images [n, c, h, w]: windows that slide over them, and arithmetic by channel.

The channels lie last in memory, where a window's row is one run of values. Ops need not know.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .namespace import XP, Array, Index, Shape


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


def channels_last(xp: XP, x: Array) -> Array:
    """A view of x[n, c, ...] as [n, ..., c]."""
    return xp.transpose(x, (0, *range(2, x.ndim), 1))


def channels_first(xp: XP, x: Array) -> Array:
    return x if x.ndim == 2 else xp.transpose(x, (0, x.ndim - 1, *range(1, x.ndim - 1)))


def sum_per_channel(xp: XP, x: Array, times: Array | None = None) -> Array:
    """Σ x, or Σ x·times, over every axis but the channels."""
    x, axes = channels_last(xp, x), tuple(range(x.ndim - 1))
    if times is None:
        return xp.sum(x, axes)
    return xp.sum_of_products(x, channels_last(xp, times), axes).reshape(x.shape[-1:])


def scale_channels(xp: XP, x: Array, scale: Array | None, shift: Array | None) -> Array:
    """x·scale + shift, for vectors with a value for each channel. Either may be None."""
    return channels_first(xp, xp.scale_and_shift(channels_last(xp, x), scale, shift))


def window_values(xp: XP, x: Array, window: Window, border: float) -> list[Array]:
    """For each position in the window, an image of the values that it visits."""
    image = xp.pad(channels_last(xp, x), ((0, 0), *window.padding, (0, 0)), border)
    taps = window.taps(window.counts(x.shape[2:]))
    return [channels_first(xp, xp.packed(image[:, *pixels])) for _, pixels in taps]


def add_to_windows(
    xp: XP, y: Array, x_shape: Shape, window: Window, masks: Sequence[Index] | None = None
) -> Array:
    """Zeros, with each pixel of y added to its window: to all of it, or where `masks` are true."""
    batch, channels, sides = *x_shape[:2], x_shape[2:]
    shape, y = (batch, *window.padded(sides), channels), xp.packed(channels_last(xp, y))
    apart = window.size == window.stride and window.dilation == (1, 1)
    covered = apart and not any(map(operator.mod, shape[1:], window.size))
    x = (xp.empty if covered else xp.zeros)(shape, y.dtype)
    for i, (_, pixels) in enumerate(window.taps(window.counts(sides))):
        part = y if masks is None else xp.where(channels_last(xp, masks[i]), y, 0)
        (xp.assign if apart else xp.add_into)(x[:, *pixels], part)
    return channels_first(xp, x[:, *window.interior(sides)])


def first_maximum(xp: XP, values: Sequence[Array], top: Array) -> list[Index]:
    """For each array, where it is the first to equal `top`, which is the maximum of them all."""
    short = xp.is_not_max(values, top)
    none_yet = itertools.accumulate(short, operator.and_)
    return [~short[0], *map(operator.gt, none_yet, short[1:])]
