"""Products with sliding windows on NumPy, a tile of windows at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..dtypes import LONG, accumulator
from ..namespace import XP, Array, Shape
from . import SMALL

TILE = 2**18  # Values that are unfolded at a time, and stay in the cache while they are used twice.
THIN = 32  # BLAS runs at about half its speed on a product with fewer columns than this.


def window_products(xp: XP, windows: Array, right: Array, left: Array) -> tuple[Array, Array]:
    """Each tile is copied out once, and both products find it in the cache."""
    places, kernel = windows.shape[:3], windows.shape[3:]
    width, columns = math.prod(kernel), (left if right is None else right).shape[-1]
    sliding = windows.strides[2] == windows.strides[4] and kernel[1] > 1 and not _planar(windows)
    if sliding and 0 < columns < THIN and math.prod(places) > 2048:
        most = min(-(-THIN // columns), 8)
        if (count := max(n for n in range(1, most + 1) if places[2] % n == 0)) > 1:
            out, total = _side_by_side(xp, windows, right, left, count)
            if out is None or not np.isnan(out.max()):  # 0·inf would have reached the neighbours.
                return out, total
    out = None if right is None else np.empty((*places, columns), windows.dtype)
    right = None if right is None else np.ascontiguousarray(right).reshape(width, columns)
    tiles = _tiles(places, max(TILE // width, 512))
    dtype = accumulator(windows.dtype, len(tiles))
    total = None if left is None else np.zeros((width, left.shape[3]), dtype)
    for tile in tiles:
        unfolded = _unfolded(windows[tile], width)
        if out is not None:
            xp.matmul(unfolded, right, out[tile].reshape(len(unfolded), columns))
        if total is not None:
            total += xp.matmul(unfolded.T, left[tile].reshape(len(unfolded), left.shape[3]))
    if total is not None:
        total = total.astype(windows.dtype, copy=False).reshape(*kernel, left.shape[3])
    return out, total


def window_sums(xp: XP, windows: Array, right: Array, left: Array) -> tuple[Array, Array]:
    """einsum makes one inner call for each run, so take a row of pixels as one run if it is one."""
    n, h, w, i, j, c = windows.shape
    joined = w if windows.strides[2] == c * windows.strides[5] else 1
    runs = windows.transpose(0, 1, 3, 4, 2, 5).reshape(n, h, i, j, w // joined, joined * c)
    out = total = None
    if right is not None:
        weights = right.reshape(i, j, 1, c).repeat(joined, 2).reshape(i, j, -1)
        out = np.einsum("nhijwk,ijk->nhwk", runs, weights).reshape(n, h, w, c)
    if left is not None:
        left = np.ascontiguousarray(left).reshape(n, h, w // joined, joined * c)
        # einsum adds one by one, so it leaves the outer axes to `sum` if it would have too many.
        outer = sum(math.prod(left.shape[axis:3]) > LONG for axis in range(3))
        parts = np.einsum(f"nhijwk,nhwk->{'nhw'[:outer]}ijk", runs, left)
        total = xp.sum(xp.sum(parts, tuple(range(outer))).reshape(i, j, joined, c, 1), (2,))
    return out, total


def _side_by_side(
    xp: XP, windows: Array, right: Array, left: Array, count: int
) -> tuple[Array, Array]:
    """Several neighbouring windows as one that is wider, and gives the columns of them all.

    That is less to copy, and a product of a better shape.
    """
    n, h, w, i, j, c = windows.shape
    shape = (n, h, w // count, i, j + count - 1, c)
    strides = (*windows.strides[:2], count * windows.strides[2], *windows.strides[3:])
    wide = np.lib.stride_tricks.as_strided(windows, shape, strides)
    if right is not None:
        shifted = np.zeros((*shape[3:], count, right.shape[3]), right.dtype)
        for k in range(count):
            shifted[:, k : k + j, :, k] = right
        right = shifted.reshape(*shape[3:], -1)
    left = left if left is None else left.reshape(*shape[:3], -1)
    out, total = window_products(xp, wide, right, left)
    if total is not None:
        parts = total.reshape(*shape[3:], count, -1)
        total = sum(parts[:, k : k + j, :, k] for k in range(count))
    return None if out is None else out.reshape(n, h, w, -1), total


def _unfolded(windows: Array, width: int) -> Array:
    """Windows as the rows of a matrix. NumPy pays for each run it copies, so make them long."""
    *_, j, c = windows.shape
    if j * c < 8 or _planar(windows):
        return _copied(windows.transpose(3, 4, 5, 0, 1, 2)).reshape(width, -1).T
    if windows.strides[4] == c * windows.strides[5]:
        windows = windows.reshape(*windows.shape[:4], j * c)
    return _copied(windows).reshape(-1, width)


def _planar(windows: Array) -> bool:
    """Whether the image lies in memory a channel at a time, as a batch of data does."""
    return bool(windows.shape[5] > 1 and windows.strides[2] < windows.strides[5])


def _copied(x: Array) -> Array:
    """x in C order. A short run that lies in one piece is copied as one element."""
    if x.strides[-1] == x.itemsize and x.size and x.shape[-1] <= SMALL:
        return np.ascontiguousarray(x.view(f"V{x.shape[-1] * x.itemsize}")).view(x.dtype)
    return np.ascontiguousarray(x)


def _tiles(places: Shape, size: int) -> list[tuple[Any, ...]]:
    """Blocks of about `size` pixels: a few whole images, or a few rows of one."""
    images, height, width = places
    if height * width <= 1.25 * size:
        step = max(size // (height * width), 1)
        return [(slice(n, n + step),) for n in range(0, images, step)]
    step = math.ceil(height / math.ceil(height * width / size))
    return [
        (slice(n, n + 1), slice(h, h + step)) for n in range(images) for h in range(0, height, step)
    ]
