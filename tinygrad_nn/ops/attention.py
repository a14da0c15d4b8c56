"""Attention. It is two matrix products round a softmax, so it needs no rule of its own."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..errors import ShapeError
from .dropout import dropout
from .precision import in_float32
from .views import grids
from .writes import broadcasts_to

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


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
    scores = (query * (max(q[-1], 1) ** -0.5 if scale is None else scale)) @ key.mT
    if is_causal:
        row, column = grids((q[-2], k[-2]), query._xp)
        scores = scores + _additive(column <= row, scores)
    if attn_mask is None:
        return dropout(scores.softmax(-1), dropout_p) @ value
    if not broadcasts_to(attn_mask.shape, scores.shape):
        raise ShapeError(
            f"attention: a mask of {tuple(attn_mask.shape)} does not broadcast to the scores, "
            f"{tuple(scores.shape)}"
        )
    mask = _additive(attn_mask, scores) if attn_mask.dtype == bool else attn_mask.to(scores.dtype)
    blind = (mask == -math.inf).all(-1, True)
    weights = (scores + mask.masked_fill(blind, 0)).softmax(-1).masked_fill(blind, 0)
    return dropout(weights, dropout_p) @ value


def _additive(allowed: Tensor, scores: Tensor) -> Tensor:
    return scores.new_zeros(()).masked_fill(~allowed, -math.inf)
