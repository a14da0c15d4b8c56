"""Finding the Python state that a step can reach, and setting guards on it."""

from __future__ import annotations

import array
import collections
import functools
import gc
import io
import pickle
import random
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..backend.random import Generator
from ..nn import Module
from ..optim import Optimizer
from ..optim.lr_scheduler import LRScheduler
from .bytecode import ANY, mentions
from .guards import Guards, is_plain

Item = tuple[Any, str, str]  # A table, a key in it, and the path to its value.
PACKAGE = __name__.partition(".")[0]
MOST_VALUES = 100_000  # Past this, checking would cost more than replay saves.
MOST_ARRAY_BYTES = 2**20
_OUTSIDE = {"logging", "threading", "_thread", "tqdm"}  # Their state is no part of a computation.
_CACHED = type(functools.cache(int))
_READ_BY = {"_last_lr": "get_last_lr", "_stream": "stream"}  # Private state, and what shows it.


def _library(module: str | None) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def _is_users(module: str | None) -> bool:
    name = _library(module)
    return name not in (PACKAGE, "numpy", "cupy") and name not in sys.stdlib_module_names


def _read_only_by_name(kind: type) -> bool:
    """Whether no library's code looks at the attributes of this class's objects."""
    plain = kind.__name__ in ("SimpleNamespace", "Namespace", "_AttributeHolder", "ABC", "Generic")
    return plain or kind is object or _is_users(kind.__module__)


class Wrapper:
    """The base of a compiled function. Inside a trace it is only its `function`."""

    __slots__ = ("function",)
    function: Callable[..., Any]


