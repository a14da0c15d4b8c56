"""Dropout."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.dtypes import float32
from ..arrays.namespace import XP, Array, Index, Shape
from ..arrays.random import default_generator
from ..engine.hooks import on_host
from ..engine.mode import mode
from ..engine.state import TensorState, wrap
from ..errors import ShapeError
from .apply import apply
from .index import check_that
from .op import RealFunction
from .transfer import cast
from .writes import check_writable, write

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Dropout(RealFunction):
    """y = x·scale where x is kept, and 0 elsewhere. The scale, 1 / (1 - p), keeps the mean."""

    def forward(xp: XP, x: Array, keep: Index, scale: Array) -> Array:
        return x * keep * scale

    def backward_x(xp: XP, grad: Array, keep: Index, scale: Array) -> Array:
        return grad * keep * scale


def scale_for(p: Any) -> Any:
    return 1 / (1 - p + (p == 1))  # If all are dropped, any finite scale will do.


def _keep(xp: XP, x: Array, shape: Shape, p: float | Array, key: Index) -> Index:
    """The mask. It is given x so that `mode.run` can tell how large the work is."""
    positions = xp.arange(math.prod(shape), dtype=np.uint32)
    return xp.bernoulli_mask(positions, 1 - p, key).reshape(shape)


def dropped(x: Tensor, shape: Shape, p: Any, key: Tensor) -> Tensor:
    """x under the mask of this shape that a random key gives."""
    keep = wrap(mode.run(_keep, x._xp, x._array, shape, getattr(p, "_array", p), key._array))
    return apply(Dropout, x, keep, scale_for(p))


def rate_and_key(p: Any, x: Tensor, training: bool = True) -> tuple[Any, Any]:
    """p, checked, and a fresh key, which is None if nothing is to be dropped.

    A compiled step must not read a tensor's value, so a tensor stays one.
    """
    if isinstance(p, TensorState):
        p = cast(p.detach().reshape(()), float32).to(x.device)  # type: ignore[attr-defined]
        check_that((p >= 0) & (p <= 1), "dropout: p must be between 0 and 1")
    elif not 0 <= p <= 1:
        raise ValueError(f"dropout: p must be between 0 and 1, not {p}")
    else:
        p, training = float(p), training and p > 0
    return p, wrap(mode.run(_key, x._xp, *on_host(default_generator.key))) if training else None


def _key(xp: XP, first: int, second: int) -> Index:
    words = xp.empty((2,), np.int64)
    words[:1], words[1:] = first, second
    return words


def _drop(x: Tensor, shape: Shape, p: Any, training: bool, inplace: bool) -> Tensor:
    if inplace and training and (isinstance(p, TensorState) or p):
        check_writable("dropout", x)
    p, key = rate_and_key(p, x, training)
    if key is None:
        return x
    y = dropped(x, shape, p, key)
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
