"""The kernels for matrix products and sums of rows. Each reads its arguments from the table `t`.

Addresses, strides and offsets are in bytes, and values are float32.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ...arrays.dtypes import DType
from . import lanes as v
from .lanes import Lanes, float32, float64
from .machine import LANES
from .words import I64, Variable, Word, choose, either, least, loop, peek, poke, prefetch, when

Kernel = Callable[[Word], None]


def product(height: int, vectors: int, packs_a: bool, packs_b: str) -> Kernel:
    """C = A·B, or C += A·B. A is read through tables of offsets, so it may be sliding windows.

    B comes in panels of `vectors` vectors of columns, and a tile of C, `height` rows of one panel,
    is summed in registers. The table starts with A, B, C, the offsets of those three for each
    matrix of the stack, and the number of matrices.

    A kernel may first copy each block of a transposed A to scratch memory, tile by tile. And it may
    make each panel there as it needs it, of a B that lies by "rows" or by "columns".
    """
    width = vectors * LANES

    def kernel(t: Word) -> None:
        rows, columns, m, n, k, b_step, b_panel, c_step, depth, block, adding, tiles, panel = (
            t[i] for i in range(5, 18)
        )

        def multiply_block(a: Word, b: Word, c: Word, top: Word, start: Word) -> None:
            bottom, count = least(top + block, m), least(depth, k - start)
            offsets, line = columns + 8 * start, 4 * count + 64  # The bytes for each packed row.
            column = (lambda p: 4 * height * p) if packs_a else offsets.__getitem__
            if packs_a:
                _pack_block(a + rows[top], offsets, tiles, bottom - top, count, height, line)
            for left in loop(0, n, width):
                source = b + left // width * b_panel + start * b_step
                if packs_b:
                    step = b_step if packs_b == "rows" else b_panel // width
                    _PACKS[packs_b](source, step, panel, count, n - left, width)
                factor, step = (panel, Word(I64(4 * width))) if packs_b else (source, b_step)
                for i in loop(top, bottom, height):
                    corner = c + i * c_step + 4 * left
                    for row in range(height):
                        prefetch(corner + row * c_step)
                    if packs_a:
                        lines = [tiles + (i - top) * line + 4 * row for row in range(height)]
                    else:
                        lines = [a + rows[least(i + row, m - 1)] for row in range(height)]
                    tile = _tile(lines, column, factor, step, count, vectors)
                    _store_tile(tile, corner, c_step, m - i, n - left, start + adding > 0)

        for batch in loop(0, t[4]):
            a, b, c = (t[i] + t[3][3 * batch + i] for i in range(3))
            for top in loop(0, m, block):
                for start in loop(0, k, depth):
                    multiply_block(a, b, c, top, start)

    return kernel


def _pack_rows(source: Word, step: Word, panel: Word, count: Word, n: Word, width: int) -> None:
    for whole in either(n >= width):
        for p in loop(0, count):
            prefetch(source + p * step + 8 * width - 4)
            for j in range(0, width, LANES):
                row = v.load(float32, source + p * step + 4 * j, LANES if whole else n - j)
                v.store(row, panel + 4 * (p * width + j))


def _pack_columns(source: Word, step: Word, panel: Word, count: Word, n: Word, width: int) -> None:
    for j in loop(0, width, LANES):
        for p in loop(0, count, LANES):
            start, target = source + j * step + 4 * p, panel + 4 * (p * width + j)
            transpose_block(start, step, target, 4 * width, n - j, count - p, False)


_PACKS = {"rows": _pack_rows, "columns": _pack_columns}


def _pack_block(
    a: Word, offsets: Word, target: Word, rows: Word, count: Word, height: int, line: Word
) -> None:
    """Each store runs on into the place of the next column, which is written later."""
    for p in loop(0, count):
        source, ahead = a + offsets[p], a + offsets[least(p + 4, count - 1)]
        for i in loop(0, rows, height):
            prefetch(ahead + 4 * i)
            v.store(v.load(float32, source + 4 * i, rows - i), target + i * line + 4 * height * p)


def _tile(
    lines: list[Word],
    column: Callable[[Word], Word],
    panel: Word,
    step: Word,
    count: Word,
    vectors: int,
) -> list[list[Lanes]]:
    """A sum of outer products, each of a column of A and a row of the panel."""
    tile = [[Variable(v.full(float32, 0)) for _ in range(vectors)] for _ in lines]

    def add_term(p: Word) -> None:
        offset = column(p)
        across = [v.load(float32, panel + p * step + 4 * LANES * j) for j in range(vectors)]
        for line, totals in zip(lines, tile):
            factor = v.spread(float32, line + offset)
            for total, vector in zip(totals, across):
                total.set(v.multiply_add(factor, vector, total.get()))

    for p in loop(0, count):
        add_term(p)
    return [[total.get() for total in totals] for totals in tile]


def _store_tile(
    tile: list[list[Lanes]], corner: Word, step: Word, rows: Word, columns: Word, adding: Word
) -> None:
    """Write the part of a tile that is inside the matrix, or add it to what is there."""
    for fits in either((rows >= len(tile)) & (columns >= len(tile[0]) * LANES)):
        for adds in either(adding):
            for i, line in enumerate(tile):
                for j, value in enumerate(line):
                    place = corner + i * step + 4 * LANES * j
                    count = LANES if fits else choose(rows > i, columns - LANES * j, 0)
                    v.store(
                        v.add(value, v.load(float32, place, count)) if adds else value, place, count
                    )


def pack(turned: bool) -> Kernel:
    """Copy matrices into panels, each of a few columns with zeros after the last, row after row.

    The table starts with the source, the target, their offsets for each matrix, and how many. In a
    `turned` source it is the columns that are contiguous.
    """

    def kernel(t: Word) -> None:
        offsets, k, n, step, width, panel = (t[i] for i in range(4, 10))
        for batch in loop(0, t[3]):
            source, target = (t[i] + t[2][2 * batch + i] for i in range(2))
            padded = (n + width - 1) // width * width
            for outer in loop(0, padded if turned else k, LANES):
                for inner in loop(0, k if turned else padded, LANES):
                    top, left = (inner, outer) if turned else (outer, inner)
                    block = target + left // width * panel + 4 * (left % width + top * width)
                    if turned:
                        start = source + offsets[top] + left * step
                        transpose_block(start, step, block, 4 * width, n - left, k - top, False)
                        continue
                    for p in loop(top, least(top + LANES, k)):
                        start = source + offsets[p] + least(left, n - 1) * step
                        for dense in either(step.equals(4)):
                            row = (
                                v.load(float32, start, n - left)
                                if dense
                                else v.gather(float32, start, step, n - left)
                            )
                            v.store(row, block + 4 * (p - top) * width)

    return kernel


def transpose_block(
    source: Word,
    step: Word,
    target: Word,
    stride: Word | int,
    rows: Word,
    columns: Word,
    exact: bool,
) -> None:
    """Transpose up to LANES × LANES values. Unless `exact`, the target's rows are filled up."""
    for whole in either((rows >= LANES) & (columns >= LANES)):
        counts = [LANES if whole else choose(rows > i, columns, 0) for i in range(LANES)]
        block = [v.load(float32, source + step * i, count) for i, count in enumerate(counts)]
        for i, row in enumerate(v.transposed(block)):
            count = LANES if whole else choose(columns > i, rows if exact else LANES, 0)
            v.store(row, target + stride * i, count)


def transpose(t: Word) -> None:
    """The table: source, target, their offsets, the stack's size, row strides, and the sides."""
    step, stride, rows, columns = (t[i] for i in range(4, 8))
    for batch in loop(0, t[3]):
        source, target = (t[i] + t[2][2 * batch + i] for i in range(2))
        for band in loop(0, rows, 256):
            for j in loop(0, columns, LANES):
                for i in loop(band, least(band + 256, rows), LANES):
                    ends = source + i * step + 4 * j, step, target + j * stride + 4 * i, stride
                    transpose_block(*ends, rows - i, columns - j, True)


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
