"""The kernels that are not generated. Each reads its arguments from a table of words.

Addresses, strides and offsets are in bytes, and values are float32.
"""

from __future__ import annotations

from collections.abc import Callable

from .lanes import (
    add,
    call,
    cast,
    float32,
    float64,
    gather,
    load,
    multiply,
    pause,
    peek,
    perform,
    poke,
    spread,
    store,
    swap,
    word,
)
from .machine import LANES, TILE_ROWS
from .tiles import add_outer, store_tile, transpose, zero_tile

DEPTH = 256  # Terms that are summed at a time: this many rows of a panel fit in the L1 cache.
HEIGHT = 24 * TILE_ROWS  # Rows of A that are used at a time, which fit in the L2 cache.
BUSY = 1  # In a worker's mailbox. 0 means idle, and any other value is a task.
SPINS = 1000  # Pauses, after which a thread that waits lets any other have its core.


def product(vectors: int) -> Callable[[int], None]:
    """C = A·B. A is read through tables of offsets, so it may be any view, as sliding windows are.

    B comes in panels of `vectors` vectors of columns. The table starts with A, B, C, the
    offsets of those three for each matrix of the stack, and the number of matrices.
    """
    zeros, width = zero_tile(vectors), vectors * LANES

    def kernel(t: int) -> None:
        rows, columns, m, n, k = word(t, 5), word(t, 6), word(t, 7), word(t, 8), word(t, 9)
        b_step, b_panel, c_step = word(t, 10), word(t, 11), word(t, 12)
        for batch in range(word(t, 4)):
            a = word(t, 0) + word(word(t, 3), 3 * batch)
            b = word(t, 1) + word(word(t, 3), 3 * batch + 1)
            c = word(t, 2) + word(word(t, 3), 3 * batch + 2)
            for top in range(0, m, HEIGHT):
                for start in range(0, k, DEPTH):
                    for left in range(0, n, width):
                        panel = b + left // width * b_panel
                        for i in range(top, min(top + HEIGHT, m), TILE_ROWS):
                            tile = zeros()
                            for p in range(start, min(start + DEPTH, k)):
                                column = a + word(columns, p)
                                tile = add_outer(tile, column, rows + 8 * i, panel + p * b_step)
                            corner = c + i * c_step + 4 * left
                            store_tile(tile, corner, c_step, m - i, n - left, start > 0)

    return kernel


def pack(t: int) -> None:
    """Copy matrices into panels, each of a few columns with zeros after the last, row after row.

    The table starts with the source, the target, their offsets for each matrix, and how many.
    """
    offsets, k, n, step = word(t, 4), word(t, 5), word(t, 6), word(t, 7)
    width, panel = word(t, 8), word(t, 9)
    for batch in range(word(t, 3)):
        source = word(t, 0) + word(word(t, 2), 2 * batch)
        target = word(t, 1) + word(word(t, 2), 2 * batch + 1)
        for top in range(0, k, LANES):
            for left in range(0, -(-n // width) * width, LANES):
                block = target + left // width * panel + 4 * (left % width + top * width)
                if word(t, 10):  # The columns are contiguous.
                    start = source + word(offsets, top) + left * step
                    transpose(start, step, block, 4 * width, n - left, k - top)
                    continue
                for p in range(top, min(top + LANES, k)):
                    start = source + word(offsets, p) + min(left, n - 1) * step
                    if step == 4:
                        values = load(float32, start, n - left)
                    else:
                        values = gather(float32, start, step, n - left)
                    store(values, block + 4 * (p - top) * width, LANES)


def add_rows(itemsize: int) -> Callable[[int], None]:
    """out[ids[i]] += weights[i] · source[picks[i]], for an `out` of float32 or of float64.

    The table has an address and a stride for out, ids, source, picks and weights, then two sizes.
    """
    dtype = float32 if itemsize == 4 else float64

    def kernel(t: int) -> None:
        width = word(t, 11)
        for i in range(word(t, 10)):
            out = word(t, 0) + word(t, 1) * word(word(t, 2) + i * word(t, 3), 0)
            source = word(t, 4) + word(t, 5) * word(word(t, 6) + i * word(t, 7), 0)
            weight = spread(float32, word(t, 8) + i * word(t, 9))
            for j in range(0, width, LANES):
                term = cast(dtype, multiply(weight, load(float32, source + 4 * j, width - j)))
                place = out + itemsize * j
                store(add(load(dtype, place, width - j), term), place, width - j)

    return kernel


def distinct(t: int) -> None:
    """The distinct ids, their count, and each id's place among them. `seen` is left as zeros.

    The table starts with the ids' address, stride and number, and ends with where the count goes.
    """
    seen, found, places, count = word(t, 3), word(t, 4), word(t, 5), 0
    for i in range(word(t, 2)):
        row = word(word(t, 0) + i * word(t, 1), 0)
        place = peek(seen + 8 * row)
        poke(found + 8 * count, row)
        count += place == 0
        place = place or count
        poke(seen + 8 * row, place)
        poke(places + 8 * i, place - 1)
    for i in range(count):
        poke(seen + 8 * peek(found + 8 * i), 0)
    poke(word(t, 6), count)


def lead(t: int) -> None:
    """Run launches, each in parts. A part that no worker has taken in time is done here.

    launch.Runner makes the table. First the addresses of this call's arrays are patched in.
    """
    patches, launches, mail = word(t, 2), word(t, 4), word(t, 6)
    for i in range(word(t, 1)):
        array = word(t, 7 + word(patches, 3 * i + 1))
        poke(word(patches, 3 * i), peek(array + word(t, 0)) + word(patches, 3 * i + 2))
    poke(mail, 1)  # The first mailbox says that launches are running, so that no worker leaves.
    for i in range(word(t, 3)):
        tasks = launches + i * word(t, 5)
        for part in range(1, word(tasks, 0)):
            poke(mail + 128 * part, word(tasks, part + 1))
        perform(word(tasks, 1))
        for part in range(1, word(tasks, 0)):
            task = word(tasks, part + 1)
            if peek(mail + 128 * part) == task and swap(mail + 128 * part, task, 0):
                perform(task)
            waited = 0
            while peek(mail + 128 * part):
                waited += 1
                pause() if waited < SPINS else call(word(mail, 1))
    poke(mail, 0)


def serve(t: int) -> None:
    """Do the tasks that arrive, and return a few hundred microseconds after the last launch."""
    mail, mailbox, waited = word(t, 0), word(t, 1), 0
    while waited < SPINS + 500 or peek(mail):
        task = peek(mailbox)
        waited += 1
        if task and swap(mailbox, task, BUSY):
            perform(task)
            poke(mailbox, 0)
            waited = 0
        else:
            pause() if waited < SPINS else call(word(mail, 1))
