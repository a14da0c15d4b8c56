"""The three sums of a convolution, as matrix products on sliding windows.

With y[n, o, h, w] = Σ weight[o, c, i, j] · x[n, c, h·stride + i, w·stride + j], each function sums
the product of two of x, weight and y over the indices that the third lacks. A weight with one c,
beside an x with more, is depthwise: each o reads only its own channel.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .namespace import XP, Array, Shape

from .images import Window, channels_first, channels_last

ALL = slice(None)
_WORKSPACE = 2**20  # About how many shares `_by_windows` holds at a time.


def correlate(xp: XP, x: Array, weight: Array, window: Window) -> Array:
    """Σ x·weight over c, i and j: an array like y."""
    products = xp.window_products if x.shape[1] == weight.shape[1] else xp.window_sums
    y, _ = products(_windows(xp, x, window), xp.transpose(weight, (2, 3, 1, 0)), None)
    return channels_first(xp, y)


def correlate_images(xp: XP, x: Array, y: Array, window: Window, weight_shape: Shape) -> Array:
    """Σ x·y over n, h and w: an array like the weight."""
    depthwise = x.shape[1] != weight_shape[1]
    products = xp.window_sums if depthwise else xp.window_products
    windows = _windows(xp, x, window)[:, : y.shape[2], : y.shape[3]]
    _, total = products(windows, None, channels_last(xp, y))
    return xp.transpose(total, (2, 3, 0, 1) if depthwise else (3, 2, 0, 1))


def correlate_transposed(xp: XP, y: Array, weight: Array, window: Window, x_shape: Shape) -> Array:
    """Σ y·weight over o, and over the windows that hold each pixel: an array like x."""
    y, sides, (outputs, inputs) = channels_last(xp, y), x_shape[2:], weight.shape[:2]
    depthwise = x_shape[1] != inputs
    # Rough costs for each tap. The phases pay for all of x's pixels, though in a small image most
    # taps miss y, and for 16 channels, though x may have fewer.
    waste = math.prod(sides) / math.prod(y.shape[1:3] + window.stride)
    by_phases = waste * (1 if depthwise else outputs * (1 + max(inputs, 16) / 8))
    by_windows = 3 if depthwise else inputs * (5 + outputs / 6)
    phased = by_phases <= by_windows or window.size == (1, 1) or not y.size
    x = (_by_phases if phased else _by_windows)(xp, y, weight, window, sides, depthwise)
    return channels_first(xp, x)


def _windows(xp: XP, x: Array, window: Window) -> Array:
    x = channels_last(xp, x)
    image = xp.pad(x, ((0, 0), *window.padding, (0, 0)))
    if image.strides[3] > image.strides[2] and window.size[1] > max(x.shape[2] / x.shape[3], 1):
        image = xp.packed(image)  # With the channels last, a window's row is the longer run.
    return xp.windows(image, window.size, window.stride, window.dilation)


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
    xp: XP, y: Array, weight: Array, window: Window, sides: Shape, depthwise: bool
) -> Array:
    """Seen from a pixel of x, the sum is a correlation of y with the flipped kernel.

    With a stride, only some taps reach a pixel, so each class of pixels, or phase, gets its own.
    """
    shape = (len(y), *sides, weight.shape[0 if depthwise else 1])
    products = xp.window_sums if depthwise else xp.window_products
    phases = list(itertools.product(*map(_phases, sides, y.shape[1:3], *window)))
    covered = len(phases) == math.prod(window.stride)
    out = None if window.stride == (1, 1) else (xp.empty if covered else xp.zeros)(shape, y.dtype)
    for phase in phases:
        pixels, taps, dilation, padding = zip(*phase)
        kernel = xp.transpose(weight[:, :, *taps], (2, 3, 0, 1))
        image = xp.pad(y, ((0, 0), *padding, (0, 0)))
        windows = xp.windows(image, kernel.shape[:2], (1, 1), dilation)
        part, _ = products(windows, kernel, None)
        if out is None:
            out = part
        else:
            xp.assign(out[:, *pixels], part)
    return out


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
