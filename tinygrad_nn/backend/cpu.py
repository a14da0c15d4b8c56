"""The NumPy namespace, with kernels that go round NumPy's slow spots."""

from __future__ import annotations

import contextvars
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import scatter, unfold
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
    return ones[:rows].dot(matrix)


def _rows_to_join(x: Array) -> int:
    """NumPy makes one inner call per row, so it is faster to take this many short rows as one."""
    if x.size < 8 * SMALL or not x.flags.c_contiguous or x.dtype not in _ONES:
        return 1
    return math.gcd(x.size // x.shape[-1], 1 << (SMALL // x.shape[-1]).bit_length())


def _by_rows(target: Array, source: Array) -> tuple[Array, Array]:
    """NumPy copies short rows faster if each is taken for one large element."""
    alike = source.size > SMALL and target.dtype == source.dtype
    if alike and target.strides[-1] == source.strides[-1] == target.itemsize:
        row = f"V{target.shape[-1] * target.itemsize}"
        return target.view(row), source.view(row)
    return target, source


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
        if x.dtype.char == "e":  # A float16 total stops growing at 2048 ones.
            return _add_reduce(x, axis, np.float32, None, keepdims).astype(x.dtype)
        return _add_reduce(x, axis, None, None, keepdims)

    def max(self, x: Array, axis: Axes | None = None, keepdims: bool = False) -> Array:
        """`reduceat` has the least overhead for each row."""
        if axis and x.size > SMALL and (found := _as_matrix(x, axis)):
            matrix, side, order = found
            if side == 1:
                flat = np.maximum.reduceat(matrix.ravel(), np.arange(0, x.size, matrix.shape[1]))
                return _as_reduced(flat, x.shape, axis, order, keepdims)
        return _max_reduce(x, axis, None, None, keepdims)

    def where(self, mask: Index, a: Array, b: Array) -> Array:
        """np.where branches on each element. Multiplying bits by the mask does not."""
        if mask.size < 512 or (dtype := np.result_type(a, b)).kind != "f":
            return np.where(mask, a, b)
        bits = _SAME_WIDTH[dtype.itemsize]
        if type(b) is int and b == 0:
            return (np.asarray(a, dtype).view(bits) * mask).view(dtype)
        a, b = (np.asarray(x, dtype).view(bits) for x in (a, b))
        chosen = (a ^ b) * mask
        chosen ^= b
        return chosen.view(dtype)

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        """np.broadcast_to takes microseconds, which every `sum` would pay in its backward pass."""
        if x.size == 1 and type(x) is np.ndarray and len(shape) >= x.ndim:
            return np.ndarray(shape, x.dtype, x, 0, (0,) * len(shape))
        return x[...] if x.shape == shape else np.broadcast_to(x, shape)

    def floor_divide(self, a: Array, b: Array, out: Array | None = None) -> Array:
        found = _divided(a, b)
        return np.floor_divide(a, b, out) if found is None else _narrowed(found, out)

    def remainder(self, a: Array, b: Array, out: Array | None = None) -> Array:
        found = _divided(a, b)
        if found is None:
            return np.remainder(a, b, out)
        return _narrowed(np.copysign(a - found * np.asarray(b, np.float32), b), out)

    def first_in_order(self, x: Array, count: int, axis: int, descending: bool) -> Index:
        """Partitioning finds the few that are wanted, and only those are sorted."""
        n = x.shape[axis]
        if x.size < SMALL or not 0 < count < n / 4:
            return super().first_in_order(x, count, axis, descending)
        part = np.argpartition(x, n - count if descending else count - 1, axis)
        part = np.sort(part.take(range(n - count, n) if descending else range(count), axis), axis)
        order = super().first_in_order(np.take_along_axis(x, part, axis), count, axis, descending)
        return np.take_along_axis(part, order, axis)

    def clip(self, x: Array, low: float, high: float, out: Array | None = None) -> Array:
        return x.clip(low, high, out=out)

    def take(self, x: Array, index: tuple[Any, ...]) -> Array:
        if len(index) == 1 and x.flags.c_contiguous and type(index[0]) is np.ndarray:
            return x.take(index[0], 0)
        return x[index]

    def put(self, x: Array, index: tuple[Any, ...], values: Array) -> None:
        rows = index[0] if len(index) == 1 and x.ndim == 2 else None
        if type(rows) is np.ndarray and np.shape(values) == (*rows.shape, x.shape[1]):
            x, values = _by_rows(x, values)
        x[index] = values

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
        """A copy that starts on a cache line, which makes a small product a quarter faster."""
        if x.size < SMALL or (x.flags.c_contiguous and x.size > 64 * SMALL):
            return np.ascontiguousarray(x)
        memory = np.empty(x.nbytes + 64, np.uint8)
        return self.assign(np.ndarray(x.shape, x.dtype, memory, -self.address(memory) % 64), x)

    def assign(self, target: Array, source: Array) -> Array:
        rows, source = (
            _by_rows(target, source) if target.shape == source.shape else (target, source)
        )
        rows[...] = source
        return target

    def sum_of_products(self, a: Array, b: Array, axis: Axes) -> Array:
        """einsum needs no array for the products. It adds in one line, so not too many of them."""
        if (
            axis == (0,)
            and a.ndim == 2
            and b.flags.c_contiguous
            and (times := _rows_to_join(a)) > 1
        ):
            a, b = (x.reshape(len(x) // times, -1) for x in (a, b))
            return _sum_over_rows(self.sum_of_products(a, b, axis).reshape(times, -1))[None]
        if a.size > SMALL and a.dtype in _ONES and math.prod(a.shape[i] for i in axis) <= 2**16:
            every = list(range(a.ndim))
            out = np.einsum(a, every, b, every, [i for i in every if i not in axis])
            return out.reshape([1 if i in axis else n for i, n in enumerate(a.shape)])
        return super().sum_of_products(a, b, axis)

    def scale_and_shift(self, x: Array, scale: Array | None, shift: Array | None) -> Array:
        width, times = x.shape[-1], _rows_to_join(x)
        if times == 1:
            return super().scale_and_shift(x, scale, shift)
        scale, shift = (
            v if v is None else v[None].repeat(times, 0).ravel() for v in (scale, shift)
        )
        return super().scale_and_shift(x.reshape(-1, times * width), scale, shift).reshape(x.shape)

    def sum_of_matmuls(self, a: Array, b: Array) -> Array:
        """BLAS does small products without repacking them, or waking its other threads."""
        return _add_reduce(a @ b, 0)

    def gates(self, a: Array, b: Array, functions: Sequence[str]) -> Sequence[Array]:
        """sigmoid x = tanh(x/2)/2 + 1/2, so that one call of tanh serves all the gates."""
        half, offset = _halves(
            tuple(functions), a.dtype, a.shape[1:] if a.size < 8 * SMALL else (1, 1)
        )
        y = np.add(b, a, order="C")
        y *= half
        np.tanh(y, out=y)
        y *= half
        y += offset
        return y  # type: ignore[no-any-return]

    add_at = staticmethod(scatter.add_at)
    add_rows = staticmethod(scatter.add_rows)
    distinct = staticmethod(scatter.distinct)
    window_products = staticmethod(unfold.window_products)


@functools.lru_cache(16)
def _halves(functions: tuple[str, ...], dtype: Any, shape: Shape) -> tuple[Array, Array]:
    """Written out in a small gate's full shape, since broadcasting would take twice as long."""
    half = np.array([0.5 if f == "sigmoid" else 1 for f in functions], dtype)[:, None, None]
    half = half * np.ones(shape, dtype)
    return half, 1 - half


def _divided(a: Array, b: Array) -> Array | None:
    """floor(a / b) for float32, which float64 finds exactly, and far faster than NumPy's fmod."""
    if max(np.size(a), np.size(b)) < 512 or np.result_type(a, b) != np.float32:
        return None
    quotient = np.divide(np.asarray(a, np.float32), np.asarray(b, np.float32), dtype=np.float64)
    exact = quotient.size and np.abs(quotient).max() < 2**22 and np.isfinite(b).all()
    return np.floor(quotient) if exact else None


def _narrowed(x: Array, out: Array | None) -> Array:
    return np.positive(x, out, dtype=np.float32, casting="same_kind")
