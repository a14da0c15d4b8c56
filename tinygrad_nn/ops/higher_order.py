"""Second derivatives. A rule that runs on Tensors records a graph, which can be differentiated."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..arrays import dtypes
from ..arrays.devices import NAMESPACES
from ..arrays.namespace import XP, Axes, Namespace, Shape
from ..arrays.primitives import PRIMITIVES
from ..engine.graph import Node, backpropagate
from ..engine.state import TensorState, exposed, wrap
from . import elementwise, index, linalg, matrices, reduce, shape
from .apply import OpNode, apply
from .transfer import Clone, cast
from .writes import Put

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Recorder:
    """`xp` for Tensors. An elementwise function is the Tensor method of the same name."""

    array_type = None

    def __init__(self) -> None:
        self.add_into, self.raise_to, self.where = (
            elementwise.add,
            elementwise.pow,
            elementwise.where,
        )
        self.maximum, self.minimum = elementwise.maximum, elementwise.minimum
        self.floor_divide, self.astype = elementwise.floor_divide, cast
        self.transpose, self.broadcast_to = shape.permute, shape.expand
        self.concatenate, self.matrix_product = shape.cat, linalg.matmul
        self.linalg = matrices.recorded

    def __getattr__(self, name: str) -> Any:
        operator_name = f"__{PRIMITIVES[name].method}__" if name in PRIMITIVES else ""
        found = getattr(operator, operator_name, None)  # Its first operand may be a number.
        found = found or getattr(TensorState.tensor_type, name.replace("arc", "a"), None)
        if found is None:
            raise AttributeError(
                f"a rule that uses xp.{name} has no second derivative; give its op a `definition`"
            )
        return found

    def differentiate(self, node: OpNode, grad: Any) -> Sequence[Any]:
        """`node.backward`, with the saved arrays as Tensors again, each in its old place."""
        op, saved = node.op, dict[str, Any]()
        nodes = {op.returns[0]: node, **dict(zip(op.parameters, node.parents))}
        for name, x in node.saved.items():
            source, i = op.sources[name]
            rest = source == "rest"
            saved[name] = (
                tuple(map(_tensor, x, node.parents[i:])) if rest else _tensor(x, nodes.get(name))
            )
        if op.definition:
            parts = self._differentiate_definition(node, grad, saved)
        else:
            parts = node.run_rules(operator.call, self, grad, saved)
        if op.piecewise_linear and parts[0] is not None:
            # A choice leaves no graph, so x would seem to be unused. Give it a slope of 0.
            x = saved["x" if "x" in saved else "y"]
            parts[0] = parts[0].where(x.new_ones((), dtype=dtypes.bool), x)
        return parts  # type: ignore[no-any-return]

    def _differentiate_definition(self, node: OpNode, grad: Any, saved: dict[str, Any]) -> Any:
        assert node.op.definition
        inputs = [saved[name] for name in node.op.parameters]
        if node.op.sources[node.op.parameters[-1]][0] == "rest":
            inputs[-1:] = inputs[-1]
        # One tensor may be two of the inputs, or come from another: give each a node of its own.
        inputs = [x.clone() if parent else x for x, parent in zip(inputs, node.parents)]
        nodes = [parent and x._node for x, parent in zip(inputs, node.parents)]
        outputs = node.op.definition(*inputs)
        pairs = zip(outputs, grad) if node.op.outputs > 1 else [(outputs, grad)]
        seeds = [(y._node, g) for y, g in pairs if g is not None and y.requires_grad]
        found = backpropagate(seeds, set(filter(None, nodes)), True, self)
        return [found.get(each) if each else None for each in nodes]

    def copy(self, x: Tensor, order: str = "C") -> Tensor:
        return apply(Clone, x, order)

    def zeros_like(self, x: Tensor) -> Tensor:
        return x.new_zeros(x.shape)

    def pad(self, x: Tensor, widths: tuple[tuple[int, int], ...]) -> Tensor:
        return apply(shape.Pad, x, widths, 0)

    def swap(self, x: Tensor) -> Tensor:
        return x.mT

    def transfer(self, x: Tensor, target: XP) -> Tensor:
        return x.to(target.device)

    def sum_of_products(self, a: Tensor, b: Tensor, axis: Axes) -> Tensor:
        return reduce.sum(a * b, axis, True)

    gates, scale_and_shift = Namespace.gates, Namespace.scale_and_shift
    sum_per_channel, scale_channels = Namespace.sum_per_channel, Namespace.scale_channels

    def take(self, x: Tensor, where: tuple[Any, ...]) -> Tensor:
        return apply(index.Take, x, *where)

    def without(self, x: Tensor, where: tuple[Any, ...]) -> Tensor:
        return apply(Put, x, 0, *where)

    def patch(self, shape: Shape, where: tuple[Any, ...], values: Tensor) -> Tensor:
        return apply(index.ScatterAdd, values, shape, *where)


def _tensor(x: Any, node: Node | None) -> Any:
    return wrap(x, node, exposed()) if type(x) in NAMESPACES else x


RECORDER: XP = Recorder()
