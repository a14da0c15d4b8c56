"""Attention with several heads."""

from __future__ import annotations

import math
from typing import Any

from ...arrays.devices import DeviceLike
from ...arrays.dtypes import DType
from ...errors import ShapeError
from ...ops.shape import cat
from ...tensors.creation import Options, zeros
from ...tensors.tensor import Tensor
from .. import functional as F
from .. import init
from ..basic import Linear
from ..module import Module
from ..parameter import Parameter


class MultiheadAttention(Module):
    """concat(head₁, …, headₕ)·Wₒᵀ, where head = softmax(q·kᵀ / √width + mask)·v.

    Each head has its own projections q, k and v of the query, key and value. Those are [length,
    batch, features], or [batch, length, features] if `batch_first`, or have no batch.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(
                f"MultiheadAttention: embed_dim={embed_dim} must be a positive multiple of "
                f"num_heads={num_heads}"
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        options: Options = {"device": device, "dtype": dtype}

        def parameter(wanted: bool, *shape: int) -> Parameter | None:
            return Parameter(zeros(shape, **options)) if wanted else None

        packed = self.kdim == self.vdim == embed_dim  # Then one matrix holds all three.
        self.in_proj_weight = parameter(packed, 3 * embed_dim, embed_dim)
        self.q_proj_weight = parameter(not packed, embed_dim, embed_dim)
        self.k_proj_weight = parameter(not packed, embed_dim, self.kdim)
        self.v_proj_weight = parameter(not packed, embed_dim, self.vdim)
        self.in_proj_bias = parameter(bias, 3 * embed_dim)
        self.bias_k = parameter(add_bias_kv, 1, 1, embed_dim)
        self.bias_v = parameter(add_bias_kv, 1, 1, embed_dim)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        weights = self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        for fill, parameters in (
            (init.xavier_uniform_, weights),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output and, if `need_weights`, the weights [batch, queries, keys].

        A bool mask is true where a query may *not* look; a float one is added to the scores.
        `key_padding_mask` is [batch, keys]. `attn_mask` is [queries, keys], or has one such matrix
        for each head of each example. `is_causal` promises that it hides just the later keys.
        """
        self._check_shapes(query, key, value)
        q, k, v = self._project(query, key, value)
        extra_keys = (self.bias_k is not None) + bool(self.add_zero_attn)
        only_causal = bool(is_causal) and key_padding_mask is None and not need_weights
        only_causal &= not extra_keys
        if is_causal and attn_mask is None and not only_causal:
            attn_mask = q.new_full((q.size(2), k.size(2)), -math.inf).triu(1)
        mask = None if only_causal else self._mask(attn_mask, key_padding_mask, q, k, query.ndim)
        if extra_keys:
            k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
            mask = None if mask is None else F.pad(mask, (0, extra_keys))

        p, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            scores = (q * self.head_dim**-0.5) @ k.mT
            weights = F.dropout((scores if mask is None else scores + mask).softmax(-1), p)
            heads = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights if query.ndim == 3 else weights[0]
        else:
            heads = F.scaled_dot_product_attention(q, k, v, mask, p, only_causal)
        joined = heads.transpose(1, 2) if self.batch_first else heads.permute(2, 0, 1, 3)
        return self.out_proj(joined.reshape(query.shape)), weights

    def _check_shapes(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        q, k, v = query._array.shape, key._array.shape, value._array.shape
        widths, batch = (self.embed_dim, self.kdim, self.vdim), 0 if self.batch_first else 1
        fit = len(q) == len(k) in (2, 3) and k[:-1] == v[:-1] and (q[-1], k[-1], v[-1]) == widths
        if not fit or (len(q) == 3 and q[batch] != k[batch]):
            axes = "batch, length" if self.batch_first else "length, batch"
            raise ShapeError(
                f"MultiheadAttention: query {q}, key {k} and value {v} must be [{axes}, features] "
                f"with one batch size, {widths} features and as many keys as values; check "
                f"batch_first={self.batch_first}"
            )

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """q, k and v, each [batch, heads, length, head_dim]. One input needs only one product."""
        packed, bias, width = self.in_proj_weight, self.in_proj_bias, self.embed_dim
        if packed is not None and query is key is value:
            return self._heads(F.linear(query, packed, bias))
        inputs, sizes = [query, key, value], [width] * 3
        if packed is not None and key is value:
            inputs, sizes = [query, key], [width, 2 * width]
        separate = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights: Any = separate if packed is None else packed.split(sizes)
        biases = [None] * 3 if bias is None else bias.split(sizes)
        return [x for y in map(F.linear, inputs, weights, biases) for x in self._heads(y)]

    def _heads(self, x: Tensor) -> list[Tensor]:
        """Each of the projections that lie side by side in x, split into heads."""
        if x.ndim == 2:
            x = x.unsqueeze(0 if self.batch_first else 1)
        a, b, features = x._array.shape
        x = x.reshape(a, b, features // self.embed_dim, self.num_heads, self.head_dim)
        return list(x.permute((2, 0, 3, 1, 4) if self.batch_first else (2, 1, 3, 0, 4)).unbind())

    def _mask(
        self, pairs: Tensor | None, padding: Tensor | None, q: Tensor, k: Tensor, ndim: int
    ) -> Tensor | None:
        """Both masks, as one term to add to the scores [batch, heads, queries, keys]."""
        (batch, heads, queries, _), keys = q._array.shape, k.size(2)
        if pairs is not None:
            shapes = (queries, keys), (batch * heads, queries, keys)
            pairs = _additive("attn_mask", pairs, shapes, q)
            pairs = pairs if pairs.ndim == 2 else pairs.reshape(batch, heads, queries, keys)
        if padding is None:
            return pairs
        padding = _additive("key_padding_mask", padding, ((batch, keys)[3 - ndim :],), q)
        padding = padding.reshape(batch, 1, 1, keys)
        return padding if pairs is None else pairs + padding

    def _extended(self, x: Tensor, learned: Tensor | None) -> Tensor:
        """Keys or values, followed by the learned one and by zeros, which no mask hides."""
        if learned is not None:
            last = learned.reshape(self.num_heads, 1, self.head_dim).expand(len(x), -1, -1, -1)
            x = cat([x, last], 2)
        return F.pad(x, (0, 0, 0, 1)) if self.add_zero_attn else x


def _additive(name: str, mask: Tensor, shapes: tuple[tuple[int, ...], ...], like: Tensor) -> Tensor:
    if mask._array.shape not in shapes:
        raise ShapeError(
            f"MultiheadAttention: {name} must have shape {' or '.join(map(str, shapes))}, not "
            f"{tuple(mask.shape)}"
        )
    if mask.is_floating_point():
        return mask.to(like.dtype)
    if mask.dtype != bool:
        raise TypeError(f"MultiheadAttention: {name} must be bool or float, not {mask.dtype}")
    return like.new_zeros(()).masked_fill(mask, -math.inf)
