"""A finished trace: when it applies, and running it in place of the function."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays.cpu import quiet_context
from ..arrays.devices import CPU
from ..engine.mode import no_grad
from ..engine.state import mark_written, storage_of
from ..ops.writes import check_writable
from ..tensors.tensor import Tensor
from .capture.trace import Trace
from .program import emit, naming, passes
from .program.steps import Program
from .results import Results


def _layout(grad: Any) -> Any:
    return grad._array.strides, grad._node


class Replay:
    """The tensors of a call are numbered: first its arguments, then the older ones it can reach."""

    def __init__(self, trace: Trace, result: Any, names: list[str], containers: list[Any]) -> None:
        xp = trace.tracing()
        self.older = trace.reach.tensors
        tensors = [*trace.arguments, *self.older]
        grads = [trace.grads[x] for x in tensors]
        self.had_none = [grad is None for grad in grads]
        self._pin(trace.arguments, grads)
        given = self._choose_inputs(trace, grads)
        inputs = [xp.as_input(x._array) for x in given]
        self.results = Results(trace, tensors, result, containers)
        self.program = Program(xp.real, xp.fuse, inputs, xp.steps, self.results.refs)
        self._note_writes(trace, given)
        naming.name_buffers(self.program, trace, names, [tensors[i] for i, _ in self.read_grads])
        self.function: Callable[..., Any] | None = None  # Built on the first replay.
        self.context, self.must_fuse = quiet_context(), trace.must_fuse

    def _pin(self, arguments: list[Tensor], grads: list[Any]) -> None:
        """An argument or a gradient that the step can also reach by name must be that same one."""
        older, arrays = set(self.older), {id(x._array) for x in self.older}
        self.pinned = [(i, x) for i, x in enumerate(arguments) if id(x._array) in arrays]
        self.not_given = older.difference(arguments)
        self.pinned_grads = [(i, grad) for i, grad in enumerate(grads) if grad in older]

    def _choose_inputs(self, trace: Trace, grads: list[Any]) -> list[Tensor]:
        """The arguments, then the gradients that the step uses as it finds them."""
        xp = trace.tracing()
        if any(xp.known(rows.source) for rows in trace.old_rows):
            trace.refuse("it uses a sparse gradient from before the call")
        self.read_grads = [
            (i, _layout(grad))
            for i, grad in enumerate(grads)
            if grad is not None and not getattr(grad, "rows", None) and xp.known(grad._array)
        ]
        given = trace.arguments + [grads[i] for i, _ in self.read_grads]
        self.times_given = [sum(x._array is other._array for other in given) for x in given]
        if max(self.times_given[len(trace.arguments) :], default=1) > 1:
            trace.refuse("it is given a .grad twice, as an argument or as another tensor's")
        if any(vars(x) for x in trace.arguments):
            trace.refuse("a tensor that it is given has attributes of its own")
        return given

    def _note_writes(self, trace: Trace, given: list[Tensor]) -> None:
        """Find the older memory that the program writes to, which each replay must mark."""
        written = {buffer for step in self.program.steps for buffer in step.writes}
        self.changes_inputs = [i for i, x in enumerate(self.program.inputs) if x in written]
        self.state = [buffer.array for buffer in trace.tracing().older if buffer.kind == "state"]
        if self.program.xp is CPU:  # The step may read these through NumPy, which is not recorded.
            self.state += [x[...] for x in trace.reach.arrays if isinstance(x, np.ndarray)]
        self.changed = [buffer.array for buffer in written if buffer.kind == "state"]
        ids = set(map(id, self.changed))
        self.written = [x for x in self.older if id(x._array) in ids]
        self.storages = set(map(storage_of, self.written))
        if not ids <= {id(x._array) for x in self.older}:
            trace.refuse("it writes to memory that it reaches in a way that cannot be guarded")
        if self._overlap(self.changed, self.state) or self._clash(given):
            trace.refuse("it writes to memory that two of its tensors share")

    def _overlap(self, these: list[Any], those: list[Any]) -> bool:
        shares = self.program.xp.library.may_share_memory
        return any(a is not b and type(a) is type(b) and shares(a, b) for a in these for b in those)

    def _clash(self, given: list[Tensor]) -> bool:
        """Whether a write could reach an input by a way that the trace knows nothing of."""
        for x in given:
            if (storage := x._storage) is not None:
                if storage in self.storages and all(x is not pin for _, pin in self.pinned):
                    return True
                exposed = storage.exposed and any(other.exposed for other in self.storages)
                if exposed and self._overlap([x._array], self.changed):
                    return True
        if not self.changes_inputs:
            return False
        users = collections.Counter(map(storage_of, given + self.older))
        shares = self.program.xp.library.may_share_memory
        for i in self.changes_inputs:
            x, storage = given[i]._array, storage_of(given[i])
            if storage.exposed or users[storage] > 1:
                arrays = *self.state, *(other._array for other in given)
                if sum(type(x) is type(a) and shares(x, a) for a in arrays) > self.times_given[i]:
                    return True
        return False

    def mismatch(self, arguments: list[Tensor]) -> str | None:
        """Why this trace does not apply to a call of the same kind whose guards hold, if so."""
        tensors = arguments + self.older
        if [x._grad is None for x in tensors] != self.had_none:
            return "which tensors have a .grad"
        for i, layout in self.read_grads:
            if _layout(tensors[i]._grad) != layout:
                return "the layout of a .grad"
        moved = self.pinned and any(arguments[i] is not x for i, x in self.pinned)
        if moved or not self.not_given.isdisjoint(arguments):
            return "which argument is a tensor that the step also reaches by name"
        for i, x in self.pinned_grads:
            if tensors[i]._grad is not x:
                return "which tensor a .grad is"
        if self._clash(self._given(arguments, tensors)):
            return "which memory its arguments share"
        return None

    def _given(self, arguments: list[Any], tensors: list[Any]) -> list[Tensor]:
        if not self.read_grads:
            return arguments
        return arguments + [tensors[i]._grad for i, _ in self.read_grads]

    def __call__(self, arguments: list[Tensor], containers: list[Any]) -> Any:
        if self.function is None:
            self.function = emit.build(self.program, self.must_fuse)
        tensors = arguments + self.older
        given = self._given(arguments, tensors)
        if self.changes_inputs:
            with no_grad():
                for i in self.changes_inputs:
                    check_writable("compiled step", given[i])
        try:
            arrays = self.context.run(self.function, *[x._array for x in given])
        finally:
            for x in self.written:
                mark_written(x)
            for i in self.changes_inputs:
                mark_written(given[i])
        return self.results.rebuild(tensors, arrays, containers)

    def listing(self) -> emit.Source:
        return emit.Listing(passes.live_plan(self.program))
