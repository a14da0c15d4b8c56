"""A compiled call inside an eager graph: one node, whose backward pass is a program too.

The trace's graph is kept without its arrays. The first backward pass fills them in and runs it
while being traced, and later ones replay that.
"""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays.cpu import quiet_context
from ..arrays.namespace import XP, Array, by_name
from ..engine.graph import Node, backpropagate, now
from ..engine.mode import mode
from ..engine.outputs import Output, split_outputs
from ..engine.state import node_of, storage_of
from ..ops.apply import OpNode
from ..tensors.tensor import Tensor
from .capture.known import is_ours
from .capture.trace import Trace
from .capture.tracer import Tracing
from .program import emit, passes
from .program.steps import Buffer, Program, mapped

_MOST_PROGRAMS = 8  # For one graph: its outputs' gradients may come in several layouts.


class Slot:
    """Stands for the saved value with this number."""

    def __init__(self, number: int) -> None:
        self.number = number


class PassOn(Node):
    """Where a copied graph meets the rest."""

    def backward(self, xp: XP, grad: Array) -> Sequence[Any]:
        return (grad,)


class Graph(NamedTuple):
    nodes: list[Node]  # Oldest first.
    starts: list[Node]  # The parents that it has outside itself.
    outputs: list[Node]

    def copied(self, fill: Callable[[Any], Any], joined: Sequence[Any] = ()) -> Graph:
        """With `fill` applied to all that it saved. Its starts are leaves, or lead to `joined`."""
        new: dict[Any, Any] = {None: None}
        for i, node in enumerate(self.starts):
            new[node] = PassOn(joined[i : i + 1], node.xp, node.shape, node.dtype)
            new[node].order = getattr(node, "order", "K" if node.parents else "C")
        for node in self.nodes:
            twin = new[node] = copy.copy(node)
            twin.time, twin.versions, twin.parents = now(), [], [new[x] for x in node.parents]
            twin.saved = {name: mapped(fill, x) for name, x in node.saved.items()}
        return Graph(*([new[node] for node in nodes] for nodes in self))


def made_since(time: int, nodes: Iterable[Node], stops: Any = ()) -> list[Node]:
    """These nodes and their ancestors, as far back as `time` or one of the `stops`."""
    seen = set(nodes)
    stack = list(seen)
    while stack:
        for parent in stack.pop().parents:
            if parent and parent.time > time and parent not in seen and parent not in stops:
                seen.add(parent)
                stack.append(parent)
    return sorted(seen, key=lambda node: node.time)


def groups_of(time: int, outputs: list[Node]) -> list[list[Node]]:
    """Outputs that share work get one node. But one that comes from another gets a later node, so
    that the other's gradient is whole."""
    depth: dict[Node, int] = {}
    groups: list[tuple[int, set[Node], list[Node]]] = []
    for output in sorted(outputs, key=lambda node: node.time):
        work, members = set(made_since(time, [output], depth)), [output]
        depth[output] = 1 + max(depth.get(x, 0) for node in work for x in (None, *node.parents))  # type: ignore[arg-type]
        for group in [g for g in groups if g[0] == depth[output] and g[1] & work]:
            groups.remove(group)
            work, members = work | group[1], group[2] + members
        groups.append((depth[output], work, members))
    return [members for *_, members in sorted(groups, key=lambda group: group[0])]


