"""Dropout."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..arrays.dtypes import DType, float32
from ..arrays.namespace import XP, Array, Shape
from ..arrays.random import default_generator
from ..engine.hooks import on_host
from ..engine.mode import mode
from ..engine.state import TensorState, wrap
from ..errors import ShapeError
from .apply import apply
from .index import check_that
from .op import Elementwise
from .transfer import cast
from .writes import check_writable, write

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Dropout(Elementwise):
    """y = x·mask. The mask is 0 where x is dropped, and elsewhere a scale that keeps its mean."""

    def forward(xp: XP, x: Array, mask: Array) -> Array:
        return x * mask

    def backward_x(xp: XP, grad: Array, mask: Array) -> Array:
        return grad * mask


def _mask(xp: XP, shape: Shape, dtype: DType, p: float | Array, key: Any) -> Array:
    mask = xp.astype(xp.bernoulli_mask(shape, 1 - p, key), dtype)
    mask *= 1 / (1 - p + (p == 1))  # If all are dropped, any finite scale will do.
    return mask


def _rate(p: Any, x: Tensor) -> float | Array:
    """p as a number or, since a compiled step must not read a tensor, as an array beside x."""
    if not isinstance(p, TensorState):
        if not 0 <= p <= 1:
            raise ValueError(f"dropout: p must be between 0 and 1, not {p}")
        return float(p)
    rate = cast(p.detach().reshape(()), float32).to(x.device)  # type: ignore[attr-defined]
    check_that((rate >= 0) & (rate <= 1), "dropout: p must be between 0 and 1")
    return rate._array


def _drop(x: Tensor, shape: Shape, p: Any, training: bool, inplace: bool) -> Tensor:
    rate = _rate(p, x)
    if not training or (type(rate) is float and rate == 0):
        return x
    if inplace:
        check_writable("dropout", x)
    dtype, key = x.dtype if x.is_floating_point() else float32, on_host(default_generator.key)
    y = apply(Dropout, x, wrap(mode.run(_mask, x._xp, shape, dtype, rate, key)))
    return write("dropout", x, y) if inplace else y


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability p, and scale the rest by 1 / (1 - p)."""
    return _drop(input, input._array.shape, p, training, inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of [batch, channels, ...]."""
    if input.ndim < 2:
        raise ShapeError(f"dropout2d: expected [batch, channels, ...], not {tuple(input.shape)}")
    return _drop(input, (*input.shape[:2], *[1] * (input.ndim - 2)), p, training, inplace)
