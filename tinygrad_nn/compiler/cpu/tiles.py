"""The kernels that multiply and transpose matrices, a tile at a time.

Each reads its arguments from the table `t`. Addresses, strides and offsets are in bytes.
"""

from __future__ import annotations

from collections.abc import Callable

from ...arrays.dtypes import DType
from . import lanes as v
from .lanes import Lanes
from .machine import lanes_of
from .words import Kernel, Variable, Word, choose, either, least, loop, prefetch


def product(dtype: DType, height: int, vectors: int, packs_a: str, packs_b: str) -> Kernel:
    """C = A·B, or C += A·B. A is read through tables of offsets, so it may be sliding windows.

    B comes in panels of `vectors` vectors of columns, and a tile of C, `height` rows of one panel,
    is summed in registers. The table starts with A, B, C, the offsets of those three for each
    matrix of the stack, and the number of matrices.

    A kernel may first copy each block of A to scratch memory, and make each panel of B there as it
    needs it. It is then told whether that factor lies by "rows" or by "columns".
    """
    size, width = dtype.itemsize, vectors * lanes_of(dtype)

    def kernel(t: Word) -> None:
        v.use_lanes(lanes_of(dtype))
        rows, columns, m, n, k, b_step, b_panel, c_step, depth, block, adding, tiles, panel = (
            t[i] for i in range(5, 18)
        )

        def multiply_block(a: Word, b: Word, c: Word, top: Word, start: Word) -> None:
            bottom, count = least(top + block, m), least(depth, k - start)
            offsets, line = columns + 8 * start, size * count + 64  # The bytes of a packed row.
            across = size * (height if packs_a == "columns" else 1)
            column = (lambda p: across * p) if packs_a else offsets.__getitem__
            if packs_a == "rows":
                for i in loop(top, bottom):
                    source, target = a + rows[i] + offsets[0], tiles + (i - top) * line
                    for p in loop(0, count, v.width()):
                        v.store(v.load(dtype, source + size * p, count - p), target + size * p)
            elif packs_a:
                _pack_block(dtype, a + rows[top], offsets, tiles, bottom - top, count, height, line)
            for left in loop(0, n, width):
                source = b + left // width * b_panel + start * b_step
                if packs_b == "rows":
                    _pack_rows(dtype, source, b_step, panel, count, n - left, width)
                elif packs_b:
                    _pack_columns(dtype, source, b_panel // width, panel, count, n - left, width)
                for i in loop(top, bottom, height):
                    corner = c + i * c_step + size * left
                    for row in range(height):
                        prefetch(corner + row * c_step)
                    if packs_a:
                        down = line if packs_a == "rows" else size
                        lines = [tiles + (i - top) * line + down * row for row in range(height)]
                    else:
                        lines = [a + rows[least(i + row, m - 1)] for row in range(height)]
                    factor = (panel, size * width) if packs_b else (source, b_step)
                    tile = _tile(dtype, lines, column, factor, count, vectors)
                    _store_tile(tile, corner, c_step, m - i, n - left, start + adding > 0)

        for batch in loop(0, t[4]):
            a, b, c = (t[i] + t[3][3 * batch + i] for i in range(3))
            for top in loop(0, m, block):
                for start in loop(0, k, depth):
                    multiply_block(a, b, c, top, start)

    return kernel


def _tile(
    dtype: DType,
    lines: list[Word],
    column: Callable[[Word], Word],
    factor: tuple[Word, Word | int],
    count: Word,
    vectors: int,
) -> list[list[Lanes]]:
    """A sum of outer products, each of a column of A and a row of a panel with the given step."""
    panel, step = factor
    tile = [[Variable(v.full(dtype, 0)) for _ in range(vectors)] for _ in lines]
    for p in loop(0, count):
        offset, row = column(p), panel + p * step
        across = [v.load(dtype, row + dtype.itemsize * v.width() * j) for j in range(vectors)]
        for line, totals in zip(lines, tile):
            value = v.spread(dtype, line + offset)
            for total, vector in zip(totals, across):
                total.set(v.multiply_add(value, vector, total.get()))
    return [[total.get() for total in totals] for totals in tile]


def _store_tile(
    tile: list[list[Lanes]], corner: Word, step: Word, rows: Word, columns: Word, adding: Word
) -> None:
    """Write the part of a tile that is inside the matrix, or add it to what is there."""
    lanes, dtype = v.width(), tile[0][0].dtype
    for fits in either((rows >= len(tile)) & (columns >= len(tile[0]) * lanes)):
        for adds in either(adding):
            for i, line in enumerate(tile):
                for j, value in enumerate(line):
                    place = corner + i * step + dtype.itemsize * lanes * j
                    count = lanes if fits else choose(rows > i, columns - lanes * j, 0)
                    total = v.add(value, v.load(dtype, place, count)) if adds else value
                    v.store(total, place, count)


def _pack_block(
    dtype: DType, a: Word, offsets: Word, tiles: Word, m: Word, k: Word, height: int, line: Word
) -> None:
    """A last store runs on into the place of the next column, which is written later."""
    size = dtype.itemsize
    for p in loop(0, k):
        source, ahead = a + offsets[p], a + offsets[least(p + 4, k - 1)]
        for i in loop(0, m, height):
            prefetch(ahead + size * i)
            for j in range(0, height, v.width()):
                values = v.load(dtype, source + size * (i + j), m - i - j)
                v.store(values, tiles + i * line + size * (height * p + j))


def _pack_rows(
    dtype: DType, b: Word, step: Word, panel: Word, k: Word, n: Word, width: int
) -> None:
    size = dtype.itemsize
    for whole in either(n >= width):
        for p in loop(0, k):
            prefetch(b + p * step + size * (2 * width - 1))
            for j in range(0, width, v.width()):
                row = v.load(dtype, b + p * step + size * j, v.ALL if whole else n - j)
                v.store(row, panel + size * (p * width + j))


def _pack_columns(
    dtype: DType, b: Word, step: Word, panel: Word, k: Word, n: Word, width: int
) -> None:
    size = dtype.itemsize
    for j in loop(0, width, v.width()):
        for p in loop(0, k, v.width()):
            source, target = b + j * step + size * p, panel + size * (p * width + j)
            _transpose_block(dtype, (source, step), (target, size * width), n - j, k - p, False)


def pack(dtype: DType, turned: bool) -> Kernel:
    """Copy matrices into panels, each of a few columns with zeros after the last, row after row.

    The table starts with the source, the target, their offsets for each matrix, and how many. In a
    `turned` source it is the columns that are contiguous.
    """
    size, lanes = dtype.itemsize, lanes_of(dtype)

    def kernel(t: Word) -> None:
        v.use_lanes(lanes)
        offsets, k, n, step, width, panel = (t[i] for i in range(4, 10))
        for batch in loop(0, t[3]):
            source, target = (t[i] + t[2][2 * batch + i] for i in range(2))
            padded = (n + width - 1) // width * width
            for outer in loop(0, padded if turned else k, lanes):
                for inner in loop(0, k if turned else padded, lanes):
                    top, left = (inner, outer) if turned else (outer, inner)
                    block = target + left // width * panel + size * (left % width + top * width)
                    if turned:
                        ends = (source + offsets[top] + left * step, step), (block, size * width)
                        _transpose_block(dtype, *ends, n - left, k - top, False)
                        continue
                    for p in loop(top, least(top + lanes, k)):
                        start = source + offsets[p] + least(left, n - 1) * step
                        for dense in either(step.equals(size)):
                            if dense:
                                row = v.load(dtype, start, n - left)
                            else:
                                row = v.gather(dtype, start, step, n - left)
                            v.store(row, block + size * (p - top) * width)

    return kernel


def transpose(dtype: DType) -> Kernel:
    """The table: source, target, their offsets, the stack's size, row strides, and the sides."""
    size, lanes = dtype.itemsize, lanes_of(dtype)

    def kernel(t: Word) -> None:
        v.use_lanes(lanes)
        step, stride, rows, columns = (t[i] for i in range(4, 8))
        for batch in loop(0, t[3]):
            source, target = (t[i] + t[2][2 * batch + i] for i in range(2))
            for band in loop(0, rows, 256):
                for j in loop(0, columns, lanes):
                    for i in loop(band, least(band + 256, rows), lanes):
                        old, new = source + i * step + size * j, target + j * stride + size * i
                        ends = (old, step), (new, stride)
                        _transpose_block(dtype, *ends, rows - i, columns - j, True)

    return kernel


def _transpose_block(
    dtype: DType,
    source: tuple[Word, Word],
    target: tuple[Word, Word | int],
    rows: Word,
    columns: Word,
    exact: bool,
) -> None:
    """One square of vectors, given each side's start and stride. Unless `exact`, zeros fill it."""
    lanes = v.width()
    for whole in either((rows >= lanes) & (columns >= lanes)):
        counts = [lanes if whole else choose(rows > i, columns, 0) for i in range(lanes)]
        block = [v.load(dtype, source[0] + source[1] * i, count) for i, count in enumerate(counts)]
        for i, row in enumerate(v.transposed(block)):
            count = lanes if whole else choose(columns > i, rows if exact else lanes, 0)
            v.store(row, target[0] + target[1] * i, count)
