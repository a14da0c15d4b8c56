"""A finished trace: when it applies, and running it in place of the function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._tensor import Tensor
from ..backend.cpu import quiet_context
from ..graph import now
from ..mode import no_grad
from ..ops.views import check_writable
from ..variable import storage_of
from . import emit, naming, passes
from .program import Program
from .results import Results
from .trace import Trace


def _layout(grad: Any) -> Any:
    return None if getattr(grad, "rows", None) else (grad._array.strides, grad._node)


class Replay:
    """The tensors of a call are numbered: first its arguments, then the older ones it can reach."""

    def __init__(self, trace: Trace, result: Any, names: list[str]) -> None:
        self.guards, xp = trace.guards, trace.tracing()
        self.older = trace.guards.tensors
        tensors = [*trace.arguments, *self.older]
        grads = [trace.grads[x] for x in tensors]
        self.had_none = [grad is None for grad in grads]

        # An argument or a gradient that the step can also reach by name must be that same one.
        named = {id(x._array) for x in self.older}
        self.pinned = [(i, x) for i, x in enumerate(trace.arguments) if id(x._array) in named]
        older = set(self.older)
        self.pinned_grads = [(i, grad) for i, grad in enumerate(grads) if grad in older]

        # Gradients that the step uses as it finds them are handed in, as the arguments are.
        if any(xp.known(rows.source) for rows in trace.old_rows):
            trace.refuse("it uses a sparse gradient from before the call")
        dense = [(i, grad) for i, grad in enumerate(grads) if grad is not None and _layout(grad)]
        self.read_grads = [(i, _layout(grad)) for i, grad in dense if xp.known(grad._array)]
        given = [
            *trace.arguments,
            *(tensors_grad for i, _ in self.read_grads if (tensors_grad := grads[i]) is not None),
        ]
        inputs = [xp.as_input(x._array) for x in given]

        self.results = Results(trace, tensors, result)
        self.program = Program(xp.real, xp.fuse, inputs, xp.steps, self.results.refs)
        written = {buffer for step in xp.steps for buffer in step.writes}
        self.changes_inputs = [i for i, buffer in enumerate(inputs) if buffer in written]
        self.state = [buffer.array for buffer in xp.older if buffer.kind == "state"]
        self.changed = [buffer.array for buffer in written if buffer.kind == "state"]
        ids = set(map(id, self.changed))
        self.storages = {storage_of(x) for x in self.older if id(x._array) in ids}
        if not ids <= named:
            trace.refuse("it writes to memory that it reaches in a way that cannot be guarded")
        if self._overlap(self.changed, self.state) or self._clash(given):
            trace.refuse("it writes to memory that two of its tensors share")

        read = [tensors[i] for i, _ in self.read_grads]
        naming.name_buffers(self.program, trace, names, read)
        self.function: Callable[..., Any] | None = None
        self.context = quiet_context()

    def _overlap(self, these: list[Any], those: list[Any]) -> bool:
        shares = self.program.xp.library.may_share_memory
        return any(a is not b and shares(a, b) for a in these for b in those)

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
        changed = [given[i]._array for i in self.changes_inputs]
        return self._overlap(changed, [*self.state, *(x._array for x in given)])

    def mismatch(self, arguments: list[Tensor]) -> str | None:
        """Why this trace does not apply to a call of the same kind, if it does not."""
        if not self.guards.hold():
            return self.guards.broken()
        tensors = arguments + self.older
        if [x._grad is None for x in tensors] != self.had_none:
            return "which tensors have a .grad"
        for i, layout in self.read_grads:
            if _layout(tensors[i]._grad) != layout:
                return "the layout of a .grad"
        for i, x in self.pinned:
            if arguments[i] is not x:
                return "which argument is a tensor that the step also reaches by name"
        for i, x in self.pinned_grads:
            if tensors[i]._grad is not x:
                return "which tensor a .grad is"
        if self._clash(self._given(arguments, tensors)):
            return "which memory its arguments share"
        return None

    def _given(self, arguments: list[Any], tensors: list[Any]) -> list[Tensor]:
        return (
            arguments + [tensors[i]._grad for i, _ in self.read_grads]
            if self.read_grads
            else arguments
        )

    def __call__(self, arguments: list[Tensor]) -> Any:
        if self.function is None:
            self.function = emit.build(passes.optimise(self.program))
        tensors = arguments + self.older
        given = self._given(arguments, tensors)
        for i in self.changes_inputs:
            with no_grad():
                check_writable("compiled step", given[i])
        try:
            arrays = self.context.run(self.function, *[x._array for x in given])
        finally:
            time = now()
            for storage in self.storages:
                storage.stamp[0] = time
            for i in self.changes_inputs:
                storage_of(given[i]).stamp[0] = time
        return self.results.rebuild(tensors, arrays)

    def source(self) -> str:
        return emit.Source(passes.optimise(self.program, fuse=False)).text
