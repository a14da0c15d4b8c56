"""Products with sliding windows on NumPy, a tile of windows at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .namespace import Array, Shape

TILE = 2**18  # Values that are unfolded at a time, and stay in the cache while they are used twice.
THIN = 32  # BLAS runs at about half its speed on a product with fewer columns than this.


def window_products(windows: Array, right: Array, left: Array) -> tuple[Array, Array]:
    """Each tile is copied out once, and both products find it in the cache."""
    places, kernel = windows.shape[:3], windows.shape[3:]
    width, columns = math.prod(kernel), (left if right is None else right).shape[-1]
    sliding = windows.strides[2] == windows.strides[4] and kernel[1] > 1
    if sliding and 0 < columns < THIN and places[2] % 2 == 0 and math.prod(places) > 2048:
        return _in_pairs(windows, right, left)
    out = None if right is None else np.empty((*places, columns), windows.dtype)
    right = None if right is None else np.ascontiguousarray(right).reshape(width, columns)
    total = None if left is None else np.zeros((width, left.shape[3]), windows.dtype)
    for tile in _tiles(places, max(TILE // width, 512)):
        unfolded = _unfolded(windows[tile], width)
        if out is not None:
            np.matmul(unfolded, right, out[tile].reshape(len(unfolded), columns))
        if total is not None:
            total += unfolded.T @ left[tile].reshape(len(unfolded), left.shape[3])
    return out, None if total is None else total.reshape(*kernel, left.shape[3])


def _in_pairs(windows: Array, right: Array, left: Array) -> tuple[Array, Array]:
    """Two neighbouring windows as one that is a pixel wider, and gives twice the columns.

    That is a third less to copy, and a product of a better shape.
    """
    n, h, w, i, j, c = windows.shape
    strides = (*windows.strides[:2], 2 * windows.strides[2], *windows.strides[3:])
    wide = np.lib.stride_tricks.as_strided(windows, (n, h, w // 2, i, j + 1, c), strides)
    both = None
    if right is not None:
        both = np.zeros((i, j + 1, c, 2, right.shape[3]), right.dtype)
        both[:, :-1, :, 0] = both[:, 1:, :, 1] = right
        both = both.reshape(i, j + 1, c, -1)
    out, total = window_products(
        wide, both, left if left is None else left.reshape(n, h, w // 2, -1)
    )
    if total is not None:
        total = total.reshape(i, j + 1, c, 2, -1)
        total = total[:, :-1, :, 0] + total[:, 1:, :, 1]
    return None if out is None else out.reshape(n, h, w, -1), total


def _unfolded(windows: Array, width: int) -> Array:
    """Windows as the rows of a matrix. NumPy pays for each run it copies, so make them long."""
    *_, j, c = windows.shape
    if j * c < 8:
        return windows.transpose(3, 4, 5, 0, 1, 2).reshape(width, -1).T
    if windows.strides[4:] == (c * windows.itemsize, windows.itemsize) and windows.size:
        runs = windows.reshape(*windows.shape[:4], j * c).view(f"V{j * c * windows.itemsize}")
        return np.ascontiguousarray(runs).view(windows.dtype).reshape(-1, width)
    return windows.reshape(-1, width)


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
