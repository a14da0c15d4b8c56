"""Guarding every object that a step can reach, and refusing any that cannot be guarded.

A container is watched whole. Of an object's attributes, only those that running code names are, so
a log or a counter beside the model costs nothing.
"""

from __future__ import annotations

import abc
import collections
import functools
import gc
import inspect
import operator
import types
import typing
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from ...arrays.random import Generator
from ...engine.mode import mode
from ...nn import Module
from ...optim import Optimizer
from ...optim.lr_scheduler import LRScheduler
from ...optim.optimizer import Stepped
from ...tensors.tensor import Tensor
from . import known
from .bytecode import ANY, TEXT
from .guards import Guards, is_plain

MOST_VALUES = 100_000  # Past this, checking would cost more than replay saves.
MOST_ARRAY_BYTES = 2**20
SCHEDULE_POSITION = ("_last_lr", "last_epoch", "_step_count", "T_cur", "T_i")
_LIVE = ("param_groups", "state", *SCHEDULE_POSITION)
# What this package and Python may read of any object that they are handed.
_DUCK_TYPED = ("shape", "ndim", "dtype", "device", "item", "__array_interface__")


_NEW_NAMESPACE = "<namespace>"  # A name for being able to make a namespace.


class Wrapper:
    """The base of a compiled function. Inside a trace it is only its `function`."""

    __slots__ = ("function",)
    function: Callable[..., Any]


