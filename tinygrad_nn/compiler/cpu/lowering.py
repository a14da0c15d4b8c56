"""Choosing a kernel for each step."""

from __future__ import annotations

import dataclasses
import itertools
import math

from ...arrays.dtypes import float16, float64
from ...backends import threads
from ..program.loops import Loop
from ..program.schedule import Schedule
from ..program.statements import REDUCTIONS, Statement, reduced_axes, statement_of
from ..program.steps import Buffer, Ref, Step, leaves
from . import indexing, rows, transposes, winograd
from .codegen import Kernel
from .launch import Address, Launch, temporary
from .machine import HAS_FLOAT16, OWN_PRODUCTS, THREADS
from .products import Products, blas_leads
from .repeats import repeated, unless_finite

_FEW_TERMS = 9


class Lowering(Schedule):
    """A program's schedule or, given an `outer` one, that of the body of a loop in it."""

    def __init__(self, threads: int, outer: Lowering | None = None) -> None:
        super().__init__(threads)
        self.outer, self.products = outer, Products(self)
        self.changing: set[Buffer] = set()  # In a body, all that differs from one turn to the next.

    def add(self, step: Step) -> None:
        """Put a step in a loop, or give it a fixed kernel, or else leave it to `xp`."""
        if step.name == "assign" and step.out and 0 in step.out.shape:
            return
        if not HAS_FLOAT16 and any(x.dtype == float16 for x in leaves((step.args, step.out), Ref)):
            self.leave(step)
        elif statement := statement_of(step):
            if statement.name not in REDUCTIONS or statement.by_row:
                self.join(statement, step)
            elif statement.size <= _FEW_TERMS * math.prod(step.results.shape):
                self._add_term_by_term(step)
            else:
                self._add_in_two_stages(step, statement)
        elif not (
            self._add_winograd(step)
            or self.products.add(step)
            or rows.add(self, step)
            or indexing.add(self, step)
            or self._add_repeat(step)
        ):
            self.leave(step)

    def _add_term_by_term(self, step: Step) -> None:
        """A reduction of a few slices is elementwise."""
        x, out = step.args[0], step.results
        axes = reduced_axes(step)
        dropped = axes if len(out.shape) < len(x.shape) else ()
        strides = tuple(stride for i, stride in enumerate(x.strides) if i not in dropped)
        starts = itertools.product(*([x.strides[a] * i for i in range(x.shape[a])] for a in axes))
        total, *others = (
            Ref(x.buffer, x.offset + sum(at), out.shape, strides, x.dtype) for at in starts
        )
        for other in others:
            self.add(Step(REDUCTIONS[step.name][0], (total, other), out=out, call=step.call))
            total = out

    def _add_in_two_stages(self, step: Step, statement: Statement) -> None:
        """Each thread reduces its share into partial results, and later steps combine those."""
        result, count = step.results.buffer, math.prod(step.results.shape)
        padded = math.ceil(count / 16) * 16 + 128  # Or a core would prefetch the next one's part.
        partials = temporary(float64, self.threads, padded)
        scale = 8 // result.dtype.itemsize
        walk = tuple((size, stride * scale) for size, stride in statement.target.walk)
        statement.target = statement.target._replace(buffer=partials, walk=walk, dtype=float64)
        self.join(statement, dataclasses.replace(step, results=partials.whole()))
        total, *others = (
            Ref(partials, 8 * padded * i, (count,), (8,), float64) for i in range(self.threads)
        )
        for other in others:
            self.add(Step(REDUCTIONS[statement.name][0], (total, other), out=total, call=step.call))
        flat = Ref(result, 0, (count,), (result.dtype.itemsize,), result.dtype)
        self.add(Step("assign", (total,), out=flat, call=step.call))

    def _add_repeat(self, step: Step) -> bool:
        """The threads divide the turns if they may, and can evenly. Otherwise each launch."""
        if step.name != "for_each" or not step.body:
            return False
        count, threads = step.items[0].source.shape[0], self.threads
        apart = step.args[4] and (count % threads == 0 or count > 4 * threads)
        body = Lowering(1 if apart else threads, self)
        body.changing = {b for inner in step.body for b in inner.writes}
        body.changing.update(item.buffer for item in step.items)
        launches = body.lowered(step.body)
        if any(type(unit) is Step for unit in launches):
            return False
        # Not only the steps' results: each thread needs the kernels' scratch memory, too.
        used = {b for x in launches for b in x.reads if b.kind in ("temporary", "result")}
        own = {b for b in used.difference(step.reads) if not self._has_written(b)}
        launch = repeated(launches, step.items, own, threads if apart else 1)
        self.append(launch, launch.reads, step.writes)
        return True

    def _has_written(self, buffer: Buffer) -> bool:
        return buffer in self.writer or bool(self.outer and self.outer._has_written(buffer))

    def _add_winograd(self, step: Step) -> bool:
        """It would spread a NaN or an infinity over a tile, so then the plain sums are redone."""
        if not (OWN_PRODUCTS and winograd.pays(step)):
            return False
        steps, total = winograd.steps_for(step)
        for each in steps:
            self.add(each)
        plain = Lowering(self.threads)
        plain.products.add(step)
        launch = unless_finite(plain.lowered([]), Address(total.buffer))
        self.append(launch, launch.reads, step.writes)
        return True

    def lowered(self, steps: list[Step]) -> list[Step | Launch]:
        factors = (step.args[1] for step in steps if step.name == "matmul")
        self.products.uses.update(x.buffer for x in factors)
        for step in steps:
            self.add(step)
        return self.finish(self._launch)

    def _launch(self, loop: Loop, needed: set[Buffer]) -> Launch:
        launch = transposes.launch_for(loop, needed, self.threads)
        return launch or Kernel(loop, needed, self.threads).launch()


def lower(steps: list[Step], shared: bool = True) -> list[Step | Launch]:
    """Unless the work may be `shared`, one thread does it all."""
    count = min(THREADS, threads.limit) if shared and not blas_leads(steps) else 1
    return Lowering(int(count)).lowered(steps)
