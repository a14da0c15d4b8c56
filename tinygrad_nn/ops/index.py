"""Indexing: reading and assigning by slices, integer tensors and masks."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.dtypes import FLOATS, int64
from ..arrays.namespace import XP, Array, Index, Indices, Shape, by_name, select
from ..engine.hooks import escape
from ..engine.mode import mode, set_grad_enabled
from ..engine.sparse import dense
from ..engine.state import TensorState, mark_written, take_node, wrap
from ..errors import ShapeError
from .apply import apply
from .arguments import axis_of, check_integers, numpy_names
from .elementwise import masked_fill, one_value, where
from .op import Op
from .promotion import constant
from .shape import along, stack
from .transfer import cast
from .views import Slice, apply_view, grids
from .writes import Put, after_put, apart_from, check_writable, fitted, write

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor

ALL = slice(None)
_BOUNDS = frozenset((int, type(None)))
_NUMBERS = frozenset((int, bool))
_BASIC = _BOUNDS | {slice, type(...)}


class Take(Op):
    """y = x[index] for integer arrays: a copy. An element taken twice gets both gradients."""

    def forward(xp: XP, x: Array, *index: Index) -> Array:
        return xp.take(x, index)

    def backward(xp: XP, grad: Array, x_shape: Shape, index: Indices) -> Array:
        return xp.patch(x_shape, index, grad)


class Select(Take):
    """`Take` at 0-d tensors, which gives a view, as integers do."""

    def forward(xp: XP, x: Array, *index: Index) -> Array:
        return xp.view_at(x, index)


class ScatterAdd(Op):
    """y = zeros, with `values` added at `index`: the gradient of indexing, and the reverse."""

    def forward(xp: XP, values: Array, shape: Shape, *index: Index) -> Array:
        return dense(xp, xp.patch(shape, index, values))

    def backward(xp: XP, grad: Array, index: Indices) -> Array:
        return select(xp, grad, index)


def check_range(
    index: Tensor, low: int, high: int, message: str, error: type[Exception] = IndexError
) -> None:
    mode.run(by_name, index._xp, "check_range", index._array, low, high, message, None, error)


def check_that(condition: Any, message: str) -> None:
    """Raise unless a condition holds everywhere. A compiled step makes the same check."""
    if isinstance(condition, TensorState):
        check_range(condition, 1, 2, message, ValueError)  # type: ignore[arg-type]
    elif not condition:
        raise ValueError(message)


def _part(x: Tensor, part: Any) -> Any:
    """One part of an index as an int, a slice of ints, None, ..., or a Tensor on x's device."""
    if type(part) is int or part is None or part is ...:
        return part
    if type(part) is slice:
        bounds = (part.start, part.stop, part.step)
        if _BOUNDS.issuperset(map(type, bounds)):
            return part
        return slice(*(b if b is None else operator.index(b) for b in bounds))
    if isinstance(part, np.integer):
        return int(part)
    if not isinstance(part, TensorState):
        array = np.array(_read_out(part))
        if array.dtype.kind not in "biu" and array.size:
            raise IndexError(f"cannot index with {part!r:.60}; use integers, slices or masks")
        part = x.new_tensor(array, dtype=array.dtype if array.dtype == bool else int64)
    dtype = part._array.dtype
    if dtype.kind in FLOATS:
        raise IndexError(f"an index tensor must hold integers or bools, not {dtype}; use .long()")
    if part._array.ndim == 0 and dtype.kind != "b":  # A compiled step must not read its value.
        return part.long().clone() if mode.hooks and part._xp is x._xp else int(part)
    if dtype.kind == "u":  # PyTorch reads it as a mask, and NumPy as positions.
        raise IndexError("a uint8 index is ambiguous; use .bool() for a mask, or .long()")
    return part if part._xp is x._xp else part.to(x.device)


def _read_out(part: Any) -> Any:
    """Nested lists, with any tensors in them as lists, or as numbers if they have one element."""
    if isinstance(part, (list, tuple)) and not _NUMBERS.issuperset(map(type, part)):
        return [_read_out(item) for item in part]
    if isinstance(part, TensorState.tensor_type):
        return part.item() if part.numel() == 1 else part.tolist()
    return part


def _as_tuple(index: Any) -> Sequence[Any]:
    """The parts of an index. As in PyTorch, a short list of more than numbers is a tuple."""
    if isinstance(index, list) and len(index) < 32 and not _NUMBERS.issuperset(map(type, index)):
        return (index,) if all(isinstance(x, (int, np.generic)) for x in index) else index
    return index if isinstance(index, tuple) else (index,)


def _is_mask(part: Any) -> bool:
    return isinstance(part, TensorState) and part._array.dtype.kind == "b"


def _is_position(part: Any) -> bool:
    return isinstance(part, TensorState) and not part._array.ndim and not _is_mask(part)


def parse(x: Tensor, index: Any) -> tuple[Tensor, list[Any]]:
    """Split x[index] into a view, by integers and slices, and then the tensors that index it."""
    parts = [_part(x, part) for part in (index if type(index) is tuple else _as_tuple(index))]
    if mode.hooks and any(getattr(part, "ndim", 0) or _is_mask(part) for part in parts):
        parts = [int(p) if _is_position(p) else p for p in parts]
    if _BASIC.issuperset(map(type, parts)):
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
            if part._array.shape != x._array.shape[at : at + part.ndim]:
                raise IndexError(
                    f"a mask of shape {tuple(part.shape)} does not match shape {tuple(x.shape)} "
                    f"from dim {at}"
                )
            basic += [ALL] * part.ndim or [None]
            advanced += nonzero(part, as_tuple=True)
        elif isinstance(part, TensorState):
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
    view, advanced = parse(input, index)
    if not advanced:
        return view
    if _is_position(advanced[-1]):
        return apply_view(Select, view, *advanced)
    return apply(Take, view, *advanced)


