"""`xp`: the closed list of array functions that ops are written against.

Most names are the array library's own. The methods are those that no library has, each defined
once from the others. A device may serve a name with a faster kernel; these are the reference.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np

from . import blocks, convolution, images, lapack
from .dtypes import FLOATS, LONG, accumulator
from .primitives import PRIMITIVES
from .sparse import Patch, Rows, Zeroed

XP: TypeAlias = Any  # A Namespace, or the one that makes a rule run on Tensors.
Array: TypeAlias = Any  # As an op's parameter: an operand, promoted to the common dtype.
Index: TypeAlias = Annotated[Any, "index"]  # Labels, indices or a mask, which keep their dtype.
Indices: TypeAlias = tuple[Any, ...]  # An array or a slice for each axis.
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[int, ...]

REDUCTIONS = ("sum", "prod", "max", "min", "any", "all", "argmax", "argmin")
CREATION = ("empty", "empty_like", "zeros", "zeros_like", "full", "arange")
OTHERS = (
    "matmul",
    "concatenate",
    "cumsum",
    "cumprod",
    "nonzero",
    "unique",
    "searchsorted",
    "linalg",
)
LIBRARY_NAMES = (*PRIMITIVES, *REDUCTIONS, *CREATION, *OTHERS, "broadcast_to")

# erf x = tanh(x·P(x²)): a minimax fit on [0, 4.2], with a relative error under 1e-7.
_ERF = (1.41896918e-7, -5.66907763e-6, 8.76401264e-5, -6.19790119e-4, -1.91826475e-4, 0.102769055)


class Block(np.ndarray):
    """Memory that is lent to one array at a time, which is no view though it has a base."""


def by_name(xp: XP, name: str, *args: Any) -> Any:
    """xp.name(*args), in the form that `mode.run` takes."""
    return getattr(xp, name)(*args)


def holds_arrays(index: tuple[Any, ...]) -> bool:
    """Whether x[index] is a copy, and not a view."""
    return any([hasattr(part, "shape") for part in index])  # noqa: C419  (A list is faster.)


def select(xp: XP, x: Array, index: tuple[Any, ...]) -> Array:
    """A copy of x[index], for any index."""
    return xp.take(x, index) if holds_arrays(index) else xp.copy(x[index], "K")


def place(xp: XP, x: Array, index: tuple[Any, ...], values: Array) -> None:
    """x[index] = values, for any index."""
    if holds_arrays(index):
        xp.put(x, index, values)
    else:
        x[index] = values


@functools.lru_cache(256)
def _padding(shape: Shape, widths: Any) -> tuple[Shape, list[slice], list[slice]]:
    """The padded shape, the part of the array that is kept, and where that goes."""
    source, target = [], []
    for n, (before, after) in zip(shape, widths):
        start, at = max(-before, 0), max(before, 0)
        count = max(n + min(after, 0) - start, 0)
        source.append(slice(start, start + count))
        target.append(slice(at, at + count))
    return tuple(n + sum(width) for n, width in zip(shape, widths)), source, target


def _matmul_in_blocks(xp: XP, a: Array, b: Array, size: int) -> Array:
    """a @ b as a sum of products, each of `size` columns of a and as many rows of b."""
    blocks = a.shape[-1] // size
    end = blocks * size
    left = a[..., :end].reshape(*a.shape[:-1], blocks, size).swapaxes(-2, -3)
    right = b[..., :end, :].reshape(*b.shape[:-2], blocks, size, b.shape[-1])
    products = left @ right
    return xp.sum(products, (products.ndim - 3,)) + a[..., end:] @ b[..., end:, :]


class Namespace:
    """The array functions of one device."""

    device: Any
    patch, without = Patch, Zeroed
    block_size = 2**24  # How many values are best worked on at a time.

    def __init__(self, library: Any) -> None:
        self.library, self.array_type = library, library.ndarray
        for name in LIBRARY_NAMES:
            if not hasattr(self, name):
                setattr(self, name, getattr(library, name))

    # Memory and layout.

    def from_host(xp: XP, array: Array) -> Array:
        """A NumPy array's values on this device."""
        return xp.library.asarray(array)

    def to_host(xp: XP, array: Array) -> Array:
        """An array's values in NumPy. On a GPU this waits for the device."""
        return array

    def synchronize(xp: XP) -> None:
        """Wait for the device, and raise any error that it has been holding."""

    def transfer(xp: XP, x: Array, target: XP) -> Array:
        return target.from_host(xp.to_host(x))

    def copy(xp: XP, x: Array, order: str = "C", dtype: Any = None) -> Array:
        return xp.library.array(x, dtype, order=order)

    def assign(xp: XP, target: Array, source: Array) -> Array:
        target[...] = source
        return target

    def astype(xp: XP, x: Array, dtype: Any) -> Array:
        return x.astype(dtype)

    def transpose(xp: XP, x: Array, axes: Sequence[int]) -> Array:
        return x.transpose(axes)

    def swap(xp: XP, x: Array) -> Array:
        """Transpose each matrix of a stack."""
        return x.swapaxes(-1, -2)

    def as_strided(xp: XP, x: Array, shape: Shape, strides: Shape) -> Array:
        return xp.library.lib.stride_tricks.as_strided(x, shape, strides)

    def pad(xp: XP, x: Array, widths: Sequence[tuple[int, int]], value: float = 0) -> Array:
        """x with a border of `value`, (before, after) wide on each axis. A negative width crops."""
        shape, source, target = _padding(x.shape, tuple(widths))
        if max(map(max, widths)) <= 0:
            return x[*source]
        out = xp.empty(shape, x.dtype)
        xp.assign(out[*target], x[*source])
        for axis, (before, after) in enumerate(widths):
            if before > 0:
                out[*target[:axis], :before] = value
            if after > 0:
                out[*target[:axis], target[axis].stop :] = value
        return out

    def packed(xp: XP, x: Array) -> Array:
        """x, in whichever layout is fastest to read several times."""
        return x

    def windows(xp: XP, x: Array, size: Shape, stride: Shape, dilation: Shape) -> Array:
        """A view of x[n, h, w, c] as its sliding windows, [n, row, column, i, j, c]."""
        (n, *sides, c), (sn, sh, sw, sc) = x.shape, x.strides
        counts = [
            (m - d * (k - 1) - 1) // s + 1 for m, k, s, d in zip(sides, size, stride, dilation)
        ]
        strides = (sn, sh * stride[0], sw * stride[1], sh * dilation[0], sw * dilation[1], sc)
        return xp.as_strided(x, (n, *counts, *size, c), strides)

    # Indexing by arrays.

    def check_range(
        xp: XP,
        index: Index,
        low: int,
        high: int,
        message: str,
        ignore: int | None = None,
        error: type[Exception] = IndexError,
    ) -> None:
        """Raise unless low <= index < high, or it is `ignore`. The offender fills the `{}`."""
        flat = index.reshape(-1)
        if flat.size and not (low <= flat[flat.argmin()] and flat[flat.argmax()] < high):
            for value in xp.to_host(flat[(flat < low) | (flat >= high)]).tolist():
                if value != ignore:
                    raise error(message.format(int(value)))

    def if_checks_pass(xp: XP, new: Array, old: Array) -> Array:
        """`new`, or on a device whose checks raise later, `old` if one of them has failed."""
        return new

    def check_labels(xp: XP, labels: Index, classes: int, ignore: int, message: str) -> Index:
        """Check that each label is a class or `ignore`, and return the mask of those that count.

        A device that can tell for free that they all count may return None.
        """
        xp.check_range(labels, 0, classes, message, ignore)
        return labels != ignore

    def pick(xp: XP, x: Array, labels: Index) -> Array:
        """x[i, labels[i]] for each row i."""
        return xp.sum(xp.where(labels[:, None] == xp.arange(x.shape[1]), x, 0), (1,))

    def minus_one_at(xp: XP, x: Array, labels: Index) -> Array:
        """x - onehot(labels), which may be written over x."""
        return xp.where(labels[:, None] == xp.arange(x.shape[1]), x - 1, x)

    def take(xp: XP, x: Array, index: tuple[Any, ...]) -> Array:
        """x[index], for a tuple of integer arrays and full slices."""
        return x[index]

    def view_at(xp: XP, x: Array, index: tuple[Any, ...]) -> Array:
        """x[index] as a view, for a tuple of 0-d integer arrays and full slices."""
        return x[*[part if type(part) is slice else int(part) for part in index], ...]

    def put(xp: XP, x: Array, index: tuple[Any, ...], values: Array) -> None:
        x[index] = values

    def may_repeat(xp: XP, shape: Shape, index: tuple[Any, ...]) -> bool:
        """Whether an index may name a place twice. To find out, a GPU would have to wait."""
        return True

    def last_writes(
        xp: XP, shape: Shape, index: tuple[Any, ...], values: Array
    ) -> tuple[Index, Array]:
        """For a write of `values` at `index`: whether each lands, and what lands in its place."""
        numbers, last = xp.arange(values.size).reshape(values.shape), xp.empty(shape, np.int64)
        xp.put(last, index, numbers)
        landed = xp.take(last, index)
        return landed == numbers, xp.take(values.reshape(-1), (landed,))

    def add_at(xp: XP, x: Array, index: tuple[Any, ...], values: Array) -> None:
        """x[index] += values, where a repeated index adds each time."""
        terms = getattr(values, "size", 1)
        # Unless the terms outnumber the places, a wider copy of x would be most of the work.
        dtype = accumulator(x.dtype, terms if terms > x.size else 1)
        if dtype == x.dtype:
            xp.library.add.at(x, index, values)
        else:
            total = x.astype(dtype)
            xp.library.add.at(total, index, xp.library.asarray(values, dtype))
            x[...] = total

    def add_rows(
        xp: XP, out: Array, ids: Index, source: Array, picks: Index, weights: Array | None
    ) -> None:
        """out[ids[i]] += weights[i] · source[picks[i]]: a sparse matrix times a dense one."""
        rows = xp.take(source, (picks,))
        xp.add_at(out, (ids,), rows if weights is None else rows * weights[:, None])

    def distinct(xp: XP, ids: Index, limit: int) -> tuple[Index, Index]:
        """The distinct values among ids, all under `limit`, and each id's place among them."""
        found, places = xp.unique(ids, return_inverse=True)
        return found, places

    def update(
        xp: XP, rule: Callable[..., None], grad: Array, arrays: Sequence[Array], numbers: Any
    ) -> None:
        """Run an optimizer's rule, which changes `arrays` in place, element by element."""
        rule(xp, grad, *arrays, *numbers)

    def update_rows(
        xp: XP, rule: Callable[..., None], grad: Rows, arrays: Sequence[Array], numbers: Any
    ) -> None:
        """Run an optimizer's rule on only those rows of `arrays` where the gradient is not zero."""
        ids, places = xp.distinct(grad.ids, grad.shape[0])
        total = xp.zeros((len(ids), grad.shape[1]), grad.source.dtype)
        xp.add_rows(total, places, grad.source, grad.picks, grad.weights)
        rows = [xp.take(array, (ids,)) for array in arrays]
        xp.update(rule, total, rows, numbers)
        for array, changed in zip(arrays, rows):
            xp.put(array, (ids,), changed)

    def argsort(xp: XP, x: Array, axis: int) -> Index:
        return xp.library.argsort(x, axis, kind="stable")

    def first_in_order(xp: XP, x: Array, count: int, axis: int, descending: bool) -> Index:
        """The indices that sort x, up to `count` of them. NaN counts as the largest value."""
        before = (slice(None),) * axis
        if not descending:
            order = xp.argsort(x, axis)
            return order if count == x.shape[axis] else xp.copy(order[*before, :count])
        backwards = xp.argsort(x[*before, ::-1], axis)[*before, ::-1]  # Ties keep their order.
        return x.shape[axis] - 1 - backwards[*before, :count]

    # Sums and products of many terms. A library may add one by one, so see `accumulator`.

    def sum(xp: XP, x: Array, axis: Axes | None = None, keepdims: bool = False) -> Array:
        if x.dtype.kind not in FLOATS:
            return x.sum(axis, keepdims=keepdims)
        terms = x.size if axis is None else math.prod([x.shape[a] for a in axis])
        total = x.sum(axis, accumulator(x.dtype, terms), keepdims=keepdims)
        return total.astype(x.dtype, copy=False)

    def prod(xp: XP, x: Array, axis: int) -> Array:
        return x.prod(axis, accumulator(x.dtype, x.shape[axis])).astype(x.dtype, copy=False)

    def cumsum(xp: XP, x: Array, axis: int) -> Array:
        return x.cumsum(axis, accumulator(x.dtype, x.shape[axis])).astype(x.dtype, copy=False)

    def cumprod(xp: XP, x: Array, axis: int) -> Array:
        return x.cumprod(axis, accumulator(x.dtype, LONG + 1)).astype(x.dtype, copy=False)

    linalg = lapack.linalg

    def matrix_product(xp: XP, a: Array, b: Array) -> Array:
        """a @ b. With nothing to sum over, as for one feature, broadcasting is faster."""
        terms = a.shape[-1]
        return a * b if terms == 1 else a @ b if terms <= LONG else xp.matmul(a, b)

    def add_product(xp: XP, total: Array, a: Array, b: Array) -> None:
        total += xp.matmul(a, b)

    def matmul(xp: XP, a: Array, b: Array, out: Array | None = None) -> Array:
        """a @ b. A very long sum, as a weight's gradient over many rows is, is taken in blocks."""
        terms = a.shape[-1]
        if terms > 4 * LONG and min(a.ndim, b.ndim) > 1 and a.dtype == b.dtype == np.float32:
            rows, columns = a.shape[-2], b.shape[-1]
            # BLAS adds a few hundred terms at a time, except for a vector or a tiny result.
            size = LONG * (4 if min(rows, columns) == 1 or rows * columns < 256 else 128)
            if terms > size:
                total = _matmul_in_blocks(xp, a, b, size)
                return total if out is None else xp.assign(out, total)
        return a @ b if out is None else xp.library.matmul(a, b, out=out)

    # Arithmetic.

    def add_into(xp: XP, total: Array, part: Array) -> Array:
        total += part
        return total

    def raise_to(xp: XP, x: Array, n: float) -> Array:
        """xⁿ in a new array. A few products or a root are many times faster than `power`."""
        if 2 <= n <= 32 and n == int(n):
            half = x if n < 4 else xp.raise_to(x, n // 2)
            return half * half * x if n % 2 else half * half
        if n == 0.5:
            return xp.sqrt(x)
        if n in (-1, -2, -3, -4) and x.dtype.kind in FLOATS:
            return 1 / x if n == -1 else xp.raise_to(1 / x, -n)
        if n == -0.5:
            return 1 / xp.sqrt(x)
        return xp.copy(x, "K") if n == 1 else xp.power(x, n)

    def sigmoid(xp: XP, x: Array) -> Array:
        return 1 / (1 + xp.exp(-x))  # If exp overflows, 1 / inf is the right limit.

    def erf(xp: XP, x: Array) -> Array:
        if x.dtype == np.float64:
            return xp.erf64(x)
        x = xp.clip(x, -4.2, 4.2)
        square = x * x
        polynomial = square * _ERF[0]
        for coefficient in _ERF[1:]:
            polynomial += coefficient
            polynomial *= square
        polynomial += 1.12837927
        polynomial *= x
        return xp.tanh(polynomial)

    def erf64(xp: XP, x: Array) -> Array:
        return xp.from_host(np.vectorize(math.erf, otypes=[np.float64])(xp.to_host(x)))

    def sum_of_products(xp: XP, a: Array, b: Array, axis: Axes) -> Array:
        """sum(a · b) over `axis`, keeping those axes, for a and b of one shape."""
        return xp.sum(a * b, axis, keepdims=True)

    def is_not_max(xp: XP, values: Sequence[Array], top: Array) -> list[Index]:
        """Where each array falls short of `top`, the maximum of all. NaN counts as the largest."""
        return [(x != top) & (x == x) for x in values]

    def scale_and_shift(xp: XP, x: Array, scale: Array | None, shift: Array | None) -> Array:
        """x·scale + shift in a new array, for vectors along x's last axis. Either may be None."""
        if scale is None:
            return xp.copy(x, "K") if shift is None else x + shift
        y = x * scale
        return y if shift is None else xp.add_into(y, shift)

    def gates(xp: XP, x: Array, functions: Sequence[str]) -> Sequence[Array]:
        """The columns of x in equal parts, each through its function: "sigmoid" or "tanh"."""
        n = x.shape[1] // len(functions)
        return [getattr(xp, f)(x[:, i * n : (i + 1) * n]) for i, f in enumerate(functions)]

    def for_each(
        xp: XP,
        body: Callable[..., None],
        reads: Sequence[Array],
        writes: Sequence[Array],
        fixed: Sequence[Any],
        independent: bool,
    ) -> None:
        """`body(xp, *items, *fixed)`, for the arrays' items at each place along their first axis.

        It is planned once, however many there are. If they are `independent`, threads share them.
        """
        for i in range(len(writes[0])):
            body(xp, *[x[i, ...] for x in (*reads, *writes)], *fixed)

    def scan(
        xp: XP,
        step: Callable[..., Any],
        state: Any,
        sequences: Sequence[Any],
        *fixed: Any,
        reverse: bool = False,
    ) -> Any:
        """`state, outputs = step(xp, state, items, *fixed)`, for the sequences' items at each time.

        Returns the last state, and a sequence for each output: one for `scan`, or for `stack`.
        """
        outputs = []
        for t in range(len(sequences[0]))[:: -1 if reverse else 1]:
            state, output = step(xp, state, [sequence[t] for sequence in sequences], *fixed)
            outputs.append(output)
        return state, list(zip(*outputs[:: -1 if reverse else 1]))

    def stack(xp: XP, sequence: Sequence[Array]) -> Array:
        if hasattr(sequence, "shape"):
            return sequence
        return xp.concatenate(sequence, 0).reshape(len(sequence), *sequence[0].shape)

    in_blocks = blocks.in_blocks

    # Images, each [batch, channels, ...].

    sum_per_channel, scale_channels = images.sum_per_channel, images.scale_channels
    window_values, add_to_windows = images.window_values, images.add_to_windows
    first_maximum = images.first_maximum
    correlate, correlate_images = convolution.correlate, convolution.correlate_images
    correlate_transposed = convolution.correlate_transposed

    def window_products(
        xp: XP, windows: Array, right: Array | None, left: Array | None
    ) -> tuple[Array | None, Array | None]:
        """U @ right and Uᵀ @ left, where U is `windows` read as a matrix [(n, h, w), (i, j, c)]."""
        places, kernel = windows.shape[:3], windows.shape[3:]
        unfolded = windows.reshape(math.prod(places), math.prod(kernel))

        def times(matrix: Array, factor: Array, shape: Shape) -> Array:
            columns = factor.shape[3]
            return xp.matmul(matrix, factor.reshape(matrix.shape[1], columns)).reshape(
                *shape, columns
            )

        return (
            None if right is None else times(unfolded, right, places),
            None if left is None else times(unfolded.T, left, kernel),
        )

    def window_sums(
        xp: XP, windows: Array, right: Array | None, left: Array | None
    ) -> tuple[Array | None, Array | None]:
        """`window_products` for each channel alone. `right` has one weight per tap and channel."""
        *_, rows, columns, channels = windows.shape
        taps = [windows[:, :, :, i, j] for i in range(rows) for j in range(columns)]
        out = total = None
        if right is not None:
            weights = xp.copy(right).reshape(len(taps), channels)
            out = functools.reduce(xp.add_into, map(operator.mul, taps, weights))
        if left is not None:
            sums = [xp.sum_of_products(tap, left, (0, 1, 2)) for tap in taps]
            total = xp.concatenate(sums, 0).reshape(rows, columns, channels, 1)
        return out, total

    def bernoulli_mask(xp: XP, positions: Index, p: float | Array, key: Index) -> Index:
        """A mask that is true with probability p: a hash of uint32 positions and two random words.

        Being plain arithmetic, it gives the same mask on every device, and fuses. It overwrites
        `positions`.
        """
        bits, words = positions, xp.astype(key, np.uint32)
        for word, factor, shift in zip((words[:1], words[1:]), (0x9E3779B1, 0x85EBCA6B), (16, 13)):
            bits += word
            bits *= factor
            bits ^= bits >> shift
        bits *= 0xC2B2AE35
        if hasattr(p, "shape"):
            return bits < xp.astype(p, np.float64) * 2**32
        return bits < min(round(float(p) * 2**32), 2**32 - 1)
