"""Copying a tensor: as it is, to another dtype, or to another device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..arrays.devices import device, namespace
from ..arrays.dtypes import FLOATS, DType, as_dtype
from ..arrays.namespace import XP, Array
from ..engine.hooks import escape
from ..engine.state import TensorState
from .apply import apply
from .op import Elementwise, Op

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Clone(Elementwise):
    """y = x, in memory of its own."""

    def forward(xp: XP, x: Array, order: str) -> Array:
        return xp.copy(x, order)

    def backward(xp: XP, grad: Array) -> Array:
        return grad


class Cast(Elementwise):
    """y = x in another dtype. The engine casts each gradient to the dtype of its input."""

    def forward(xp: XP, x: Array, dtype: DType) -> Array:
        return xp.astype(x, dtype)

    def backward(xp: XP, grad: Array) -> Array:
        return grad


def cast(x: Tensor, dtype: DType) -> Tensor:
    if x._array.dtype == dtype:
        return x
    return apply(Cast, x if dtype.kind in FLOATS or not x.requires_grad else x.detach(), dtype)


class Transfer(Op):
    """y = x on another device. The gradient travels the other way."""

    def forward(xp: XP, x: Array, source: device, target: device) -> Array:
        return xp.transfer(x, namespace(target))

    def backward(xp: XP, grad: Array, source: device) -> Array:
        return xp.transfer(grad, namespace(source))


def destination(
    *args: Any, device: Any = None, dtype: Any = None
) -> tuple[XP | None, DType | None]:
    """The namespace and dtype that the arguments of `to` ask for."""
    for arg in args:
        if isinstance(arg, TensorState):
            device, dtype = arg._xp.device, arg._array.dtype
        elif isinstance(arg, (str, int)) or hasattr(arg, "index"):
            device = arg
        elif arg is not None:
            dtype = arg
    return None if device is None else namespace(device), None if dtype is None else as_dtype(dtype)


def to(
    input: Tensor, *args: Any, non_blocking: bool = False, copy: bool = False, **kwargs: Any
) -> Tensor:
    """This tensor on a device, in a dtype, or like another tensor. Itself, if it is so already."""
    xp, dtype = destination(*args, **kwargs)
    y = input if dtype is None else cast(input, dtype)
    if xp is not None and xp is not y._xp:
        escape("a move between devices")
        y._xp.synchronize()
        y = apply(Transfer, y, y.device, xp.device)
        if y._node is not None:
            y._node.xp = xp  # A node works where its gradient arrives.
    return y.clone() if copy and y is input else y
