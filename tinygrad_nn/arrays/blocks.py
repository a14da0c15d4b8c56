"""Attention a block at a time: a few heads, or a few queries of one head.

The scores of a block stay in the cache, and are forgotten before the next. So memory does not grow
with queries × keys, and the keys that a causal mask hides from a whole block are never read.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .namespace import XP, Array

_BY_KEY = ("k", "v", "dk", "dv")  # These have a row for each key, and the rest one for each query.
_MOST_BLOCKS = 32  # Of one head's queries. Each is planned by itself.
Arrays = dict[str, Any]


def in_blocks(
    xp: XP, body: Callable[..., None], reads: Arrays, writes: Arrays, causal: bool, *options: Any
) -> None:
    """`body(xp, first query, causal, *options, **arrays)`, with the arrays cut to each block."""
    reads = {name: x for name, x in reads.items() if x is not None}
    each = functools.partial(_over_heads, body, [*reads, *writes], len(reads), causal)
    each(xp, *reads.values(), *writes.values(), *options)


def _over_heads(
    body: Callable[..., None], names: list[str], reads: int, causal: bool, xp: XP, *args: Any
) -> None:
    arrays, options = dict(zip(names, args)), args[len(names) :]
    (*heads, queries, _), keys = arrays["q"].shape, arrays["k"].shape[-2]
    if heads and math.prod(heads) * queries * keys > xp.block_size:
        each = functools.partial(_over_heads, body, names, reads, causal)
        xp.for_each(each, args[:reads], args[reads : len(names)], options, True)
        return
    step = max(xp.block_size // keys, 48, -(-queries // _MOST_BLOCKS))
    step += -step % 24  # Whole tiles of the product kernel.
    for first in range(0, queries, step):
        rows, seen = (
            slice(first, first + step),
            slice(min(first + step, queries) if causal else keys),
        )
        block = {name: _cut(name, x, rows, seen) for name, x in arrays.items()}
        body(xp, first, causal, *options, **block)


def _cut(name: str, x: Array, rows: slice, seen: slice) -> Array:
    return x[..., seen if name in _BY_KEY else rows, seen if name == "mask" else slice(None)]
