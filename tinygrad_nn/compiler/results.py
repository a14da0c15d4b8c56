"""What a call leaves behind, its return value and its gradients, and making them anew on replay."""

from __future__ import annotations

import collections
import enum
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ..arrays.dtypes import FLOATS
from ..arrays.sparse import Rows
from ..engine.graph import Node
from ..engine.state import Storage, node_of, wrap
from ..engine.views import is_laid_out
from ..tensors.row_gradient import RowGradient
from ..tensors.size import Size
from ..tensors.tensor import Tensor
from .capture.guards import is_plain
from .capture.trace import Trace
from .nodes import Backward, groups_of, made_since
from .program.steps import Ref


class FreedNode(Node):
    """The history of a result whose backward pass has been run.

    It keeps its parents, or else `autograd.grad` would pass it by in silence.
    """

    name = "CompiledStep"

    def __init__(self, parents: list[Node | None], x: Tensor) -> None:
        super().__init__(parents or [None], x._xp, x._array.shape, x._array.dtype)
        self.saved = None


class Results:
    """New tensors are numbered after the call's own, and each has a function that makes it."""

    def __init__(
        self, trace: Trace, tensors: list[Tensor], result: Any, containers: list[Any]
    ) -> None:
        self.refs: list[Ref] = []  # The arrays that the program must return.
        self.waiting: list[Node] = []  # The results' nodes that a later backward pass can run.
        self.spent: list[Node] = []  # Those that it cannot.
        self.makers: list[Callable[[Sequence[Any]], Tensor]] = []
        numbers = {x: i for i, x in reversed(list(enumerate(tensors)))}
        by_buffer = collections.defaultdict(list)

        def number(x: Tensor) -> int:
            if x not in numbers:
                numbers[x] = len(tensors) + len(self.makers)
                self.makers.append(self._maker(trace, x))
                by_buffer[self.refs[-1].buffer].append(numbers[x])
            return numbers[x]

        # The lists and dicts that the call was given are numbered from the end.
        given = {id(x): i - len(containers) for i, x in enumerate(containers)}
        self.result = _builder(trace, result, number, given, {})
        changed = [(i, x._grad) for i, x in enumerate(tensors) if x._grad is not trace.grads[x]]
        self.grads = [(i, None if grad is None else number(grad)) for i, grad in changed]
        # New tensors that are views of one buffer, and so must share a Storage.
        self.siblings = [group for group in by_buffer.values() if len(group) > 1]
        tensors = tensors + [x for x, i in numbers.items() if i >= len(tensors)]
        for group in self.siblings:
            members = [tensors[i] for i in group]
            if sum(node_of(x) in self.waiting for x in members) > 1 or _share_history(members):
                trace.refuse("it returns a tensor and a view of it; return a clone() of one")
        self.backwards = [
            Backward(trace, outputs, tensors, functools.partial(self._kept, trace))
            for outputs in groups_of(trace.start, self.waiting)
        ]
        places = {node_of(x): i for i, x in enumerate(tensors) if node_of(x)}
        self.freed: list[tuple[int, list[int]]] = []  # Each such result, and what it came from.
        for node in sorted(self.spent, key=lambda node: node.time):
            parents = {x for each in made_since(trace.start, [node], places) for x in each.parents}
            self.freed.append((places[node], [i for x, i in places.items() if x in parents]))

    def _kept(self, trace: Trace, x: Any) -> int:
        self.refs.append(trace.tracing().lift(x).ref)
        self.refs[-1].buffer.escapes = True
        return len(self.refs) - 1

    def _output(self, trace: Trace, array: Any) -> int:
        at = self._kept(trace, array)
        if self.refs[at].buffer.kind in ("state", "input", "view"):
            trace.refuse("it returns a view of memory from before the call; return a clone()")
        return at

    def _sparse_maker(self, trace: Trace, rows: Rows) -> Callable[[Sequence[Any]], Tensor]:
        shape, parts = rows.shape, rows[1:]
        places = [None if part is None else self._output(trace, part) for part in parts]

        def make(arrays: Sequence[Any]) -> Tensor:
            return RowGradient(Rows(shape, *[None if i is None else arrays[i] for i in places]))

        return make

    def _maker(self, trace: Trace, x: Tensor) -> Callable[[Sequence[Any]], Tensor]:
        if rows := getattr(x, "rows", None):
            return self._sparse_maker(trace, rows)
        at, node = self._output(trace, x._array), node_of(x)
        if x._grad is not None or vars(x):
            trace.refuse("it returns a tensor that has a .grad or attributes of its own")
        # A contiguous tensor is laid out at no cost whenever that is needed.
        storage = _laid_out if is_laid_out(x) and not x._array.flags.c_contiguous else type(None)
        if node is not None:
            history = made_since(trace.start, [node])
            if any("check" in vars(each) for each in history):  # See `ops.recompute`.
                trace.refuse("it uses checkpoint(), whose second run comes after the call")
            (self.waiting if all(map(_can_run, history)) else self.spent).append(node)
        return lambda arrays: wrap(arrays[at], None, storage())

    def rebuild(self, tensors: list[Any], arrays: Sequence[Any], containers: list[Any]) -> Any:
        tensors += [make(arrays) for make in self.makers]
        for i, grad in self.grads:
            tensors[i]._grad = None if grad is None else tensors[grad]
        for group in self.siblings:
            storage = _laid_out()
            storage.aliased = True
            for i in group:
                tensors[i]._storage = storage
        for backward in self.backwards:
            backward.attach(tensors, arrays)
        for i, sources in self.freed:
            tensors[i]._node = FreedNode([tensors[j]._node for j in sources], tensors[i])
        return self.result(tensors + containers if containers else tensors)


def _share_history(tensors: list[Tensor]) -> bool:
    """Whether a later write that gives one of these a history must give another one too."""
    blank = [x for x in tensors if node_of(x) is None and x._array.dtype.kind in FLOATS]
    bases = [x._view.base if x._view and x._view.tracked else x for x in blank]
    return len(set(bases)) < len(bases)


def _can_run(node: Node) -> bool:
    return node.saved is not None and all(x.time < node.time for x in node.versions)


def _laid_out() -> Storage:
    storage = Storage()
    storage.laid_out = True
    return storage


def _builder(
    trace: Trace,
    x: Any,
    number: Callable[[Tensor], int],
    given: dict[int, int],
    seen: dict[int, Any],
) -> Callable[[list[Any]], Any]:
    """A function that builds a value like x from a list of tensors and given containers."""
    if isinstance(x, Tensor):
        return operator.itemgetter(number(x))
    if is_plain(x) or isinstance(x, Size | enum.Enum) or id(x) in trace.reach.paths:
        return lambda tensors: x
    if id(x) in given:
        return operator.itemgetter(given[id(x)])
    if type(x) in (list, dict):
        if id(x) in seen:
            trace.refuse("it returns one list or dict twice; return a copy of it")
            return list
        seen[id(x)] = x
    if type(x) in (tuple, list) or hasattr(x, "_make"):
        make = getattr(x, "_make", type(x))
        parts = [_builder(trace, part, number, given, seen) for part in x]
        return lambda tensors: make([part(tensors) for part in parts])
    if type(x) is dict:
        pairs = _builder(trace, list(x.items()), number, given, seen)
        return lambda tensors: dict(pairs(tensors))
    trace.refuse(
        f"it returns a {type(x).__name__}; return tensors, or tuples, lists or dicts of them"
    )
    return list  # Never called, since the trace is refused.
