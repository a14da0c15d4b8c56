"""Running an op on Tensors, and the node that it leaves in the graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.namespace import XP, by_name
from ..engine.graph import Node
from ..engine.mode import mode
from ..engine.outputs import split_outputs
from ..engine.state import TensorState, Version, node_of, storage_of, wrap
from ..engine.views import keep_layout
from .arguments import no_rule_error, shape_error
from .op import Op
from .promotion import promote

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor

# Each op and kinds of input that were found to need no promotion, with their device's `xp`.
_READY: dict[tuple[Any, ...], XP] = {}


def apply(op: type[Op], *inputs: Any) -> Tensor:
    """op.forward on Tensors. An op with several outputs gives a tuple; see `apply_many`."""
    # 1. Unwrap each tensor's array and node.
    arrays, parents, kinds = _unwrap(inputs)

    # 2. Promote the operands to one dtype, and check that they are on one device.
    xp = _READY.get((op, *kinds))
    if xp is None:
        op, inputs, xp = _promote(op, inputs, kinds)
        arrays, parents, _ = _unwrap(inputs)

    # 3. Compute. `mode.run` calls op.forward(xp, *arrays) where the compiler can see it.
    try:
        results = mode.run(op.forward, xp, *arrays)
    except ValueError as error:
        raise shape_error(op, arrays, error) from None
    if type(results) is not tuple:
        results = (results,)

    # 4. Wrap each output in a Tensor. NumPy gives a scalar for a 0-d result.
    outputs = [
        wrap(np.asarray(y) if isinstance(y, np.generic) else y) for y in results[: op.outputs]
    ]
    if op.keeps_layout and not outputs[0]._array.flags.c_contiguous:
        keep_layout(outputs[0], inputs)

    # 5. Record a node, if a gradient will have to pass this way.
    if mode.grad_enabled and any(parents) and op.rules:
        OpNode(op, parents, xp, outputs).save(inputs, outputs, results)
    for tool in mode.hooks:
        tool.forward(op.__name__, inputs, outputs)
    return outputs[0] if op.outputs == 1 else tuple(outputs)  # type: ignore[return-value]


def apply_many(op: type[Op], *inputs: Any) -> tuple[Tensor, ...]:
    return tuple(apply(op, *inputs))


def _unwrap(inputs: Sequence[Any]) -> tuple[list[Any], list[Node | None], list[Any]]:
    """Numbers and options pass through, and have no node."""
    arrays, parents, kinds = [], [], []
    for x in inputs:
        if isinstance(x, TensorState):
            parents.append(node_of(x))
            arrays.append(x._array)
            kinds.append((type(x._array), x._array.dtype))
        else:
            parents.append(None)
            arrays.append(x)
            kinds.append(type(x))  # type: ignore[arg-type]
    return arrays, parents, kinds


def _promote(op: type[Op], inputs: Any, kinds: list[Any]) -> tuple[type[Op], Any, XP]:
    promoted_op, promoted, xp = promote(op, inputs)
    unchanged = promoted_op is op and all(a is b for a, b in zip(promoted, inputs))
    if unchanged and len(_READY) < 10_000 and len(inputs) < 100:  # `cat` takes lists of any length.
        _READY[(op, *kinds)] = xp
    return promoted_op, promoted, xp


class OpNode(Node):
    """One use of an op."""

    def __init__(self, op: type[Op], parents: list[Any], xp: XP, outputs: list[Tensor]) -> None:
        y = outputs[0]
        super().__init__(parents, xp, y._array.shape, y._array.dtype)
        self.op, self.name, self.saves_no_arrays = op, op.__name__, op.saves_no_arrays
        # An input that needs no gradient has no parent, and its rule does not run.
        self.rules = op.rules if op.joint else [p and rule for p, rule in zip(parents, op.rules)]
        if not op.joint and self.rules.count(None) != parents[: len(op.rules)].count(None):
            raise no_rule_error(op, parents)
        y._node = self
        if op.outputs > 1:
            split_outputs(self, outputs)

    def save(self, inputs: Sequence[Any], outputs: list[Tensor], results: Sequence[Any]) -> None:
        """Keep what the rules that will run have named, and nothing else."""
        self.saved, self.versions = {}, []
        names = self.op.parameters if self.op.definition else []
        for rule in filter(None, self.rules):
            names = names + rule.reads
        for name in names:
            source, i = self.op.sources[name]
            if name in self.saved:
                continue
            if source == "input":
                value = values_to_save(inputs[i], self.versions)
            elif source == "output":
                value = values_to_save(outputs[i], self.versions)
            elif source == "shape":
                value = inputs[i]._array.shape if isinstance(inputs[i], TensorState) else ()
            elif source == "kept":
                value = results[i]
            elif source == "rest":
                value = tuple([values_to_save(x, self.versions) for x in inputs[i:]])
            else:
                value = tuple([parent is not None for parent in self.parents])
            self.saved[name] = value

    def backward(self, xp: XP, grad: Any) -> Any:
        if self.op.outputs > 1:
            grad = tuple(map(grad.get, range(self.op.outputs)))
        if xp is not self.xp:  # For a second derivative; see higher_order.py.
            return xp.differentiate(self, grad)
        return self.run_rules(mode.run, xp, grad, self.saved)

    def run_rules(self, run: Callable[..., Any], xp: XP, grad: Any, saved: dict[str, Any]) -> Any:
        """The chain rule: each rule multiplies `grad` by the op's slope in one of its inputs."""
        parts = []
        for rule in self.rules:
            parts.append(rule and run(rule.function, xp, grad, *map(saved.get, rule.reads)))
        return parts[0] if self.op.joint else parts


def values_to_save(x: Any, versions: list[Version]) -> Any:
    """x's array, with its version noted. If writes to it could not be seen, a copy."""
    if not isinstance(x, TensorState):
        return x
    storage = storage_of(x)
    if storage.exposed:
        return mode.run(by_name, x._xp, "copy", x._array, "K")
    versions.append(storage.version)
    return x._array
