"""Handing a tensor's memory to outside code, whose writes no version can record.

While it is out, graphs save copies of it. Memory that a graph has saved already goes out read-only,
or as a copy where that cannot be said.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.namespace import Array
from ..arrays.primitives import PRIMITIVES
from ..engine.hooks import escape
from ..engine.mode import mode
from ..engine.state import TensorState, storage_of
from ..engine.views import lay_out

if TYPE_CHECKING:
    from .tensor import Tensor

# For each ufunc that is an operator, the method of a tensor that stands on its right.
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_REFLECTED = {"matmul": "__rmatmul__"} | {
    name: f"__{_MIRRORED.get(x.method, 'r' + x.method)}__"
    for name, x in PRIMITIVES.items()
    if x.method not in ("", "neg", "abs", "invert", "rshift")
}


def _may_share(x: Tensor, how: str) -> bool:
    escape(how)
    if x.requires_grad and mode.grad_enabled:
        raise RuntimeError(f"{how}: this tensor requires grad; call detach() on it first")
    storage = lay_out(x)
    return bool(storage.exposed) or not storage.saved_by_a_graph


class _SharedArray:
    """The base of an array that was handed out. It dies with the last view of that array."""

    def __init__(self, x: Tensor) -> None:
        self.array, self.storage = x._array, storage_of(x)
        self.__array_interface__ = x._array.__array_interface__ | {"strides": x._array.strides}
        self.storage.exposed += 1

    def __del__(self) -> None:
        self.storage.exposed -= 1


def numpy(input: Tensor, *, force: bool = False) -> Array:
    """An array on the same memory. `force` first detaches the tensor and brings it to the CPU."""
    x = input.detach().cpu() if force else input
    if x.is_cuda:
        raise TypeError(f"numpy(): this tensor is on {x.device}; call cpu() on it first")
    if _may_share(x, "numpy()"):
        return np.asarray(_SharedArray(x)).view(x._array.dtype)  # The interface has no bfloat16.
    array = x._array.view()
    array.flags.writeable = False
    return array


def as_array(input: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    """What `np.asarray` and `np.array` call."""
    if copy or (dtype is not None and dtype != input.dtype):
        return numpy(input.clone()).astype(dtype or input.dtype, copy=False)
    return numpy(input)


def array_ufunc(input: Tensor, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
    """What NumPy calls for `array * tensor`, `array += tensor` and `np.exp(tensor)`.

    The first is ours to compute, or it would lose the graph. The others are NumPy's.
    """
    name = _REFLECTED.get(ufunc.__name__) if method == "__call__" and not options else None
    if name and isinstance(left := operands[0], np.ndarray | np.generic):
        return getattr(input, name)(left if left.ndim else left.item())

    def plain(x: Any) -> Any:
        return numpy(x) if isinstance(x, TensorState.tensor_type) else x

    if any(isinstance(x, TensorState) for x in options.get("out", ())):
        return NotImplemented
    options = {name: plain(x) for name, x in options.items()}
    return getattr(ufunc, method)(*map(plain, operands), **options)


def to_dlpack(input: Tensor, *, copy: bool | None = None, **options: Any) -> Any:
    """A capsule on the same memory or, if that would be unsafe and `copy` allows, on a copy."""
    shared, array, obstacle = _may_share(input, "DLPack"), input._array, None
    if not shared:
        obstacle = "a graph has saved this tensor"
    elif min(array.strides, default=0) < 0:  # PyTorch would abort the process.
        obstacle = "this tensor is a reversed view"
    if obstacle and copy is False:
        raise BufferError(f"DLPack: {obstacle}, so only a copy can go out; leave out copy=False")
    input._xp.synchronize()  # Values that a failed check has spoilt must not go out.
    if copy or obstacle:  # CuPy refuses to make the copy itself.
        array = array.copy()
        if not (copy or input.is_cuda) and (options.get("max_version") or (0,)) >= (1,):
            array.flags.writeable = False  # A write would be lost. Older capsules cannot say so.
        return array.__dlpack__(**options)
    capsule = array.__dlpack__(**options, **({} if copy is None else {"copy": copy}))
    storage_of(input).exposed += 1  # For good: a capsule does not say when it is let go.
    return capsule
