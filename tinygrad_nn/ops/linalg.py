"""Matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..arrays.namespace import XP, Array
from ..engine.state import TensorState
from ..errors import ShapeError
from .apply import apply
from .elementwise import mul
from .op import Op
from .precision import in_float32

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class MatMul(Op):
    """Y = A·B for matrices or stacks of them, so dA = G·Bᵀ and dB = Aᵀ·G."""

    widens = True

    def forward(xp: XP, a: Array, b: Array) -> Array:
        return xp.matrix_product(a, b)

    def backward_a(xp: XP, grad: Array, b: Array) -> Array:
        return xp.matrix_product(grad, xp.swap(b))

    def backward_b(xp: XP, grad: Array, a: Array) -> Array:
        return xp.matrix_product(xp.swap(a), grad)


class Linear(Op):
    """Y = X·Wᵀ + b, so dX = G·W, dW = Gᵀ·X, and db sums G over its rows.

    Each vector along x's last axis is a row of X.
    """

    widens = True

    def forward(xp: XP, x: Array, weight: Array, bias: Array | None) -> Array:
        y = _rows_times(xp, x, weight.T)
        if bias is not None:
            y += bias
        return y

    def backward_x(xp: XP, grad: Array, weight: Array) -> Array:
        return _rows_times(xp, grad, weight)

    def backward_weight(xp: XP, grad: Array, x: Array) -> Array:
        return xp.matrix_product(_rows(grad).T, _rows(x))

    def backward_bias(xp: XP, grad: Array) -> Array:
        return xp.sum(_rows(grad), (0,))


def _rows(x: Any) -> Any:
    """x as one tall matrix: one large product is faster than a stack of small ones."""
    return x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _rows_times(xp: XP, x: Array, matrix: Array) -> Array:
    if x.ndim == 2:
        return xp.matrix_product(x, matrix)
    return xp.matrix_product(_rows(x), matrix).reshape(*x.shape[:-1], matrix.shape[1])


@in_float32
def _inner(a: Tensor, b: Tensor) -> Tensor:
    products = mul(a, b)
    return products.sum(dtype=products.dtype)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias, over the last axis."""
    try:
        shape, expected = input._array.shape, weight._array.shape
    except AttributeError:
        kinds = f"{type(input).__name__} and {type(weight).__name__}"
        raise TypeError(f"linear: expected tensors, got {kinds}; use tensor(...)") from None
    if len(expected) != 2 or shape[-1:] != expected[1:]:
        raise ShapeError(
            f"linear: the input has shape {shape} but the weight, (out, in), has shape {expected}. "
            "The input's last size must be `in`; flatten it, or change in_features."
        )
    if input._array.dtype.kind in "iub" and weight.is_floating_point():
        raise RuntimeError(
            f"linear: the input is {input.dtype} but the weight is {weight.dtype}; use .float(), "
            "or for token ids an Embedding"
        )
    if isinstance(bias, TensorState) and bias._array.ndim > 1:  # It may differ from row to row.
        y = apply(Linear, input, weight, None)
        return y + bias.expand(y.shape)
    return apply(Linear, input, weight, bias)


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product. A vector is a row on the left, and a column on the right."""
    a, b = getattr(input, "shape", ()), getattr(other, "shape", ())
    if not a or not b or a[-1] != b[-2 if b[1:] else 0]:
        raise ShapeError(
            f"matmul: cannot multiply shapes {tuple(a)} and {tuple(b)}. The columns of the first "
            "must match the rows of the second; transpose one with .T or .mT."
        )
    if len(a) == len(b) == 1:
        return _inner(input, other)
    if len(b) == 1:
        return matmul(input, other.reshape(*b, 1)).reshape(a[:-1])
    if len(b) == 2 and len(a) != 2 and isinstance(input, TensorState):
        return apply(MatMul, _rows(input), other).reshape(*a[:-1], b[1])
    return apply(MatMul, input, other) if a[1:] else apply(MatMul, input[None], other)[..., 0, :]


def _ranked(op: str, a: Tensor, b: Tensor, ranks: tuple[int, int]) -> tuple[Tensor, Tensor]:
    if (a.ndim, b.ndim) != ranks or a.shape[:-2] != b.shape[:-2]:
        raise ShapeError(
            f"{op}: needs a {ranks[0]}-d and a {ranks[1]}-d tensor that match, not shapes "
            f"{tuple(a.shape)} and {tuple(b.shape)}; matmul broadcasts"
        )
    return a, b


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    return matmul(*_ranked("mm", input, mat2, (2, 2)))


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    return matmul(*_ranked("bmm", input, mat2, (3, 3)))


def mv(input: Tensor, vec: Tensor) -> Tensor:
    return matmul(*_ranked("mv", input, vec, (2, 1)))


def dot(input: Tensor, tensor: Tensor) -> Tensor:
    return matmul(*_ranked("dot", input, tensor, (1, 1)))


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    a, b = _ranked("outer", input, vec2, (1, 1))
    return apply(MatMul, a.unsqueeze(1), b.unsqueeze(0))
