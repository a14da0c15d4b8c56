"""Adding up the parts of a gradient.

A rule may return an array of its output's shape, even if its input was broadcast; one of the sparse
forms of sparse.py; or, to a node with several outputs, a dict by output.
"""

from __future__ import annotations

from typing import Any

from ..arrays.dtypes import DType
from ..arrays.namespace import XP, Array, Shape
from ..arrays.sparse import Patch, Rows, Zeroed
from .sparse import add_sparse, dense, with_zeros


def unbroadcast(xp: XP, grad: Array, shape: Shape) -> Array:
    """A value that was broadcast was used many times, so its gradient is the sum over the uses."""
    extra = grad.ndim - len(shape)
    stretched = [extra + i for i, n in enumerate(shape) if n != grad.shape[extra + i]]
    axes = (*range(extra), *stretched)
    if not axes:
        return grad
    grad = xp.sum(grad, axes)
    return grad.reshape(shape) if stretched else grad


def accumulate(
    xp: XP,
    total: Any,
    part: Any,
    shape: Shape,
    dtype: DType,
    for_leaf: bool = False,
    owns_total: bool = False,
    owns_source: bool = False,
) -> Any:
    """total + part, in this shape and dtype, and in memory that nothing else can see.

    `total` is None for the first part. Adding into an owned total keeps a loop over the slices of
    one tensor linear in time. Owning the gradient that the part came from does so for writes.
    """
    if type(part) is dict:
        return part if total is None else total | part
    if type(part) in (Patch, Rows):
        return add_sparse(xp, total, part, for_leaf, owns_total)
    if type(total) is Rows:
        total, owns_total = dense(xp, total), True

    given = part
    if type(part) is Zeroed:
        part = with_zeros(xp, part, owns_source)
    if part.shape != shape:
        part = unbroadcast(xp, part, shape)
    if part.dtype != dtype:
        part = xp.astype(part, dtype)
    if total is None:
        return xp.copy(part, "K") if part is given else part
    return xp.add_into(total, part) if owns_total else total + part


def copy_for(xp: XP, grad: Array, order: str) -> Array:
    """A copy of a gradient, for its tensor to keep."""
    return xp.copy(grad, order)