class Reach:
    """Guards all that is reachable from what `watch` is given, by the names that `name` is given.

    A name is an attribute's, or (".", a, b) for `a.b`, ("bare", a) for an `a` with no dot after it,
    ("key", text) for a string, (id of code, a) for a variable, or ("call", a) for a call of ours.
    """

    def __init__(self, refuse: Callable[[str], None], on_tensor: Callable[[Tensor], None]) -> None:
        self.guards, self.refuse, self.on_tensor = Guards(), refuse, on_tensor
        self.paths: dict[int, tuple[Any, str]] = {}  # Each object reached, and how, by its id.
        self.tensors: list[Tensor] = []
        self.arrays: list[Any] = []  # NumPy's, which are guarded by their values.
        self.code: set[int] = set()  # The ids of the code of the functions reached.
        self.our_tables: list[tuple[Mapping[str, Any], str]] = []  # Those of our own classes.
        self.names: set[Hashable] = set(_DUCK_TYPED)
        self.waiting: dict[Hashable, list[Callable[[], Any]]] = collections.defaultdict(list)
        self.items: set[tuple[int, Any, bool]] = set()
        self.namespaces: set[frozenset[str]] = set()  # The attributes of each that is reached.
        self.queue: collections.deque[tuple[Any, str]] = collections.deque()

    def watch(self, x: Any, path: str) -> None:
        self.queue.append((x, path))

    def _watch_named(self, x: Any, path: str, name: str, is_variable: bool) -> None:
        """While code only writes `np.sqrt`, some other object's `.load` is not `np.load`."""
        if type(x) is str:
            self.name(("key", x))
        if x is types.SimpleNamespace or x is type:
            self.name(_NEW_NAMESPACE)
        if type(x) not in (types.ModuleType, types.SimpleNamespace):
            self.watch(x, path)
            return
        self.when([("bare", name)] if is_variable else [("bare", name), ANY], self.watch, x, path)
        table = vars(x)
        self.guards.equal(f"the attributes of {path}", len if len(table) > 99 else list, table)
        for key in table:
            wanted: list[Hashable] = [] if key == "__getattr__" else [(".", name, key)]
            self.when(wanted, self.item, table, key, f"{path}.{key}")

    def item(
        self, table: Mapping[Any, Any], key: Any, path: str, is_variable: bool = False
    ) -> None:
        if key in table and (id(table), key, is_variable) not in self.items:
            self.items.add((id(table), key, is_variable))
            value = self.guards.same(path, operator.getitem, table, key)
            self._watch_named(value, path, key, is_variable)

    def name(self, *names: Hashable) -> None:
        for name in names:
            self.names.add(name)
            for action in self.waiting.pop(name, ()):
                action()

    def when(self, names: list[Hashable], action: Callable[..., Any], *args: Any) -> None:
        """Act once code has used any of these names, or at once if there are none."""
        if not names or not self.names.isdisjoint(names):
            action(*args)
        else:
            for name in names:
                self.waiting[name].append(functools.partial(action, *args))

    def note_use(self, x: Stepped, name: str) -> None:
        """Followed code has used this of an optimizer or a schedule, perhaps by a computed name."""
        whole = name in ("__dict__", "__getstate__", "__reduce__", "__reduce_ex__")
        path = self.paths.get(id(x), (x, type(x).__name__))[1]
        for key in _LIVE:
            if whole or key == name:
                self.item(vars(x), key, f"{path}.{key}")

    def search(self) -> None:
        """Visit all that has been reached since the last search."""
        while self.queue:
            x, path = self.queue.popleft()
            if is_plain(x) or id(x) in self.paths or x is mode:  # The grad mode is an argument.
                continue
            if x is Stepped:  # It is empty, but for what `follow` lends it while tracing.
                continue
            self.paths[id(x)] = x, path
            self._visit(x, path)
            if len(self.paths) + len(self.queue) > MOST_VALUES:
                self.refuse(f"it can reach over {MOST_VALUES} Python values, such as {path}")
                self.queue.clear()

    def finish(self) -> None:
        """Let go of what only the search needed, and of the trace, which holds this object."""
        del self.refuse, self.on_tensor, self.waiting, self.items

    def _visit(self, x: Any, path: str) -> None:
        kind = type(x)  # Unlike `isinstance`, this runs none of x's own code.
        if any(x is function for function in known.REFLECTIVE) or kind in known.REFLECTIVE:
            self.name(ANY)
        if any(x is function for function in (str, repr, ascii, format, operator.mod)):
            self.name(TEXT)
        if x is types.SimpleNamespace and path != x.__name__:
            self.name(_NEW_NAMESPACE)
        if known.is_pure_function(x):
            if getattr(x, "__module__", "") == "_abc":
                self.guards.equal("an abstract class", operator.call, abc.get_cache_token)
        elif not all(map(known.can_watch, filter(known.is_written_in_c, kind.__mro__))):
            self.refuse(f"it uses {path}, a {kind.__name__} whose state cannot be watched")
        elif kind in known.BOUND_METHODS or kind in known.DESCRIPTORS:
            self._c_function(x, path)
        elif kind is types.FunctionType:
            self._function(x, path)
        elif issubclass(kind, type):
            self._class(x, path)
        else:
            self._contents(x, path)
            self._instance(x, path)

    # Functions and classes.

    def _c_function(self, x: Any, path: str) -> None:
        owner = x.__objclass__ if type(x) in known.DESCRIPTORS else x.__self__
        is_function = owner is None or type(owner) is types.ModuleType
        if is_function or x.__name__ in known.UNSEEN_ATTRIBUTES:
            self.refuse(f"it uses {path}, which does more than compute from its arguments")
        else:
            self.name(x.__name__, *[ANY] * (x.__name__ in ("format", "__getattribute__")))
            self.watch(owner, path)

    def _function(self, x: types.FunctionType, path: str) -> None:
        code, ours = x.__code__, known.is_ours(x.__globals__.get("__name__"))
        for name, cell in zip(code.co_freevars, x.__closure__ or ()):
            self.when([] if ours else [(id(code), name)], self._cell, cell, name)
        if ours:
            if x.__closure__:  # A wrapper, such as `no_grad` makes, is known by the user's name.
                self._table(vars(x), path)
            return
        self.code.add(id(code))
        self.guards.same(f"the code of {path}", getattr, x, "__code__")  # A notebook reloads it.
        defaults = self.guards.same(f"the defaults of {path}", getattr, x, "__defaults__") or ()
        for name, value in zip(code.co_varnames[: code.co_argcount][::-1], defaults[::-1]):
            self.when([(id(code), name)], self._watch_named, value, name, name, True)
        if code.co_kwonlyargcount:
            self._attribute(x, "__kwdefaults__", f"the defaults of {path}")
        self._table(vars(x), path)
        self._own_names(x, path)

    def _cell(self, cell: types.CellType, name: str) -> None:
        if cell == types.CellType():
            self.guards.equal(name, operator.eq, cell, types.CellType())
        else:
            value = self.guards.same(name, getattr, cell, "cell_contents")
            self._watch_named(value, name, name, True)

    def _class(self, x: type, path: str) -> None:
        if known.is_written_in_c(x):
            if not known.is_pure_class(x):
                self.refuse(f"it uses {path}, whose objects cannot be watched")
            return
        table, path = vars(x), x.__name__
        bases = [base for base in x.__bases__ if base is not typing.Generic]
        self.queue.extend((kind, kind.__name__) for kind in (type(x), *bases))
        if known.is_ours(x.__module__):
            self._our_class(table, path)
            return
        if any(known.is_ours(base.__module__) for base in x.__mro__):
            for base in x.__mro__:  # Our code may use any of these, and it is not followed.
                if not known.is_ours(base.__module__) and not known.is_library(base.__module__):
                    for name in (name for name in vars(base) if name[:2] != "__"):
                        self.item(vars(base), name, f"{base.__name__}.{name}")
        if "__getattribute__" in table:
            self.refuse(f"it uses {path}, which has its own __getattribute__")
        self.guards.same(f"the bases of {path}", getattr, x, "__bases__")
        self._table(table, path)
        self._own_names(x, path)
        for name, member in table.items():  # Python uses these without naming them.
            if name[:2] == "__" and _is_method(member):
                self.item(table, name, f"{path}.{name}")

    def _our_class(self, table: Mapping[str, Any], path: str) -> None:
        """Our own methods are trusted, but not a patch. `follow` guards those that have run."""
        self.our_tables.append((table, path))
        self.guards.equal(f"the attributes of {path}", len, table)
        for name, member in table.items():
            if type(member) in known.DESCRIPTORS:
                continue
            if _is_method(member) and not known.is_ours(_home(member)):
                self.item(table, name, f"{path}.{name}")
            elif name[:2] != "__" and name not in _DUCK_TYPED:
                self.when([name], self.item, table, name, f"{path}.{name}")

    def _own_names(self, x: Any, path: str) -> None:
        for name in ("__name__", "__qualname__", "__doc__", "__module__"):
            self.when([name], self._attribute, x, name, f"{path}.{name}")

    # Other objects.

    def _contents(self, x: Any, path: str) -> None:
        """What the part of an object that is written in C holds."""
        kind = type(x)
        base: Any = next(filter(known.is_written_in_c, kind.__mro__))
        if issubclass(kind, dict):
            keys = self._all(x, base.keys(x), path)
            paths = [f"{path}[{repr(key) if is_plain(key) else '...'}]" for key in keys]
            self._all(x, base.values(x), path, paths)
        elif issubclass(kind, known.SEQUENCES):
            if kind.__iter__ is not base.__iter__:
                self.refuse(f"it uses {path}, a {base.__name__} with an __iter__ of its own")
            self._all(x, x, path)
        elif issubclass(kind, tuple | frozenset):
            for i, item in enumerate(base.__iter__(x)):
                self.watch(item, f"{path}[{i}]")
        elif issubclass(kind, known.ARRAYS):
            self._array(x, path)
        elif issubclass(kind, known.HOLDERS):
            if kind is known.CACHED_FUNCTION:
                self.guards.equal(f"the cache of {path}", _held_ids, x)
            for held in gc.get_referents(x):
                self.watch(held, path)

    def _all(
        self, x: Any, view: Iterable[Any], path: str, paths: list[str] | None = None
    ) -> tuple[Any, ...]:
        values = self.guards.contents(path, x, view, paths or ())
        for i, value in enumerate(values):
            self.watch(value, paths[i] if paths else f"{path}[{i}]")
        return values

    def _array(self, x: Any, path: str) -> None:
        if np.asarray(x).nbytes > MOST_ARRAY_BYTES or np.asarray(x).dtype.hasobject:
            self.refuse(f"it uses {path}, an array that is large or holds objects; use a tensor")
            return
        self.arrays.append(x)
        self.guards.equal(path, _array_state, x)
        if isinstance(x, np.ndarray):
            self.when(["base", ANY], self.watch, x.base, f"{path}.base")

    def _instance(self, x: Any, path: str) -> None:
        kind = type(x)
        self.queue.append((kind, kind.__name__))
        if issubclass(kind, Tensor):
            self._tensor(x, path)
        elif issubclass(kind, Wrapper):
            self.watch(x.function, path)
        elif not issubclass(kind, (types.ModuleType, types.SimpleNamespace, *known.HOLDERS)):
            self._slots(x, path)
        if not kind.__dictoffset__ or issubclass(kind, Tensor):
            return
        table = vars(x)
        ours = [base for base in kind.__mro__ if known.is_ours(base.__module__)]
        if not known.is_written_in_c(kind):
            self.guards.same(f"the class of {path}", type, x)
            self.guards.same(f"the attributes of {path}", getattr, x, "__dict__")
        if issubclass(kind, LRScheduler | Generator):  # Their work is host calls, made afresh.
            self._table(table, path, (*SCHEDULE_POSITION, "_stream", "_seed"))
            self.when([("call", "get_last_lr")], self.item, table, "_last_lr", f"{path}._last_lr")
        elif issubclass(kind, Optimizer):
            self._optimizer(x, path)
        elif ours == [Module]:
            self._own_module(table, path)
        elif issubclass(kind, types.SimpleNamespace):
            self._namespace(table, path)
        elif ours and not issubclass(
            kind, Wrapper
        ):  # Our code, which is not followed, reads these.
            self.guards.equal(f"the attributes of {path}", list, table)
            for name in table:
                self.item(table, name, f"{path}.{name}")
        else:
            self._table(table, path)
            self.item(table, "__getattr__", f"{path}.__getattr__")  # A module may have one.

    def _namespace(self, table: dict[str, Any], path: str) -> None:
        """Its `repr` and its `==` are in C, and read every attribute.

        C code such as `list.index` compares unseen, but only two with the same names can be equal.
        """

        def watch_all() -> None:
            for name, value in table.items():
                self.item(table, name, f"{path}.{name}")
                self.watch(value, f"{path}.{name}")

        self._table(table, path)
        names = frozenset(table)
        self.when([TEXT, _NEW_NAMESPACE, "__class__", names], watch_all)
        if names in self.namespaces:
            self.name(names)
        self.namespaces.add(names)

    def _slots(self, x: Any, path: str) -> None:
        for base in type(x).__mro__:
            for name, member in vars(base).items():
                if type(member) is types.MemberDescriptorType and name[:2] != "__":
                    unseen = known.is_ours(base.__module__) or known.is_written_in_c(base)
                    names: list[Hashable] = [] if unseen else [name, ANY]
                    self.when(names, self._slot, member, x, f"{path}.{name}")

    def _slot(self, member: Any, x: Any, path: str) -> None:
        self.watch(self.guards.same(path, _slot_value, x, member), path)

    def _attribute(self, x: Any, name: str, path: str) -> None:
        self.watch(self.guards.same(path, getattr, x, name), path)

    def _table(self, table: Mapping[str, Any], path: str, live: Container[str] = ()) -> None:
        """Watch for new attributes, and watch each once code names it, or can read any.

        Those that are `live` change on every step, so code must name them, or be seen to read them.
        """
        self.guards.equal(f"the attributes of {path}", list, table)
        ours = known.is_ours(table.get("__name__"))  # Then it is a module, with imports of its own.
        for name, value in table.items():
            public = str(name)[:2] != "__" and name not in live
            if ours and name not in table.get("__all__", ()):
                public = name[0] != "_" and getattr(value, "__module__", 0) == table["__name__"]
            item = self.item, table, name, f"{path}.{name}"
            self.when([name], *item)
            self.when([ANY], self.when, [] if public else [("key", name)], *item)
            if name in live:  # `object.__getattribute__` goes round `note_use`.
                self.when(["__getattribute__"], *item)

    # This package's own objects.

    def _tensor(self, x: Tensor, path: str) -> None:
        self.guards.same(f"{path}.data", getattr, x, "_array")
        if node := self.guards.same(f"{path}.requires_grad", getattr, x, "_node"):
            self._attribute(node, "hooks", f"the hooks of {path}")
        if x._view is not None:
            self.watch(x._view.base, f"the base of {path}")
        if vars(x):
            self._table(vars(x), path)
        else:
            self.guards.equal(f"the attributes of {path}", len, vars(x))
        self.tensors.append(x)
        self.on_tensor(x)

    def _own_module(self, table: dict[str, Any], path: str) -> None:
        """A user's module. `Module`'s own methods look through it for tensors and children."""
        self._table(table, path)
        self.guards.equal(f"the attributes of {path}", _kinds, table)
        for name, value in table.items():
            if issubclass(type(value), (Tensor, Module)) or hasattr(Module, name):
                self.item(table, name, f"{path}.{name}")

    def _optimizer(self, x: Optimizer, path: str) -> None:
        """A replay reads rates and step counts afresh, so guard those only if a user's code may."""
        self._table(table := vars(x), path, ("param_groups", "state"))
        for name in table.keys() - {"param_groups", "state", "defaults"}:
            if known.is_ours(type(x).__module__) or hasattr(Optimizer, name):
                self.item(table, name, f"{path}.{name}")
        # A user's rule is handed its group, and may look through it.
        reads_rate: list[Hashable] = ["param_groups"]
        for rule in (getattr(x, name, None) for name in ("update", "buffers", "skips_zeros")):
            if rule is None or known.is_ours(_home(rule)):
                continue
            group = next(iter(inspect.signature(rule).parameters), "")
            reads_rate += [("key", "lr"), ("bare", group)]
            reads_rate += [(".", group, name) for name in ("items", "values", "copy")]
        for name, live in (("param_groups", "lr"), ("state", "step")):
            where = f"{path}.{name}"
            holder = self.guards.same(where, operator.getitem, table, name)
            if name == "state":
                self._all(holder, holder.keys(), where)
            parts = holder.values() if name == "state" else holder
            for i, part in enumerate(self.guards.contents(where, holder, parts)):
                if type(part) is not dict:
                    self.watch(part, f"{where}[{i}]")
                    continue
                self.guards.equal(f"{where}[{i}]", len, part)
                for key in part.keys() - {live}:
                    self.item(part, key, f"{where}[{i}][{key!r}]")
                if live == "lr":
                    self.when(reads_rate, self.watch, part, f"{where}[{i}]")


def _is_method(member: Any) -> bool:
    if type(member) is types.GetSetDescriptorType:
        return False
    return callable(member) or hasattr(type(member), "__get__")


def _home(member: Any) -> Any:
    """The name of the module in which a method was written, whatever it has been named after."""
    function = getattr(member, "fget", None) or getattr(member, "__func__", member)
    scope = getattr(function, "__globals__", None)
    return type(function).__module__ if scope is None else scope.get("__name__")


def _array_state(x: Any) -> Any:
    array = np.asarray(x)
    return array.shape, array.strides, array.dtype, array.flags.writeable, array.tobytes()


def _slot_value(x: Any, member: Any) -> Any:
    try:
        return member.__get__(x)
    except AttributeError:
        return ...


def _held_ids(x: Any) -> set[int]:
    return set(map(id, gc.get_referents(x)))


def _kinds(table: dict[str, Any]) -> list[type]:
    return list(map(type, table.values()))
