"""Tracing one real call: what it reads, what it does, and what it leaves behind."""

from __future__ import annotations

import importlib.util
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from ...arrays.cpu import quiet_context
from ...arrays.devices import CPU
from ...arrays.namespace import XP, by_name
from ...arrays.random import default_generator
from ...arrays.sparse import Rows
from ...engine.graph import now
from ...engine.hooks import Hook, watching
from ...engine.mode import mode
from ...engine.sparse import dense
from ...errors import require
from ...optim.lr_scheduler import LRScheduler
from ...optim.optimizer import update
from ...tensors.backward import gradient_of_loss
from ...tensors.tensor import Tensor
from ..program.steps import Buffer, Number, Opaque, leaves, mapped, value_of
from .follow import Follower, is_users
from .reach import SCHEDULE_POSITION, Reach
from .schedules import checked, schedules_in, settings_in, unsafe_code, unsafe_later
from .tracer import Tracer, Tracing

T = TypeVar("T")
_CHECKS = ("check_range", "take", "put", "view_at")  # The steps that raise for some values.


def _parameters(function: Callable[..., Any]) -> Iterator[str]:
    """The names of a function's parameters, the last repeated as for `*args`."""
    names = list(inspect.signature(function).parameters)
    return itertools.chain(names, itertools.cycle(names[-1:]))


def _is_importing(frame: types.FrameType | None) -> bool:
    """Whether a host call runs this frame for an import, which a replay does not repeat."""
    while frame is not None and frame.f_code is not Trace.host.__code__:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            return True
        frame = frame.f_back
    return False


