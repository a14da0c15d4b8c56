"""Conveniences made of other ops, so they need no rules of their own."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Never

import numpy as np

from ..arrays.dtypes import finfo
from ..errors import ShapeError
from .arguments import axis_of, numpy_names, refuse_leading_factor, sizes_of
from .elementwise import Operand, add, checked_mask, clamp, promoted
from .precision import in_float32
from .shape import along, cat, checked_tensors, expand, repeat, reshape
from .views import strided

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


@in_float32
def addcmul(
    input: Tensor, tensor1: Tensor, tensor2: Tensor, *refused: Never, value: float = 1
) -> Tensor:
    """input + value·tensor1·tensor2."""
    if refused:
        refuse_leading_factor("addcmul", "tensor1, tensor2", "value")
    return add(input, promoted(tensor1, input) * tensor2, alpha=value)


@in_float32
def addcdiv(
    input: Tensor, tensor1: Tensor, tensor2: Tensor, *refused: Never, value: float = 1
) -> Tensor:
    """input + value·tensor1 / tensor2."""
    if refused:
        refuse_leading_factor("addcdiv", "tensor1, tensor2", "value")
    return add(input, promoted(tensor1, input) / tensor2, alpha=value)


@in_float32
def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """input + weight·(end - input)."""
    return input + (end - input) * weight


def clamp_min(input: Tensor, min: Operand) -> Tensor:
    return clamp(input, min)


def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """input, with numbers in place of NaN and ±inf: by default 0, and the dtype's limits."""
    if not input.is_floating_point():
        return input.clone()
    largest = finfo(input.dtype).max
    y = input.masked_fill(input.isnan(), nan or 0)
    y = y.masked_fill(input == math.inf, largest if posinf is None else posinf)
    return y.masked_fill(input == -math.inf, -largest if neginf is None else neginf)


@numpy_names
@in_float32
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """y[i] = x[i + 1] - x[i] along `dim`, taken n times. Of bools, whether they differ."""
    if n < 0 or not input.ndim:
        raise ValueError(f"diff: needs an axis and n >= 0, not shape {tuple(input.shape)} and {n}")
    axis, parts = axis_of("diff", dim, input.ndim), (prepend, input, append)
    if not n:
        return input.clone()
    x = input if prepend is append is None else cat([x for x in parts if x is not None], axis)
    for _ in range(min(n, x.size(axis) + 1)):
        after, before = x[along(axis, slice(1, None))], x[along(axis, slice(-1))]
        x = after ^ before if x.dtype.kind == "b" else after - before
    return x


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    return expand(input, size)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all in the shape that they broadcast to."""
    shapes = [tuple(x.shape) for x in tensors and checked_tensors("broadcast_tensors", tensors)]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ShapeError(
            f"cannot broadcast shapes {shapes}. Counted from the right, sizes must be equal or 1."
        ) from None
    return tuple([expand(x, shape) for x in tensors])


def tile(input: Tensor, *counts: int | Sequence[int], dims: Sequence[int] | None = None) -> Tensor:
    """`repeat`, where the first axes may go without a count."""
    given = sizes_of(counts if dims is None else dims)
    return repeat(input, (1,) * (input.ndim - len(given)) + given)


@numpy_names
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A view of `length` places along an axis."""
    n, start = input.size(dim), operator.index(start)
    first = start + n if start < 0 else start
    if not 0 <= first <= first + length <= n:
        raise ShapeError(f"narrow: {length} places from {start} do not fit in dim {dim}, of {n}")
    return input[along(dim % input.ndim, slice(first, first + length))]


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where the mask is true. The two broadcast."""
    x, mask = broadcast_tensors(input, checked_mask("masked_select", mask))
    return x[mask]


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    return reshape(input, other.shape)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join side by side: vectors end to end, and anything larger along dim 1."""
    parts = [x if x.ndim else x[None] for x in checked_tensors("hstack", tensors)]
    return cat(parts, 0 if parts[0].ndim == 1 else 1)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along dim 0. A vector counts as one row."""
    parts = checked_tensors("vstack", tensors)
    return cat([x if x.ndim > 1 else reshape(x, 1, x.numel()) for x in parts])


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """One axis split into several."""
    axis = axis_of("unflatten", dim, input.ndim)
    return reshape(input, *input.shape[:axis], *sizes, *input.shape[axis + 1 :])


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of each window of `size` along an axis. A new last axis runs over the window."""
    axis, n = axis_of("unfold", dimension, input.ndim), input.size(dimension)
    if not 0 <= size <= n or step < 1:
        raise ShapeError(f"unfold: needs a size from 0 to {n} and a step > 0, not {size}, {step}")
    shape = (*input.shape[:axis], (n - size) // step + 1, *input.shape[axis + 1 :], size)
    steps = [[int(a == k) for a in range(input.ndim)] for k in (*range(input.ndim), axis)]
    steps[axis][axis] = step
    return strided(input, shape, steps)
