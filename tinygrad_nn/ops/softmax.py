"""Softmax and its logarithm."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..arrays.dtypes import DType, as_dtype
from ..arrays.namespace import XP, Array
from .apply import apply
from .arguments import axis_of, numpy_names
from .op import Op
from .transfer import cast

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


def shifted(xp: XP, x: Array, axis: int) -> Array:
    """x - max x. A shift leaves softmax as it is, and after this one exp cannot overflow."""
    return x - xp.max(x, (axis,), keepdims=True) if x.size else xp.copy(x)


class Softmax(Op):
    """y = eˣ / Σ eˣ, so dx = y·(g - Σ g·y)."""

    floating = True

    def forward(xp: XP, x: Array, axis: int) -> Array:
        y = xp.exp(shifted(xp, x, axis))
        y /= xp.sum(y, (axis,), keepdims=True)
        return y

    def backward(xp: XP, grad: Array, y: Array, axis: int) -> Array:
        return (grad - xp.sum_of_products(grad, y, (axis,))) * y


class LogSoftmax(Op):
    """y = x - log Σ eˣ, so dx = g - eʸ·Σ g."""

    floating = True

    def forward(xp: XP, x: Array, axis: int) -> Array:
        y = shifted(xp, x, axis)
        y -= xp.log(xp.sum(xp.exp(y), (axis,), keepdims=True))
        return y

    def backward(xp: XP, grad: Array, y: Array, axis: int) -> Array:
        return xp.exp(y) * -xp.sum(grad, (axis,), keepdims=True) + grad


def _along(op: type[Op], x: Tensor, dim: int, dtype: DType | None) -> Tensor:
    x, axis = x if dtype is None else cast(x, as_dtype(dtype)), axis_of(op.__name__, dim, x.ndim)
    return apply(op, x, axis) if x.ndim else apply(op, x[None], 0)[0]


@numpy_names
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    return _along(Softmax, input, dim, dtype)


@numpy_names
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    return _along(LogSoftmax, input, dim, dtype)
