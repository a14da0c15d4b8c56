"""Tracing one real call: what it reads, what it does, and what it leaves behind."""

from __future__ import annotations

import gc
import importlib.util
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from .._tensor import Tensor
from ..backend.cpu import quiet_context
from ..backend.devices import CPU, NAMESPACES
from ..backend.namespace import XP, Rows
from ..backend.random import default_generator
from ..backward import seed
from ..errors import require
from ..gradients import dense
from ..graph import now
from ..mode import Hook, mode, watching
from .program import Number, Opaque, mapped
from .reach import PACKAGE, Reach
from .tracer import Tracer, Tracing

T = TypeVar("T")
SEED = "The gradient of the loss with respect to itself"
_BACKWARD = {f"{PACKAGE}.{name}" for name in ("graph", "ops.nodes", "backward")}
# Methods that read or set the state that host calls advance: a replay could not repeat them.
_NOT_REPLAYED = {
    "Generator.__init__", "Generator.manual_seed", "Generator.set_state", "Generator.get_state",
    "Generator.initial_seed", "Optimizer.state_dict", "Optimizer.load_state_dict",
    "LRScheduler.state_dict", "LRScheduler.load_state_dict",
}  # fmt: skip


def _parameters(function: Callable[..., Any]) -> Iterator[str]:
    """The names of a function's parameters, the last repeated as for `*args`."""
    names = list(inspect.signature(function).parameters)
    return itertools.chain(names, itertools.cycle(names[-1:]))


