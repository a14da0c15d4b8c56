"""Attention: each query averages the values, weighted by how well it matches each key."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.namespace import XP, Array, Index
from ..errors import ShapeError
from .apply import apply
from .dropout import Dropout, dropped, rate_and_key, scale_for
from .op import Op
from .precision import in_float32
from .softmax import Softmax
from .views import grids
from .writes import broadcasts_to

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Attention(Op):
    """y = W·v, where the weights W are the softmax of each row of the scores S = scale·q·kᵀ + mask.

    With g the gradient of y, the rules of a product and of a softmax give
        dv = Wᵀ·g,  dW = g·vᵀ,  dS = W∘(dW - Σ dW∘W),  dq = scale·dS·k,  dk = scale·dSᵀ·q,
    where ∘ multiplies element by element, and Σ adds along each row.
    S and W are as large as queries × keys, so they are never stored: both passes work them out
    afresh, a block at a time. With a `key`, the weights go through dropout at the rate p.
    """

    floating = keeps_layout = True

    def forward(
        xp: XP,
        q: Array,
        k: Array,
        v: Array,
        mask: Index,
        causal: bool,
        scale: float,
        p: float,
        key: Index,
    ) -> Array:
        y = _empty(xp, q, v.shape[-1])
        reads = _reads(xp, q, k, v, mask, key)
        xp.in_blocks(_forward_block, reads, {"y": y}, causal, scale, p, key)
        return y

    def backward(
        xp: XP,
        grad: Array,
        q: Array,
        k: Array,
        v: Array,
        mask: Index,
        causal: bool,
        scale: float,
        p: float,
        key: Index,
    ) -> tuple[Array, ...]:
        parts = {name: _empty(xp, x, x.shape[-1]) for name, x in (("dq", q), ("dk", k), ("dv", v))}
        parts["dk"][...] = parts["dv"][...] = 0
        reads = _reads(xp, q, k, v, mask, key) | {"grad": grad}
        xp.in_blocks(_backward_block, reads, parts, causal, scale, p, key)
        return tuple(parts.values())

    def definition(
        q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: float, p: Any, key: Any
    ) -> Tensor:
        scores = (q * scale) @ k.mT
        if causal:
            row, column = grids(scores.shape[-2:], q._xp)
            mask = column <= row
        if mask is None:
            weights = scores.softmax(-1)
        else:
            scores = scores.masked_fill(~mask, -math.inf) if mask.dtype == bool else scores + mask
            blind = (scores == -math.inf).all(-1, True)  # A query that may look nowhere.
            weights = scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
        if key is not None:
            weights = dropped(weights, tuple(weights.shape), p, key)
        output: Tensor = weights @ v
        return output


def _empty(xp: XP, like: Array, width: int) -> Array:
    """Heads that were split off the features lie ready to be joined again, as PyTorch's do."""
    if like.ndim == 4 and like.shape[3] == width and like.strides[3] == like.dtype.itemsize:
        return xp.empty_like(like)
    return xp.empty((*like.shape[:-1], width), like.dtype)


def _reads(xp: XP, q: Array, k: Array, v: Array, mask: Index, key: Any) -> dict[str, Array]:
    """`starts` is the position of each query's first weight among all, for the dropout mask."""
    rows, keys, starts = q.shape[:-1], k.shape[-2], None
    if key is not None:
        starts = (xp.arange(math.prod(rows), dtype=np.uint32) * keys).reshape(*rows, 1)
    mask = None if mask is None else xp.broadcast_to(mask, (*rows, keys))
    return {"q": q, "k": k, "v": v, "mask": mask, "starts": starts}


def _mask(xp: XP, block: dict[str, Array], first: int, causal: bool) -> Index:
    """That of a block whose first query is number `first`."""
    if not causal:
        return block.get("mask")
    row, column = (xp.arange(block[name].shape[-2], dtype=np.int32) for name in "qk")
    return column <= row[:, None] + first


