"""The memory that a graph holds on to, which is what its nodes save for their rules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..autograd.sketch import arrays_in
from ..engine.graph import Node


class Memory(NamedTuple):
    """In bytes."""

    saved: int = 0
    added: int = 0  # Of that, what no leaf and no earlier op holds. Its backward step frees it.
    total: int = 0  # What this op and the earlier ones have added.


def _buffers(values: Any) -> dict[int, Any]:
    """The arrays that own the memory of these, by id. A view keeps its whole base alive."""
    found = {}
    for array in arrays_in(values):
        base = array.base if type(array.base) is type(array) else array
        found[id(base)] = base
    return found


def memory_of(saved_by_ops: Iterable[Any], leaves: Iterable[Node]) -> Iterator[Memory]:
    """For each op, oldest first."""
    tensors = [leaf.owner and leaf.owner() for leaf in leaves]
    held, total = _buffers([x._array for x in tensors if x is not None]), 0
    for saved in map(_buffers, saved_by_ops):
        added = sum(array.nbytes for key, array in saved.items() if key not in held)
        held |= saved
        total += added
        yield Memory(sum(array.nbytes for array in saved.values()), added, total)


def in_bytes(count: int) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.4g} {unit}"
    return f"{count} B"