def setitem(input: Tensor, index: Any, value: Any) -> None:
    name = "item assignment"
    if isinstance(value, np.generic):
        value = value.item()
    if not isinstance(value, TensorState | int | float):
        value = input.new_tensor(value)
    if _is_mask(index) and index.shape == input.shape and not getattr(value, "ndim", 0):
        check_writable(name, input, value)
        # No list of positions is needed, so no shape depends on the data.
        write(name, input, masked_fill(input, index.to(input.device).clone(), value))
        return
    view, advanced = parse(input, index)
    if not advanced:
        write(name, view, value)
        return
    recorded = check_writable(name, view, value)
    with set_grad_enabled(recorded):
        selected = apply(Take, wrap(view._array), *advanced)  # This checks the index.
        if recorded:
            view._xp.synchronize()  # A bad index must raise before the tensor's history changes.
        value = _values(name, view, advanced, selected, value)
        if recorded and view._view is not None:
            write(name, view, apply(Put, view, value, *advanced))
            return
        value, *advanced = apart_from(view, [value, *advanced])
        if recorded:
            take_node(view, after_put(view, value, advanced))
        mode.run(by_name, view._xp, "put", view._array, _arrays(advanced), value._array)
        mark_written(view)


def _arrays(index: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([getattr(part, "_array", part) for part in index])


def _values(name: str, x: Tensor, index: list[Any], like: Tensor, value: Any) -> Tensor:
    """What to write at x[index], which is as large as `like`, in x's dtype.

    If an index repeats, one of the writes lands. It must be the one that gets the gradient.
    """
    if not isinstance(value, TensorState):
        return constant(one_value(name, x, value), x.dtype, x._xp)
    value = cast(fitted(name, like, value), x.dtype)  # type: ignore[arg-type]
    if not (mode.grad_enabled and value.requires_grad):
        return value  # type: ignore[no-any-return]
    place = x._array.shape, _arrays(index)
    if not mode.run(by_name, x._xp, "may_repeat", *place):
        return value  # type: ignore[no-any-return]
    writes = value.detach().expand(like.shape)._array
    lands, landed = map(wrap, mode.run(by_name, x._xp, "last_writes", *place, writes))
    return where(lands, value, landed)  # type: ignore[no-any-return]


def full_index(op: str, x: Tensor, dim: int, index: Tensor) -> list[Tensor]:
    """The coordinates of x[i, index[i, j, k], k], where `dim` is 1."""
    axis, sizes = axis_of(op, dim, x.ndim), zip(index._array.shape, x._array.shape)
    if index.ndim != x.ndim or [i for i, (a, b) in enumerate(sizes) if a > b and i != axis]:
        raise ShapeError(
            f"{op}: an index of shape {tuple(index.shape)} does not fit shape {tuple(x.shape)}. It "
            f"needs as many axes, and no more elements along any but dim {dim}."
        )
    n = x._array.shape[axis]
    check_range(index, 0, n, f"{op}: index {{}} is out of range for dim {dim}; use 0 to {n - 1}")
    return along_axis(index, axis)


def along_axis(index: Tensor, axis: int) -> list[Tensor]:
    """An index for every axis: this one for `axis`, and for the others each place in turn."""
    full = grids(index._array.shape, index._xp)
    full[axis] = index
    return full


@numpy_names
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """y[i, j] = input[i, index[i, j]], where `dim` is 1."""
    check_integers("gather", "index", index)
    if input.ndim + index.ndim < 2:  # Beside a vector, a 0-d tensor counts as one too.
        return gather(input.flatten(), dim, index.flatten()).reshape(index.shape)
    return apply(Take, input, *full_index("gather", input, dim, index))


@numpy_names
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with the other axes broadcast. With no `dim`, both tensors are flattened."""
    check_integers("take_along_dim", "indices", indices)
    if dim is None or not (input.ndim or indices.ndim):
        y = apply(Take, input.flatten(), indices.flatten())
        return y if dim is None else y.reshape(())
    axis = axis_of("take_along_dim", dim, input.ndim)
    others = [pair for i, pair in enumerate(zip(input.shape, indices.shape)) if i != axis]
    if input.ndim != indices.ndim or any(a != b and 1 not in (a, b) for a, b in others):
        raise ShapeError(
            f"take_along_dim: shapes {tuple(input.shape)} and {tuple(indices.shape)} need as many "
            f"axes, which broadcast apart from dim {dim}"
        )
    places = grids(input.shape, input._xp)
    places[axis] = indices
    return apply(Take, input, *places)


@numpy_names
def scatter(
    input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: float | None = None
) -> Tensor:
    """A copy of input with y[i, index[i, j]] = src[i, j], where `dim` is 1."""
    check_integers("scatter", "index", index)
    if input.ndim + index.ndim < 2:
        return scatter(input.flatten(), dim, index.flatten(), src, value=value).reshape(input.shape)
    src = value if src is None else src
    if isinstance(src, TensorState) and src._array.shape not in ((), index._array.shape):
        src = getitem(src, tuple(map(slice, index.shape)))  # type: ignore[arg-type]
        if src.shape != index.shape:
            raise ShapeError(f"scatter: src is smaller than the index, {tuple(index.shape)}")
    places = full_index("scatter", input, dim, index)
    return apply(Put, input, _values("scatter", input, places, index, src), *places)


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
    x = input if input.ndim else input.flatten()
    found = tuple(map(wrap, mode.run(by_name, x._xp, "nonzero", x._array)))
    return found if as_tuple else stack(found, 1)[:, : input.ndim]
