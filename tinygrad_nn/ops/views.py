"""Ops whose result is on the memory of their input."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.namespace import XP, Array, Index, Indices, Shape
from ..engine.mode import mode
from ..engine.state import storage_of, wrap
from ..engine.views import View, lay_out, share_storage
from .apply import apply
from .op import Op

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


def apply_view(op: type[Op], x: Tensor, *options: Any) -> Tensor:
    """Apply an op whose result is on x's memory, and remember how to make that view again."""
    lay_out(x)
    y = apply(op, x, *options)
    distinct = 0 < y._array.size <= x._array.size  # No element is repeated.
    if y._node is not None and distinct and op.saves_no_arrays:  # Nor is an index in an array.
        y._node.view = op, *options
    sure = not op.reshapes or x._array.flags.c_contiguous
    if sure or x._xp.library.may_share_memory(x._array, y._array):
        make_view(y, x, op, *options)
    return y


def make_view(y: Tensor, x: Tensor, op: type[Op], *options: Any) -> None:
    y._storage = storage = share_storage(x)
    if storage.origin is None:
        storage.origin = x._array
    shape = x._array.shape  # `squeeze_` may give x another later.

    def make(x: Tensor) -> Tensor:
        return apply(op, x if x._array.shape == shape else apply(Reshape, x, shape), *options)

    y._view = View(x, make, (shape, options[0]) if op is Slice else None)


class Reshape(Op):
    """The same elements in another shape: a view if the strides allow, and otherwise a copy."""

    reshapes = True

    def forward(xp: XP, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def backward(xp: XP, grad: Array, x_shape: Shape) -> Array:
        return grad.reshape(x_shape)


class Slice(Op):
    """y = x[index] for integers and slices: a view. The rest of x gets no gradient."""

    def forward(xp: XP, x: Array, index: tuple[Any, ...]) -> Array:
        return x[index]

    def backward(xp: XP, grad: Array, x_shape: Shape, index: tuple[Any, ...]) -> Array:
        return xp.patch(x_shape, index, grad)


class Strided(Op):
    """A view in which a step along axis k is steps[k][a] steps along each axis a of x.

    `index` picks the same elements. One that the view holds twice gets both gradients.
    """

    def forward(xp: XP, x: Array, shape: Shape, steps: tuple[Shape, ...], *index: Index) -> Array:
        strides = tuple([sum(map(operator.mul, step, x.strides)) for step in steps])
        return xp.as_strided(x, shape, strides)

    def backward(xp: XP, grad: Array, x_shape: Shape, index: Indices) -> Array:
        return xp.patch(x_shape, index, grad)


def strided(x: Tensor, shape: Shape, steps: Sequence[Sequence[int]]) -> Tensor:
    lines = grids(shape, x._xp)
    index = [sum(n * line for n, line in zip(along, lines) if n) for along in zip(*steps)]
    return apply_view(Strided, x, shape, tuple(map(tuple, steps)), *index)


def borrowed(x: Tensor, index: tuple[Any, ...]) -> Tensor:
    """x[index], for an op's own use. No user sees it, so x keeps the layout that it has."""
    y, storage = apply(Slice, x, index), storage_of(x)
    storage_of(y).version, storage_of(y).exposed = storage.version, storage.exposed
    return y


def grids(shape: Shape, xp: XP) -> list[Tensor]:
    """The coordinates along each axis, shaped to broadcast against each other."""
    return list(map(wrap, mode.run(_lines, xp, shape)))


def _lines(xp: XP, shape: Shape) -> list[Array]:
    tails = reversed(range(len(shape)))
    return [xp.arange(n, dtype=np.int64).reshape((n,) + (1,) * t) for n, t in zip(shape, tails)]
