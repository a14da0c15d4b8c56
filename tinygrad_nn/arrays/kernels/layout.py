"""Copying, and seeing an array as it lies in memory."""

from __future__ import annotations

import numpy as np

from ..namespace import XP, Array, Shape


def memory_order(x: Array) -> list[int]:
    """x's axes, from the longest stride to the shortest."""
    return sorted(range(x.ndim), key=x.strides.__getitem__, reverse=True)


def packed(xp: XP, x: Array) -> Array:
    return np.ascontiguousarray(x)


def zeros_like(xp: XP, x: Array) -> Array:
    """np.zeros_like writes its zeros more slowly than np.zeros."""
    return np.zeros(x.shape, x.dtype) if x.flags.c_contiguous else np.zeros_like(x)


def as_strided(xp: XP, x: Array, shape: Shape, strides: Shape) -> Array:
    """The constructor takes a tenth of the time of NumPy's function."""
    if x.flags.forc and x.size and 0 not in shape:
        return np.ndarray(shape, x.dtype, x, 0, strides)
    return np.lib.stride_tricks.as_strided(x, shape, strides)
