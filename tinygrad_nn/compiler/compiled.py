"""A compiled function. Each call is replayed, traced or run eagerly, and takes effect once."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import threading
import types
import warnings
from collections.abc import Callable
from typing import Any

from .._tensor import Tensor
from ..errors import CompileWarning
from ..mode import mode
from ..nn import Module
from .arguments import Arguments, tensor_names
from .guards import Guards
from .reach import Wrapper
from .replay import Replay
from .trace import Trace

MOST_TRACES = 8
MOST_UNSETTLED = 3  # Traces in a row with side effects. A first call or two may set things up.


@dataclasses.dataclass
class Stats:
    """How many calls were traced, replayed and run eagerly, and the last reason for the latter."""

    traces: int = 0
    replays: int = 0
    eager: int = 0
    reason: str | None = None


class Eager:
    """A trace that cannot be replayed. While its guards hold, tracing again would not help."""

    def __init__(self, guards: Guards) -> None:
        self.guards = guards

    def mismatch(self, arguments: list[Tensor]) -> str | None:
        return self.guards.broken()


class Compiled(Wrapper):
    """What `compile` returns for a function."""

    # Its own state is in slots, and `__dict__` holds what users set on it, which must be guarded.
    __slots__ = (
        "fuse", "stats", "_traces", "_latest", "_held", "_unsettled", "_warned", "_busy",
        "__dict__", "__weakref__",
    )  # fmt: skip

    def __init__(self, function: Callable[..., Any], fuse: bool | None) -> None:
        functools.update_wrapper(self, function, updated=())
        vars(self).update(vars(function) if inspect.isfunction(function) else {})
        self.function, self.fuse, self.stats = function, fuse, Stats()
        self._traces: dict[Any, list[Replay | Eager]] = {}
        self._latest: Replay | None = None
        self._held: list[Any] = []  # The objects whose ids are in keys, so that none is reused.
        self._unsettled, self._warned = 0, False
        self._busy = threading.Lock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if mode.hooks:  # A tool that is watching must see every op.
            return self.function(*args, **kwargs)
        if not self._busy.locked():  # A program's memory serves one call at a time.
            with self._busy:
                call = Arguments(args, kwargs)
                found = self._find(call)
                if type(found) is Replay:
                    self.stats.replays += 1
                    self._latest, self._unsettled = found, 0
                    return found(call.tensors)
                if type(found) is str and self._may_trace(found):
                    return self._trace(call, args, kwargs)
        self.stats.eager += 1
        return self.function(*args, **kwargs)

    def _find(self, call: Arguments) -> Replay | Eager | str:
        """The trace that applies to a call, or else what has changed since the last one used."""
        traces, change = self._traces.get(call.key, []), "the kind or value of an argument"
        for known in traces:
            why = known.mismatch(call.tensors)
            if why is None:
                if known is not traces[0]:  # A miss costs more than a hit: try this one first.
                    traces.remove(known)
                    traces.insert(0, known)
                return known
            if known is traces[0]:
                change = why
        return change

    def _may_trace(self, change: str) -> bool:
        if sum(map(len, self._traces.values())) >= MOST_TRACES:
            self._warn(f"it was traced {MOST_TRACES} times, and {change} changed again")
            return False
        return self._unsettled < MOST_UNSETTLED

    def _trace(self, call: Arguments, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        trace = Trace(call.tensors, self.fuse)
        trace.reach.watch(self.function, "self")
        for x in call.objects:
            trace.reach.watch(x, type(x).__name__.lower())
        before = [(x._array, x._node) for x in call.tensors]
        self.stats.traces += 1
        result = trace.call(self.function, args, kwargs)

        changed, after = trace.changed or trace.reach.guards.broken(), Arguments(args, kwargs)
        same = all(a is x._array and n is x._node for (a, n), x in zip(before, after.tensors))
        if not changed and (after.key != call.key or not same):
            changed = "an argument, or the grad mode"
        self._unsettled = self._unsettled + 1 if changed else 0
        if not changed:
            self._keep(call, trace, result, tensor_names(self.function, args, kwargs))
        if trace.problem:
            self._warn(trace.problem)
        elif self._unsettled == MOST_UNSETTLED:
            self._warn(f"each call changes {changed}, which a replay would not do")
        return result

    def _keep(self, call: Arguments, trace: Trace, result: Any, names: list[str]) -> None:
        known: Replay | Eager = Eager(trace.reach.guards)
        replay = None if trace.problem else Replay(trace, result, names)
        if replay and not trace.problem:  # Making the replay may have found one.
            known = self._latest = replay
        self._traces.setdefault(call.key, []).insert(0, known)
        self._held += call.objects

    def _warn(self, reason: str) -> None:
        self.stats.reason = reason
        if not self._warned:
            self._warned = True
            name = getattr(self.function, "__qualname__", type(self.function).__name__)
            message = f"compile: {name} runs eagerly, because {reason}"
            warnings.warn(message, CompileWarning, stacklevel=4)

    @property
    def source(self) -> str:
        """The latest program as Python on NumPy, before any of its steps are fused."""
        if self._latest is None:
            why = self.stats.reason or "call the function twice first"
            raise RuntimeError(f"compile: there is no program to show: {why}")
        return self._latest.listing().text

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __deepcopy__(self, memo: dict[int, Any]) -> Compiled:
        return Compiled(copy.deepcopy(self.function, memo), self.fuse)


def compile(function: Any = None, *, fuse: bool | None = None) -> Any:
    """Make a training step, an inference function or a module faster, with the same results.

    The first calls are traced; later ones replay the trace while the Python state that it depends
    on is the same. What cannot be replayed runs eagerly, with a warning that says why.

    `fuse` compiles chains of steps into loops with Numba. By default it does if Numba is installed.
    On a GPU it makes CUDA kernels, and only if asked to.
    """
    if function is None:
        return functools.partial(compile, fuse=fuse)
    if not callable(function):
        raise TypeError(f"compile: expected a function or a module, not {type(function).__name__}")
    if isinstance(function, Module):
        return _compiled_module(function, fuse)
    return Compiled(function, fuse)


def _compiled_module(module: Module, fuse: bool | None) -> Any:
    """A twin that shares the module's dict of attributes, and so its parameters, keys and mode."""
    kind = type(module)
    call = Compiled(kind.__call__, fuse)
    members = {
        "__call__": call,
        "__module__": __name__,
        # A copy or a pickle is of the module, which is then compiled afresh.
        "__reduce__": lambda self: (functools.partial(compile, fuse=fuse), (module,)),
        "stats": call.stats,
        "source": property(lambda self: call.source),
    }
    twin: Any = object.__new__(type(kind.__name__, (kind,), members))
    object.__setattr__(twin, "__dict__", vars(module))
    return twin
