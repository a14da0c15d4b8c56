"""Products with sliding windows on NumPy, a tile of windows at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .namespace import Array, Shape
from .threads import in_parts

TILE = 2**17  # Values that stay in a core's cache while they are used twice.
BLOCK = 2**19  # Multiplications under which OpenBLAS uses one thread, and does not repack.


def window_products(windows: Array, right: Array, left: Array) -> tuple[Array, Array]:
    """Each tile is copied out once, and both products find it in the cache."""
    places, kernel = windows.shape[:3], windows.shape[3:]
    width, columns = math.prod(kernel), (left if right is None else right).shape[-1]
    out = None if right is None else np.empty((*places, columns), windows.dtype)
    right = None if right is None else np.ascontiguousarray(right).reshape(width, columns)
    # A thin product is shared among our own threads, copying included. BLAS shares a thick one.
    thin = width * columns * 32 <= BLOCK
    multiply = _in_blocks if thin else np.matmul

    def work(tiles: Sequence[tuple[slice, ...]]) -> Array:
        total = None if left is None else np.zeros((width, left.shape[3]), windows.dtype)
        for tile in tiles:
            unfolded = _unfolded(windows[tile], width)
            if out is not None:
                multiply(unfolded, right, out[tile].reshape(len(unfolded), columns))
            if total is not None:
                other = left[tile].reshape(len(unfolded), left.shape[3])
                total += multiply(unfolded.T, other, np.empty_like(total))
        return total

    tiles = _tiles(places, min(TILE // width, 2048) if thin else max(8 * TILE // width, 512))
    total, *others = in_parts(work, tiles) if thin and len(tiles) > 3 else [work(tiles)]
    return out, None if total is None else sum(others, total).reshape(*kernel, left.shape[3])


def _unfolded(windows: Array, width: int) -> Array:
    """Windows as the rows of a matrix. NumPy pays for each run it copies, so make them long."""
    if windows.shape[4] * windows.shape[5] < 12:
        return windows.transpose(3, 4, 5, 0, 1, 2).reshape(width, -1).T
    return windows.reshape(-1, width)


def _in_blocks(a: Array, b: Array, out: Array) -> Array:
    """out = a @ b, as a stack of products that are each under BLOCK."""
    rows = 1 << max((BLOCK - 1) // max(b.size, 1), 4).bit_length() - 1
    whole = len(a) // rows * rows
    if whole:
        np.matmul(a[:whole].reshape(-1, rows, len(b)), b, out[:whole].reshape(-1, rows, b.shape[1]))
    if whole < len(a):
        np.matmul(a[whole:], b, out[whole:])
    return out


def _tiles(places: Shape, size: int) -> list[tuple[Any, ...]]:
    """Blocks of about `size` pixels: a few whole images, or a few rows of one."""
    images, height, width = places
    if height * width <= 1.25 * size:
        step = max(size // (height * width), 1)
        return [(slice(n, n + step),) for n in range(0, images, step)]
    step = math.ceil(height / math.ceil(height * width / max(size, 1)))
    return [
        (slice(n, n + 1), slice(h, h + step)) for n in range(images) for h in range(0, height, step)
    ]
