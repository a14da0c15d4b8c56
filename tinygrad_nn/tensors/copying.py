"""Copies and pickles: of tensors, which may share memory, and of what `state_dict` returns."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.devices import DeviceLike
from ..arrays.namespace import Array
from ..engine.hooks import escape
from ..engine.state import TensorState
from ..engine.views import share_storage
from .creation import tensor

if TYPE_CHECKING:
    from .tensor import Tensor


def is_foreign(value: Any) -> bool:
    """Whether it is another library's tensor, such as PyTorch's."""
    return hasattr(value, "__dlpack__") and not isinstance(value, TensorState | np.ndarray)


def copy_state(state: Any, device: DeviceLike = None) -> Any:
    """A deep copy, in which every tensor is ours and, if a device is given, is on it."""
    if type(state) in (int, float, bool, str):  # `fit` copies many of these in every epoch.
        return state
    if isinstance(state, TensorState.tensor_type):
        x = state.detach() if state.requires_grad else state
        x = x.clone() if device is None else x.to(device, copy=True)
        return x.requires_grad_() if state.requires_grad and state.is_leaf else x
    if is_foreign(state):
        return tensor(state, device=device)
    if type(state) in (list, tuple):
        return type(state)(copy_state(item, device) for item in state)
    if not isinstance(state, dict):
        return copy.deepcopy(state)
    result = copy.copy(state)  # It keeps its class and its attributes.
    for key, value in state.items():
        result[key] = copy_state(value, device)
    return result


def shallow_copy(x: Tensor) -> Any:
    return _rebuild(_kind(x), x, x.requires_grad)


def deep_copy(x: Tensor, memo: dict[int, Any]) -> Any:
    if not x.is_leaf:
        raise RuntimeError("only a leaf tensor can be deep-copied; use detach().clone()")
    duplicate = _rebuild(_kind(x), x.detach().clone(), x.requires_grad)
    _keep_shared(x, duplicate, memo)
    memo[id(x)] = duplicate
    duplicate._grad = None if x._grad is None else x._grad.detach().clone()
    vars(duplicate).update(copy.deepcopy(vars(x), memo))
    return duplicate


def pickled(x: Tensor) -> tuple[Any, ...]:
    arguments = _kind(x), x._read("pickling"), str(x.device), x.requires_grad
    return _unpickle, arguments, vars(x) or None


def _kind(x: Tensor) -> type[Tensor]:
    """The class of a copy of x."""
    return TensorState.tensor_type if type(x) is TensorState.row_gradient_type else type(x)


def _rebuild(kind: type[Tensor], source: Tensor, requires_grad: bool) -> Tensor:
    x = source.detach()
    x.__class__ = kind
    return x.requires_grad_(requires_grad)


def _unpickle(kind: type[Tensor], values: Array, device: str, requires_grad: bool) -> Tensor:
    return _rebuild(kind, tensor(values, device=device), requires_grad)


def _keep_shared(original: Tensor, duplicate: Tensor, memo: dict[int, Any]) -> None:
    """Within one `deepcopy`, put the copies of tensors that share memory on one memory too."""
    if original._storage is not None and original.numel():
        memo.setdefault(id(original._storage), _SharedCopy()).add(original, duplicate)


class _SharedCopy:
    """A block of new memory that mirrors the addresses from `start` to `end` of the old."""

    def __init__(self) -> None:
        self.pairs: list[tuple[Tensor, Tensor]] = []
        self.start = self.end = 0

    def add(self, original: Tensor, duplicate: Tensor) -> None:
        self.pairs.append((original, duplicate))
        if len(self.pairs) == 1:  # So far it is alone, and its compact copy will do.
            return
        escape("a deep copy of tensors that share memory")
        start, end = _span(original)
        if self.start <= start and end <= self.end:
            self._move(original, duplicate)
            return
        starts, ends = zip(*(_span(x) for x, _ in self.pairs))
        # Room to spare, or copying the rows of a matrix one by one would take quadratic time.
        spare = (self.end - self.start) // 2
        self.start, self.end = (min(starts) - spare) // 64 * 64, max(ends) + spare
        self.block = original._xp.empty((self.end - self.start,), np.uint8)
        for pair in self.pairs:
            self._move(*pair)

    def _move(self, original: Tensor, duplicate: Tensor) -> None:
        xp, old = original._xp, original._array
        at = xp.address(old) - self.start
        first = self.block[at : at + old.itemsize].view(old.dtype)
        view = xp.library.lib.stride_tricks.as_strided(first, old.shape, old.strides)
        duplicate._array, duplicate._storage = xp.assign(view, old), share_storage(self.pairs[0][1])


def _span(x: Tensor) -> tuple[int, int]:
    """The address of x's first byte, and of the one after its last."""
    array, address = x._array, x._xp.address(x._array)
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides)]
    back, forth = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
    return address + back, address + forth + array.itemsize
