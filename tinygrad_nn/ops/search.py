"""Finding where values fall in a sorted sequence. The places have no gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..arrays.dtypes import int32, int64, result_type
from ..arrays.namespace import XP, Array
from ..engine.state import TensorState
from ..errors import ShapeError
from .apply import apply
from .elementwise import Operand, where
from .op import Op
from .precision import widened
from .transfer import cast

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Search(Op):
    def forward(xp: XP, row: Array, values: Array, side: str) -> Array:
        return xp.searchsorted(row, values, side)


def _bisect(rows: Tensor, values: Tensor, right: bool) -> Tensor:
    """Binary search in every row at once. Each turn settles one bit of the answer."""
    n, found = rows.size(-1), values.new_zeros(values.shape, dtype=int64)
    for bit in reversed(range(n.bit_length())):
        count = (found + (1 << bit)).clamp(max=n)
        last = rows.gather(-1, count - 1)
        found = where(last > values if right else last >= values, found, count)
    return found


def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """For each value, how many of the sequence are under it or, if `right`, not over it.

    A sequence of several axes has a sorted row for each row of the values.
    """
    if side not in (None, "right", "right" if right else "left"):
        raise ValueError(f"searchsorted: side={side!r} must be 'left' or 'right', as `right` says")
    rows, right = sorted_sequence.detach(), right or side == "right"
    values: Tensor = input  # type: ignore[assignment]
    if not isinstance(input, TensorState):
        number = input.item() if hasattr(input, "item") else input
        dtype = result_type([rows._array, number])
        values = rows.new_full((), number, dtype=dtype if dtype.kind not in "iu" else int64)
        rows = cast(rows, values._array.dtype)
    if not rows.ndim or (rows.ndim > 1 and rows.shape[:-1] != values.shape[:-1]):
        raise ShapeError(
            f"searchsorted: the sequence must be a vector, or have a row for each row of the "
            f"values, but the shapes are {tuple(rows.shape)} and {tuple(values.shape)}"
        )
    rows, values = widened(rows if sorter is None else rows.gather(-1, sorter)), widened(values)
    if rows.ndim == 1:
        found = apply(Search, rows, values, "right" if right else "left")
    else:
        found = _bisect(rows, values, right)
    return cast(found, int32 if out_int32 else int64)


def bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Each value's bucket i: boundaries[i - 1] < x <= boundaries[i]. `right` moves the equality."""
    if boundaries.ndim != 1:
        raise ShapeError(f"bucketize: boundaries must be a vector, not {tuple(boundaries.shape)}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)
