"""Copying, and seeing an array as it lies in memory."""

from __future__ import annotations

import math

import numpy as np

from ..namespace import XP, Array, Shape
from . import SMALL


def memory_order(x: Array) -> list[int]:
    """x's axes, from the longest stride to the shortest."""
    return sorted(range(x.ndim), key=x.strides.__getitem__, reverse=True)


def rows_to_join(x: Array) -> int:
    """NumPy makes one inner call per row, so it is faster to take this many short rows as one."""
    if x.size < 8 * SMALL or not x.flags.c_contiguous or x.dtype.char not in "fd":
        return 1
    return math.gcd(x.size // x.shape[-1], 1 << (SMALL // x.shape[-1]).bit_length())


def by_rows(target: Array, source: Array) -> tuple[Array, Array]:
    """NumPy copies short rows faster if each is taken for one large element."""
    alike = source.size > SMALL >= target.shape[-1] and target.dtype == source.dtype
    if alike and target.strides[-1] == source.strides[-1] == target.itemsize:
        row = f"V{target.shape[-1] * target.itemsize}"
        return target.view(row), source.view(row)
    return target, source


def assign(xp: XP, target: Array, source: Array) -> Array:
    rows = target
    if target.size > SMALL and target.shape == getattr(source, "shape", None):
        rows, source = by_rows(target, source)
    rows[...] = source
    return target


def packed(xp: XP, x: Array) -> Array:
    """A copy that starts on a cache line, which makes a small product a quarter faster."""
    if x.size < SMALL or (x.flags.c_contiguous and x.size > 64 * SMALL):
        return np.ascontiguousarray(x)
    memory = np.empty(x.nbytes + 64, np.uint8)
    return xp.assign(np.ndarray(x.shape, x.dtype, memory, -xp.address(memory) % 64), x)


def zeros_like(xp: XP, x: Array) -> Array:
    """np.zeros_like writes its zeros more slowly than np.zeros."""
    return np.zeros(x.shape, x.dtype) if x.flags.c_contiguous else np.zeros_like(x)


def as_strided(xp: XP, x: Array, shape: Shape, strides: Shape) -> Array:
    """The constructor takes a tenth of the time of NumPy's function."""
    if x.flags.forc and x.size and 0 not in shape:
        return np.ndarray(shape, x.dtype, x, 0, strides)
    return np.lib.stride_tricks.as_strided(x, shape, strides)
