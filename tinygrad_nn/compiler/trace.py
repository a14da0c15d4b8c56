"""Tracing one real call: what it reads, what it does, and what it leaves behind."""

from __future__ import annotations

import importlib.util
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .._tensor import Tensor
from ..backend.cpu import quiet_context
from ..backend.devices import CPU
from ..backend.namespace import XP, Rows
from ..backend.random import default_generator
from ..graph import now
from ..mode import Hook, mode, watching
from .guards import PACKAGE, Guards
from .program import Number, Opaque, mapped
from .tracer import Tracer, Tracing

T = TypeVar("T")
_BACKWARD = {f"{PACKAGE}.{name}" for name in ("graph", "ops.nodes", "backward")}
# Methods that read or set the state that host calls advance: a replay could not repeat them.
_NOT_REPLAYED = {
    "Generator.__init__", "Generator.manual_seed", "Generator.set_state", "Generator.get_state",
    "Optimizer.state_dict", "Optimizer.load_state_dict", "LRScheduler.load_state_dict",
}  # fmt: skip


class Trace(Hook):
    """Runs a function once, for real, and records it. `problem` says why it cannot be replayed."""

    def __init__(self, arguments: list[Tensor], fuse: bool | None) -> None:
        self.arguments, self.asked = arguments, bool(fuse)
        self.fuse = importlib.util.find_spec("numba") is not None if fuse is None else fuse
        self.problem: str | None = None
        self.guards = Guards(self.refuse, self._note)
        self.xp: Tracing | None = None
        self.grads: dict[Tensor, Tensor | None] = {}  # Each older tensor, and its `.grad` then.
        self.arrays: set[int] = set()  # The ids of their arrays, and of their gradients'.
        self.old_rows: list[Rows] = []
        self.start, self.section, self.calls = now(), "forward", 0
        self.cleared: set[Tensor] = set()
        self.seen: set[types.CodeType] = set()
        self.context = quiet_context()
        for x in arguments:
            self._note(x)

    def refuse(self, problem: str) -> None:
        self.problem = self.problem or problem

    def escape(self, how: str) -> None:
        self.refuse(f"it depends on {how}")

    def _note(self, x: Tensor) -> None:
        grad = self.grads.setdefault(x, x._grad)
        self.arrays.add(id(x._array))
        if rows := getattr(grad, "rows", None):
            self.old_rows.append(rows)
        elif grad is not None:
            self.arrays.add(id(grad._array))

    def call(self, function: Callable[..., T], args: Sequence[Any], kwargs: dict[str, Any]) -> T:
        outer, run = sys.gettrace(), mode.run

        def on_call(frame: types.FrameType, event: Any, arg: Any) -> Any:
            if frame.f_code not in self.seen and not self.problem:
                self._enter(frame)
            if outer is None:
                return None
            local = outer(frame, event, arg)  # A debugger, or a coverage tool.
            sys.settrace(on_call)
            return local

        mode.run = self.run
        try:
            with watching(self):
                sys.settrace(on_call)
                try:
                    return function(*args, **kwargs)
                finally:
                    sys.settrace(outer)
        finally:
            mode.run = run
            self.guards.finish()

    def _enter(self, frame: types.FrameType) -> None:
        code, module = frame.f_code, frame.f_globals.get("__name__") or ""
        self.seen.add(code)
        if module.partition(".")[0] not in (PACKAGE, "numpy", "cupy"):
            self.guards.enter(frame)
        elif code.co_qualname in _NOT_REPLAYED:
            self.refuse(f"it calls {code.co_qualname}")

    def tracing(self, xp: XP = None) -> Tracing:
        """The namespace that records. Its device is that of the first work, or the first tensor."""
        if self.xp is None:
            xp = xp or next((x._xp for x in self.grads), CPU)
            self.xp = Tracing(xp, self.fuse if xp is CPU else self.asked, self.refuse)
        if xp not in (None, self.xp.real):
            self.refuse("it computes on two devices")
        return self.xp

    def run(self, function: Callable[..., Any], xp: XP, *args: Any) -> Any:
        """Stands in for `mode.run`."""
        tracing = self.tracing(xp)
        if self.problem:
            args = mapped(lambda x: x.value if type(x) is Number else x, args)
            return self.context.run(function, xp, *args)
        caller = sys._getframe(1).f_globals["__name__"]
        self._label(tracing, caller, getattr(function, "__qualname__", ""))
        result = self.context.run(function, tracing, *mapped(tracing.lift, args))
        return mapped(tracing.lower, result)

    def _label(self, tracing: Tracing, caller: str, origin: str) -> None:
        before = self.section
        if caller in _BACKWARD:
            self.section = "backward"
        elif caller.startswith(f"{PACKAGE}.optim") or (
            before != "forward" and not mode.grad_enabled
        ):
            self.section = "update"
        elif origin.endswith(".forward") and before == "update":
            self.section = "forward"
        self.calls += 1
        origin = origin if "<" not in origin and origin[:1] != "_" else ""
        tracing.label = {"section": self.section, "origin": origin, "call": self.calls}
        if self.section != before or self.calls == 1:
            self._note_cleared(tracing)

    def _note_cleared(self, tracing: Tracing) -> None:
        """A replay lets go of old gradients where the step did, so that their memory is reused."""
        dropped = [x for x in self.guards.tensors if x._grad is None and self.grads[x] is not None]
        if dropped := [x for x in dropped if x not in self.cleared]:
            self.cleared.update(dropped)

            def zero_grad() -> None:
                for x in dropped:
                    x._grad = None

            tracing.add_step("host", (zero_grad,)).origin = ""

    def host(self, function: Callable[..., T], args: Sequence[Any]) -> T:
        owner = getattr(function, "__self__", default_generator)
        if owner is not default_generator and id(owner) not in self.guards.paths:
            self.refuse(f"it makes a new {type(owner).__name__} on each call")
        tracer, run = sys.gettrace(), mode.run
        sys.settrace(None)  # What this call reads is read again on each replay.
        mode.run, mode.hooks, hooks = self.context.run, (), mode.hooks
        try:
            result = function(*args)
        finally:
            mode.run, mode.hooks = run, hooks
            sys.settrace(tracer)
        if self.problem:
            return result
        tracing = self.tracing()

        def live(x: Any) -> Any:
            return Number("", x) if isinstance(x, int | float) else tracing.new(x, "result")

        results = mapped(live, result)
        step = tracing.add_step("host", (function, *map(Opaque, args)))
        step.results, step.origin = mapped(lambda x: x.ref if type(x) is Tracer else x, results), ""
        return mapped(tracing.lower, results)  # type: ignore[no-any-return]

    def forward(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        if self.problem or self.xp is None:
            return
        for x in inputs:
            if isinstance(x, Tensor) and (ref := self.xp.known(x._array)):
                array, exposed = ref.buffer.array, x._storage is not None and x._storage.exposed
                if array is not None and id(array) not in self.arrays and not exposed:
                    self.refuse(
                        f"{name} reads a tensor that it reaches in a way that cannot be guarded"
                    )

    def backward(self, node: Any, grad: Any, parts: Sequence[Any]) -> None:
        if node.time < self.start:
            self.refuse("its backward pass runs through ops that were done before the call")
