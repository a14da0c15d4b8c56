"""Conveniences made of other ops, so they need no rules of their own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Never

from ..errors import ShapeError
from .arguments import axis_of, refuse_leading_factor
from .elementwise import Operand, add, clamp, promoted
from .precision import in_float32
from .shape import cat, checked_tensors, reshape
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
