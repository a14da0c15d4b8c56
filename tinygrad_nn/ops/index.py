"""Indexing: reading and assigning by slices, integer tensors and masks."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..backend.dtypes import int64, uint8
from ..backend.namespace import XP, Array, Index, Shape
from ..errors import ShapeError
from ..gradients import dense
from ..graph import now
from ..mode import escape, mode, no_grad
from ..variable import Variable, storage_of
from .apply import apply, cast
from .arguments import axis_of, check_integers, numpy_names
from .elementwise import masked_fill, one_value, where
from .op import Op
from .shape import along
from .views import Put, Slice, apply_view, check_writable, fitted, grids, select, write

if TYPE_CHECKING:
    from .._tensor import Tensor

ALL = slice(None)


class Take(Op):
    """y = x[index] for integer arrays: a copy. An element taken twice gets both gradients."""

    def forward(xp: XP, x: Array, *index: Index) -> Array:
        return xp.take(x, index)

    def backward(xp: XP, grad: Array, x_shape: Shape, *index: Index) -> Array:
        return xp.patch(x_shape, index, grad)


class Spread(Op):
    """y = zeros, with `values` added at `index`: the gradient of indexing, and the reverse."""

    def forward(xp: XP, values: Array, shape: Shape, *index: Index) -> Array:
        return dense(xp, xp.patch(shape, index, values))

    def backward(xp: XP, grad: Array, *index: Index) -> Array:
        return select(xp, grad, index)


class Nonzero(Op):
    def forward(xp: XP, x: Array) -> Array:
        return xp.concatenate([xp.astype(i, int64)[:, None] for i in xp.nonzero(x)], 1)


def check_range(
    index: Tensor, low: int, high: int, message: str, error: type[Exception] = IndexError
) -> None:
    mode.run(
        lambda xp, i: xp.check_range(i, low, high, message, None, error), index._xp, index._array
    )


def check_that(condition: Any, message: str) -> None:
    """Raise unless a condition holds everywhere. A compiled step makes the same check."""
    if isinstance(condition, Variable):
        check_range(condition, 1, 2, message, ValueError)  # type: ignore[arg-type]
    elif not condition:
        raise ValueError(message)


def _part(x: Tensor, part: Any) -> Any:
    """One part of an index as an int, a slice of ints, None, ..., or a Tensor on x's device."""
    if type(part) is int or part is None or part is ...:
        return part
    if type(part) is slice:
        bounds = (part.start, part.stop, part.step)
        return slice(*(b if b is None else operator.index(b) for b in bounds))
    if isinstance(part, np.integer):
        return int(part)
    if not isinstance(part, Variable):
        if isinstance(part, list | tuple) and Variable.tensor_type in map(type, part):
            part = [item.tolist() if hasattr(item, "tolist") else item for item in part]
        array = np.array(part)
        if array.dtype.kind not in "biu" and array.size:
            raise IndexError(f"cannot index with {part!r:.60}; use integers, slices or masks")
        part = x.new_tensor(array, dtype=array.dtype if array.dtype == bool else int64)
    if part.dtype.kind == "f":
        raise IndexError(
            f"an index tensor must hold integers or bools, not {part.dtype}; use .long()"
        )
    if part.ndim == 0 and part.dtype != bool:
        return int(part)
    if part.dtype == uint8:  # PyTorch reads it as a mask, and NumPy as positions.
        raise IndexError("a uint8 index is ambiguous; use .bool() for a mask, or .long()")
    return part if part._xp is x._xp else part.to(x.device)


def _is_mask(part: Any) -> bool:
    return isinstance(part, Variable) and part._array.dtype == bool


def _parse(x: Tensor, index: Any) -> tuple[Tensor, list[Any]]:
    """Split x[index] into a view, by integers and slices, and then the tensors that index it."""
    parts = [_part(x, part) for part in (index if type(index) is tuple else (index,))]
    if not any(isinstance(part, Variable) for part in parts):
        # With an ellipsis, NumPy gives a 0-d view where it would give a scalar.
        return apply_view(Slice, x, (*parts,) if ... in parts else (*parts, ...)), []
    used = sum(p.ndim if _is_mask(p) else p is not None and p is not ... for p in parts)
    basic: list[Any] = []
    advanced: list[Any] = []
    for part in parts:
        if part is ...:
            basic += [ALL] * (x.ndim - used)
            advanced += [ALL] * (x.ndim - used)
        elif _is_mask(part):
            at = sum(p is not None for p in basic)
            if part.shape != x.shape[at : at + part.ndim]:
                raise IndexError(
                    f"a mask of shape {tuple(part.shape)} does not match shape {tuple(x.shape)} "
                    f"from dim {at}"
                )
            basic += [ALL] * part.ndim or [None]
            advanced += nonzero(part, as_tuple=True)
        elif isinstance(part, Variable):
            basic.append(ALL)
            advanced.append(part)
        else:
            basic.append(part)
            advanced += [] if type(part) is int else [ALL]
    while advanced[-1] is ALL:
        advanced.pop()
    whole = len(basic) <= x.ndim and all(part == ALL for part in basic)
    return x if whole else apply_view(Slice, x, (*basic, ...)), advanced


def getitem(input: Tensor, index: Any) -> Tensor:
    if type(index) is int:
        return apply_view(Slice, input, (index, ...))
    view, advanced = _parse(input, index)
    return apply(Take, view, *advanced) if advanced else view


