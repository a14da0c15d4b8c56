"""Sums of table rows, and an optimizer's update of only the rows that have a gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ...arrays.dtypes import float16, float32, float64, int64
from ..program.loops import Loop
from ..program.statements import statement_of
from ..program.steps import Ref, Step
from .cache import fixed
from .codegen import Kernel, Picked
from .launch import Address, Launch, constant, shares, temporary

if TYPE_CHECKING:
    from .lowering import Lowering

LONG = 2**15  # Terms, above which the totals are kept in float64, though that is slower.


def add(schedule: Lowering, step: Step) -> bool:
    """Schedule a step, if it is one of the two. Their indices were checked by an earlier step."""
    if step.name == "add_rows" and step.args[0].dtype == float16:
        return _add_in_float32(schedule, step)
    if step.name == "add_rows" and _fits(*step.args):
        for launch in _add_rows(schedule.threads, *step.args):
            schedule.append(launch, step.reads, step.writes, checked=True)
        return True
    return step.name == "update_rows" and _update_rows(schedule, step)


def _add_in_float32(schedule: Lowering, step: Step) -> bool:
    out, ids, source, *rest = step.args
    total, terms = (temporary(float32, *x.shape).whole() for x in (out, source))
    if source.dtype != float16 or not _fits(total, ids, terms, *rest):
        return False
    schedule.add(Step("assign", (out,), out=total))
    schedule.add(Step("assign", (source,), out=terms))
    schedule.add(Step("add_rows", (total, ids, terms, *rest)))
    schedule.add(Step("assign", (total,), out=out))
    return True


def _fits(out: Ref, ids: Ref, source: Ref, picks: Ref, weights: Ref | None) -> bool:
    if any(x.dtype != float32 or x.strides[1] != 4 or 0 in x.shape for x in (out, source)):
        return False
    return ids.dtype == picks.dtype == int64 and (weights is None or weights.dtype == float32)


def _vector(x: Ref, offset: int = 0) -> list[Any]:
    return [Address(x.buffer, x.offset + offset), x.strides[0]]


def _add_rows(threads: int, out: Ref, ids: Ref, *terms: Any) -> list[Launch]:
    """The kernel adds one by one, so a row that gets very many terms would drift in float32."""
    if ids.shape[0] <= max(LONG, out.shape[0]):
        return [_add_into(threads, out, ids, *terms)]
    wide = temporary(float64, *out.shape).whole()
    return [
        _copy(threads, out, wide),
        _add_into(threads, wide, ids, *terms),
        _copy(threads, wide, out),
    ]


def _copy(threads: int, source: Ref, target: Ref) -> Launch:
    statement = statement_of(Step("assign", (source,), out=target))
    assert statement
    return Kernel(Loop(statement), {target.buffer}, threads).launch()


def _add_into(
    threads: int, out: Ref, ids: Ref, source: Ref, picks: Ref, weights: Ref | None
) -> Launch:
    scales = [constant(np.ones(1, float32)), 0] if weights is None else _vector(weights)
    count, width = ids.shape[0], out.shape[1]
    table = [*_vector(out), *_vector(ids), *_vector(source), *_vector(picks), *scales, count, width]
    kernel = fixed(f"kernels.add_rows({out.dtype.itemsize})")
    return Launch(kernel, [table + part for part in parts_of_target(count, width, threads)])


def parts_of_target(count: int, width: int, threads: int) -> list[list[int]]:
    """For `kernels._own`. Each thread looks at every term, so only wide rows are worth sharing."""
    parts = 1 << len(shares(width // 16 or 1, count * width / 2, threads)).bit_length() - 1
    return [[part, parts - 1] for part in range(parts)]


def _one_loop(steps: list[Step], width: int) -> Loop | None:
    """The steps as one loop over rows of this width, if they all fit in one."""
    loop = None
    for statement in map(statement_of, steps):
        if statement is None or (loop and not loop.accepts(statement)):
            return None
        if loop:
            loop.add(statement)
        else:
            loop = Loop(statement)
            loop.cuts.add(width)
    return loop


def _update_rows(schedule: Lowering, step: Step) -> bool:
    """Find the distinct rows, sum each one's gradient from zero, and apply the rule to those."""
    _, grad, arrays, _ = step.args
    (count,), width = grad.ids.shape, grad.shape[1]
    if not step.body or not count:
        return False
    # The rule was traced on two rows, after a first step that made their gradient as zeros.
    total = step.body[0].out
    assert total is not None
    clear, rule = _one_loop(step.body[:1], width), _one_loop(step.body[1:], width)
    found, places, size = (temporary(int64, n) for n in (count + 1, count, 1))
    terms = total, places.whole(), grad.source, grad.picks, grad.weights
    if not clear or not rule or grad.ids.dtype != int64 or not _fits(*terms):
        return False
    most = min(count, grad.shape[0])
    total.buffer.shape = most, width

    seen = Address(temporary(int64, grad.shape[0]))
    words = [*_vector(grad.ids), count, seen, Address(found), Address(places), Address(size)]
    tables = [x.buffer for x in arrays]
    picked = Picked(Address(size), Address(found), tables, most)
    for launch in (
        Launch(fixed("kernels.distinct"), [words]),
        Kernel(clear, {total.buffer}, schedule.threads, picked).launch(),
        *_add_rows(schedule.threads, total.buffer.whole(), *terms[1:]),
        Kernel(rule, set(tables), schedule.threads, picked).launch(),
    ):
        schedule.append(launch, step.reads, [*tables, found], checked=True)
    return True
