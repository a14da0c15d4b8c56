"""Following a call through its bytecode, so that each name is guarded just before it is used."""

from __future__ import annotations

import contextlib
import gc
import importlib.util
import inspect
import operator
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...arrays.devices import NAMESPACES
from ...nn import functional
from ...optim.optimizer import Stepped
from ...tensors.tensor import Tensor
from . import known
from .bytecode import TEXT, Uses, is_inside_try, uses_by_offset
from .reach import Reach

# The parts of this package that do nothing but array work and host calls.
_REPLAYABLE = tuple(
    f"{known.PACKAGE}.{name}"
    for name in (
        *("arrays", "engine", "ops", "tensors", "nn", "optim", "compiler", "distributions"),
        *("errors", "cuda", "accelerator", "autograd.function", "autograd.passes", "estimators"),
        *("training.steps", "training.scores", "utils.data", "vision.transforms", "vision.models"),
        *("backends.kernels", "linalg"),
    )
)
# But these read or set the state that host calls advance, or that of the whole process.
_NOT_REPLAYABLE = {
    "Generator.__init__", "Generator.manual_seed", "Generator.set_state", "Generator.stream",
    "Generator.initial_seed", "Optimizer.state_dict", "Optimizer.load_state_dict",
    "Optimizer.__repr__", "LRScheduler.state_dict", "LRScheduler.load_state_dict",
    "LRScheduler._rates", "ReduceLROnPlateau.step", "set_printoptions",
    "get_float32_matmul_precision", "set_float32_matmul_precision",
}  # fmt: skip
_PRINTING = inspect.unwrap(np.array2string).__globals__["__name__"]  # Where arrays become text.


def is_users(frame: types.FrameType) -> bool:
    """Whether this is neither our code, nor that of a library which ours calls."""
    module = frame.f_globals.get("__name__")
    arrays = any(module == array_type.__module__ for array_type in NAMESPACES)
    return not (known.is_ours(module) or known.is_library(module) or arrays)


_pauses: list[bool] = []  # For each thread that is tracing, whether the collector was on before.
_pausing = threading.Lock()


def _read(x: Stepped, name: str) -> Any:
    """An attribute's lookup, as a call that the trace hook reports."""
    return object.__getattribute__(x, name)


def _write(x: Stepped, name: str, value: Any) -> None:
    object.__setattr__(x, name, value)


@contextlib.contextmanager
def _prepared() -> Iterator[None]:
    """Pause the collector, whose finalizers are no part of the step, and report attributes."""
    with _pausing:
        _pauses.append(gc.isenabled())
        gc.disable()
        Stepped.__getattribute__, Stepped.__setattr__ = _read, _write  # type: ignore[assignment]
    try:
        yield
    finally:
        with _pausing:
            if _pauses.pop():
                gc.enable()
            if not _pauses:
                del Stepped.__getattribute__, Stepped.__setattr__


def _probe() -> None:
    """A call that must be reported. At a debugger's prompt, none is."""


