"""Sums, running sums and sorting."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..dtypes import LONG, NARROW, accumulator
from ..namespace import XP, Array, Axes, Index, Namespace, Shape
from . import SMALL
from .layout import memory_order

_ONES = {np.dtype(t): np.ones(LONG, t) for t in (np.float32, np.float64)}
_FOLD = 128  # Terms in each of the short sums that a long one is made of.
_add_reduce: Any = np.add.reduce


def _as_matrix(x: Array, axis: Axes) -> tuple[Array, int, list[int]] | None:
    """View x as a matrix with `axis` merged into one side, if its layout in memory allows.

    Returns the matrix, that side, and x's axes in memory order.
    """
    order = memory_order(x)
    dense, count = x.transpose(order), math.prod([x.shape[a] for a in axis])
    if dense.flags.c_contiguous and 1 < count < x.size:
        reduced = [a in axis for a in order if x.shape[a] > 1]
        if reduced == sorted(reduced):
            return dense.reshape(-1, count), 1, order
        if reduced == sorted(reduced, reverse=True):
            return dense.reshape(count, -1), 0, order
    return None


def _as_reduced(flat: Array, shape: Shape, axis: Axes, order: list[int], keepdims: bool) -> Array:
    """Undo `_as_matrix` for the result of a reduction."""
    out = flat.reshape([1 if a in axis else shape[a] for a in order])
    out = out.transpose(sorted(range(len(order)), key=order.__getitem__))
    return out if keepdims else out.squeeze(axis)


def _sum_over_rows(x: Array) -> Array:
    """For a matrix, or a stack. Slabs of a tall one are added first, so that no sum is long."""
    ones, rows = _ONES[x.dtype], x.shape[-2]
    if rows <= LONG:
        return ones[:rows].dot(x) if x.ndim == 2 else ones[:rows] @ x
    stack, whole = x.shape[:-2], rows - rows % _FOLD
    slab = _sum_over_rows(x[..., :whole, :].reshape(*stack, _FOLD, -1))
    total = _sum_over_rows(slab.reshape(*stack, whole // _FOLD, -1))
    return total if whole == rows else total + _sum_over_rows(x[..., whole:, :])


def sum(xp: XP, x: Array, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """NumPy adds short rows one call at a time; BLAS and einsum do not."""
    if axis and x.dtype in _ONES:
        if x.ndim == 2 and x.flags.c_contiguous and x.size:
            if axis == (0,):
                return _sum_over_rows(x)[None] if keepdims else _sum_over_rows(x)
            if axis == (1,) and x.shape[1] < SMALL < x.size:
                return np.einsum("ij->i", x)[:, None] if keepdims else np.einsum("ij->i", x)
        if x.size > 8 * SMALL and len(axis) == x.ndim and x.flags.forc:
            flat, rest = x.ravel("K"), x.size % 256
            lines = np.einsum("ij->i", flat[rest:].reshape(-1, 256))
            total = _add_reduce(lines) + _add_reduce(flat[:rest])
            return total.reshape((1,) * x.ndim) if keepdims else total
        if x.size > SMALL and (found := _as_matrix(x, axis)):
            matrix, side, order = found
            if side == 0 or matrix.shape[1] < SMALL:
                flat = np.einsum("ij->i", matrix) if side else _sum_over_rows(matrix)
                return _as_reduced(flat, x.shape, axis, order, keepdims)
    if x.dtype in NARROW:
        return Namespace.sum(xp, x, axis, keepdims)
    if x.size > LONG and x.dtype == np.float32:
        return _long_sum(xp, x, tuple(range(x.ndim)) if axis is None else axis, keepdims)
    return _add_reduce(x, axis, None, None, keepdims)


def _long_sum(xp: XP, x: Array, axis: Axes, keepdims: bool) -> Array:
    """NumPy adds in pairs, which is accurate, only the terms that lie side by side in memory."""
    terms = math.prod([x.shape[a] for a in axis])
    if terms <= LONG or (terms == x.size and x.flags.forc):
        return _add_reduce(x, axis, None, None, keepdims)
    order = memory_order(x)
    if not (dense := x.transpose(order)).flags.c_contiguous:
        return Namespace.sum(xp, x, axis, keepdims)
    first = next(i for i, a in enumerate(order) if a in axis and x.shape[a] > 1)
    if terms == math.prod(dense.shape[first:]):
        return _add_reduce(x, axis, None, None, keepdims)
    stack = dense.reshape(math.prod(dense.shape[:first]), dense.shape[first], -1)
    rest = _as_reduced(_sum_over_rows(stack), x.shape, (order[first],), order, True)
    return xp.sum(rest, axis, keepdims)


def cumsum(xp: XP, x: Array, axis: int) -> Array:
    """NumPy waits for each addition to finish. With many lines, it is faster to step them all."""
    if x.size < 256 * x.shape[axis] or not x.size or x.dtype.kind != "f":
        return Namespace.cumsum(xp, x, axis)
    y = x.astype(accumulator(x.dtype, x.shape[axis]))
    lines = list(y.swapaxes(0, axis))
    for before, line in zip(lines, lines[1:]):  # noqa: RUF007
        line += before
    return y.astype(x.dtype, copy=False)


def _as_int32(x: Array) -> Array | None:
    """A C-ordered copy whose elements compare as x's do, if 32 bits can hold them."""
    if x.dtype == np.float32 and not np.isnan(x.max()):
        bits = np.add(x, 0.0, order="C").view(np.int32)  # Adding makes -0.0 into 0.0.
        return bits ^ ((bits >> 31) & 0x7FFFFFFF)
    fits = x.dtype.kind == "i" and x.itemsize > 2 and x.min() >= -(2**31) and x.max() < 2**31
    return x.astype(np.int32, order="C") if fits else None


def argsort(xp: XP, x: Array, axis: int) -> Index:
    """Only NumPy's unstable sort is vectorised. With its position in each key, no two tie."""
    if not SMALL <= x.size < 2**32 or (ranks := _as_int32(x.swapaxes(axis, -1))) is None:
        return x.argsort(axis, "stable")
    keys = np.left_shift(ranks, 32, dtype=np.int64)
    keys |= np.arange(x.shape[axis])
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys.swapaxes(axis, -1)


def first_in_order(xp: XP, x: Array, count: int, axis: int, descending: bool) -> Index:
    """Partitioning finds the few that are wanted, and only those are sorted."""
    n = x.shape[axis]
    if x.size < SMALL or not 0 < count < n / 4:
        return Namespace.first_in_order(xp, x, count, axis, descending)
    rows, cut = np.ascontiguousarray(x.swapaxes(axis, -1)), n - count if descending else count - 1
    last = np.partition(rows, cut)[..., cut, None]
    part = np.flatnonzero(~(rows < last) if descending else (rows <= last) | (last != last))
    if len(part) == count * last.size:
        part = part.reshape(*rows.shape[:-1], count) % n
    else:  # Some tie with the last. Partitioning their indices is slower, but picks just enough.
        part = np.argpartition(rows, cut)
        part = np.sort(part[..., cut:] if descending else part[..., :count])
    values = np.take_along_axis(rows, part, -1)
    order = Namespace.first_in_order(xp, values, count, x.ndim - 1, descending)
    return np.take_along_axis(part, order, -1).swapaxes(axis, -1)