class Trace(Hook):
    """Runs a function once, for real, and records it. `problem` says why it cannot be replayed."""

    def __init__(self, arguments: list[Tensor], fuse: bool | None) -> None:
        self.arguments, self.must_fuse = arguments, bool(fuse)
        self.fuse = fuse is not False and importlib.util.find_spec("llvmlite") is not None
        self.problem: str | None = None
        self.changed: str | None = None  # State that differed when a host call read it.
        self.reach = Reach(self.refuse, self._note)
        self.xp: Tracing | None = None
        self.grads: dict[Tensor, Tensor | None] = {}  # Each older tensor, and its `.grad` then.
        self.arrays: set[int] = set()  # The ids of their arrays, and of their gradients'.
        self.grad_arrays: list[tuple[Tensor, Any]] = []
        self.old_rows: list[Rows] = []
        self.start, self.section, self.calls = now(), "forward", 0
        self.cleared: set[Tensor] = set()  # Those whose old `.grad` the step has dropped.
        self.follower = Follower(self.reach, self.refuse)
        self.constants: dict[int, tuple[Any, bytes]] = {}  # NumPy's arrays, as first used.
        self.advanced: list[tuple[Any, str]] = []  # The tables and keys that host calls change.
        self.context, self.run_eagerly = quiet_context(), mode.run
        for x in arguments:
            self._note(x)

    def refuse(self, problem: str) -> None:
        self.problem, self.follower.stopped = self.problem or problem, True

    def escape(self, how: str) -> None:
        self.refuse(f"it depends on {how}")

    def _note(self, x: Tensor) -> None:
        grad = self.grads.setdefault(x, x._grad)
        self.arrays.add(id(x._array))
        if grad is not None and not getattr(grad, "rows", None):
            self.grad_arrays.append((grad, grad._array))
            if vars(grad):
                self.refuse("a .grad has attributes of its own")
        if rows := getattr(grad, "rows", None):
            self.old_rows.append(rows)
        elif grad is not None:
            self.arrays.add(id(grad._array))

    def call(self, function: Callable[..., T], args: Sequence[Any], kwargs: dict[str, Any]) -> T:
        follower = self.follower
        try:
            mode.run = self.run
            with watching(self), follower.following():
                result = function(*args, **kwargs)
            self._conclude()
            return result
        finally:
            mode.run = self.run_eagerly
            self.reach.finish()
            del follower.refuse  # It holds this object.

    def _conclude(self) -> None:
        """The tests that need the whole call."""
        reach = self.reach
        self._check_constants(self.constants)
        self._check_views()
        if self.follower.imported:
            self.changed = "which modules are imported"
        if any(grad._array is not array for grad, array in self.grad_arrays):
            self.changed = "the memory of a .grad"
        for table, key in self.advanced:
            if id(table) in reach.paths or (id(table), key, False) in reach.items:
                self.refuse(f"it both advances {key!r} and can read it; read that outside")
        if "grad_fn" in reach.names and not all(x.is_leaf for x in self.arguments):
            self.refuse("it looks at the history of an argument")
        self.changed = self.changed or reach.guards.changed()

    def _check_views(self) -> None:
        """A view at a 0-d tensor is a step's result, so no write would pass to or from it."""
        viewed = set[Buffer]()
        for step in self.xp.steps if self.xp else ():
            if not viewed.isdisjoint(step.writes):
                self.refuse("it writes to a tensor that it has indexed with a 0-d tensor")
            if step.name == "view_at":
                viewed.update((step.reads[0], step.results.buffer))
                step.results.buffer.kind = "view"

    def tracing(self, xp: XP = None) -> Tracing:
        """The namespace that records. Its device is that of the first work, or the first tensor."""
        if self.xp is None:
            xp = xp or next((x._xp for x in self.grads), CPU)
            if xp is CPU and self.must_fuse and not self.fuse:
                require("llvmlite", "fast")  # Before the step has done anything.
            self.xp = Tracing(xp, self.fuse if xp is CPU else self.must_fuse, self.refuse)
        if xp not in (None, self.xp.real):
            self.refuse("it computes on two devices")
        return self.xp

    def run(self, function: Callable[..., Any], xp: XP, *args: Any) -> Any:
        """Stands in for `mode.run`."""
        tracing = self.tracing(xp)
        if self.problem:
            args = mapped(lambda x: x.value if type(x) is Number else x, args)
            return self.run_eagerly(function, xp, *args)
        if function is dense and any(args[0] is rows for rows in self.old_rows):
            # An old sparse gradient is written out. A replay does that before its program runs.
            written = self.context.run(function, xp, *args)
            self.arrays.add(id(written))
            return written
        self._label(tracing, function)
        args, count = mapped(tracing.lift, args), len(tracing.steps)
        self._note_numpy_arrays(args)
        try:
            result = self.context.run(function, tracing, *args)
        except (IndexError, ValueError):
            self.refuse("it catches an error that depends on values")
            raise
        checks = any(step.name in _CHECKS for step in tracing.steps[count:])
        if checks and self.follower.is_inside_try():
            self.refuse("it catches errors, and a bad index or label would raise one")
        return mapped(tracing.lower, result)

    def _note_numpy_arrays(self, args: Any) -> None:
        """NumPy's own writes are not recorded, so none may touch an array that is being used."""
        for x in leaves(args, Tracer):
            array = x.ref.buffer.array
            if type(array) is not np.ndarray:
                continue
            if id(array) not in self.arrays:
                self.constants.setdefault(id(array), (array, array.tobytes()))
                self._check_constants([id(array)])
            if shared := {id(a) for a in self.reach.arrays if np.may_share_memory(a, array)}:
                self.changed = self.changed or self.reach.guards.changed(shared)

    def _check_constants(self, ids: Iterable[int]) -> None:
        for array, values in map(self.constants.__getitem__, ids):
            if array.tobytes() != values:
                self.refuse("it changes a NumPy array after a tensor has used it")

    def _label(self, tracing: Tracing, function: Callable[..., Any]) -> None:
        """Say which part of the step the next work is, and what asked for it."""
        section, origin = self.section, getattr(function, "__qualname__", "")
        if mode.in_backward or function is gradient_of_loss:
            section = "backward"
        elif function is update or (section != "forward" and not mode.grad_enabled):
            section = "update"
        elif origin.endswith(".forward") and section == "update":
            section = "forward"
        self._enter_section(tracing, section)
        if function is gradient_of_loss:
            tracing.label["origin"] = function.__doc__
        elif "<" not in origin and origin[:1] != "_" and function is not by_name:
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
        on_call, run = sys.gettrace(), mode.run
        users_code: list[str | None] = []  # For each of a user's functions, what is unsafe in it.

        def note(frame: types.FrameType, event: str, arg: Any) -> None:
            if is_users(frame) and not _is_importing(frame):
                users_code.append(unsafe_code(frame.f_code, frame.f_globals, frame.f_locals))

        sys.settrace(None)  # What this call reads is read again on each replay.
        mode.run, mode.hooks, hooks = self.run_eagerly, (), mode.hooks
        try:
            owner = getattr(function, "__self__", default_generator)
            if owner is not default_generator:
                self._check_owner(owner)
                for chained in schedules_in(owner)[1:]:
                    users_code += unsafe_later(chained)
            sys.settrace(note)
            result = function(*args)
            sys.settrace(None)
            if users_code:  # It may read anything that the step has changed, and will put back.
                self.changed = self.changed or self.reach.guards.changed()
        finally:
            mode.run, mode.hooks = run, hooks
            sys.settrace(on_call)
        for name in filter(None, users_code):
            self.refuse(f"{name} assigns to state or reads a gradient")
        if self.problem:
            return result
        tracing = self.tracing()
        self._enter_section(tracing, self.section if owner is default_generator else "update")

        def live(x: Any) -> Any:
            if isinstance(x, int | float):
                return Number("", x, self._read_rate)
            if type(x := tracing.new(x, "result")) is not Tracer and result is not None:
                self.refuse(f"an optimizer's numbers() gives a {type(x).__name__}, not a number")
            return x

        results = mapped(live, result)
        call = checked(function, self.reach.guards, self.reach.tensors) if users_code else function
        step = tracing.add_step("host", (call, *map(Opaque, _parameters(function), args)))
        step.in_order = owner is not default_generator  # It may read a tensor, as a rate can be.
        step.results = mapped(lambda x: x.ref if type(x) is Tracer else x, results)
        return mapped(tracing.lower, results)  # type: ignore[no-any-return]

    def _read_rate(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        self.escape(
            "arithmetic on the learning rate in an optimizer's update(); do that in numbers()"
        )
        return value_of(function, operands)

    def _check_owner(self, owner: Any) -> None:
        """An optimizer or a scheduler must be one that a replay finds as this call found it."""
        if id(owner) not in self.reach.paths:
            self.refuse(f"it makes a new {type(owner).__name__} on each call")
        optimizer = owner.optimizer if isinstance(owner, LRScheduler) else owner
        groups = getattr(optimizer, "param_groups", [])
        states = [x for x in getattr(optimizer, "state", {}).values() if type(x) is dict]
        tables = [vars(owner), *groups, *states]
        if optimizer is owner:
            self.advanced += [(state, "step") for state in states]
        else:
            self.advanced += [(group, "lr") for group in groups]
            for table in map(vars, schedules_in(owner)):
                tables.append(table)
                self.reach.guards.same("a schedule's optimizer", dict.get, table, "optimizer")
                self.advanced += [(table, name) for name in SCHEDULE_POSITION]
                self.reach.item(table, "cycle_momentum", "cycle_momentum")
                if table.get("cycle_momentum"):
                    self.refuse("its schedule changes the momentum; pass cycle_momentum=False")
        # A setting that is changed for this call and then put back would not be on a replay.
        self.changed = self.changed or self.reach.guards.changed(settings_in(tables, set()))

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
