"""Moving a tensor to another device or dtype."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..backend.devices import device, namespace
from ..backend.dtypes import DType, as_dtype
from ..backend.namespace import XP, Array
from ..mode import escape
from ..variable import Variable
from .apply import apply, cast
from .op import Op

if TYPE_CHECKING:
    from .._tensor import Tensor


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
        if isinstance(arg, Variable):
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