class Backward:
    """The graph behind some of a trace's results. Tensors are known by their numbers."""

    def __init__(
        self, trace: Trace, outputs: list[Node], tensors: list[Tensor], keep: Callable[[Any], int]
    ) -> None:
        """`keep` has the forward program return a value, and says where."""
        xp, numbers = trace.tracing(), {node_of(x): i for i, x in enumerate(tensors)}
        nodes = made_since(trace.start, outputs, numbers)
        parents = dict.fromkeys(x for node in nodes for x in node.parents if x)
        starts = [x for x in parents if x in numbers]
        for node in nodes:
            _check(trace, node)
        if not {*nodes, *starts}.issuperset(parents):
            trace.refuse("it uses a tensor with a history, in a way that cannot be guarded")
        if trace.problem:
            return
        self.sources, self.outputs = ([numbers[x] for x in each] for each in (starts, outputs))
        owners = {ref.buffer: i for i, x in enumerate(tensors) if (ref := xp.known(x._array))}
        self.places: list[int] = []  # Of the saved values, among the forward program's results.
        self.owners: list[tuple[int, int]] = []  # Each that is on a tensor's memory, and whose.

        def slot(x: Any) -> Any:
            if type(x) is not xp.real.array_type:
                return x
            buffer = xp.lift(x).ref.buffer
            if buffer.kind == "view":  # It has no version here, to show a later write.
                trace.refuse("its backward pass needs a view at a 0-d tensor; use a clone() of it")
            elif buffer in owners:
                self.owners.append((len(self.places), owners[buffer]))
            elif buffer.kind == "input":  # Nor has this.
                trace.refuse("its backward pass needs a .grad; use a clone() of it")
            self.places.append(keep(x))
            return Slot(len(self.places) - 1)

        self.graph = Graph(nodes, starts, outputs).copied(slot)
        self.xp, self.fuse, self.must_fuse = xp.real, xp.fuse, trace.must_fuse
        self.programs: dict[Any, Callable[..., Any] | None] = {}
        self.busy, self.context = threading.Lock(), quiet_context()

    def attach(self, tensors: list[Tensor], results: Sequence[Any]) -> None:
        """Give a replay's outputs their node."""
        outputs = [tensors[i] for i in self.outputs]
        y, values = outputs[0], [results[i] for i in self.places]
        layout = y._array.shape, y._array.dtype
        node = CompiledNode([node_of(tensors[i]) for i in self.sources], self.xp, *layout)
        for place, i in self.owners:  # As `values_to_save` does.
            if storage_of(tensors[i]).exposed:
                values[place] = mode.run(by_name, self.xp, "copy", values[place], "K")
            else:
                node.versions.append(storage_of(tensors[i]).version)
        node.saved, node.source, y._node = values, self, node
        if outputs[1:]:
            split_outputs(node, outputs)

    def interpret(self, grads: dict[int, Any], values: Any, node: Any, recorder: XP = None) -> Any:
        """The pass as eager code runs it. For second derivatives, it stays joined to the rest."""
        fill = lambda x: values[x.number] if type(x) is Slot else x  # noqa: E731
        graph = self.graph.copied(fill, node.parents if recorder else ())
        for twin in graph.nodes:
            twin.versions = node.versions
        seeds = [(graph.outputs[i], grad) for i, grad in grads.items()]
        found = backpropagate(seeds, set(graph.starts), bool(recorder), recorder)
        return [found.get(start) for start in graph.starts]

    def __call__(self, grads: dict[int, Any], node: Node) -> Any:
        given = [np.asarray(x) if isinstance(x, np.generic) else x for x in grads.values()]
        layouts = [x.strides for x in (*given, *(node.saved[i] for i, _ in self.owners))]
        key = *grads, *layouts
        if not mode.hooks and not self.busy.locked():
            with self.busy:
                if program := self.programs.get(key):
                    return self.context.run(program, *given, *node.saved)
                if key not in self.programs and len(self.programs) < _MOST_PROGRAMS:
                    return self._trace(key, dict(zip(grads, given)), node)
        return self.interpret(grads, node.saved, node)

    def _trace(self, key: Any, grads: dict[int, Any], node: Node) -> Any:
        problems: list[Any] = []
        xp, run = Tracing(self.xp, self.fuse, problems.append), mode.run
        inputs: list[Buffer] = []

        def declare(x: Any) -> Any:
            inputs.append(xp.as_input(x := x[...]))  # Next time, no two need be one array.
            inputs[-1].name = f"x{len(inputs)}"
            return x

        def traced(function: Callable[..., Any], _: XP, *args: Any) -> Any:
            xp.label = {"section": "backward", "call": len(xp.steps)}
            return mapped(xp.lower, self.context.run(function, xp, *mapped(xp.lift, args)))

        def output(x: Any) -> Any:
            if type(x) is not self.xp.array_type:
                return x
            ref = xp.lift(x).ref
            ref.buffer.escapes = True
            return ref

        try:
            mode.run = traced
            parts = self.interpret(mapped(declare, grads), list(map(declare, node.saved)), node)
        finally:
            mode.run = run
        passes.number_buffers(xp.steps)
        program = Program(self.xp, self.fuse, inputs, xp.steps, mapped(output, parts))
        self.programs[key] = None if problems else emit.build(program, self.must_fuse)
        return parts


def _check(trace: Trace, node: Node) -> None:
    if node.hooks or node.owner:
        trace.refuse("it makes a tensor that keeps or hooks its own gradient")
    elif not (type(node) is Output or (type(node) is OpNode and _has_our_rules(node))):
        trace.refuse(
            f"the backward pass of {node.name} is your own code, and comes after the call; compile "
            "the whole training step"
        )


def _has_our_rules(node: OpNode) -> bool:
    return all(is_ours(rule.function.__module__) for rule in node.rules if rule)


class CompiledNode(Node):
    name = "CompiledFunction"
    source: Backward

    def backward(self, xp: XP, grad: Any) -> Any:
        grads = dict(sorted(grad.items())) if type(grad) is dict else {0: grad}
        if xp is not self.xp:
            return self.source.interpret(grads, self.saved, self, xp)
        return self.source(grads, self)
