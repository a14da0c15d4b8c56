"""Sums of table rows, and an optimizer's update of only the rows that have a gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ...backend.dtypes import float32, int64
from ..loops import Loop, member_of
from ..program import Buffer, Ref, Step
from .codegen import Kernel, Picked
from .launch import Address, Launch, constant, shares
from .machine import LANES
from .team import fixed

if TYPE_CHECKING:
    from ..schedule import Schedule


def add(schedule: Schedule, step: Step) -> bool:
    """Schedule a step, if it is one of the two. Their indices were checked by an earlier step."""
    if step.name == "add_rows" and _fits(*step.args):
        schedule.append(_add_rows(*step.args), step.reads, step.writes, checked=True)
        return True
    return step.name == "update_rows" and _update_rows(schedule, step)


def _fits(out: Ref, ids: Ref, source: Ref, picks: Ref, weights: Ref | None) -> bool:
    matrices = all(
        x.dtype == float32 and x.strides[1] == 4 and 0 not in x.shape for x in (out, source)
    )
    return (
        matrices
        and ids.dtype == picks.dtype == int64
        and (weights is None or weights.dtype == float32)
    )


def _vector(x: Ref, offset: int = 0) -> list[Any]:
    return [Address(x.buffer, x.offset + offset), x.strides[0]]


def _add_rows(out: Ref, ids: Ref, source: Ref, picks: Ref, weights: Ref | None) -> Launch:
    """The threads divide the columns, so that no two add to one place."""
    scales = [constant(np.ones(1, float32)), 0] if weights is None else _vector(weights)
    count, width = ids.shape[0], out.shape[1]
    tables = [
        [
            *_vector(out, 4 * span.start),
            *_vector(ids),
            *_vector(source, 4 * span.start),
            *_vector(picks),
            *scales,
            count,
            len(span),
        ]
        for span in shares(width, count * width / 2, 2 * LANES)
    ]
    return Launch(fixed("add_rows"), tables)


def _update_rows(schedule: Schedule, step: Step) -> bool:
    _, grad, arrays, _ = step.args
    (count,), width = grad.ids.shape, grad.shape[1]
    if not step.body or not count:
        return False
    # The rule was traced on two rows, of which its first step made the gradient.
    total, members = step.body[0].out, [member_of(part) for part in step.body[1:]]
    assert total is not None
    found, places, size = (
        Buffer("", "temporary", (n,), (8,), int64) for n in (count + 1, count, 1)
    )
    terms = total, places.whole(), grad.source, grad.picks, grad.weights
    if not all(members) or grad.ids.dtype != int64 or not _fits(*terms):
        return False
    loop = Loop(members[0])  # type: ignore[arg-type]
    loop.cuts.add(width)
    for member in filter(None, members[1:]):
        if not loop.accepts(member):
            return False
        loop.add(member)
    total.buffer.shape = (min(count, grad.shape[0]), width)

    seen = constant(np.zeros(grad.shape[0], int64))
    table = [*_vector(grad.ids), count, seen, Address(found), Address(places), Address(size)]
    tables = [x.buffer for x in arrays]
    clear = Loop(member_of(step.body[0]))  # type: ignore[arg-type]
    clear.cuts.add(width)
    picked = Picked(Address(size), Address(found), tables, total.buffer.shape[0])
    for launch in (
        Launch(fixed("distinct"), [table]),
        Kernel(clear, {total.buffer}, picked).launch(),
        _add_rows(*terms),
        Kernel(loop, set(tables), picked).launch(),
    ):
        schedule.append(launch, step.reads, [*tables, found], checked=True)
    return True