def _weights(xp: XP, scaled_q: Array, k: Array, mask: Index) -> Array:
    scores, last = scaled_q @ xp.swap(k), (k.ndim - 1,)
    if mask is None:
        return Softmax.forward(xp, scores, *last)
    scores = xp.where(mask, scores, -math.inf) if mask.dtype == bool else scores + mask
    top = xp.max(scores, last, keepdims=True)
    blind = top == -math.inf
    weights = xp.exp(scores - xp.where(blind, 0, top))
    return weights * xp.where(blind, 0, 1 / xp.sum(weights, last, keepdims=True))


def _dropout(xp: XP, weights: Array, starts: Index, p: float, key: Any) -> Any:
    """A function that drops what dropout does of these weights."""
    if key is None:
        return lambda x: x
    keep = xp.bernoulli_mask(starts + xp.arange(weights.shape[-1], dtype=np.uint32), 1 - p, key)
    return lambda x: Dropout.forward(xp, x, keep, scale_for(p))


def _forward_block(
    xp: XP, first: int, causal: bool, scale: float, p: float, key: Any, **block: Array
) -> None:
    weights = _weights(xp, block["q"] * scale, block["k"], _mask(xp, block, first, causal))
    drop = _dropout(xp, weights, block.get("starts"), p, key)
    block["y"][...] = drop(weights) @ block["v"]


def _backward_block(
    xp: XP, first: int, causal: bool, scale: float, p: float, key: Any, **block: Array
) -> None:
    q, k, v, grad = block["q"] * scale, block["k"], block["v"], block["grad"]
    mask = _mask(xp, block, first, causal)
    weights = _weights(xp, q, k, mask)
    drop = _dropout(xp, weights, block.get("starts"), p, key)
    xp.add_product(block["dv"], xp.swap(drop(weights)), grad)
    dscores = Softmax.backward(xp, drop(grad @ xp.swap(v)), weights, q.ndim - 1)
    if mask is not None and mask.dtype == bool:
        dscores = xp.where(mask, dscores, 0)  # Not even a NaN reaches a hidden key.
    block["dq"][...] = (dscores @ k) * scale
    xp.add_product(block["dk"], xp.swap(dscores), q)


@in_float32
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """softmax(query·keyᵀ / √width + mask)·value, over the last two axes.

    A bool mask is true where a query may look; any other is added. `is_causal` hides later
    positions. A query that may look nowhere gives zeros.
    """
    q, k, v = shapes = [tuple(x.shape) for x in (query, key, value)]
    if min(map(len, shapes)) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise ShapeError(
            f"attention: query {q}, key {k} and value {v} must be [..., queries, width], "
            "[..., keys, width] and [..., keys, any]"
        )
    if is_causal and attn_mask is not None:
        raise ValueError("attention: give attn_mask or is_causal=True, not both")
    try:
        batch = np.broadcast_shapes(q[:-2], k[:-2], v[:-2])
    except ValueError:
        raise ShapeError(f"attention: query {q}, key {k} and value {v} do not broadcast") from None
    mask, scores = attn_mask, (*batch, q[-2], k[-2])
    if mask is not None and not broadcasts_to(mask.shape, scores):
        raise ShapeError(
            f"attention: a mask of {tuple(mask.shape)} does not broadcast to the scores, {scores}"
        )
    if mask is not None and mask.dtype != bool:
        mask = mask.to(query.dtype)
    tensors = [
        x if x.shape[:-2] == batch else x.expand(*batch, -1, -1) for x in (query, key, value)
    ]
    scale = max(q[-1], 1) ** -0.5 if scale is None else float(scale)
    p, random_key = rate_and_key(dropout_p, query)
    inputs: Any = (*tensors, mask, bool(is_causal), scale, p, random_key)
    # The op has no rule for a mask that is learned, and no blocks for nothing.
    if type(p) is not float or (mask is not None and mask.requires_grad) or 0 in q + k + v:
        return Attention.definition(*inputs)
    return apply(Attention, *inputs)
