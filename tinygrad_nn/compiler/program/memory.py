"""Where a program's arrays come from: a workspace for temporaries, and a pool for results."""

from __future__ import annotations

import collections
import contextlib
import threading
import weakref
from typing import Any

import numpy as np

from ...arrays.dtypes import DType
from ...arrays.namespace import Array, Block, Shape

_SPARE = 2**26  # Bytes that the pool may keep idle, if that is more than it has ever had in use.
_LARGEST = 2**27  # A larger result is more likely a data set than a batch, and is not kept.


def _block(size: int) -> Any:
    """Memory with a `start` on a cache line. Otherwise every vector would straddle two.

    It owns its bytes and is of another class, so a view of an array on it has that array as base.
    """
    block: Any = Block(size + 64, np.uint8)
    block.start = -block.ctypes.data % 64
    return block


class Workspace(threading.local):
    """One block for each thread, which all programs share, since only one runs at a time."""

    def __init__(self) -> None:
        self.block: Any = None  # None while a program has it.
        self.users = weakref.WeakSet[Any]()  # Those that hold views of it.

    def take(self, size: int) -> Array:
        block, self.block = self.block, None
        if block is None or block.size < size:
            for user in self.users:
                user.let_go(block)
            del block
            block = _block(size + size // 8)
            block = block[block.start :]
        return block


class Loan(weakref.ref[Any]):
    """A reference to the array that has a block. Views of that array keep it alive."""

    __slots__ = ("block",)
    block: Any


class Pool:
    """Blocks whose arrays have died, by size.

    The system would take such memory back, and fault it in again on the next step, page by page.
    """

    def __init__(self) -> None:
        self.idle: dict[int, list[Loan]] = collections.defaultdict(list)
        self.total = self.peak = 0

    def empty(self, shape: Shape, dtype: DType, strides: Shape, size: int) -> Array:
        """An array of `size` bytes, as `rounded` gives it, on the block that was freed last."""
        if size > _LARGEST:
            return np.ndarray(shape, dtype, block := _block(size), block.start, strides)
        ended = self.idle[size]
        try:
            block = ended.pop().block
        except IndexError:
            block = self._grow(size)
        array = np.ndarray(shape, dtype, block, block.start, strides)
        loan = block.loan = Loan(array, ended.append)  # A callback in Python would swallow Ctrl-C.
        loan.block = block
        return array

    def _grow(self, size: int) -> Array:
        """Idle blocks are let go rather than have the pool grow far past what has been needed."""
        idle = sum(each * len(ended) for each, ended in list(self.idle.items()))
        self.total += size
        self.peak = max(self.peak, self.total - idle)
        if self.total > self.peak + max(self.peak // 4, _SPARE):
            self.release()
        return _block(size)

    def release(self) -> None:
        for size, ended in list(self.idle.items()):
            with contextlib.suppress(IndexError):
                while True:
                    del ended.pop().block
                    self.total -= size


def rounded(size: int) -> int:
    """Up to one of eight sizes in each doubling, so that batches of any length share blocks."""
    step = max(1 << max(size.bit_length() - 4, 0), 64)
    return -(-max(size, 1) // step) * step


workspace, pool = Workspace(), Pool()