def setitem(input: Tensor, index: Any, value: Any) -> None:
    name = "item assignment"
    if not isinstance(value, Variable | int | float):
        value = input.new_tensor(value)
    if _is_mask(index) and index.shape == input.shape and not getattr(value, "ndim", 0):
        check_writable(name, input, value)
        # No list of positions is needed, so no shape depends on the data.
        write(name, input, masked_fill(input, index.to(input.device).clone(), value))
        return
    view, advanced = _parse(input, index)
    if not advanced:
        write(name, view, value)
    elif check_writable(name, view, value):
        changed = _put(name, view, advanced, value)
        view._xp.synchronize()  # A bad index must raise before the tensor's history changes.
        write(name, view, changed)
    else:
        with no_grad():
            value = _values(name, view, advanced, value)
        arrays = tuple(getattr(part, "_array", part) for part in advanced)
        mode.run(lambda xp, *args: xp.put(*args), view._xp, view._array, arrays, value._array)
        storage_of(view).stamp[0] = now()


def _values(name: str, x: Tensor, index: list[Any], value: Any) -> Tensor:
    """value in x's dtype, in a shape that broadcasts to that of x[index]."""
    selected = apply(Take, x.detach(), *index)  # This checks the index before anything is written.
    if not isinstance(value, Variable):
        return x.new_full((), one_value(name, x, value))
    return cast(fitted(name, selected, value), x.dtype).clone()  # type: ignore[arg-type]


def _put(name: str, x: Tensor, index: list[Any], value: Any) -> Tensor:
    """x with `value` at `index`. If an index repeats, the write that lands gets the gradient."""
    value = _values(name, x, index, value)
    if value.requires_grad and mode.grad_enabled:
        shape = apply(Take, x.detach(), *index).shape
        tickets = grids((math.prod(shape),), x._xp)[0].reshape(shape)
        winners = apply(
            Take, apply(Put, x.new_zeros(x.shape, dtype=int64), tickets, *index), *index
        )
        landed = value.detach().expand(shape).flatten()[winners]
        value = where(winners == tickets, value, landed)
    return apply(Put, x, value, *index)


def _full_index(op: str, x: Tensor, dim: int, index: Tensor) -> list[Tensor]:
    """The coordinates of x[i, index[i, j, k], k], where `dim` is 1."""
    axis = axis_of(op, dim, x.ndim)
    sizes = zip(index.shape, x.shape)
    if index.ndim != x.ndim or any(a > b for i, (a, b) in enumerate(sizes) if i != axis):
        raise ShapeError(
            f"{op}: an index of shape {tuple(index.shape)} does not fit shape {tuple(x.shape)}. It "
            f"needs as many axes, and no more elements along any but dim {dim}."
        )
    n = x.shape[axis]
    check_range(index, 0, n, f"{op}: index {{}} is out of range for dim {dim}; use 0 to {n - 1}")
    return [index if i == axis else grid for i, grid in enumerate(grids(index.shape, x._xp))]


@numpy_names
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """y[i, j] = input[i, index[i, j]], where `dim` is 1."""
    check_integers("gather", "index", index)
    if input.ndim + index.ndim < 2:  # Beside a vector, a 0-d tensor counts as one too.
        return gather(input.flatten(), dim, index.flatten()).reshape(index.shape)
    return apply(Take, input, *_full_index("gather", input, dim, index))


@numpy_names
def scatter(
    input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: float | None = None
) -> Tensor:
    """A copy of input with y[i, index[i, j]] = src[i, j], where `dim` is 1."""
    check_integers("scatter", "index", index)
    if input.ndim + index.ndim < 2:
        return scatter(input.flatten(), dim, index.flatten(), src, value=value).reshape(input.shape)
    src = value if src is None else src
    if isinstance(src, Variable) and src._array.ndim:
        src = getitem(src, tuple(map(slice, index.shape)))  # type: ignore[arg-type]
        if src.shape != index.shape:
            raise ShapeError(f"scatter: src is smaller than the index, {tuple(index.shape)}")
    return _put("scatter", input, _full_index("scatter", input, dim, index), src)


@numpy_names
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    check_integers("index_select", "index", index)
    if index.ndim > 1:
        raise ShapeError(f"index_select: index must be a vector, not shape {tuple(index.shape)}")
    if not input.ndim:
        return gather(input, dim, index).reshape(())
    n = input.size(dim)
    check_range(index, 0, n, f"index_select: index {{}} is out of range; use 0 to {n - 1}")
    return apply(Take, input, *along(dim % input.ndim, index.flatten()))


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The coordinates of the elements that are not zero: one row each, or one tensor per axis."""
    escape("a shape that depends on values (nonzero, or indexing with a mask)")
    found = apply(Nonzero, input if input.ndim else input.flatten())
    return found.unbind(1) if as_tuple else found[:, : input.ndim]


def _diagonal_number(op: str, x: Tensor) -> Tensor:
    if x.ndim < 2:
        raise ShapeError(f"{op}: needs a matrix, not shape {tuple(x.shape)}")
    row, column = grids(x.shape[-2:], x._xp)
    return column - row


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return masked_fill(input, _diagonal_number("tril", input) > diagonal, 0)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return masked_fill(input, _diagonal_number("triu", input) < diagonal, 0)


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix's diagonal, or a matrix with a vector on its diagonal."""
    if input.ndim not in (1, 2):
        raise ShapeError(f"diag: needs a vector or a matrix, not shape {tuple(input.shape)}")
    row, column = max(-diagonal, 0), max(diagonal, 0)
    n = len(input) if input.ndim == 1 else max(min(len(input) - row, input.size(1) - column), 0)
    (steps,) = grids((n,), input._xp)
    if input.ndim == 2:
        return apply(Take, input, steps + row, steps + column)
    return apply(Spread, input, (n + abs(diagonal),) * 2, steps + row, steps + column)
