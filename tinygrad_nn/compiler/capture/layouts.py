"""What a step's result would look like, found without computing it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ...arrays.dtypes import DType
from ...arrays.namespace import Array
from ...arrays.primitives import PRIMITIVES

_NO_RESULT = {"add_at", "put", "add_product", "add_rows", "check_range", "for_each", "update_rows"}


def result_like(name: str, *args: Any, out: Array | None = None, **options: Any) -> Any:
    """Memory in the shape, dtype and layout of `xp.name(*args)`. It is never touched."""
    if name in _NO_RESULT:
        return None
    if name == "assign":
        return _fitting(np.broadcast(*args).shape, args[0])
    if name in PRIMITIVES:
        result = _elementwise(name, args)
    elif name in _SHAPES:
        result = _SHAPES[name](*args, **options)
    else:
        raise NotImplementedError(name)
    if out is not None and not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise NotImplementedError(name)
    return result if out is None else _fitting(np.broadcast(result, out).shape, out)


def _fitting(shape: tuple[int, ...], out: Array) -> Array:
    if shape != out.shape:
        raise ValueError(f"could not broadcast {shape} into {out.shape}")
    return out


@functools.cache
def _dtype(name: str, *kinds: Any) -> DType:
    """`kinds` are dtypes, in tuples, and the types of Python's numbers."""
    args = [np.ones(0, kind[0]) if type(kind) is tuple else kind(1) for kind in kinds]
    return getattr(np, name)(*args).dtype  # type: ignore[no-any-return]


def _elementwise(name: str, args: tuple[Any, ...]) -> Array:
    """It lies in memory as the first operand that is not broadcast does."""
    arrays = [x for x in args if type(x) is np.ndarray]
    kinds: list[Any] = [(x.dtype,) if type(x) is np.ndarray else type(x) for x in args]
    dtype = _dtype(name, *kinds)
    shape = np.broadcast(*arrays).shape
    for x in arrays:
        if x.shape == shape and 0 not in x.strides:
            return np.empty_like(x, dtype)
    return np.empty(shape, dtype)


def _reduction(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    if x.dtype.kind != "f" or not x.size:
        raise NotImplementedError("a reduction")
    axes = range(x.ndim) if axis is None else [a % x.ndim for a in axis]
    corner = [(slice(1) if keepdims else 0) if a in axes else slice(None) for a in range(x.ndim)]
    return np.empty_like(x[*corner, ...])


def _matmul(a: Array, b: Array) -> Array:
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2]:
        raise NotImplementedError("a product")
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) if a.ndim + b.ndim > 4 else ()
    return np.empty((*stack, a.shape[-2], b.shape[-1]), np.result_type(a, b))


def _window_products(windows: Array, right: Array, left: Array) -> tuple[Array, Array]:
    return (
        None if right is None else np.empty((*windows.shape[:3], right.shape[3]), right.dtype),
        None if left is None else np.empty((*windows.shape[3:], left.shape[3]), left.dtype),
    )


def _concatenate(parts: list[Array], axis: int) -> Array:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return np.empty_like(parts[0], np.result_type(*parts), shape=shape)


def indexed_shape(shape: tuple[int, ...], index: Any) -> tuple[int, ...]:
    """That of x[index], for full slices and then integer arrays."""
    slices = sum(type(part) is slice for part in index)
    if len(index) > len(shape) or any(type(part) is slice for part in index[slices:]):
        raise NotImplementedError("an index")
    picked = np.broadcast_shapes(*(part.shape for part in index[slices:]))
    return *shape[:slices], *picked, *shape[len(index) :]


_SHAPES: dict[str, Any] = {
    **dict.fromkeys(("sum", "max", "min"), _reduction),
    "take": lambda x, index: np.empty(indexed_shape(x.shape, index), x.dtype),
    "matmul": _matmul,
    "window_products": _window_products,
    "concatenate": _concatenate,
    "arange": lambda n, dtype=np.int64: np.empty(n, dtype),
}
