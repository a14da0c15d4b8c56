"""The nodes that ops leave in the graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..backend.devices import NAMESPACES
from ..backend.namespace import XP, Array
from ..graph import Node, backpropagate
from ..mode import mode
from ..variable import exposed, wrap
from .plan import Plan


class OpNode(Node):
    """One use of an op. `saved` holds the values that `plan.names` names."""

    __slots__ = ("plan", "lasting", "cut")
    plan: Plan
    cut: tuple[Any, Any]  # Unset, unless it is a view: then its op and that op's option.

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.plan.op.__name__

    def backward(self, xp: XP, grad: Any) -> Any:
        if self.shape is None:
            grad = tuple(map(grad.get, range(self.plan.op.outputs)))
        if xp is self.xp:
            return mode.run(self.plan.backward, xp, grad, *self.saved)
        op, saved = self.plan.op, self._saved_tensors()
        if op.definition:
            parts = self._differentiate_definition(xp, grad, saved)
        else:
            parts = self.plan.backward(xp, grad, *saved.values())
        if op.piecewise_linear:  # A choice leaves no graph, so x would seem to be unused.
            return xp.constant_in(parts[0], saved["x" if "x" in saved else "y"]), *parts[1:]
        return parts

    def _saved_tensors(self) -> dict[str, Any]:
        """The saved arrays as Tensors again, each in its old place in the graph."""
        nodes = {self.plan.op.returns[0]: self, **dict(zip(self.plan.inputs, self.parents))}
        return {
            name: wrap(x, nodes.get(name), exposed()) if type(x) in NAMESPACES else x
            for name, x in zip(self.plan.names, self.saved)
        }

    def _differentiate_definition(self, xp: XP, grad: Any, saved: dict[str, Any]) -> Sequence[Any]:
        assert self.plan.op.definition
        inputs = [saved[name] for name in self.plan.inputs]
        # One tensor may be two of the inputs, or come from another: give each a node of its own.
        inputs = [x.clone() if need else x for x, need in zip(inputs, self.plan.needs)]
        nodes = [x._node if need else None for x, need in zip(inputs, self.plan.needs)]
        outputs = self.plan.op.definition(*inputs)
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
