"""A matrix's diagonals, and the triangles on either side of one."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

import numpy as np

from ..arrays.dtypes import int64
from ..arrays.namespace import XP, Index
from ..engine.mode import mode
from ..engine.state import wrap
from ..errors import ShapeError
from .apply import apply
from .arguments import axis_of
from .elementwise import masked_fill
from .index import ScatterAdd, Take
from .views import grids, strided

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


def _triangle(op: str, x: Tensor, dropped: str, diagonal: int) -> Tensor:
    if x.ndim < 2:
        raise ShapeError(f"{op}: needs a matrix, not shape {tuple(x.shape)}")
    rows, columns = x._array.shape[-2:]
    diagonal = min(max(operator.index(diagonal), -rows), columns)

    def mask(xp: XP) -> Index:
        dtype = np.int16 if rows + columns < 2**15 else int64  # Narrow numbers compare faster.
        edge = xp.arange(diagonal, diagonal + rows, dtype=dtype)[:, None]
        return getattr(xp, dropped)(xp.arange(columns, dtype=dtype), edge)

    return masked_fill(x, wrap(mode.run(mask, x._xp)), 0)


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    return _triangle("tril", input, "greater", diagonal)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    return _triangle("triu", input, "less", diagonal)


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix's diagonal, or a matrix with a vector on its diagonal."""
    if input.ndim not in (1, 2):
        raise ShapeError(f"diag: needs a vector or a matrix, not shape {tuple(input.shape)}")
    diagonal = operator.index(diagonal)
    row, column = max(-diagonal, 0), max(diagonal, 0)
    n = len(input) if input.ndim == 1 else max(min(len(input) - row, input.size(1) - column), 0)
    (steps,) = grids((n,), input._xp)
    if input.ndim == 2:
        return apply(Take, input, steps + row, steps + column)
    return apply(ScatterAdd, input, (n + abs(diagonal),) * 2, steps + row, steps + column)


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of the diagonals of two axes, along a new last axis. An offset > 0 moves them up."""
    ndim, offset = input.ndim, operator.index(offset)
    a, b = axis_of("diagonal", dim1, ndim), axis_of("diagonal", dim2, ndim)
    if a == b:
        raise ShapeError(f"diagonal: dim1={dim1} and dim2={dim2} must be two different axes")
    x = input.permute(*(i for i in range(ndim) if i not in (a, b)), a, b)
    x = x[..., max(-offset, 0) :, max(offset, 0) :]
    steps = [[int(min(axis, ndim - 2) == k) for axis in range(ndim)] for k in range(ndim - 1)]
    return strided(x, (*x.shape[:-2], min(x.shape[-2:])), steps)


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise ShapeError(f"trace: needs a matrix, not shape {tuple(input.shape)}")
    return diag(input).sum()
