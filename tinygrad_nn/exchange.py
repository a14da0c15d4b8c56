"""Handing a tensor's memory to outside code, whose writes no stamp can see.

While it is out, graphs save copies of it. Memory that a graph has saved already goes out read-only,
or as a copy where that cannot be said.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .backend.namespace import Array
from .mode import escape, mode
from .variable import storage_of

if TYPE_CHECKING:
    from ._tensor import Tensor


def _may_share(x: Tensor, how: str) -> bool:
    escape(how)
    if x.requires_grad and mode.grad_enabled:
        raise RuntimeError(f"{how}: this tensor requires grad; call detach() on it first")
    storage = storage_of(x)
    return bool(storage.exposed) or not storage.saved_by_a_graph


class _Loan:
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
        return np.asarray(_Loan(x))
    array = x._array.view()
    array.flags.writeable = False
    return array


def as_array(input: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    """What `np.asarray` and `np.array` call."""
    if copy or (dtype is not None and dtype != input.dtype):
        return numpy(input.clone()).astype(dtype or input.dtype, copy=False)
    return numpy(input)


def to_dlpack(input: Tensor, **options: Any) -> Any:
    shared = _may_share(input, "DLPack")
    storage_of(input).exposed += shared  # For good: a capsule does not say when it is let go.
    return (input._array if shared else input._array.copy()).__dlpack__(**options)
