"""Blocks of float32 values that stay in registers, for matrix products and transposes."""

from __future__ import annotations

import itertools
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import register_model

from .lanes import (
    F32,
    I32,
    I64,
    Model,
    intrinsic,
    like_first,
    load_vector,
    math_call,
    pointer,
    splat,
    store_vector,
    vector_of,
    word,
)
from .machine import LANES, TILE_ROWS

_VECTOR = vector_of(F32)


class Tile(types.Type):
    """TILE_ROWS rows of `vectors` vectors each."""

    def __init__(self, vectors: int) -> None:
        self.vectors, self.ir = vectors, ir.ArrayType(_VECTOR, TILE_ROWS * vectors)
        super().__init__(f"tile({vectors})")


register_model(Tile)(Model)


def _places(b: Any, vectors: int, address: Any, stride: Any, rows: Any, columns: Any) -> Any:
    """The address of each vector of a tile, and how many of its lanes are inside the matrix."""
    for row, part in itertools.product(range(TILE_ROWS), range(vectors)):
        inside = b.icmp_signed(">", rows, I64(row))
        start = b.add(b.add(address, b.mul(stride, I64(row))), I64(4 * LANES * part))
        yield start, b.select(inside, b.sub(columns, I64(LANES * part)), I64(0))


def zero_tile(vectors: int) -> Any:
    return intrinsic(Tile(vectors))(lambda b, kinds: ir.Constant(Tile(vectors).ir, None))


@intrinsic(like_first)
def add_outer(b: Any, kinds: Any, tile: Any, left: Any, rows: Any, right: Any) -> Any:
    """tile += the outer product of the values at left + rows[i], and the vectors at `right`."""
    vectors = kinds[0].vectors
    across = [b.load(b.gep(pointer(b, right, _VECTOR), [I64(j)]), align=1) for j in range(vectors)]
    for row in range(TILE_ROWS):
        place = b.gep(pointer(b, left, ir.IntType(8)), [word(b, None, rows, I64(row))])
        factor = splat(b, b.load(b.bitcast(place, F32.as_pointer()), align=1))
        for i, vector in enumerate(across, row * vectors):
            total = math_call(b, "fmuladd", factor, vector, b.extract_value(tile, i))
            tile = b.insert_value(tile, total, i)
    return tile


@intrinsic(types.none)
def store_tile(
    b: Any, kinds: Any, tile: Any, address: Any, stride: Any, rows: Any, columns: Any, adding: Any
) -> None:
    """Write the part of a tile that is inside the matrix, or add it to what is there."""
    vectors = kinds[0].vectors

    def write(rows: Any, columns: Any) -> None:
        with b.if_else(adding) as branches:
            for branch, adds in zip(branches, (True, False)):
                with branch:
                    places = _places(b, vectors, address, stride, rows, columns)
                    for i, (start, count) in enumerate(places):
                        value = b.extract_value(tile, i)
                        if adds:
                            value = b.fadd(value, load_vector(b, _VECTOR, start, count))
                        store_vector(b, value, start, count)

    full = I64(TILE_ROWS), I64(vectors * LANES)
    fits = b.and_(b.icmp_signed(">=", rows, full[0]), b.icmp_signed(">=", columns, full[1]))
    with b.if_else(fits, likely=True) as (whole, edge):
        with whole:
            write(*full)
        with edge:
            write(rows, columns)


@intrinsic(types.none)
def transpose(
    b: Any, kinds: Any, source: Any, step: Any, target: Any, stride: Any, rows: Any, columns: Any
) -> None:
    """Transpose a block of up to LANES × LANES values, by interleaving its rows repeatedly."""

    def count(i: int, limit: Any, lanes: Any) -> Any:
        return b.select(b.icmp_signed(">", limit, I64(i)), lanes, I64(0))

    block = [
        load_vector(b, _VECTOR, b.add(source, b.mul(step, I64(i))), count(i, rows, columns))
        for i in range(LANES)
    ]
    half = LANES // 2
    low = [i // 2 + i % 2 * LANES for i in range(LANES)]  # Interleaves two vectors' first halves.
    orders = vector_of(I32)(low), vector_of(I32)([lane + half for lane in low])
    for _ in range(half.bit_length()):
        pairs = zip(block, block[half:])
        block = [b.shuffle_vector(x, y, order) for x, y in pairs for order in orders]
    for i, row in enumerate(block):
        store_vector(b, row, b.add(target, b.mul(stride, I64(i))), count(i, columns, I64(LANES)))
