"""Choosing a kernel for each step."""

from __future__ import annotations

import dataclasses
import math

from ...arrays.dtypes import float64
from ..program.schedule import Schedule
from ..program.statements import REDUCTIONS, Statement, statement_of
from ..program.steps import Ref, Step
from . import rows
from .codegen import Kernel
from .launch import Launch, temporary
from .machine import LANES, THREADS
from .products import Products, blas_leads


class Lowering(Schedule):
    def __init__(self, steps: list[Step]) -> None:
        super().__init__()
        self.products = Products(self, blas_leads(steps))

    def add(self, step: Step) -> None:
        """Put a step in a loop, or give it a fixed kernel, or else leave it to `xp`."""
        if statement := statement_of(step):
            if statement.name in REDUCTIONS and not statement.by_row:
                self._add_in_two_stages(step, statement)
            else:
                self.join(statement, step)
        elif not (self.products.add(step) or rows.add(self, step)):
            self.leave(step)

    def _add_in_two_stages(self, step: Step, statement: Statement) -> None:
        """Each thread reduces its share into partial results, and later steps combine those."""
        result, count = step.results.buffer, math.prod(step.results.shape)
        padded = math.ceil(count / LANES) * LANES
        partials = temporary(float64, THREADS, padded)
        scale = 8 // result.dtype.itemsize
        walk = tuple((size, stride * scale) for size, stride in statement.target.walk)
        statement.target = statement.target._replace(buffer=partials, walk=walk, dtype=float64)
        self.join(statement, dataclasses.replace(step, results=partials.whole()))
        total, *others = (
            Ref(partials, 8 * padded * i, (count,), (8,), float64) for i in range(THREADS)
        )
        for other in others:
            self.add(Step(REDUCTIONS[statement.name][0], (total, other), out=total, call=step.call))
        flat = Ref(result, 0, (count,), (result.dtype.itemsize,), result.dtype)
        self.add(Step("assign", (total,), out=flat, call=step.call))


def lower(steps: list[Step]) -> list[Step | Launch]:
    schedule = Lowering(steps)
    for step in steps:
        schedule.add(step)
    units = schedule.finish(lambda loop, needed: Kernel(loop, needed).launch())
    for unit in units:
        if type(unit) is Launch and schedule.products.blas_leads:
            unit.shared = False
    return units
