"""The kernels that move and add rows. Each reads its arguments from the table `t`.

Addresses, strides and offsets are in bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...arrays.dtypes import DType
from . import lanes as v
from .lanes import float32, float64
from .machine import LANES
from .words import Kernel, Variable, Word, choose, loop, peek, poke, when


def _own(count: Word, offset: Callable[[Word], Word], part: Word, mask: Word) -> Iterator[Word]:
    """The terms whose rows start in this thread's kilobytes of the target, so that no two meet."""
    for i in loop(0, count):
        with when((offset(i) // 1024 & mask).equals(part)):
            yield i


def add_rows(itemsize: int) -> Kernel:
    """out[ids[i]] += weights[i] · source[picks[i]], for an `out` of float32 or of float64.

    The table has an address and a stride for out, ids, source, picks and weights, then two sizes,
    and this thread's part.
    """
    dtype = float32 if itemsize == 4 else float64

    def kernel(t: Word) -> None:
        width = t[11]
        for i in _own(t[10], lambda i: t[1] * (t[2] + i * t[3])[0], t[12], t[13]):
            out = t[0] + t[1] * (t[2] + i * t[3])[0]
            source = t[4] + t[5] * (t[6] + i * t[7])[0]
            weight = v.spread(float32, t[8] + i * t[9])
            for j in loop(0, width, LANES):
                term = v.cast(dtype, v.multiply(weight, v.load(float32, source + 4 * j, width - j)))
                place = out + itemsize * j
                v.store(v.add(v.load(dtype, place, width - j), term), place, width - j)

    return kernel


def move_rows(name: str, dtype: DType, single: bool) -> Kernel:
    """`take`, `put` or `add_at`, of rows or of `single` values.

    The table: x, each row's offset in it, the other rows and their stride, their number and width,
    and this thread's part.
    """

    def kernel(t: Word) -> None:
        width = t[5]
        for i in _own(t[4], t[1].__getitem__, t[6], t[7]):
            ends = t[0] + t[1][i], t[2] + i * t[3]
            source, target = ends if name == "take" else ends[::-1]
            if single:
                value = v.spread(dtype, source)
                value = v.add(value, v.spread(dtype, target)) if name == "add_at" else value
                v.scatter(value, target, width, 1)
                continue
            for j in loop(0, width, LANES):
                at, count = dtype.itemsize * j, width - j
                value = v.load(dtype, source + at, count)
                if name == "add_at":
                    value = v.add(value, v.load(dtype, target + at, count))
                v.store(value, target + at, count)

    return kernel


def distinct(t: Word) -> None:
    """The distinct ids, their count, and each id's place among them.

    The table starts with the ids' address, stride and number, and ends with where the count goes.
    `seen` may hold anything at first: a place in it counts only if `found` points back.
    """
    seen, found, places, count = t[3], t[4], t[5], Variable(0)
    for i in loop(0, t[2]):
        row = (t[0] + i * t[1])[0]
        place, new = peek(seen + 8 * row), count.get()
        place = choose((place >= 0) & (place < new), place, new)
        poke(found + 8 * new, row)
        place = choose(peek(found + 8 * place).equals(row), place, new)
        poke(seen + 8 * row, place)
        poke(places + 8 * i, place)
        count.set(choose(place.equals(new), new + 1, new))
    poke(t[6], count.get())
