"""Grouping steps into loops, in an order that needs Python as seldom as possible."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .loops import Loop
from .statements import Statement
from .steps import Buffer, Number, Step

_LOOK_BACK = 12  # How many units back a step looks for a loop to join.


class Schedule:
    """A list of units: steps left to `xp`, kernels, and loops that may still grow.

    Each has a phase. The units of one phase run together: first those in Python, then the rest.
    """

    def __init__(self, threads: int = 1) -> None:
        self.threads = threads  # That may share each kernel.
        self.units: list[Any] = []
        self.phases: list[int] = []
        self.writer: dict[Any, int] = {}  # The last unit that wrote each buffer.
        self.readers: dict[Any, set[int]] = {}  # And those that have read it since.
        self.last_read: dict[Buffer, int] = {}
        self.last_in_python = -1
        self.state: dict[Buffer, None] = {}  # The older buffers that have been written to so far.

    def leave(self, step: Step) -> None:
        """Add a step that no kernel does, to be run by `xp`."""
        self.append(step, step.reads + list(self.state) * step.in_order, step.writes)

    def _needs(self, reads: list[Buffer], writes: list[Buffer], checked: bool) -> list[int]:
        """The units that must come first. Nothing that lasts is changed before a check passes."""
        earlier = [self.writer.get(buffer, -1) for buffer in (*reads, *writes)]
        earlier += [i for buffer in writes for i in self.readers.get(buffer, ())]
        if checked or any(buffer.lasts for buffer in writes):
            earlier.append(self.last_in_python)
        return [i for i in earlier if i >= 0]

    def join(self, statement: Statement, step: Step) -> None:
        """Put a step's statement in a recent loop, or else in a new one."""
        from_host = any(type(x) is Number for x in statement.operands)
        needs = self._needs(step.reads, step.writes, from_host)
        phase = max((self.phases[i] for i in needs), default=0)
        for i in reversed(range(max(0, *needs, len(self.units) - _LOOK_BACK), len(self.units))):
            loop = self.units[i]
            if (
                type(loop) is Loop
                and self.phases[i] >= phase
                and _worth_joining(loop, statement, step)
                and loop.accepts(statement)
            ):
                loop.add(statement)
                self._note(i, step.reads, step.writes)
                return
        self.append(Loop(statement), step.reads, step.writes, from_host)

    def append(
        self, unit: Any, reads: list[Buffer], writes: list[Buffer], checked: bool = False
    ) -> None:
        """`checked` holds a unit back until all earlier steps in Python have run."""
        python = type(unit) is Step
        needs = self._needs(reads, writes, checked or python)
        after = (self.phases[i] + (python and type(self.units[i]) is not Step) for i in needs)
        # Compiled units keep their order, so that each finds its operands still in the cache.
        floor = self.phases[self.last_in_python] if self.last_in_python >= 0 else 0
        self.phases.append(max(floor, *after, 0))
        self.units.append(unit)
        self._note(len(self.units) - 1, reads, writes)
        if python:
            self.last_in_python = len(self.units) - 1

    def _note(self, i: int, reads: list[Buffer], writes: list[Buffer]) -> None:
        for buffer in reads:
            self.readers.setdefault(buffer, set()).add(i)
            self.last_read[buffer] = max(i, self.last_read.get(buffer, i))
        for buffer in writes:
            self.writer[buffer], self.readers[buffer] = i, set()
            if buffer.kind in ("state", "input"):
                self.state[buffer] = None

    def finish(self, kernel: Callable[[Loop, set[Buffer]], Any]) -> list[Any]:
        """The units in order, each loop as `kernel(loop, the buffers that it must store)`."""
        order = sorted((self.phases[i], type(x) is not Step, i) for i, x in enumerate(self.units))
        done = []
        for _, _, i in order:
            unit = self.units[i]
            if isinstance(unit, Loop):
                buffers = filter(None, unit.accesses)
                needed = {b for b in buffers if b.lasts or self.last_read.get(b, -1) > i}
                unit = kernel(unit, needed)
            done.append(unit)
        return done


def _worth_joining(loop: Loop, statement: Statement, step: Step) -> bool:
    """Whether it would save a pass over memory, now or as the rule goes on.

    Updates of different parameters stay apart, so that one kernel serves them all.
    """
    shared = any(access.buffer in loop.accesses for access in statement.reads if access.buffer)
    large = loop.size > 2**14 and step.section != "update"
    return shared or large or statement.call == loop.statements[-1].call
