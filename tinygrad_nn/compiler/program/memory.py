"""Where a program's arrays come from: a workspace for temporaries, and a pool for results."""

from __future__ import annotations

import threading
import weakref
from typing import Any

import numpy as np

from ...arrays.dtypes import DType
from ...arrays.namespace import Array, Block, Shape

_SPARE = 2**26  # Bytes that the pool may keep idle, if that is more than it has ever had in use.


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


class Pool:
    """Blocks whose arrays have died, by size.

    The system would take such memory back, and fault it in again on the next step, page by page.
    """

    def __init__(self) -> None:
        self.idle: dict[int, list[Array]] = {}
        self.lent: dict[int, tuple[Any, Array, list[Array]]] = {}  # By the id of a weak reference.
        self.total = self.peak = 0

    def empty(self, shape: Shape, dtype: DType, strides: Shape, size: int) -> Array:
        """An array of `size` bytes, as `rounded` gives it, on the block that was freed last."""
        blocks = self.idle.get(size)
        if blocks is None:
            blocks = self.idle[size] = []
        try:
            block = blocks.pop()
        except IndexError:
            block = self._grow(size)
        array = np.ndarray(shape, dtype, block, block.start, strides)
        reference = weakref.ref(array, self._give_back)  # Views of the array keep it alive.
        self.lent[id(reference)] = reference, block, blocks
        return array

    def _give_back(self, reference: Any) -> None:
        _, block, blocks = self.lent.pop(id(reference))
        blocks.append(block)

    def _grow(self, size: int) -> Array:
        """Idle blocks are let go rather than have the pool grow far past what has been needed."""
        idle = sum(each * len(blocks) for each, blocks in list(self.idle.items()))
        self.total += size
        self.peak = max(self.peak, self.total - idle)
        if self.total > self.peak + max(self.peak // 4, _SPARE):
            self.release()
        return _block(size)

    def release(self) -> None:
        for size, blocks in list(self.idle.items()):
            self.total -= size * len(blocks)
            blocks.clear()


def rounded(size: int) -> int:
    """Up to one of eight sizes in each doubling, so that batches of any length share blocks."""
    step = max(1 << max(size.bit_length() - 4, 0), 64)
    return -(-max(size, 1) // step) * step


workspace, pool = Workspace(), Pool()
