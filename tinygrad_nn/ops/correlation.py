"""Convolution on arrays, as matrix products on sliding windows.

Convolution and its transpose are each other's gradient, so two functions serve both: `correlate`
reads windows, and `spread` gives back to them. Either finds the weight's gradient on the way.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

from ..arrays.namespace import XP, Array, Shape
from .index import ALL
from .window import Window, channels_last

_WORKSPACE = 2**20  # About how many shares `_by_windows` holds at a time.


def correlate(
    xp: XP, x: Array, weight: Array, y: Array, window: Window, depthwise: bool = False
) -> tuple[Array, Array]:
    """x's windows times weight[o, c, i, j], and the gradient of that weight if y is the output's.

    Images have their channels last. A result whose factor is None is None. A `depthwise` weight is
    [c, 1, i, j], and keeps the channels apart.
    """
    image = xp.pad(x, ((0, 0), *window.padding, (0, 0)))
    if image.strides[3] > image.strides[2] and window.size[1] > max(x.shape[2] / x.shape[3], 1):
        image = xp.packed(image)  # With the channels last, a window's row is the longer run.
    windows = xp.windows(image, window.size, window.stride, window.dilation)
    kernel = None if weight is None else xp.transpose(weight, (2, 3, 1, 0))
    out, dweight = (xp.window_sums if depthwise else xp.window_products)(windows, kernel, y)
    axes = (2, 3, 0, 1) if depthwise else (3, 2, 0, 1)
    return out, None if y is None else xp.transpose(dweight, axes)


def spread(
    xp: XP, y: Array, weight: Array, x: Array, window: Window, sides: Shape, depthwise: bool = False
) -> tuple[Array, Array]:
    """The reverse of `correlate`: each pixel of y gives its weighted share to its window in x."""
    outputs, inputs = weight.shape[:2]
    # Rough costs for each tap. The phases pay for all of x's pixels, though in a small image most
    # taps miss y, and for 16 channels, though x may have fewer.
    waste = math.prod(sides) / math.prod(y.shape[1:3] + window.stride)
    by_phases = waste * (1 if depthwise else outputs * (1 + max(inputs, 16) / 8))
    by_windows = 3 if depthwise else inputs * (5 + outputs / 6)
    if by_phases <= by_windows or window.size == (1, 1) or not y.size:
        return _by_phases(xp, y, weight, x, window, sides, depthwise)
    dweight = None if x is None else correlate(xp, x, None, y, window, depthwise)[1]
    return _by_windows(xp, y, weight, window, sides, depthwise), dweight


def _by_windows(
    xp: XP, y: Array, weight: Array, window: Window, sides: Shape, depthwise: bool
) -> Array:
    """Multiply each pixel of y by the whole kernel, and add the result to its window.

    The adding is done with the batch last in memory, where it makes long runs.
    """
    (batch, *counts, outputs), channels = y.shape, weight.shape[0 if depthwise else 1]
    share, matrix = (channels, *window.size), weight.reshape(outputs, -1)
    if channels < 8:  # So few make too short a run to be last.
        out = channels_last(xp, xp.empty((batch, channels, *sides), y.dtype))
    else:
        out = xp.empty((batch, *sides, channels), y.dtype)
    lines = list(map(_apart, counts, *window[:3]))
    step = max(_WORKSPACE // math.prod((*counts, *share)), 1)
    for images in (slice(n, n + step) for n in range(0, batch, step)):
        pixels = xp.transpose(y[images], (1, 2, 0, 3)).reshape(-1, outputs).T
        shares = matrix[:, :, None] * xp.copy(pixels)[:, None] if depthwise else matrix.T @ pixels
        shares = xp.transpose(shares.reshape(*share, *counts, -1), (0, 3, 4, 1, 2, 5))
        total = xp.zeros((channels, *window.padded(sides), shares.shape[5]), y.dtype)
        windows = xp.windows(total, *window[:3])[:, : counts[0], : counts[1]]
        for (h, i), (w, j) in itertools.product(*lines):
            xp.add_into(windows[:, h, w, i, j], shares[:, h, w, i, j])
        xp.assign(out[images], xp.transpose(total[:, *window.interior(sides)], (3, 1, 2, 0)))
    return out


def _apart(count: int, size: int, stride: int, dilation: int) -> list[Any]:
    """Along one axis: sets of (windows, taps) that cover them all, with no pixel twice in a set."""
    width = stride if dilation == 1 else 1
    if count * width < size:
        return [(slice(k, k + 1), ALL) for k in range(count)]
    return [(ALL, slice(t, t + width)) for t in range(0, size, width)]


def _by_phases(
    xp: XP, y: Array, weight: Array, x: Array, window: Window, sides: Shape, depthwise: bool
) -> tuple[Array, Array]:
    """Seen from a pixel of x, `spread` is a correlation of y with the flipped kernel.

    With a stride, only some taps reach a pixel, so each class of pixels, or phase, gets its own.
    """
    shape = (len(y), *sides, weight.shape[0 if depthwise else 1])
    products = xp.window_sums if depthwise else xp.window_products
    phases = list(itertools.product(*map(_phases, sides, y.shape[1:3], *window)))
    covered = len(phases) == math.prod(window.stride)
    out = None if window.stride == (1, 1) else (xp.empty if covered else xp.zeros)(shape, y.dtype)
    dweight = None if x is None else xp.zeros(weight.shape, y.dtype)
    for phase in phases:
        pixels, taps, dilation, padding = zip(*phase)
        kernel = xp.transpose(weight[:, :, *taps], (2, 3, 0, 1))
        image = xp.pad(y, ((0, 0), *padding, (0, 0)))
        windows = xp.windows(image, kernel.shape[:2], (1, 1), dilation)
        part, dkernel = products(windows, kernel, None if x is None else x[:, *pixels])
        if out is None:
            out = part
        else:
            xp.assign(out[:, *pixels], part)
        if dweight is not None:
            dweight[:, :, *taps] = xp.transpose(dkernel, (2, 3, 0, 1))
    return out, dweight


@functools.lru_cache(256)
def _phases(
    side: int, count: int, size: int, stride: int, dilation: int, padding: tuple[int, int]
) -> list[tuple[slice, slice, int, tuple[int, int]]]:
    """Along one axis, each phase's pixels, its taps (last first), and their window on y."""
    found, step = [], stride // math.gcd(stride, dilation)
    for phase in range(min(stride, side)):
        # Tap t links pixel phase + q·stride to output q + (phase + padding - t·dilation) / stride.
        reach = [(t, phase + padding[0] - t * dilation) for t in range(size)]
        if links := [(t, distance // stride) for t, distance in reach if distance % stride == 0]:
            (_, most), (last, least) = links[0], links[-1]
            border = (-least, len(range(phase, side, stride)) + most - count)
            taps = slice(last, None, -step)
            found.append((slice(phase, None, stride), taps, dilation * step // stride, border))
    return found
