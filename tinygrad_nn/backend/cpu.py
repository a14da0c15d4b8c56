"""The NumPy namespace, with kernels that go round NumPy's slow spots."""

from __future__ import annotations

import contextvars
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import unfold
from .namespace import Array, Axes, Index, Namespace, Shape

SMALL = 4096  # Below this many elements, the call with the least overhead wins.
_ONES = {np.dtype(t): np.ones(2**15, t) for t in (np.float32, np.float64)}
_SAME_WIDTH = {2: np.int16, 4: np.int32, 8: np.int64}
_add_reduce: Any = np.add.reduce
_max_reduce: Any = np.maximum.reduce

# glibc returns freed blocks to the system, to be faulted in again on the next step, unless it has
# seen a larger block freed. This one is never touched, so it costs nothing.
np.empty(31 << 20, np.uint8)


def quiet_context() -> contextvars.Context:
    """A context in which NumPy makes inf and NaN without a warning, as PyTorch does."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return context


def _as_matrix(x: Array, axis: Axes) -> tuple[Array, int, list[int]] | None:
    """View x as a matrix with `axis` merged into one side, if its layout in memory allows.

    Returns the matrix, that side, and x's axes in memory order.
    """
    order = sorted(range(x.ndim), key=x.strides.__getitem__, reverse=True)
    dense, count = x.transpose(order), math.prod(x.shape[a] for a in axis)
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


def _sum_over_rows(matrix: Array) -> Array:
    ones, rows = _ONES[matrix.dtype], len(matrix)
    if rows > len(ones):  # Halving also keeps the rounding error of a long sum small.
        return _sum_over_rows(matrix[: rows // 2]) + _sum_over_rows(matrix[rows // 2 :])
    return ones[:rows] @ matrix


class NumPy(Namespace):
    def sum(self, x: Array, axis: Axes | None = None, keepdims: bool = False) -> Array:
        """NumPy adds short rows one call at a time; BLAS and einsum do not."""
        if axis and x.dtype in _ONES:
            if axis == (0,) and x.ndim == 2 and not keepdims and x.flags.c_contiguous:
                return _sum_over_rows(x)
            if x.size > SMALL and (found := _as_matrix(x, axis)):
                matrix, side, order = found
                if side == 0 or matrix.shape[1] < SMALL:
                    flat = np.einsum("ij->i", matrix) if side else _sum_over_rows(matrix)
                    return _as_reduced(flat, x.shape, axis, order, keepdims)
        return _add_reduce(x, axis, None, None, keepdims)

    def max(self, x: Array, axis: Axes | None = None, keepdims: bool = False) -> Array:
        """Short rows are faster to compare column by column, a tile at a time."""
        if axis and x.size > SMALL and (found := _as_matrix(x, axis)):
            matrix, side, order = found
            if side == 1 and matrix.shape[1] < 128:
                flat, step = np.empty(len(matrix), x.dtype), 500
                for at in range(0, len(matrix), step):
                    np.maximum.reduce(matrix[at : at + step].T.copy(), 0, out=flat[at : at + step])
                return _as_reduced(flat, x.shape, axis, order, keepdims)
        return _max_reduce(x, axis, None, None, keepdims)

    def where(self, mask: Index, a: Array, b: Array) -> Array:
        """np.where branches per element. To choose zero, multiply the bits by the mask instead."""
        if type(b) is int and b == 0 and type(a) is np.ndarray and a.dtype.kind == "f":
            return np.asarray(a.view(_SAME_WIDTH[a.itemsize]) * mask).view(a.dtype)
        return np.where(mask, a, b)

    def clip(self, x: Array, low: float, high: float, out: Array | None = None) -> Array:
        return x.clip(low, high, out=out)

    def take(self, x: Array, index: tuple[Any, ...]) -> Array:
        if len(index) == 1 and x.flags.c_contiguous:
            return x.take(index[0], 0)
        return x[index]

    def check_labels(self, labels: Index, classes: int, ignore: int, message: str) -> Index:
        if labels.size:
            low, high = int(labels[labels.argmin()]), int(labels[labels.argmax()])
            if low >= 0 and high < classes and not low <= ignore <= high:
                return None
        return super().check_labels(labels, classes, ignore, message)

    def pick(self, x: Array, labels: Index) -> Array:
        return x[np.arange(len(x)), labels]

    def minus_one_at(self, x: Array, labels: Index) -> Array:
        x[np.arange(len(x)), labels] -= 1
        return x

    def packed(self, x: Array) -> Array:
        return np.ascontiguousarray(x)

    def sum_of_products(self, a: Array, b: Array, axis: Axes) -> Array:
        """einsum needs no array for the products. It adds in one line, so not too many of them."""
        if a.size > SMALL and a.dtype in _ONES and math.prod(a.shape[i] for i in axis) <= 2**16:
            every = list(range(a.ndim))
            out = np.einsum(a, every, b, every, [i for i in every if i not in axis])
            return out.reshape([1 if i in axis else n for i, n in enumerate(a.shape)])
        return super().sum_of_products(a, b, axis)

    def scale_and_shift(self, x: Array, scale: Array | None, shift: Array | None) -> Array:
        """NumPy makes one inner call per row, so join short rows and repeat the vectors."""
        width = x.shape[-1]
        if x.size < 8 * SMALL or not x.flags.c_contiguous:
            return super().scale_and_shift(x, scale, shift)
        times = math.gcd(x.size // width, 1 << (2 * SMALL // width).bit_length())
        scale, shift = (
            v if v is None else v[None].repeat(times, 0).ravel() for v in (scale, shift)
        )
        return super().scale_and_shift(x.reshape(-1, times * width), scale, shift).reshape(x.shape)

    def sum_of_matmuls(self, a: Array, b: Array) -> Array:
        return _add_reduce(a @ b, 0)

    def gates(self, a: Array, b: Array, functions: Sequence[str]) -> Sequence[Array]:
        """sigmoid x = tanh(x/2)/2 + 1/2, so that one call of tanh serves all the gates."""
        half, offset = _halves(tuple(functions), a.dtype)
        y = a + b
        y *= half
        np.tanh(y, out=y)
        y *= half
        y += offset
        return y  # type: ignore[no-any-return]

    def distinct(self, ids: Index, limit: int) -> tuple[Index, Index]:
        """Ticking off a table is faster than sorting, unless the table is far the larger."""
        if limit > 64 * len(ids):
            return super().distinct(ids, limit)
        seen, place = np.zeros(limit, bool), np.empty(limit, np.intp)
        seen[ids] = True
        found = seen.nonzero()[0]
        place[found] = np.arange(len(found))
        return found, place.take(ids)

    def add_rows(
        self, out: Array, ids: Index, source: Array, picks: Index, weights: Array | None
    ) -> None:
        """np.add.at goes element by element. Use a dense product if the matrix is dense enough."""
        for at in range(0, len(ids), 2 * SMALL):
            span = slice(at, at + 2 * SMALL)
            scales = None if weights is None else weights[span]
            targets, rows = self.distinct(ids[span], len(out))
            used, columns = self.distinct(picks[span], len(source))
            cells, total = len(targets) * len(used), None
            if cells <= len(rows) * 2 * out.shape[1]:
                matrix = np.zeros(cells, out.dtype)
                entries = out.dtype.type(1) if scales is None else scales
                np.add.at(matrix, rows * len(used) + columns, entries)
                total = matrix.reshape(len(targets), -1) @ self.take(source, (used,))
            if total is None or np.isnan(total.max(initial=0)):  # 0·inf would spread NaN around.
                total = _sum_sorted(rows, source, picks[span], scales)
            if len(targets) == len(out):
                out += total
            else:
                out[targets] += total

    window_products = staticmethod(unfold.window_products)


@functools.cache
def _halves(functions: tuple[str, ...], dtype: Any) -> tuple[Array, Array]:
    half = np.array([0.5 if f == "sigmoid" else 1 for f in functions], dtype)[:, None, None]
    return half, 1 - half


def _sum_sorted(rows: Index, source: Array, picks: Index, weights: Array | None) -> Array:
    """`add_rows` into zeros, where `rows` has no gaps: bring each row's terms together and add."""
    order = rows.argsort(kind="stable")
    terms = source[picks[order]]
    if weights is not None:
        terms *= weights[order, None]
    return np.add.reduceat(terms, np.diff(rows[order], prepend=-1).nonzero()[0], 0)
