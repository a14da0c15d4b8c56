"""Looking up rows of a table, one by one or summed in bags."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ..arrays.dtypes import NARROW
from ..arrays.namespace import XP, Array, Index, Shape
from ..arrays.sparse import Rows
from ..engine.mode import mode
from ..engine.sparse import dense
from ..engine.state import wrap
from ..errors import ShapeError
from .apply import apply
from .arguments import check_integers
from .higher_order import RECORDER
from .index import ScatterAdd, check_range
from .op import Op
from .precision import in_float32
from .views import grids

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


def _table_gradient(xp: XP, rows: Rows, sparse: bool) -> Any:
    """Row ids[i] gets weights[i] · source[picks[i]]. With no picks, it gets source[i]."""
    if xp is RECORDER:
        terms = rows.source if rows.picks is None else rows.source[rows.picks]
        terms = terms if rows.weights is None else terms * rows.weights[:, None]
        return xp.patch(rows.shape, (rows.ids,), terms)
    if rows.picks is None:
        rows = rows._replace(picks=xp.arange(len(rows.ids)))
    if not sparse:
        return dense(xp, rows)
    # These outlive the backward pass, so they cannot share memory with the user's tensors.
    return Rows(rows.shape, *(None if part is None else xp.copy(part) for part in rows[1:]))


class Embedding(Op):
    """y[i] = table[ids[i]]. A row gets the sum of the gradients of its uses, unless it pads."""

    def forward(xp: XP, table: Array, ids: Index, padding: int | None, sparse: bool) -> Array:
        return xp.take(table, (ids,))

    def backward(
        xp: XP, grad: Array, table_shape: Shape, ids: Index, padding: int | None, sparse: bool
    ) -> Any:
        count = math.prod(ids.shape)
        ids, grad = ids.reshape(count), grad.reshape(count, table_shape[1])
        if padding is not None:
            grad = xp.where(ids[:, None] != padding, grad, 0)
        return _table_gradient(xp, Rows(table_shape, ids, grad, None, None), sparse)


class Bags(Op):
    """y[bags[i]] += weights[i] · table[ids[i]]: a sparse matrix times the table."""

    def forward(
        xp: XP,
        table: Array,
        weights: Array | None,
        ids: Index,
        bags: Index,
        count: int,
        sparse: bool,
    ) -> Array:
        return dense(xp, Rows((count, table.shape[1]), bags, table, ids, weights))

    def backward_table(
        xp: XP,
        grad: Array,
        table_shape: Shape,
        weights: Array,
        ids: Index,
        bags: Index,
        sparse: bool,
    ) -> Any:
        return _table_gradient(xp, Rows(table_shape, ids, grad, bags, weights), sparse)

    def backward_weights(xp: XP, grad: Array, table: Array, ids: Index, bags: Index) -> Array:
        return xp.sum_of_products(xp.take(grad, (bags,)), xp.take(table, (ids,)), (1,))[:, 0]


class BagOf(Op):
    """The bag that each of n ids is in, given where each bag starts."""

    def forward(xp: XP, offsets: Index, n: int) -> Index:
        message = "embedding_bag: offsets must start at 0 and rise to at most the input's length"
        xp.check_range(offsets[:1], 0, 1, message)
        xp.check_range(offsets, 0, n + 1, message)
        xp.check_range(offsets[1:] - offsets[:-1], 0, n + 1, message)
        return xp.searchsorted(offsets, xp.arange(n), "right") - 1


def _checked(
    op: str, ids: Tensor, table: Tensor, padding_idx: int | None, *unsupported: Any
) -> int | None:
    """Check the arguments, and return padding_idx counted from the start."""
    check_integers(op, "the input", ids)
    if table.ndim != 2:
        raise ShapeError(f"{op}: the weight must be a matrix, not shape {tuple(table.shape)}")
    if any(unsupported):
        raise ValueError(f"{op}: max_norm and scale_grad_by_freq are not supported")
    n = len(table)
    if padding_idx is not None and not -n <= padding_idx < n:
        raise IndexError(f"{op}: padding_idx {padding_idx} is out of range for {n} rows")
    check_range(ids, 0, n, f"{op}: index {{}} is out of range; use 0 to {n - 1}, or more rows")
    return None if padding_idx is None else padding_idx % n


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """weight[input]. Row `padding_idx` gets no gradient.

    With `sparse`, the gradient holds only the rows that were used, for SGD or Adagrad to update.
    """
    padding = _checked("embedding", input, weight, padding_idx, max_norm, scale_grad_by_freq)
    return apply(Embedding, weight, input, padding, sparse)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or max of the rows in each bag. An empty bag gives zeros.

    A bag is a row of a 2-d input, or the stretch of a 1-d input that starts at an offset.
    """
    op, weights = "embedding_bag", per_sample_weights
    padding = _checked(op, input, weight, padding_idx, max_norm, scale_grad_by_freq)
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"{op}: mode must be 'sum', 'mean' or 'max', not {mode!r}")
    if weights is not None and (mode != "sum" or weights.shape != input.shape):
        raise ValueError(
            f"{op}: per_sample_weights needs mode='sum' and shape {tuple(input.shape)}"
        )
    bags, count = _bags(input, offsets, include_last_offset)
    ids, weights = input.flatten(), None if weights is None else weights.flatten()
    used = None if padding is None else ids != padding
    if include_last_offset and offsets is not None:  # Ids after the last offset are in no bag.
        used, bags = (
            bags < count if used is None else used & (bags < count),
            bags.clamp(max=count - 1),
        )
    if mode == "max" and offsets is None and used is None and input.numel():
        return weight[input].max(1).values  # type: ignore[no-any-return]
    if mode == "max":
        return _largest(weight[ids], bags, count, used)
    if used is not None:
        weights = (used if weights is None else used * weights).to(weight.dtype)
    if weight.dtype in NARROW:  # Widening the whole table would take far longer.
        weight = apply(Embedding, weight, ids, None, sparse)
        (ids,), sparse = grids(ids._array.shape, ids._xp), False

    @in_float32
    def total(table: Tensor, weights: Tensor | None) -> Tensor:
        if used is None:
            y = apply(Bags, table, weights, ids, bags, count, sparse)
        else:  # A weight of 0 would not keep a NaN out, so the unused go to a spare bag.
            y = apply(Bags, table, weights, ids, bags.where(used, count), count + 1, sparse)[:count]
        if mode == "sum":
            return y
        if offsets is None and used is None:
            return y / max(input.size(1), 1)
        ones = y.new_ones(()).expand(len(ids)) if weights is None else weights
        return y / apply(ScatterAdd, ones, (count,), bags).clamp(min=1)[:, None]

    return total(weight, weights)