class Follower:
    """Any Python function that the step has reached is followed, whatever its module is called."""

    def __init__(self, reach: Reach, refuse: Callable[[str], None]) -> None:
        self.reach, self.refuse = reach, refuse
        self.stopped = False  # Once the call is refused, there is nothing more to learn.
        self.ours: dict[int, types.CodeType] = {}  # The code of this package that has run, by id.
        self.followed: dict[int, tuple[types.CodeType, dict[int, Uses]]] = {}
        self.done: set[tuple[int, int, int]] = set()  # Each instruction's code, globals and offset.
        self.imported = False

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Python's trace hook reports each call, and then each instruction of those we choose."""
        outer, heard = sys.gettrace(), False

        def on_call(frame: types.FrameType, event: Any, arg: Any) -> Any:
            local = None
            if outer is not None:  # A debugger, or a coverage tool.
                local = outer(frame, event, arg)
                sys.settrace(on_call)
            if id(frame.f_code) in self.ours or self.stopped or not self._follows(frame):
                return local

            def on_event(frame: types.FrameType, event: Any, arg: Any) -> Any:
                nonlocal local, heard
                if event != "opcode":
                    local = local and local(frame, event, arg)
                elif not self.stopped:
                    heard = True
                    self._instruction(frame)
                return on_event

            frame.f_trace, frame.f_trace_opcodes = on_event, True
            return on_event

        self.reach.watch(Tensor, "Tensor")
        options = "NumPy's print options", operator.call, np.get_printoptions
        self.reach.when([TEXT, "__repr__", "__str__", _PRINTING], self.reach.guards.equal, *options)
        self.reach.code.add(id(_probe.__code__))
        self.reach.search()
        sys._getframe().f_trace_opcodes = True  # Python 3.12 must hear of this beforehand.
        with _prepared():
            sys.settrace(on_call)
            try:
                _probe()
                yield
            finally:
                heard = heard and sys.gettrace() is on_call
                sys.settrace(outer)
        if not heard:
            self.refuse("a debugger kept it from being followed")
        self._guard_our_functions()

    def _follows(self, frame: types.FrameType) -> bool:
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        if code is _read.__code__ or code is _write.__code__:
            if frame.f_back and id(frame.f_back.f_code) in self.followed:
                self.reach.note_use(frame.f_locals["x"], frame.f_locals["name"])
                self.reach.search()
            return False
        # An import is noted before any finder of another library runs, and stops the following.
        self.imported |= code.co_name == "_find_and_load_unlocked"
        if id(code) in self.reach.code:
            if id(code) not in self.followed:
                self.followed[id(code)] = code, uses_by_offset(code)
                self.reach.code.update(id(x) for x in code.co_consts if inspect.iscode(x))
            return True
        if known.is_ours(module):
            self.ours[id(code)] = code
            allowed = module.startswith(_REPLAYABLE) or module == known.PACKAGE
            if not allowed or code.co_qualname in _NOT_REPLAYABLE or code.co_name == "get_lr":
                self.refuse(f"it calls {code.co_qualname}")
            self.reach.name(("call", code.co_name))
            self.reach.search()
        elif module == _PRINTING:
            self.reach.name(_PRINTING)
        elif is_users(frame):
            self.refuse(f"it runs {code.co_qualname}, which it reaches in a way that is not seen")
        return False

    def _instruction(self, frame: types.FrameType) -> None:
        if (place := (id(frame.f_code), id(frame.f_globals), frame.f_lasti)) in self.done:
            return
        self.done.add(place)
        uses = self.followed[id(frame.f_code)][1][frame.f_lasti]
        if uses.global_name:
            self._global(frame, uses.global_name, not uses.is_lookup)
        if uses.imported:
            self._import(uses.imported, frame.f_globals.get("__package__"))
        if uses.attribute in known.UNSEEN_ATTRIBUTES:
            self.refuse(f"it uses .{uses.attribute}, which leads to state that cannot be watched")
        self.reach.name(*uses.names)
        self.reach.search()

    def _global(self, frame: types.FrameType, name: str, freely_used: bool) -> None:
        table, guards = frame.f_globals, self.reach.guards
        if name not in table:
            guards.equal(name, operator.contains, table, name)
            table = frame.f_builtins
        # `getattr(x, "name")` only names an attribute, and `copy` uses ids only as a memo.
        harmless = () if freely_used else (getattr, hasattr)
        harmless += (id,) * (frame.f_globals is vars(sys.modules["copy"]))  # type: ignore[assignment]
        if any(table.get(name) is function for function in harmless):
            guards.same(name, operator.getitem, table, name)
        else:
            self.reach.item(table, name, name, is_variable=True)

    def _import(self, name: str, package: str | None) -> None:
        with contextlib.suppress(ImportError):  # The import itself is about to say so.
            name = importlib.util.resolve_name(name, package)
        self.reach.guards.equal(name, operator.contains, sys.modules, name)
        for module in (name, name.partition(".")[0]):
            self.reach.item(sys.modules, module, module)
            self.reach.name(("bare", module))

    def _guard_our_functions(self) -> None:
        """A patch to a function or method of ours that has run must be noticed too."""
        for table, path in (*self.reach.our_tables, (vars(functional), "nn.functional")):
            for name, member in table.items():
                function = getattr(member, "fget", None) or getattr(member, "__func__", member)
                if type(function) is types.FunctionType and (name[0] != "_" or name[1] == "_"):
                    code = getattr(inspect.unwrap(function), "__code__", None)
                    if id(code) in self.ours and (id(table), name, False) not in self.reach.items:
                        self.reach.guards.same(f"{path}.{name}", operator.getitem, table, name)

    def is_inside_try(self) -> bool:
        """Whether a function that is being followed, and is running now, may catch an error."""
        frame: types.FrameType | None = sys._getframe()
        while frame is not None:
            if id(frame.f_code) in self.followed and is_inside_try(frame.f_code, frame.f_lasti):
                return True
            frame = frame.f_back
        return False
