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

from ..engine.mode import mode
from ..errors import CompileWarning
from ..nn import Module
from .capture.arguments import Arguments
from .capture.reach import Wrapper
from .capture.trace import Trace
from .replay import Replay
from .traces import Entry, Traces

MOST_UNSETTLED = 3  # Traces in a row with side effects. A first call or two may set things up.


@dataclasses.dataclass
class Stats:
    """How many calls were traced, replayed and run eagerly, and the last reason for the latter."""

    traces: int = 0
    replays: int = 0
    eager: int = 0
    reason: str | None = None


class Compiled(Wrapper):
    """What `compile` returns for a function."""

    # Its own state is in slots, and `__dict__` holds what users set on it, which must be guarded.
    __slots__ = (
        "fuse", "fullgraph", "stats", "_traces", "_latest", "_unsettled", "_warned", "_busy",
        "__dict__", "__weakref__",
    )  # fmt: skip

    def __init__(self, function: Callable[..., Any], fuse: bool | None, fullgraph: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        vars(self).update(vars(function) if inspect.isfunction(function) else {})
        self.function, self.fuse, self.stats = function, fuse, Stats()
        self.fullgraph, self._traces = fullgraph, Traces()
        self._latest: Replay | None = None
        self._unsettled, self._warned = 0, False
        self._busy = threading.Lock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if mode.hooks:  # A tool that is watching must see every op.
            return self.function(*args, **kwargs)
        if not self._busy.locked():  # A program's memory serves one call at a time.
            with self._busy:
                call = Arguments(args, kwargs)
                found = self._traces.find(call)
                if not isinstance(found, Entry):
                    if self._may_trace(call, found):
                        return self._trace(call)
                elif found.replay is not None:
                    self.stats.replays += 1
                    self._latest, self._unsettled = found.replay, 0
                    return found.replay(call.tensors, call.containers)
                if self.fullgraph and self.stats.reason:
                    raise RuntimeError(f"compile: cannot replay, because {self.stats.reason}")
        self.stats.eager += 1
        return self.function(*args, **kwargs)

    def _may_trace(self, call: Arguments, change: str | None) -> bool:
        if self._unsettled >= MOST_UNSETTLED:
            return False
        if self._traces.make_room(call.key):
            return True
        if not self._warned and self._traces.is_overwhelmed(call.key):
            remedy = "keep it in a tensor, and change that in place"
            if change is None:
                arguments = call.by_name(self.function)
                name = self._traces.varying_argument(arguments)
                change, remedy = f"the argument {name}", "pass tensors in its place"
                if name and arguments[name].tensors:
                    change, remedy = f"the shape or kind of {name}", "pad it to a few fixed shapes"
            self._warn(f"{change} keeps changing; {remedy}")
        return False

    def _trace(self, call: Arguments) -> Any:
        trace = Trace(call.tensors, self.fuse)
        trace.reach.watch(self.function, "self")
        for x in (*call.objects, *map(type, call.tensors)):
            trace.reach.watch(x, type(x).__name__.lower())
        before = [(x, x._array, x._node, x._node and x._node.hooks) for x in call.tensors]
        self.stats.traces += 1
        result = trace.call(self.function, call.args, call.kwargs)

        changed, after = trace.changed, Arguments(call.args, call.kwargs)
        now = [(x, x._array, x._node, x._node and x._node.hooks) for x in after.tensors]
        same = all(a is b for pair in zip(before, now) for a, b in zip(*pair))
        pairs = zip(call.containers, after.containers)  # A dict's items are new tuples each time.
        same = same and all(a is b or type(a) is tuple for a, b in pairs)
        if not changed and (after.key != call.key or not same):
            changed = "an argument, or the grad mode"
        self._unsettled = self._unsettled + 1 if changed else 0
        if not changed:
            self._keep(call, trace, result)
        if trace.problem and not changed:  # A first call may only be filling a cache.
            self._warn(trace.problem)
        elif self._unsettled == MOST_UNSETTLED:
            self._warn(trace.problem or f"each call changes {changed}, which a replay would not do")
        return result

    def _keep(self, call: Arguments, trace: Trace, result: Any) -> None:
        arguments = call.by_name(self.function)
        names = [name for name, x in arguments.items() for _ in x.tensors]
        replay = None if trace.problem else Replay(trace, result, names, call.containers)
        replay = None if trace.problem else replay  # Making the replay may have found one.
        self._latest = replay or self._latest
        keys: Any = {name: x.key for name, x in arguments.items()}
        paths, guards = trace.reach.paths, trace.reach.guards
        reached = {i: x for i, (x, _) in paths.items() if issubclass(type(x), tuple | list | dict)}
        aliases = call.aliases(reached)
        self._traces.add(Entry(call.key, guards, replay, call.objects, keys, reached, aliases))

    def _warn(self, reason: str) -> None:
        self.stats.reason = reason
        name = getattr(self.function, "__qualname__", type(self.function).__name__)
        if self.fullgraph:
            raise RuntimeError(f"compile: {name} ran, but cannot be replayed, because {reason}")
        if not self._warned:
            self._warned = True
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
        return Compiled(copy.deepcopy(self.function, memo), self.fuse, self.fullgraph)


def compile(
    function: Any = None,
    *,
    fuse: bool | None = None,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
) -> Any:
    """Make a training step, an inference function or a module faster, with the same results.

    The first calls are traced; later ones replay the trace while the Python state that it depends
    on is the same. What cannot be replayed runs eagerly, with a warning that says why.

    `fuse` compiles chains of steps into loops with LLVM, by default if `fast` is installed.
    On a GPU it makes CUDA kernels, only if asked to. `fullgraph` makes a fall back an error.
    `dynamic`, `mode` and the names of PyTorch's backends are hints, and change nothing here.
    """
    if not isinstance(backend, str):
        raise TypeError("compile: there is no graph to hand to a backend of your own")
    if function is None:
        return functools.partial(compile, fuse=fuse, fullgraph=fullgraph)
    if not callable(function):
        raise TypeError(f"compile: expected a function or a module, not {type(function).__name__}")
    if isinstance(function, Module):
        return _compiled_module(function, fuse, fullgraph)
    return Compiled(function, fuse, fullgraph)


def _compiled_module(module: Module, fuse: bool | None, fullgraph: bool) -> Any:
    """A proxy that shares the module's dict of attributes, and so its parameters, keys and mode."""
    kind = type(module)
    call = Compiled(kind.__call__, fuse, fullgraph)
    members = {
        "__call__": call,
        "__module__": __name__,
        # A copy or a pickle is of the module, which is then compiled afresh.
        "__reduce__": lambda self: (
            functools.partial(compile, fuse=fuse, fullgraph=fullgraph),
            (module,),
        ),
        "_orig_mod": module,  # PyTorch's name for it.
        "stats": call.stats,
        "source": property(lambda self: call.source),
    }
    proxy: Any = object.__new__(type(kind.__name__, (kind,), members))
    object.__setattr__(proxy, "__dict__", vars(module))
    return proxy
