"""Adding up the parts of a gradient, whichever form they come in.

A rule may return an array of the output's shape, even if its input was broadcast; a `Patch` or
`Rows`, if most of the gradient is zero; a `Cleared`, if a few places are; or, to a node with
several outputs, a dict by output.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .backend.namespace import XP, Array, Cleared, Patch, Rows, Shape, holds_arrays, place

if TYPE_CHECKING:
    from .graph import Node


def unbroadcast(xp: XP, grad: Array, shape: Shape) -> Array:
    """A value that was broadcast was used many times, so its gradient is the sum over the uses."""
    extra = grad.ndim - len(shape)
    stretched = [extra + i for i, n in enumerate(shape) if n != grad.shape[extra + i]]
    axes = (*range(extra), *stretched)
    if not axes:
        return grad
    grad = xp.sum(grad, axes)
    return grad.reshape(shape) if stretched else grad


def accumulate(
    xp: XP, node: Node, total: Any, part: Any, private: bool, spare: bool = False
) -> Any:
    """total + part, as a gradient for `node` in memory that nothing else can see.

    `total` is None for the first part. If it is `private`, it is added into, which keeps a loop
    over the slices of one tensor linear in time. If the gradient that the part came from is
    `spare`, a `Cleared` is cleared in place, which does the same for a loop of writes.
    """
    if type(part) is dict:
        if total is None:
            return part
        total.update(part)
        return total
    if type(total) is type(part) is Rows and len(total.ids) < 8 * len(part.ids):  # Else quadratic.
        return _joined(xp, total, part)
    if type(total) is Rows:
        total, private = dense(xp, total), True
    if type(part) is Rows and total is None and not node.parents:
        return part  # An optimizer can use it as it is.
    if type(part) in (Patch, Rows):
        if total is None:
            return dense(xp, part)
        if type(part) is Patch and part.cuts and not total.flags.c_contiguous:
            private = False  # A reshape of it would not be a view.
        return _add_sparse(xp, total if private and total.ndim else xp.copy(total), part)

    given = part
    if type(part) is Cleared:
        part = _cleared(xp, part, spare)
    if part.shape != node.shape:
        part = unbroadcast(xp, part, node.shape)
    if part.dtype != node.dtype:
        part = xp.astype(part, node.dtype)
    if total is None:
        return xp.copy(part, "K") if part is given else part
    return xp.add_into(total, part) if private else total + part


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


def dense(xp: XP, grad: Any) -> Array:
    """A gradient with its zeros written out."""
    if type(grad) is Cleared:
        return _cleared(xp, grad, False)
    if type(grad) is Patch:
        return _add_sparse(xp, xp.zeros(grad.shape, grad.values.dtype), grad, first=True)
    if type(grad) is Rows:
        return _add_sparse(xp, xp.zeros(grad.shape, grad.source.dtype), grad)
    return grad


def _cleared(xp: XP, part: Cleared, in_place: bool) -> Array:
    values = part.values if in_place and part.values.ndim else xp.copy(part.values, "K")
    place(xp, values, part.where, 0)
    return values


def _add_sparse(xp: XP, total: Array, part: Patch | Rows, first: bool = False) -> Array:
    if isinstance(part, Rows):
        xp.add_rows(total, part.ids, part.source, part.picks, part.weights)
        return total
    view = total
    for op, option in part.cuts:
        view = op.forward(xp, view, option)
    if holds_arrays(part.where):
        xp.add_at(view, part.where, part.values)
    else:
        (xp.assign if first else xp.add_into)(view[part.where], part.values)
    return total
