"""Kernels under eager ops: each large call of an op, a rule or an update is a little program.

Which program depends only on the function, the layouts and the options. So the first call gives the
same bits as the thousandth, whatever the caches hold.
"""

from __future__ import annotations

import operator
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays.namespace import XP
from ..backends import threads
from ..engine.mode import Kernels
from .capture.pure import PureTrace, describe
from .program import emit, passes
from .program.steps import Step

MOST_PROGRAMS = 4096  # In each of two generations.
_MOST_VARIANTS = 8  # Of one key, for numbers that take different ways.


class Call:
    """A program, and when it may stand in for its function. With no `run`, NumPy does better."""

    holds: Callable[..., bool] | None = None
    run: Callable[..., Any] | None = None
    pairs: Sequence[tuple[int, int]] = ()  # An input that is written to, and each other.
    written: Sequence[int] = ()

    def __init__(self, function: Callable[..., Any], xp: XP, *args: Any) -> None:
        trace = PureTrace()
        try:
            program = trace.record(function, args)
        except Exception:  # If the call itself is wrong, NumPy will say why.
            program = None
        if trace.conditions:
            names = ", ".join(number.name for number in trace.numbers)
            self.holds = eval(f"lambda {names}: {' and '.join(trace.conditions)}", dict(_SCOPE))
        if program is None or all(step.name == "check_range" for step in program.steps):
            return
        changed = {buffer for step in program.steps for buffer in step.writes}
        self.written = [i for i, buffer in enumerate(program.inputs) if buffer in changed]
        others = range(len(program.inputs))
        self.pairs = list({(min(i, j), max(i, j)) for i in self.written for j in others if i != j})
        try:
            self.run = _build(program)
        except Exception as error:  # LLVM may not load, or may not know this processor.
            Kernels.least_size = np.inf
            warnings.warn(f"running without kernels: {error!r}", RuntimeWarning, 2)

    def may_write(self, arrays: list[Any]) -> bool:
        """A kernel takes its inputs to be apart."""
        for i in self.written:
            if not arrays[i].flags.writeable:
                return False
        return not any([np.may_share_memory(arrays[i], arrays[j]) for i, j in self.pairs])  # noqa: C419


_SCOPE = {"operator": operator, "inf": np.inf, "nan": np.nan}


def _build(program: Any) -> Callable[..., Any] | None:
    from . import cpu

    plan = passes.live_plan(program)
    passes.number_buffers(plan.steps)
    plan.steps = cpu.lower(plan.steps, cpu.OWN_PRODUCTS)  # Or else BLAS has the other cores.
    if any(type(step) is Step and step.name != "check_range" for step in plan.steps):
        return None
    executable = emit.Executable(passes.finish_on_cpu(plan))
    executable.scope.update(_SCOPE)
    return executable


class Cache(threading.local):
    """A program's tables serve one call at a time, so each thread has its own.

    When the newer generation is full it becomes the older, and what is used again is moved back.
    """

    def __init__(self) -> None:
        self.newer: dict[Any, list[Call]] = {}
        self.older: dict[Any, list[Call]] = {}

    def add(self, key: Any) -> list[Call]:
        calls = self.older.pop(key, [])
        if len(self.newer) >= MOST_PROGRAMS:
            self.newer, self.older = {}, self.newer
        self.newer[key] = calls
        return calls


cache = Cache()


def run(on_numpy: Callable[..., Any], function: Any, xp: XP, args: Sequence[Any]) -> Any:
    """function(xp, *args), on kernels if they can do all of it."""
    parts, arrays, numbers = [function, threads.limit], [], []  # type: ignore[var-annotated]
    try:
        describe(args, parts, arrays, numbers)
    except NotImplementedError:
        return on_numpy(function, xp, *args)
    key = tuple(parts)
    calls = cache.newer.get(key) or cache.add(key)
    for call in calls:
        if call.holds is None or call.holds(*numbers):
            break
    else:
        call = on_numpy(Call, function, xp, *args)
        calls[:] = call, *calls[: _MOST_VARIANTS - 1]
    if call.run is None or (call.written and not call.may_write(arrays)):
        return on_numpy(function, xp, *args)
    return call.run(*arrays, *numbers)[0]
