"""Selection and arithmetic, element by element."""

from __future__ import annotations

import numpy as np

from ..namespace import XP, Array, Index
from . import SMALL

_SAME_WIDTH = {2: np.int16, 4: np.int32, 8: np.int64}


def where(xp: XP, mask: Index, a: Array, b: Array) -> Array:
    """np.where branches on each element. Multiplying bits by the mask does not."""
    if mask.size < 512 or (dtype := np.result_type(a, b)).kind != "f":
        return np.where(mask, a, b)
    bits = _SAME_WIDTH[dtype.itemsize]
    if type(a) is int and a == 0:
        mask, a, b = ~mask, b, a
    zero, a, b = type(b) is int and b == 0, np.asarray(a, dtype), np.asarray(b, dtype)
    if zero and a.shape == mask.shape:
        y = np.empty_like(mask, dtype)  # Not a view, so that the engine takes it for its own.
        chosen = xp.assign(y.view(bits), mask)
        chosen *= a.view(bits)
        return y
    if zero and a.ndim == 2 and mask.shape == (len(a), 1):  # As for the rows of ignored labels.
        y = a.copy("K")
        y[~mask[:, 0]] = 0
        return y
    if zero:
        return (a.view(bits) * mask.astype(bits)).view(dtype)
    if b.shape == mask.shape and a.shape in (b.shape, ()) and not np.count_nonzero(mask):
        return b.copy("K")  # As with a threshold that is seldom passed.
    chosen = (a.view(bits) ^ b.view(bits)) * mask
    chosen ^= b.view(bits)
    return chosen.view(dtype)


def clip(xp: XP, x: Array, low: float, high: float, out: Array | None = None) -> Array:
    return x.clip(low, high, out=out)


def tan(xp: XP, x: Array, out: Array | None = None) -> Array:
    """Without AVX-512, NumPy has vector code for sin and cos, but not for tan."""
    if x.size < SMALL or x.dtype != np.float32:
        return np.tan(x, out)
    return np.divide(np.sin(x), np.cos(x), out)


def floor_divide(xp: XP, a: Array, b: Array, out: Array | None = None) -> Array:
    found = _divided(a, b)
    return np.floor_divide(a, b, out) if found is None else _narrowed(found, out)


def remainder(xp: XP, a: Array, b: Array, out: Array | None = None) -> Array:
    found = _divided(a, b)
    if found is None:
        return np.remainder(a, b, out)
    found *= np.asarray(b, np.float32)
    rest = _narrowed(np.subtract(np.asarray(a, np.float32), found, found), None)
    if not rest.all():  # Only a zero can lack b's sign.
        return np.copysign(rest, b, out)
    return rest if out is None else xp.assign(out, rest)


def _divided(a: Array, b: Array) -> Array | None:
    """floor(a / b) for float32, which float64 finds exactly, and far faster than NumPy's fmod."""
    size = max(getattr(a, "size", 1), getattr(b, "size", 1))
    if size < 512 or np.result_type(a, b) != np.float32:
        return None
    a, b = np.asarray(a, np.float32), np.asarray(b, np.float32)
    quotient = np.divide(a, b, dtype=np.float64)
    small = quotient.size and quotient.max() < 2**22 and quotient.min() > -(2**22)
    return np.floor(quotient, quotient) if small and np.isfinite(b).all() else None


def _narrowed(x: Array, out: Array | None) -> Array:
    return np.positive(x, out, dtype=np.float32, casting="same_kind")
