"""The nodes that ops leave in the graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..backend.devices import NAMESPACES
from ..backend.namespace import XP, Array
from ..graph import Node, backpropagate
from ..mode import mode
from ..variable import exposed, wrap
from .op import Op, Plan


class OpNode(Node):
    """One use of an op. `saved` is a list of values, in the order of `op.names`."""

    __slots__ = ("op", "plan")
    op: type[Op]
    plan: Plan

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.op.__name__

    def backward(self, xp: XP, grad: Any) -> Sequence[Any]:
        if self.shape is None:
            grad = tuple(map(grad.get, range(self.op.outputs)))
        if xp is self.xp:
            saved, run = self.saved, mode.run
        elif self.op.definition:
            return self._differentiate_definition(xp, grad)
        else:
            saved, run = self._saved_tensors(), xp.run
        parts: list[Any] = [None] * len(self.parents)
        for function, arguments, serves in self.plan.rules:
            part = run(function, xp, grad, *arguments(saved))
            if serves is None:
                return part  # type: ignore[no-any-return]
            parts[serves] = part
        return parts

    def _saved_tensors(self) -> list[Any]:
        """The saved arrays as Tensors again, each in its old place in the graph."""
        values = list(self.saved)
        first = len(values) - len(self.parents)
        for i in self.plan.saved:
            if type(values[i]) in NAMESPACES:
                node = self.parents[i - first] if i >= first else self
                values[i] = wrap(values[i], node, exposed())
        return values

    def _differentiate_definition(self, xp: XP, grad: Any) -> Sequence[Any]:
        assert self.op.definition
        inputs = self._saved_tensors()[-len(self.parents) :]
        # One tensor may be two of the inputs, or come from another: give each a node of its own.
        inputs = [x.clone() if need else x for x, need in zip(inputs, self.plan.needs)]
        nodes = [x._node if need else None for x, need in zip(inputs, self.plan.needs)]
        outputs = self.op.definition(*inputs)
        pairs = zip(outputs, grad) if self.shape is None else [(outputs, grad)]
        seeds = [(y._node, g) for y, g in pairs if g is not None and y.requires_grad]
        found = backpropagate(seeds, {node for node in nodes if node}, True, xp)
        return [found.get(node) if node else None for node in nodes]


def view_of(xp: XP, x: Array) -> Array:
    return x[...]


class Output(Node):
    """One of several outputs of a node. It passes its gradient on, labelled with its position."""

    __slots__ = ("position", "__weakref__")

    def __init__(self, source: Node, position: int, array: Array) -> None:
        super().__init__((source,), source.xp, array.shape, array.dtype)
        self.position = position

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.parents[0].name  # type: ignore[union-attr]

    def backward(self, xp: XP, grad: Array) -> Sequence[Any]:
        # A view, so that a rule that passes it on is not taken to have made a new array.
        return ({self.position: mode.run(view_of, xp, grad) if xp is self.xp else grad},)
