"""The NumPy namespace: the reference, with a faster kernel for some of its names."""

from __future__ import annotations

import contextvars
import ctypes
from typing import Any

import numpy as np

from .dtypes import NARROW
from .kernels import elementwise, index, layout, reduce, rows, windows
from .namespace import XP, Array, Axes, Namespace, Shape

# glibc returns freed blocks to the system, to be faulted in again on the next step, unless it has
# seen a larger block freed. This one is never touched, so it costs nothing.
np.empty(31 << 20, np.uint8)


DATA = object.__basicsize__  # An array's first field is the address of its values.


def quiet_context() -> contextvars.Context:
    """A context in which NumPy makes inf and NaN without a warning, as PyTorch does."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return context


class NumPy(Namespace):
    block_size = 2**15

    as_strided = layout.as_strided
    packed = layout.packed
    zeros_like = layout.zeros_like

    clip = elementwise.clip
    floor_divide = elementwise.floor_divide
    remainder = elementwise.remainder
    tan = elementwise.tan
    where = elementwise.where

    argsort = reduce.argsort
    cumsum = reduce.cumsum
    first_in_order = reduce.first_in_order

    add_at = index.add_at
    check_labels = index.check_labels
    last_writes = index.last_writes
    may_repeat = index.may_repeat
    minus_one_at = index.minus_one_at
    nonzero = index.nonzero
    pick = index.pick
    put = index.put
    take = index.take

    add_rows = staticmethod(rows.add_rows)
    distinct = staticmethod(rows.distinct)
    window_products = windows.window_products
    window_sums = windows.window_sums

    def address(xp: XP, x: Array) -> int:
        """Where NumPy's C API keeps it, which is several times faster than asking."""
        return ctypes.c_size_t.from_address(id(x) + DATA).value

    # Every backward pass calls these three, mostly on small arrays.

    def sum(xp: XP, x: Array, axis: Axes | None = None, keepdims: bool = False) -> Array:
        if x.size > 64 or x.dtype in NARROW:
            return reduce.sum(xp, x, axis, keepdims)
        return np.add.reduce(x, axis, None, None, keepdims)  # type: ignore[call-overload]

    def full(xp: XP, shape: Shape, value: Any, dtype: Any) -> Array:
        """np.full is slow to make one value."""
        return np.full(shape, value, dtype) if shape else np.array(value, dtype)

    def broadcast_to(xp: XP, x: Array, shape: Shape) -> Array:
        """A stride of 0 repeats an element. np.broadcast_to takes microseconds to say so."""
        if x.shape == shape:
            return x[...]
        extra = len(shape) - x.ndim
        if type(x) is not np.ndarray or extra < 0 or not x.size or not x.flags.forc:
            return np.broadcast_to(x, shape)
        strides = [0] * extra
        for size, stride, wanted in zip(x.shape, x.strides, shape[extra:]):
            if size != wanted and size != 1:
                return np.broadcast_to(x, shape)  # For its error.
            strides.append(stride if size > 1 else 0)
        return np.ndarray(shape, x.dtype, x, 0, strides)
