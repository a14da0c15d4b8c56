"""Gradients whose zeros are not written out, so that a loop of `x[i]` takes linear time.

None of this changes a result. The three forms are in arrays/sparse.py.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..arrays.namespace import XP, Array, holds_arrays, place
from ..arrays.sparse import Patch, Rows, Zeroed

if TYPE_CHECKING:
    from .graph import Node


def dense(xp: XP, grad: Any) -> Array:
    """A gradient with its zeros written out."""
    if type(grad) is Zeroed:
        return with_zeros(xp, grad, False)
    if type(grad) is Patch:
        return _add_into(xp, xp.zeros(grad.shape, grad.values.dtype), grad, first=True)
    if type(grad) is Rows:
        return _add_into(xp, xp.zeros(grad.shape, grad.source.dtype), grad)
    return grad


def with_zeros(xp: XP, part: Zeroed, in_place: bool) -> Array:
    values = part.values if in_place and part.values.ndim else xp.copy(part.values, "K")
    place(xp, values, part.where, 0)
    return values


def add_sparse(xp: XP, total: Any, part: Patch | Rows, for_leaf: bool, owns_total: bool) -> Any:
    """`accumulate`, for a sparse part. A leaf keeps `Rows`, which an optimizer can use as it is."""
    if total is None:
        return part if for_leaf and type(part) is Rows else dense(xp, part)
    if type(total) is Rows:
        if type(part) is Rows and len(total.ids) < 8 * len(part.ids):  # Else it would be quadratic.
            return _joined(xp, total, part)
        total, owns_total = dense(xp, total), True
    if type(part) is Patch and part.views and not total.flags.c_contiguous:
        owns_total = False  # A reshape of it would not be a view.
    return _add_into(xp, total if owns_total and total.ndim else xp.copy(total), part)


def _add_into(xp: XP, total: Array, part: Patch | Rows, first: bool = False) -> Array:
    if isinstance(part, Rows):
        xp.add_rows(total, part.ids, part.source, part.picks, part.weights)
        return total
    view = total
    for op, option in part.views:
        view = op.forward(xp, view, option)
    if holds_arrays(part.where):
        xp.add_at(view, part.where, part.values)
    else:
        (xp.assign if first else xp.add_into)(view[part.where], part.values)
    return total


def _joined(xp: XP, a: Rows, b: Rows) -> Rows:
    """The sum of two sparse gradients lists the terms of both."""
    weights = None
    if a.weights is not None or b.weights is not None:
        ones = (xp.full(x.ids.shape, 1, x.source.dtype) for x in (a, b))
        weights = xp.concatenate(
            [one if x.weights is None else x.weights for x, one in zip((a, b), ones)], 0
        )
    pairs = (a.ids, b.ids), (a.source, b.source), (a.picks, b.picks + len(a.source))
    ids, source, picks = (xp.concatenate(pair, 0) for pair in pairs)
    return Rows(a.shape, ids, source, picks, weights)


def past_views(node: Any, patch: Patch, wanted: Callable[[Node], bool]) -> tuple[Node, Patch]:
    """Hand a patch straight to what a view was made from, if no one wants the view's gradient.

    Otherwise each x[0][i] in a loop would write out a gradient as large as x[0].
    """
    for _ in range(4):  # Walking down a long chain of views for each patch would be quadratic.
        if node.view is None or node.hooks or wanted(node):
            break
        view, node = node.view, node.parents[0]
        patch = Patch(node.shape, patch.where, patch.values, (view, *patch.views))
        if view[0].reshapes:  # Of a whole gradient that is a view, but of a part it may be a copy.
            break
    return node, patch