def _row_numbers(xp: XP, rows: int, length: int) -> Index:
    return xp.copy(xp.broadcast_to(xp.arange(rows)[:, None], (rows, length))).reshape(-1)


def _bags(ids: Tensor, offsets: Tensor | None, include_last: bool) -> tuple[Tensor, int]:
    """Each id's bag, and the number of bags."""
    if ids.ndim == 2 and offsets is None:
        return wrap(mode.run(_row_numbers, ids._xp, *ids.shape)), len(ids)
    if ids.ndim != 1 or offsets is None or offsets.ndim != 1 or len(offsets) <= include_last:
        raise ShapeError(
            f"embedding_bag: needs a 2-d input, or a 1-d input and 1-d offsets, not input "
            f"{tuple(ids.shape)} and offsets {offsets if offsets is None else tuple(offsets.shape)}"
        )
    check_integers("embedding_bag", "offsets", offsets)
    return apply(BagOf, offsets, len(ids)), len(offsets) - include_last


def _largest(rows: Tensor, bags: Tensor, count: int, used: Tensor | None) -> Tensor:
    """The largest of each bag's rows: sort by value, then by bag, and take each bag's first."""
    if not len(rows):
        return apply(ScatterAdd, rows, (count, rows.size(1)), bags)
    used = bags >= 0 if used is None else used
    order = rows.detach().masked_fill(~used[:, None], -math.inf).argsort(0, descending=True)
    order = order.gather(0, bags[order].argsort(0))
    sizes, filled = (apply(ScatterAdd, t.long(), (count,), bags) for t in (bags >= 0, used))
    starts = (sizes.cumsum(0) - sizes).clamp(max=len(rows) - 1)
    return rows.gather(0, order[starts]).masked_fill(filled[:, None] == 0, 0)
