"""Checking and normalising the arguments that many ops share."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn, ParamSpec, TypeAlias, TypeGuard, TypeVar

from ..arrays.devices import NAMESPACES
from ..arrays.namespace import Axes, Shape
from ..errors import ShapeError
from .op import Op

P = ParamSpec("P")
T = TypeVar("T")
Dims: TypeAlias = int | Sequence[int] | None
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


class ValuesAndIndices(NamedTuple):
    values: Any
    indices: Any


def numpy_names(function: Callable[P, T]) -> Callable[P, T]:
    """Accept `axis=` and `keepdims=` for `dim=` and `keepdim=`, and refuse a list or an array."""

    @functools.wraps(function)
    def renamed(*args: P.args, **kwargs: P.kwargs) -> T:
        for theirs, ours in _NUMPY_NAMES.items() if kwargs else ():
            if theirs in kwargs and ours not in kwargs:
                kwargs[ours] = kwargs.pop(theirs)
        try:
            return function(*args, **kwargs)
        except AttributeError:
            if not args or hasattr(args[0], "_array"):
                raise
            raise TypeError(
                f"{function.__name__}: expected a tensor, got {type(args[0]).__name__}; convert it "
                "with tensor(...) or stack(...)"
            ) from None

    return renamed


def is_sequence(x: Any) -> TypeGuard[Sequence[Any]]:
    """The abstract class is slow to ask, so the usual types are tried first."""
    return isinstance(x, (tuple, list)) or (type(x) is not int and isinstance(x, Sequence))


def axis_of(op: str, dim: int, ndim: int) -> int:
    """`dim` counted from the left. A 0-d tensor accepts 0 and -1."""
    count = ndim or 1
    if type(dim) is not int and not hasattr(dim, "__index__"):
        raise TypeError(f"{op}: dim must be one integer, not {dim!r}")
    if not -count <= dim < count:
        raise IndexError(f"{op}: dim {dim} is out of range; use {-count} to {count - 1}")
    return operator.index(dim) % count


def axes_of(op: str, dim: Dims, ndim: int) -> Axes:
    """The sorted axes that `dim` names. None, or an empty sequence, names them all."""
    if dim is None:
        return tuple(range(ndim))
    if type(dim) is int and ndim:
        return (axis_of(op, dim, ndim),)
    dims: Any = dim if is_sequence(dim) else (dim,)
    axes = {axis_of(op, d, ndim) for d in dims}
    if len(axes) != len(dims):
        raise ValueError(f"{op}: dim {dim} names an axis twice")
    return tuple(sorted(axes)) if axes and ndim else tuple(range(ndim))


def listed_axes(op: str, dim: Dims, ndim: int) -> Axes:
    """`axes_of`, for an op to which an empty sequence names no axis."""
    return () if dim is not None and is_sequence(dim) and not dim else axes_of(op, dim, ndim)


def sizes_of(sizes: Sequence[Any]) -> Shape:
    """The sizes from either `f(2, 3)` or `f((2, 3))`."""
    if len(sizes) == 1 and is_sequence(sizes[0]):
        sizes = sizes[0]
    try:
        return tuple(map(operator.index, sizes))
    except TypeError:
        raise TypeError(f"sizes must be integers, not {tuple(sizes)}; divide with //") from None


def check_integers(op: str, what: str, index: Any) -> None:
    if not hasattr(index, "_array"):
        raise TypeError(f"{op}: {what} must be a tensor, not {type(index).__name__}")
    if index._array.dtype.kind not in "iu":
        raise TypeError(f"{op}: {what} must hold integers, not {index.dtype}; use .long()")


def refuse_leading_factor(op: str, tensors: str, keyword: str) -> NoReturn:
    raise TypeError(
        f"{op}: the deprecated form {op}({keyword}, {tensors}) is refused; use "
        f"{op}({tensors}, {keyword}=...)"
    )


def shape_error(op: type[Op], arrays: list[Any], error: ValueError) -> ShapeError:
    """The array library's complaint, with the op and the shapes that it was given."""
    if isinstance(error, ShapeError):
        return error
    shapes = " and ".join(str(x.shape) for x in arrays if type(x) in NAMESPACES)
    advice = ""
    if "broadcast" in str(error):
        advice = ". Counted from the right, sizes must be equal or 1; use reshape() or unsqueeze()."
    return ShapeError(f"{op.__name__} cannot take {shapes}: {str(error).strip()}{advice}")
