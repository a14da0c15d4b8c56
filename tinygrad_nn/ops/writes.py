"""Writing into a tensor, which gives the right gradient or a clear error.

A write marks the memory, so a node that saved the old values refuses to run. If it is recorded, it
gives the tensor the history of its new values.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import numpy as np

from ..arrays.dtypes import FLOATS, outranks
from ..arrays.namespace import XP, Array, Index, Indices, Shape, by_name, place, select
from ..engine.mode import mode
from ..engine.state import TensorState, mark_written, node_of, storage_of, take_node
from ..errors import ShapeError
from .apply import apply
from .op import Op
from .transfer import cast
from .views import grids

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor

P = ParamSpec("P")


class Put(Op):
    """y = x with `values` at `index`. Those positions of x get no gradient; `values` gets it."""

    def forward(xp: XP, x: Array, values: Array, *index: Index) -> Array:
        y = xp.copy(x, "K")
        place(xp, y, index, values)
        return y

    def backward(xp: XP, grad: Array, needs: tuple[bool, ...], index: Indices) -> tuple[Array, ...]:
        return (
            xp.without(grad, index) if needs[0] else None,
            select(xp, grad, index) if needs[1] else None,
        )


class Write(Put):
    """`Put`, for an x into which the values are about to be written. It only leaves the node."""

    def forward(xp: XP, x: Array, values: Array, *index: Index) -> Array:
        return x[...]


def after_put(x: Tensor, values: Tensor, index: Sequence[Any]) -> Tensor:
    """The history for x[index] = values. Only a tool that is watching needs a copy to look at."""
    return apply(Put if mode.hooks else Write, x, values, *index)


class Overwrite(Op):
    """y = new, which has the shape of the tensor that it overwrites."""

    def forward(xp: XP, old: Array, new: Array) -> Array:
        return xp.broadcast_to(new, old.shape)

    def backward_old(xp: XP, grad: Array) -> Array:
        return xp.zeros_like(grad)

    def backward_new(xp: XP, grad: Array) -> Array:
        return grad


def overlaps(array: Array) -> bool:
    """Whether several elements are one place in memory."""
    reach = 0  # How far the axes with shorter strides go.
    for stride, size in sorted(zip(map(abs, array.strides), array.shape)):
        if size > 1 and stride <= reach:
            return bool(array.size)
        reach += stride * (size - 1)
    return False


def check_writable(name: str, x: Tensor, value: Any = None) -> bool:
    """Refuse a write that could give a wrong result. Returns whether it must be recorded."""
    array = x._array
    if not array.flags.c_contiguous and overlaps(array):
        raise RuntimeError(
            f"{name}: several elements of this tensor are one place in memory, as after "
            "expand() or an unfold() whose windows overlap; write to a clone()"
        )
    copies = x._storage and x._storage.copies_of_view
    if copies and sum(ref() is not None for ref in copies) > 1:
        raise RuntimeError(
            f"{name}: this memory cannot be written to, since view() had to copy it and a write "
            "would not reach both; write to a clone(), or call contiguous() before view()"
        )
    if not getattr(array.flags, "writeable", True):
        raise RuntimeError(f"{name}: this tensor's memory cannot be written to; write to a clone()")
    if not mode.grad_enabled or array.dtype.kind not in FLOATS:
        return False
    base = x if x._view is None else x._view.base
    if base._node is None and not (isinstance(value, TensorState) and node_of(value)):
        return False
    if base._node is not None and not base._node.parents:
        raise RuntimeError(
            f"{name}: a leaf tensor that requires grad, or a view of one, cannot be changed in "
            "place. To update a parameter, do it under `with no_grad():`."
        )
    if x._view is not None and not x._view.tracked:
        raise RuntimeError(
            f"{name}: this view was made under no_grad, so a write to it cannot be recorded. Make "
            "the view and the write both inside no_grad, or both outside."
        )
    return True


def write(name: str, x: Tensor, value: Any, derived: bool = False) -> Tensor:
    """Copy a number, or a tensor that broadcasts to x's shape, into x.

    A `derived` value is a temporary that was computed from x, so its history can simply become x's.
    """
    recorded = check_writable(name, x, value)
    if isinstance(value, TensorState):
        value = fitted(name, x, value)  # type: ignore[arg-type]
    elif not isinstance(value, (int, float, np.number, np.bool_)):
        raise TypeError(f"{name}: expected a tensor or a number, got {type(value).__name__}")
    if recorded and derived and x._view is None and value.requires_grad:
        take_node(x, cast(value, x.dtype))
    elif recorded:
        base = x if x._view is None else x._view.base
        take_node(base, _after_write(x, base, value))
    mode.run(by_name, x._xp, "assign", x._array, getattr(value, "_array", value))
    mark_written(x)
    return x


def fitted(name: str, x: Tensor, value: Tensor) -> Tensor:
    """value on x's device, in a shape that broadcasts to x's."""
    shape, given = x._array.shape, value._array.shape
    if shape != given:
        while len(given) > len(shape) and given[0] == 1:
            given = given[1:]
        if not broadcasts_to(given, shape):
            raise ShapeError(f"{name}: cannot write shape {given} into a tensor of shape {shape}")
        value = value.reshape(given)
    return value if type(value._array) is type(x._array) else value.to(x.device)


def broadcasts_to(given: Shape, shape: Shape) -> bool:
    clashes = [a for a, b in zip(given[::-1], shape[::-1]) if a != b and a != 1]
    return len(given) <= len(shape) and not clashes


def _after_write(x: Tensor, base: Tensor, value: Any) -> Tensor:
    """A tensor with the history that the base will have once `value` is in x."""
    value = cast(value, x.dtype) if hasattr(value, "_array") else x.new_full((), value)
    if x._view is None:
        return apply(Overwrite, x, value)
    shape, where = x._view.index or (None, ())
    if x._view.previous is None and shape == base.shape:
        return after_put(base, value, where)
    if not base.ndim:
        return apply(Overwrite, base, value.reshape(())) if x.numel() else base
    # Take the same view of each axis's coordinates, to learn which positions it covers.
    index = [x._view.of(grid.expand(base.shape)) for grid in grids(base.shape, base._xp)]
    return after_put(base, value, index)


def apart_from(x: Tensor, values: Sequence[Any]) -> list[Any]:
    """The values, with a clone of each that a write to x would change."""
    memory = storage_of(x)
    return [t.clone() if getattr(t, "_storage", None) is memory else t for t in values]


def _any_needs_grad(*values: Any) -> bool:
    return any(isinstance(x, TensorState) and node_of(x) for x in values)


def in_place(
    function: Callable[Concatenate[Tensor, P], Any], saves_input: bool = True
) -> Callable[Concatenate[Tensor, P], Tensor]:
    """The form of an op that writes its result into its first argument: `add` gives `add_`."""
    name = f"{function.__name__}_"

    @functools.wraps(function)
    def update(x: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        inputs: list[Any] = [x, *args]
        if saves_input and mode.grad_enabled and _any_needs_grad(*inputs, *kwargs.values()):
            # The op may save its inputs, and the write is about to change those on x's memory.
            inputs = apart_from(x, inputs)
        result = function(*inputs, **kwargs)
        if result._array.shape != x._array.shape:
            raise ShapeError(
                f"{name}: the result has shape {tuple(result.shape)}, which does not fit in "
                f"{tuple(x.shape)}; use the form that is not in place"
            )
        if result._array.dtype is not x._array.dtype and outranks(result.dtype, x.dtype):
            raise TypeError(f"{name}: a {result.dtype} result does not fit in a {x.dtype} tensor")
        return write(name, x, result, result is not inputs[0])

    update.__name__ = update.__qualname__ = name
    return update
