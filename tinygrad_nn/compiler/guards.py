"""Guards: a snapshot of the Python state that a step can reach, and a quick test that it holds.

A snapshot that differs before a call means that the trace is out of date. One that differs after
the traced call means that the step has side effects, which a replay would skip.
"""

from __future__ import annotations

import array
import collections
import functools
import io
import itertools
import operator
import pickle
import random
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..optim import Optimizer

PACKAGE = __name__.partition(".")[0]
MOST_VALUES = 100_000  # Past this, checking would cost more than replay saves.
MOST_ARRAY_BYTES = 2**20
PLAIN = (int, float, complex, bool, str, bytes, type(None), range, np.generic, np.dtype)
_ANY_NAME = {"getattr", "hasattr", "setattr", "vars", "__dict__", "attrgetter", "globals", "eval"}
_MISSING = object()
_OUTSIDE = {"logging", "threading", "_thread", "tqdm"}  # Their state is no part of a computation.


def _library(module: str | None) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def is_users(module: str | None) -> bool:
    return _library(module) not in (PACKAGE, "numpy", "cupy", *sys.stdlib_module_names)


class Guards:
    """Watches all that is reachable from what `watch` is given.

    Of a Python module or a user's own object, only what the running code names is watched: see
    `enter`. The same keeps learning rates and step counts out, which replays read afresh.
    """

    def __init__(self, refuse: Callable[[str], None], on_tensor: Callable[[Tensor], None]) -> None:
        self.refuse, self.on_tensor = refuse, on_tensor
        self.paths: dict[int, tuple[Any, str]] = {}  # Each object reached, and how, by its id.
        self.tensors: list[Tensor] = []
        # Three kinds of watch: all of a container, one key, and one attribute.
        self.views: list[Any] = []
        self.items: tuple[list[Any], list[Any]] = ([], [])
        self.attributes: tuple[list[Any], list[str]] = ([], [])
        self.values: tuple[list[Any], ...] = ([], [], [])
        self.labels: tuple[list[str], ...] = ([], [], [])
        self.sized: list[Any] = []
        self.sizes: list[int] = []
        self.copies: list[tuple[Callable[[], Any], Any, str]] = []  # Mutable memory, by value.
        self.names: set[str] = set()
        self.waiting: dict[str, list[Callable[[], None]]] = collections.defaultdict(list)
        self.queue: collections.deque[tuple[Any, str]] = collections.deque()

    # Checking.

    def _now(self) -> Iterator[Any]:
        return itertools.chain(
            *self.views,
            map(operator.getitem, *self.items),
            map(getattr, *self.attributes),
        )

    def hold(self) -> bool:
        try:
            quick = list(map(len, self.sized)) == self.sizes and not self.copies
            if quick and all(map(operator.is_, self._now(), itertools.chain(*self.values))):
                return True
        except (KeyError, AttributeError, ValueError):
            return False
        return self.broken() is None

    def broken(self) -> str | None:
        """The path to something that has changed, if anything has."""
        for container, size in zip(self.sized, self.sizes):
            if len(container) != size:
                return self.paths[id(container)][1]
        now = self._now()
        for then, label in zip(itertools.chain(*self.values), itertools.chain(*self.labels)):
            try:
                if not _same(next(now), then):
                    return label
            except (KeyError, AttributeError, ValueError):
                return label
        return next((label for read, then, label in self.copies if read() != then), None)

    # Finding what to watch.

    def enter(self, frame: types.FrameType) -> None:
        """Code from outside this package is about to run for the first time: watch its names."""
        code, scope = frame.f_code, frame.f_globals
        texts = [
            c for const in code.co_consts for c in (const if type(const) is tuple else [const])
        ]
        names = {*code.co_names, *(repr(text) for text in texts if type(text) is str)}
        if is_users(scope.get("__name__")):
            if "default_rng" in names:
                self.refuse("it draws from np.random")
            for name in scope if "globals" in names else code.co_names:
                if name in scope and name[:2] != "__":
                    self._item(scope, name, name)
            if names & _ANY_NAME:
                names.add("*")
        for name in names - self.names:
            self.names.add(name)
            for reveal in self.waiting.pop(name, ()):
                reveal()
        self._drain()

    def watch(self, x: Any, path: str) -> None:
        self.queue.append((x, path))
        self._drain()

    def finish(self) -> None:
        """Let go of what only the search needed."""
        del self.refuse, self.on_tensor, self.waiting

    def _drain(self) -> None:
        while self.queue:
            x, path = self.queue.popleft()
            if isinstance(x, PLAIN) or id(x) in self.paths:
                continue
            self.paths[id(x)] = x, path
            if sum(map(len, self.values)) > MOST_VALUES:
                self.refuse(f"it can reach over {MOST_VALUES} Python values, such as {path}")
                self.queue.clear()
            else:
                self._visit(x, path)

    def _visit(self, x: Any, path: str) -> None:
        if isinstance(x, Tensor):
            self._tensor(x, path)
        elif type(x).__module__ == f"{__package__}.compiled" and "function" in vars(
            x
        ):  # In a trace, it runs as it is.
            self.queue.append((x.function, path))
        elif isinstance(x, np.ndarray | bytearray | memoryview | array.array):
            if np.asarray(x).nbytes > MOST_ARRAY_BYTES:
                self.refuse(f"it can reach a large NumPy array, {path}; make that a tensor")
            else:
                self._copy(lambda: (np.shape(x), np.asarray(x).tobytes()), path)
        elif isinstance(x, random.Random):
            self._copy(x.getstate, f"the random state of {path}")
        elif _library(type(x).__module__) == "numpy" and hasattr(x, "standard_normal"):
            bits = getattr(x, "bit_generator", None) or x._bit_generator
            self._copy(lambda: pickle.dumps(bits.state), f"the random state of {path}")
        elif isinstance(x, Iterator) and not isinstance(x, io.IOBase):
            self.refuse(f"it can reach an iterator, {path}, whose position cannot be guarded")
        elif isinstance(x, types.FunctionType):
            self._function(x, path)
        elif isinstance(x, types.MethodType | types.BuiltinMethodType):
            self.queue.extend((getattr(x, name, None), path) for name in ("__self__", "__func__"))
        elif isinstance(x, functools.partial):
            self.queue.extend((part, path) for part in (x.func, x.args, x.keywords))
        elif isinstance(x, types.ModuleType):
            if _library(x.__name__) not in (PACKAGE, *_OUTSIDE):
                self._named(vars(x), path)
        elif isinstance(x, type):
            for base in x.__mro__:
                if is_users(base.__module__):
                    self._named(vars(base), base.__name__)
        elif _library(type(x).__module__) not in _OUTSIDE:
            self._contents(x, path)
            self._instance(x, path)

    def _tensor(self, x: Tensor, path: str) -> None:
        self._attribute(x, "_array", f"{path}.data", False)
        self._attribute(x, "_node", f"{path}.requires_grad", False)
        if x._node is not None:
            self._attribute(x._node, "hooks", f"the hooks of {path}", False)
            if x._node.hooks is not None:
                self.queue.append((x._node.hooks, f"the hooks of {path}"))
        if x._view is not None:
            self.queue.append((x._view.base, f"the base of {path}"))
        if vars(x):
            self._all_of(vars(x), path)
        self.tensors.append(x)
        self.on_tensor(x)

    def _function(self, x: types.FunctionType, path: str) -> None:
        for name, cell in zip(x.__code__.co_freevars, x.__closure__ or ()):
            if cell != types.CellType():
                self._attribute(cell, "cell_contents", name)
        if is_users(x.__module__):
            self.queue.extend((part, path) for part in (x.__defaults__, x.__kwdefaults__))
            self._named(vars(x), path)

    def _contents(self, x: Any, path: str) -> None:
        if isinstance(x, dict):
            self._view(x, x.keys(), [path] * len(x))
            self._view(x, x.values(), [f"{path}[{_key_text(key)}]" for key in x])
        elif isinstance(x, list | set | collections.deque):
            self._view(x, x, [f"{path}[{i}]" for i in range(len(x))])
        elif isinstance(x, tuple | frozenset):
            self.queue.extend((item, f"{path}[{i}]") for i, item in enumerate(x))

    def _instance(self, x: Any, path: str) -> None:
        kind = type(x)
        self.queue.append((kind, kind.__name__))
        for name, member in (item for base in kind.__mro__ for item in vars(base).items()):
            # Slots, and the functions inside a property or a static method.
            if type(member) is types.MemberDescriptorType and hasattr(x, name):
                self._attribute(x, name, f"{path}.{name}")
        if not isinstance(getattr(x, "__dict__", None), dict):
            return
        if isinstance(x, Optimizer):
            self._optimizer(x, path)
        if getattr(kind, "_host_state", False):
            self._named(vars(x), path, {"_last_lr": "get_last_lr"}, "never")
        elif all(is_users(base.__module__) for base in kind.__mro__[:-1]):
            self._size(vars(x), path)
            self._named(vars(x), path)
        else:
            self._all_of(vars(x), path)

    def _optimizer(self, x: Optimizer, path: str) -> None:
        """Hide the learning rates and step counts, unless the user's own code may read them."""
        groups = [(group, f"{path}.param_groups[{i}]") for i, group in enumerate(x.param_groups)]
        states = [(state, f"{path}.state") for state in x.state.values()]
        for tables, live, holder in ((groups, "lr", "param_groups"), (states, "step", "state")):
            for table, where in tables:
                self._size(table, where)
                for key in table:
                    reveal = functools.partial(self._item, table, key, f"{where}[{key!r}]")
                    self._when([repr(key), holder] if key == live else [], reveal)

    def _named(
        self, table: Mapping[str, Any], path: str, readers: Any = None, wildcard: str = "*"
    ) -> None:
        for name in table:
            if type(name) is str and (
                name[:2] != "__" or isinstance(table[name], types.FunctionType)
            ):
                triggers = [name, repr(name), (readers or {}).get(name, wildcard)]
                reveal = functools.partial(self._item, table, name, f"{path}.{name}")
                self._when([] if name[:2] == "__" or name == "forward" else triggers, reveal)

    def _when(self, names: list[str], reveal: Callable[[], None]) -> None:
        """Start a watch once code has named any of these, or at once if there are none."""
        if not names or self.names.intersection(names):
            reveal()
            return
        once = functools.cache(reveal)
        for name in names:
            self.waiting[name].append(once)

    def _all_of(self, table: dict[str, Any], path: str) -> None:
        self.paths[id(table)] = table, path
        self._view(table, table.values(), [f"{path}.{name}" for name in table])

    def _size(self, container: Any, path: str) -> None:
        self.paths.setdefault(id(container), (container, path))
        self.sized.append(container)
        self.sizes.append(len(container))

    def _view(self, container: Any, view: Any, labels: list[str]) -> None:
        self._size(container, "")
        self.views.append(view)
        self.values[0].extend(view)
        self.labels[0].extend(labels)
        self.queue.extend(zip(view, labels))

    def _item(self, table: Any, key: Any, label: str) -> None:
        if key in table:
            self.items[0].append(table)
            self.items[1].append(key)
            self.values[1].append(table[key])
            self.labels[1].append(label)
            self.queue.append((table[key], label))

    def _attribute(self, x: Any, name: str, label: str, follow: bool = True) -> None:
        self.attributes[0].append(x)
        self.attributes[1].append(name)
        self.values[2].append(getattr(x, name))
        self.labels[2].append(label)
        if follow:
            self.queue.append((getattr(x, name), label))

    def _copy(self, read: Callable[[], Any], label: str) -> None:
        self.copies.append((read, read(), label))


def _key_text(key: Any) -> str:
    return repr(key) if isinstance(key, PLAIN) else "..."


def _same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, PLAIN) and repr(a) == repr(b)  # repr tells 0.0 from -0.0, and matches NaN.
