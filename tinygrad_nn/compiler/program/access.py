"""How a loop walks through the memory of one operand."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...arrays.dtypes import DType
from .steps import Buffer, Ref

Walk: TypeAlias = tuple[tuple[int, int], ...]  # (size, stride) of each axis, outermost first.


def merged(axes: Iterable[tuple[int, int]]) -> Walk:
    """The same walk through memory, in as few axes as it can be said."""
    walk: list[tuple[int, int]] = []
    for size, stride in axes:
        if walk and walk[-1][1] == size * stride:
            walk[-1] = walk[-1][0] * size, stride
        elif size > 1:
            walk.append((size, stride))
    return tuple(walk)


class Access(NamedTuple):
    """Where each turn of a loop finds an operand. Equal accesses meet the same elements."""

    buffer: Buffer | None  # With none, the operand is the "address" itself, as for `arange`.
    offset: int
    walk: Walk
    dtype: DType

    def cuts(self) -> set[int]:
        """The number of turns after which each axis starts again: {4, 12} for 3 rows of 4."""
        return set(itertools.accumulate((size for size, _ in self.walk[::-1]), operator.mul))

    def strides(self, sizes: Sequence[int]) -> list[int]:
        """Its strides over the axes of a loop, which may be cut finer than its own."""
        found, axes, left, stride = [], list(self.walk), 1, self.dtype.itemsize
        for size in reversed(sizes):
            if left == 1 and axes:
                left, stride = axes.pop()
            found.append(stride)
            left, stride = left // size, stride * size
        return found[::-1]

    def collides(self, other: Access) -> bool:
        """Whether one turn's element of this may be another turn's element of the other."""
        if self.buffer is not other.buffer or self == other:
            return False
        try:
            return np.shares_memory(self._outline(), other._outline(), max_work=1000)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            return True

    def _outline(self) -> np.ndarray:
        """An array of this layout at a made-up address, never to be read."""
        sizes, strides = zip(*self.walk or [(1, 0)])
        layout = {"shape": sizes, "strides": strides, "typestr": self.dtype.str}
        return np.asarray(_Outline(layout | {"data": (2**40 + self.offset, True), "version": 3}))


@dataclass
class _Outline:
    __array_interface__: dict[str, Any]


def access_of(ref: Ref, shape: Sequence[int], order: Sequence[int]) -> Access:
    """A view that is broadcast to `shape`, with its axes walked in this order."""
    own = [stride if size > 1 else 0 for size, stride in zip(ref.shape, ref.strides)]
    strides = ([0] * len(shape) + own)[len(own) :]
    return Access(ref.buffer, ref.offset, merged((shape[i], strides[i]) for i in order), ref.dtype)
