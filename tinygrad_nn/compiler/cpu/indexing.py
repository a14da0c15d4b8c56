"""Indexing by arrays. A loop works out each row's address, and a kernel moves the rows."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from ...arrays.devices import CPU
from ...arrays.dtypes import float16, float32, float64, int64
from ...arrays.namespace import XP, Array
from ..capture.layouts import indexed_shape
from ..capture.tracer import Tracing, refuse
from ..program.access import merged
from ..program.steps import Ref, Step, leaves
from .cache import fixed
from .launch import Address, Launch, shares
from .rows import LONG, parts_of_target

if TYPE_CHECKING:
    from .lowering import Lowering

_LEAST = 2**12  # NumPy moves fewer values in less time than it takes to check their indices.


def add(schedule: Lowering, step: Step) -> bool:
    """Schedule `take`, `put` or `add_at`, for integer arrays that stand side by side."""
    if step.name not in ("take", "put", "add_at") or not _suitable(step):
        return False
    shape = indexed_shape(step.args[0].shape, step.args[1])
    if math.prod(shape) < _LEAST:
        return False
    xp = Tracing(CPU, True, refuse, computes=False)
    x, index = xp.stand_in(step.args[0]), [xp.stand_in(part) for part in step.args[1]]
    if step.name == "take":
        rows, target = xp.stand_in(step.results), x
    else:
        rounds = step.name == "add_at" and x.dtype == float32
        long = rounds and math.prod(shape) > x.size and _terms(index) > LONG
        target = xp.astype(x, float64) if long else x  # Adding one by one would drift.
        rows = xp.stand_in(step.args[2])
        if not _is_dense(rows, shape, target.dtype):
            rows = xp.assign(xp.empty(shape, target.dtype), rows)
    offsets = _offsets(xp, target, index)
    for each in xp.steps:
        schedule.add(each)
    launch = _launch(step.name, target.ref, offsets.ref, rows.ref, schedule.threads)
    written = rows if step.name == "take" else target
    schedule.append(launch, launch.reads, [written.ref.buffer], checked=True)
    if target is not x:
        schedule.add(Step("assign", (target.ref,), out=x.ref))
    return True


def _suitable(step: Step) -> bool:
    x, index, *values = step.args
    kinds = [part.dtype if type(part) is Ref else part for part in index]
    while kinds and type(kinds[0]) is slice and kinds[0] == slice(None):
        del kinds[0]
    if not kinds or any(type(kind) is slice or kind != int64 for kind in kinds):
        return False
    refs = leaves((step.args, step.results), Ref)
    dtypes = (float32, float64, int64, *[float16] * (step.name == "take"))
    if x.dtype not in dtypes or any(0 in ref.shape for ref in refs):
        return False
    if step.name == "take":
        return _is_dense(step.results, step.results.shape, x.dtype)
    apart = all(ref.buffer is not x.buffer for ref in refs[1:])
    return apart and (type(values[0]) is not Ref or values[0].dtype == x.dtype)


def _terms(index: list[Any]) -> int:
    return math.prod(np.broadcast_shapes(*(getattr(part, "shape", ()) for part in index)))


def _is_dense(x: Any, shape: tuple[int, ...], dtype: Any) -> bool:
    if getattr(x, "shape", None) != shape or x.dtype != dtype:
        return False
    return merged(zip(shape, x.strides)) in ((), ((math.prod(shape), dtype.itemsize),))


def _offsets(xp: XP, x: Array, index: list[Any]) -> Array:
    """In bytes, where each row of x[index] starts. A row is what lies in one piece."""
    shape, terms = indexed_shape(x.shape, index), []
    row = next(a for a in range(len(index), x.ndim + 1) if _is_row(x, a))
    shape, after = shape[: len(shape) - x.ndim + row], (None,) * (row - len(index))
    for axis, (size, stride) in enumerate(zip(x.shape[:row], x.strides)):
        if axis < len(index) and type(part := index[axis]) is not slice:
            message = f"index {{}} is out of bounds for axis {axis} with size {size}"
            xp.check_range(_worst(xp, part, size), -size, size, message)
            terms.append(xp.where(part < 0, part + size, part)[..., *after] * stride)
        else:
            later = len(shape) - 1 - axis if axis < len(index) else row - 1 - axis
            terms.append((xp.arange(size) * stride)[..., *[None] * later])
    return xp.assign(xp.empty(shape, int64), functools.reduce(operator.add, terms))


def _worst(xp: XP, index: Array, size: int) -> Array:
    """An index that is out of range, or else 0. A loop finds it faster than the check would."""
    if index.size < _LEAST:
        return index
    bad = xp.astype(xp.where((index < -size) | (index >= size), index, 0), float64)
    return xp.where((high := xp.max(bad)) > 0, high, xp.min(bad))


def _is_row(x: Array, axis: int) -> bool:
    """Whether the axes from this one on lie in one piece."""
    return _is_dense(x[(0,) * axis], x.shape[axis:], x.dtype)


def _launch(name: str, x: Ref, offsets: Ref, rows: Ref, threads: int) -> Launch:
    count = math.prod(offsets.shape)
    width = math.prod(rows.shape) // count
    line = width * x.dtype.itemsize
    if name == "take":
        parts = [(span, [0, 0]) for span in shares(count, count * (4 + width / 2), threads)]
    else:
        parts = [(range(count), part) for part in parts_of_target(count, width, threads)]
    tables = [
        [
            Address(x.buffer, x.offset), Address(offsets.buffer, 8 * span.start),
            Address(rows.buffer, rows.offset + span.start * line), line, len(span), width, *part,
        ]
        for span, part in parts
    ]  # fmt: skip
    return Launch(fixed(f"kernels.move_rows({name!r}, {x.dtype}, {width == 1})"), tables)
