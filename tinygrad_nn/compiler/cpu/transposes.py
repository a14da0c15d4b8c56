"""A copy that only transposes, done in square blocks. A loop would gather its values one by one."""

from __future__ import annotations

import math
from collections.abc import Collection

from ...arrays.dtypes import float32
from ..program.access import merged
from ..program.loops import Loop
from ..program.steps import Buffer
from .cache import fixed
from .launch import Address, Launch, shares
from .machine import LANES
from .products import stack_table


def launch_for(loop: Loop, needed: Collection[Buffer], threads: int) -> Launch | None:
    statement, *others = loop.statements
    if others or statement.name != "assign" or not statement.reads:
        return None
    source, target, sizes = statement.reads[0], statement.target, loop.sizes
    if not (source.buffer and target.buffer in needed and source.dtype == target.dtype == float32):
        return None
    ins, outs = source.strides(sizes), target.strides(sizes)
    if outs[-1] != 4 or 4 not in ins[:-1] or min(sizes[axis := ins.index(4)], sizes[-1]) < LANES:
        return None
    rest = [i for i in range(len(sizes) - 1) if i != axis]
    starts = stack_table(*(merged((sizes[i], steps[i]) for i in rest) for steps in (ins, outs)))
    count, tables = math.prod(sizes[i] for i in rest), []
    total, unit = (count, 1) if count >= threads else (sizes[axis], LANES)
    for span in shares(total, loop.size, threads, unit):
        some, down = (span, range(sizes[axis])) if unit == 1 else (range(count), span)
        tables.append([
            Address(source.buffer, source.offset + 4 * down.start),
            Address(target.buffer, target.offset + outs[axis] * down.start),  # type: ignore[arg-type]
            starts + 16 * some.start, len(some), ins[-1], outs[axis], sizes[-1], len(down),
        ])  # fmt: skip
    return Launch(fixed("tiles.transpose(float32)"), tables)