class Trace(Hook):
    """Runs a function once, for real, and records it. `problem` says why it cannot be replayed."""

    def __init__(self, arguments: list[Tensor], fuse: bool | None) -> None:
        self.arguments, self.must_fuse = arguments, bool(fuse)
        self.fuse = fuse is not False and importlib.util.find_spec("numba") is not None
        self.problem: str | None = None
        self.changed: str | None = None  # State that differed when a host call read it.
        self.reach = Reach(self.refuse, self._note)
        self.xp: Tracing | None = None
        self.grads: dict[Tensor, Tensor | None] = {}  # Each older tensor, and its `.grad` then.
        self.arrays: set[int] = set()  # The ids of their arrays, and of their gradients'.
        self.old_rows: list[Rows] = []
        self.start, self.section, self.calls = now(), "forward", 0
        self.cleared: set[Tensor] = set()  # Those whose old `.grad` the step has dropped.
        self.seen: set[types.CodeType] = set()  # The code that has run.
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
        """Run the function, with Python's trace hook reporting each piece of code that starts."""
        outer, run, collecting = sys.gettrace(), mode.run, gc.isenabled()

        def on_call(frame: types.FrameType, event: Any, arg: Any) -> Any:
            if frame.f_code not in self.seen and not self.problem:
                self._enter(frame)
            if outer is None:
                return None
            local = outer(frame, event, arg)  # A debugger, or a coverage tool.
            sys.settrace(on_call)
            return local

        try:
            mode.run = self.run
            gc.disable()  # It would run finalizers and callbacks that are no part of the step.
            with watching(self):
                sys.settrace(on_call)
                try:
                    return function(*args, **kwargs)
                finally:
                    sys.settrace(outer)
        finally:
            mode.run = run
            self.reach.finish()
            if collecting:
                gc.enable()

    def _enter(self, frame: types.FrameType) -> None:
        code, module = frame.f_code, frame.f_globals.get("__name__") or ""
        self.seen.add(code)
        if module.partition(".")[0] == PACKAGE:
            if code.co_qualname in _NOT_REPLAYED or code.co_name == "get_lr":
                self.refuse(f"it calls {code.co_qualname}")
        elif all(module != array_type.__module__ for array_type in NAMESPACES):
            self.reach.enter(frame)

    def tracing(self, xp: XP = None) -> Tracing:
        """The namespace that records. Its device is that of the first work, or the first tensor."""
        if self.xp is None:
            xp = xp or next((x._xp for x in self.grads), CPU)
            if xp is CPU and self.must_fuse and not self.fuse:
                require("numba", "fast")  # Before the step has done anything.
            self.xp = Tracing(xp, self.fuse if xp is CPU else self.must_fuse, self.refuse)
        if xp not in (None, self.xp.real):
            self.refuse("it computes on two devices")
        return self.xp

    def run(self, function: Callable[..., Any], xp: XP, *args: Any) -> Any:
        """Stands in for `mode.run`."""
        tracing = self.tracing(xp)
        if self.problem:
            args = mapped(lambda x: x.value if type(x) is Number else x, args)
            return self.context.run(function, xp, *args)
        if function is dense and any(args[0] is rows for rows in self.old_rows):
            # An old sparse gradient is written out. A replay does that before its program runs.
            written = self.context.run(function, xp, *args)
            self.arrays.add(id(written))
            return written
        caller, origin = sys._getframe(1), getattr(function, "__qualname__", "")
        if caller.f_back and caller.f_back.f_code is seed.__code__:
            origin = SEED
        self._label(tracing, caller.f_globals["__name__"], origin)
        try:
            result = self.context.run(function, tracing, *mapped(tracing.lift, args))
        except IndexError:
            self.refuse("it catches an error that depends on values")
            raise
        return mapped(tracing.lower, result)

    def _label(self, tracing: Tracing, caller: str, origin: str) -> None:
        """Say which part of the step the next work is, from the module that asked for it."""
        section, updating = self.section, caller.startswith(f"{PACKAGE}.optim")
        if caller in _BACKWARD or origin == SEED:
            section = "backward"
        elif updating or (section != "forward" and not mode.grad_enabled):
            section = "update"
        elif origin.endswith(".forward") and section == "update":
            section = "forward"
        self._enter_section(tracing, section)
        if "<" not in origin and origin[:1] != "_" and origin != "by_name":
            tracing.label["origin"] = origin

    def _enter_section(self, tracing: Tracing, section: str) -> None:
        self.calls += 1
        tracing.label = {"section": section, "origin": "", "call": self.calls}
        if section != self.section or self.calls == 1:
            self._note_cleared(tracing)
        self.section = section

    def _note_cleared(self, tracing: Tracing) -> None:
        """A replay lets go of old gradients where the step did, so that their memory is reused."""
        dropped = [x for x in self.reach.tensors if x._grad is None and self.grads[x] is not None]
        if dropped := [x for x in dropped if x not in self.cleared]:
            self.cleared.update(dropped)

            def zero_grad() -> None:
                for x in dropped:
                    x._grad = None

            tracing.add_step("host", (zero_grad,))

    def host(self, function: Callable[..., T], args: Sequence[Any]) -> T:
        """Record a call of Python that each replay makes too, as for a rate or a random key."""
        owner = getattr(function, "__self__", default_generator)
        if owner is not default_generator:
            if id(owner) not in self.reach.paths:
                self.refuse(f"it makes a new {type(owner).__name__} on each call")
            # A setting that is changed for this call and then put back would not be on a replay.
            self.changed = self.changed or self.reach.settings.broken()
        on_call, run = sys.gettrace(), mode.run
        sys.settrace(None)  # What this call reads is read again on each replay.
        mode.run, mode.hooks, hooks = self.context.run, (), mode.hooks
        try:
            result = function(*args)
        finally:
            mode.run, mode.hooks = run, hooks
            sys.settrace(on_call)
        if self.problem:
            return result
        tracing = self.tracing()
        self._enter_section(tracing, self.section if owner is default_generator else "update")

        def live(x: Any) -> Any:
            return Number("", x) if isinstance(x, int | float) else tracing.new(x, "result")

        results = mapped(live, result)
        step = tracing.add_step("host", (function, *map(Opaque, _parameters(function), args)))
        step.results = mapped(lambda x: x.ref if type(x) is Tracer else x, results)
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
