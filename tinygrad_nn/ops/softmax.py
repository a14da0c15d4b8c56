"""Softmax, and the cross-entropy loss that is built on it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..backend.dtypes import DType, as_dtype
from ..backend.namespace import XP, Array, Index
from .apply import apply, cast
from .arguments import axis_of, numpy_names
from .op import Op

if TYPE_CHECKING:
    from .._tensor import Tensor


def shifted(xp: XP, x: Array, axis: int) -> Array:
    """x - max x. A shift leaves softmax as it is, and after this one exp cannot overflow."""
    return x - xp.max(x, (axis,), keepdims=True) if x.size else x


class Softmax(Op):
    """y = eˣ / Σ eˣ, so dx = y·(g - Σ g·y)."""

    floating = True

    def forward(xp: XP, x: Array, axis: int) -> Array:
        y = xp.exp(shifted(xp, x, axis))
        y /= xp.sum(y, (axis,), keepdims=True)
        return y

    def backward(xp: XP, grad: Array, y: Array, axis: int) -> Array:
        return y * (grad - xp.sum_of_products(grad, y, (axis,)))


class LogSoftmax(Op):
    """y = x - log Σ eˣ, so dx = g - eʸ·Σ g."""

    floating = True

    def forward(xp: XP, x: Array, axis: int) -> Array:
        x = shifted(xp, x, axis)
        return x - xp.log(xp.sum(xp.exp(x), (axis,), keepdims=True))

    def backward(xp: XP, grad: Array, y: Array, axis: int) -> Array:
        return grad - xp.exp(y) * xp.sum(grad, (axis,), keepdims=True)


class CrossEntropy(Op):
    """y = -log softmax(x)[label] for each row of a matrix, so dx = softmax(x) - onehot(label).

    A row whose label is `ignore` counts for nothing. `reduction` is "none", "sum" or "mean".
    """

    floating = True
    returns = ("y", "slope", "count")

    def definition(x: Any, labels: Tensor, ignore: int, reduction: str) -> Tensor:
        counted = labels != ignore
        picked = x.log_softmax(1).gather(1, (labels * counted)[:, None])[:, 0]
        y: Tensor = (-picked).masked_fill(~counted, 0)
        return y if reduction == "none" else y.sum() / (counted.sum() if reduction == "mean" else 1)

    def forward(xp: XP, x: Array, labels: Index, ignore: int, reduction: str) -> tuple[Array, ...]:
        classes = x.shape[1]
        message = f"cross_entropy: label {{}} is out of range; use 0 to {classes - 1}"
        counted = xp.check_labels(labels, classes, ignore, message)  # None if all count.
        x = shifted(xp, x, 1)
        slope = xp.exp(x)
        total = xp.sum(slope, (1,), keepdims=True)
        slope /= total
        if counted is not None:
            labels = labels * counted
        y = xp.log(total[:, 0]) - xp.pick(x, labels)
        slope = xp.minus_one_at(slope, labels)
        count = len(y)
        if counted is not None:
            y, slope = xp.where(counted, y, 0), xp.where(counted[:, None], slope, 0)
            count = xp.sum(xp.astype(counted, x.dtype))
        if reduction == "none":
            return y, slope, None
        if reduction == "sum":
            return xp.sum(y), slope, 1
        return xp.sum(y) / count, slope, count + (count == 0)

    def backward(xp: XP, grad: Array, slope: Array, count: Any) -> Array:
        return slope * (grad[:, None] if count is None else grad / count)


def _along(op: type[Op], x: Tensor, dim: int, dtype: DType | None) -> Tensor:
    x, axis = x if dtype is None else cast(x, as_dtype(dtype)), axis_of(op.__name__, dim, x.ndim)
    return apply(op, x, axis) if x.ndim else apply(op, x[None], 0)[0]


@numpy_names
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    return _along(Softmax, input, dim, dtype)


@numpy_names
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    return _along(LogSoftmax, input, dim, dtype)