class Reach:
    """Guards all that is reachable from what `watch` is given.

    Of a Python module or a user's own object, only what the running code names is guarded: see
    `enter`. The same keeps learning rates and step counts out, which replays read afresh.
    """

    def __init__(self, refuse: Callable[[str], None], on_tensor: Callable[[Tensor], None]) -> None:
        self.guards, self.refuse, self.on_tensor = Guards(), refuse, on_tensor
        self.paths: dict[int, tuple[Any, str]] = {}  # Each object reached, and how, by its id.
        self.tensors: list[Tensor] = []
        self.settings = Guards()  # Those of the guards that are on what host calls read.
        self.host_tables: set[int] = set()  # The ids of the dicts that host calls read.
        self.names: set[str] = set()  # What the code has named so far, and what waits for a name.
        self.waiting: dict[str, list[Item]] = collections.defaultdict(list)
        self.watched: set[tuple[int, str]] = set()
        self.queue: collections.deque[tuple[Any, str]] = collections.deque()

    def watch(self, x: Any, path: str) -> None:
        self.queue.append((x, path))
        self._drain()

    def enter(self, frame: types.FrameType) -> None:
        """Code from outside this package is about to run for the first time: watch its names."""
        code, scope = frame.f_code, frame.f_globals
        if not _is_users(scope.get("__name__")):
            return
        named = mentions(code)
        for name in named.assigned:
            if name not in scope:
                self._presence(scope, name)
        for name in named.imported:
            self._presence(sys.modules, name)
            self.queue.extend((sys.modules.get(x), x) for x in (name, _library(name)))
        for name in sorted(named.variables.union(scope if named.any_variable else ())):
            if name[:2] != "__":
                self._item(scope, name, name)
        if "default_rng" in code.co_names:
            self.refuse("it draws from np.random")
        for name in sorted(named.attributes - self.names):
            self.names.add(name)
            for item in self.waiting.pop(name, ()):
                self._item(*item)
        self._drain()

    def finish(self) -> None:
        """Let go of what only the search needed, and of the trace, which holds this object."""
        del self.refuse, self.on_tensor, self.waiting, self.watched

    def _drain(self) -> None:
        while self.queue:
            x, path = self.queue.popleft()
            if is_plain(x) or id(x) in self.paths:
                continue
            self.paths[id(x)] = x, path
            self._visit(x, path)
            if sum(map(len, self.guards.values)) > MOST_VALUES:
                self.refuse(f"it can reach over {MOST_VALUES} Python values, such as {path}")
                self.queue.clear()

    def _visit(self, x: Any, path: str) -> None:
        library = _library(type(x).__module__)
        if isinstance(x, Tensor):
            self._tensor(x, path)
        elif isinstance(x, np.ndarray | bytearray | memoryview | array.array):
            self._array(x, path)
        elif isinstance(x, random.SystemRandom):
            self.refuse(f"it can draw from the system's random source, through {path}")
        elif isinstance(x, random.Random):
            self.guards.by_value(x.getstate, f"the random state of {path}")
        elif library == "numpy" and hasattr(x, "standard_normal"):
            state = getattr(x, "get_state", None) or (lambda: x.bit_generator.state)
            self.guards.by_value(lambda: pickle.dumps(state()), f"the random state of {path}")
        elif isinstance(x, Iterator) and not isinstance(x, io.IOBase):
            self.refuse(f"it can reach an iterator, {path}, whose position cannot be guarded")
        elif isinstance(x, types.FunctionType):
            self._function(x, path)
        elif isinstance(x, types.MethodType | types.BuiltinMethodType | types.MethodWrapperType):
            self.queue.extend((getattr(x, name, None), path) for name in ("__self__", "__func__"))
        elif isinstance(x, functools.partial):
            self.queue.extend((part, path) for part in (x.func, x.args, x.keywords))
        elif isinstance(x, weakref.ref):
            self.queue.append((x(), path))
        elif isinstance(x, threading.local):
            self.refuse(f"it can reach {path}, which differs from thread to thread")
        elif isinstance(x, _CACHED):
            self._cached_function(x, path)
        elif isinstance(x, types.ModuleType):
            self._module(x, path)
        elif isinstance(x, type):
            for base in x.__mro__:
                if _is_users(base.__module__):
                    self._table(vars(base), base.__name__)
        elif isinstance(x, Wrapper):
            self.queue.append((x.function, path))
            self._table(vars(x), path)
        elif library not in _OUTSIDE:
            self._contents(x, path)
            self._instance(x, path)

    def _tensor(self, x: Tensor, path: str) -> None:
        self.guards.attribute(x, "_array", f"{path}.data")
        self.guards.attribute(x, "_node", f"{path}.requires_grad")
        if x._node is not None:
            self._attribute(x._node, "hooks", f"the hooks of {path}")
        if x._view is not None:
            self.queue.append((x._view.base, f"the base of {path}"))
        if vars(x):
            self._all_of(vars(x), path)
        self.tensors.append(x)
        self.on_tensor(x)

    def _array(self, x: Any, path: str) -> None:
        if np.asarray(x).nbytes > MOST_ARRAY_BYTES:
            self.refuse(f"it can reach a large NumPy array, {path}; make that a tensor")
        else:
            self.guards.by_value(lambda: (np.shape(x), np.asarray(x).tobytes()), path)

    def _cached_function(self, x: Any, path: str) -> None:
        self.guards.by_value(lambda: x.cache_info().misses, f"the cache of {path}")
        for held in gc.get_referents(x):  # Its results, or a dict of them.
            results = held.values() if type(held) is dict else [held]
            self.queue.extend((y, path) for y in results if isinstance(y, Tensor))
        self.queue.append((x.__wrapped__, path))

    def _function(self, x: types.FunctionType, path: str) -> None:
        for name, cell in zip(x.__code__.co_freevars, x.__closure__ or ()):
            if cell == types.CellType():
                self.guards.by_value(functools.partial(cell.__eq__, types.CellType()), name)
            else:
                self._attribute(cell, "cell_contents", name)
        if _is_users(x.__module__):
            self.guards.attribute(x, "__code__", f"the code of {path}")  # As a notebook reloads it.
            for name in ("__defaults__", "__kwdefaults__"):
                if getattr(x, name):
                    self._attribute(x, name, f"the defaults of {path}")
            self._table(vars(x), path)

    def _module(self, x: types.ModuleType, path: str) -> None:
        if x.__name__ in ("random", "numpy.random"):
            self.queue.append((x.random, path))  # A method of the generator behind them all.
        if _is_users(x.__name__) and _library(x.__name__) not in _OUTSIDE:
            self._table(vars(x), path)
        elif _library(x.__name__) not in (PACKAGE, *_OUTSIDE):
            self._named(vars(x), path, wildcard=False)

    def _contents(self, x: Any, path: str) -> None:
        if isinstance(x, dict | types.MappingProxyType):
            self._view(x.keys(), path, [path] * len(x))
            keys = (repr(key) if is_plain(key) else "..." for key in x)
            self._view(x.values(), path, [f"{path}[{key}]" for key in keys])
        elif isinstance(x, list | set | collections.deque | KeysView | ValuesView):
            self._view(x, path, [f"{path}[{i}]" for i in range(len(x))])
        elif isinstance(x, tuple | frozenset):
            self.queue.extend((item, f"{path}[{i}]") for i, item in enumerate(x))

    def _instance(self, x: Any, path: str) -> None:
        kind = type(x)
        self.queue.append((kind, kind.__name__))
        for name, member in (item for base in kind.__mro__ for item in vars(base).items()):
            # Slots, and the functions inside a property or a static method.
            slot = type(member) is types.MemberDescriptorType and name != "__dict__"
            if slot and hasattr(x, name):
                self._attribute(x, name, f"{path}.{name}")
        table = getattr(x, "__dict__", None)
        if not isinstance(table, dict):
            return
        if isinstance(x, Optimizer):
            self._optimizer(x, path)
        libraries = [base for base in kind.__mro__ if not _read_only_by_name(base)]
        if isinstance(x, LRScheduler | Generator):  # Their work is host calls, which are rerun.
            self.host_tables.add(id(table))
            self._named(table, path, wildcard=False)
        elif libraries == [Module]:
            self._table(table, path)
            for name, value in table.items():  # Module's own methods read these.
                registered = isinstance(value, Tensor | Module | None)
                if registered or name == "training" or name[0] == "_":
                    self._item(table, name, f"{path}.{name}")
        elif libraries:
            self._all_of(table, path)
        else:
            self._table(table, path)

    def _optimizer(self, x: Optimizer, path: str) -> None:
        """Hide the learning rates and step counts, unless the user's own code may read them."""
        groups = [(group, f"{path}.param_groups[{i}]") for i, group in enumerate(x.param_groups)]
        states = [(state, f"{path}.state") for state in x.state.values()]
        for tables, live, holder in ((groups, "lr", "param_groups"), (states, "step", "state")):
            for table, where in tables:
                self.paths.setdefault(id(table), (table, where))
                self.host_tables.add(id(table))
                self.guards.size(table, where)
                for key in table:
                    item = table, key, f"{where}[{key!r}]"
                    self._when([repr(key), holder] if key == live else [], item)

    def _table(self, table: Mapping[str, Any], path: str) -> None:
        """Watch for new names, and watch each value once code names it."""
        self.guards.size(table, f"the attributes of {path}")
        self._named(table, path)

    def _named(self, table: Mapping[str, Any], path: str, wildcard: bool = True) -> None:
        """Watch each value once code names it or, with `wildcard`, might reach it unnamed."""
        for name in list(table):
            item = table, name, f"{path}.{name}"
            if type(name) is str and name[:2] != "__" and name != "forward":
                self._when([name, repr(name), _READ_BY.get(name, name), *[ANY] * wildcard], item)
            elif name == "forward" or isinstance(table[name], types.FunctionType):
                self._item(*item)  # Python or this package calls it: no user's code need name it.

    def _when(self, names: list[str], item: Item) -> None:
        """Start a watch once code has named any of these, or at once if there are none."""
        if not names or self.names.intersection(names):
            self._item(*item)
        else:
            for name in names:
                self.waiting[name].append(item)

    def _all_of(self, table: dict[str, Any], path: str) -> None:
        self._view(table.values(), path, [f"{path}.{name}" for name in table])

    def _view(self, view: Iterable[Any], path: str, labels: list[str]) -> None:
        self.guards.size(view, path)
        self.guards.view(view, labels)
        self.queue.extend(zip(view, labels))

    def _item(self, table: Any, key: Any, label: str) -> None:
        if key in table and (id(table), key) not in self.watched:
            self.watched.add((id(table), key))
            self.guards.item(table, key, label)
            if id(table) in self.host_tables:
                self.settings.item(table, key, label)
            self.queue.append((table[key], label))

    def _attribute(self, x: Any, name: str, label: str) -> None:
        self.guards.attribute(x, name, label)
        self.queue.append((getattr(x, name), label))

    def _presence(self, table: Mapping[str, Any], name: str) -> None:
        self.guards.by_value(lambda: name in table, name)
