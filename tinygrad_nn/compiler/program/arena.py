"""One block of memory for the temporaries. Those that are never alive together share it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays.namespace import Array
from ...arrays.primitives import PRIMITIVES
from .steps import Buffer, Ref, Step, leaves


@dataclass(eq=False)
class LiveRange:
    """Memory that is needed from one step to another."""

    size: int
    first: int
    last: int
    start: int = 0


def view(memory: Array, offset: int, buffer: Buffer) -> Array:
    return np.ndarray(buffer.shape, buffer.dtype, memory, offset, buffer.strides)


def place(steps: list[Any], wanted: Callable[[Buffer], bool]) -> tuple[dict[Buffer, int], int]:
    """The offset of each wanted buffer that the steps touch, and the size of the whole."""
    touched = [list(filter(wanted, (*step.writes, *step.reads))) for step in steps]
    last_use = {buffer: i for i, buffers in enumerate(touched) for buffer in buffers}
    ranges: dict[Buffer, LiveRange] = {}
    for i, (step, buffers) in enumerate(zip(steps, touched)):
        # A result that is written over a dying operand finds its memory already in the cache.
        for new, old in _overwrites(step) if type(step) is Step else step.overwrites:
            # Reuse only a buffer whose last read is this step: an older one may back another.
            dying = old in ranges and ranges[old].last == last_use[old] == i
            if dying and new in last_use and new not in ranges:
                ranges[new] = ranges[old]
                ranges[new].last = max(last_use[new], i + 1)
        for buffer in buffers:
            # Whole cache lines, and one more so that large arrays start in different sets.
            size = (buffer.nbytes + 63) // 64 * 64 + 64
            ranges.setdefault(buffer, LiveRange(size, i, last_use[buffer]))
    size = _pack(list(dict.fromkeys(ranges.values()))) if ranges else 0
    return {buffer: live.start for buffer, live in ranges.items()}, size


def _overwrites(step: Step) -> Iterator[tuple[Buffer, Buffer]]:
    """An elementwise step can write over an operand that is laid out as its result is."""
    if step.name in PRIMITIVES and (out := step.out) and out.text == "{}":
        operands = list(leaves(step.args, Ref))
        for buffer in step.reads:
            uses = [(x.offset, x.shape, x.strides, x.dtype) for x in operands if x.buffer is buffer]
            if set(uses) == {(0, out.shape, out.strides, out.dtype)}:
                yield out.buffer, buffer


def _pack(ranges: list[LiveRange]) -> int:
    """Place the largest first, each as low as it fits. Returns the size of the whole."""
    if len(ranges) == 1:
        return ranges[0].size
    ranges.sort(key=lambda live: -live.size)
    first, last, low, high = np.zeros((4, len(ranges)), np.int64)
    for n, live in enumerate(ranges):
        # Try the gap below each placed live that is alive with this one, then the top.
        others = np.flatnonzero((first[:n] <= live.last) & (last[:n] >= live.first))
        others = others[low[others].argsort()]
        starts = np.maximum.accumulate(np.append(0, high[others]))
        fits = np.append(low[others] - starts[:-1] >= live.size, True)
        live.start = int(starts[fits.argmax()])
        first[n], last[n] = live.first, live.last
        low[n], high[n] = live.start, live.start + live.size
    return int(high.max(initial=0))
