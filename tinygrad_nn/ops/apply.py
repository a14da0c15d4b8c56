"""Running an op on Tensors, and the node that it leaves in the graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.namespace import XP, by_name
from ..engine.graph import Node
from ..engine.mode import mode
from ..engine.outputs import split_outputs
from ..engine.state import TensorState, Version, node_of, storage_of, wrap
from ..engine.views import keep_layout
from .arguments import shape_error
from .op import Op, Rule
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

    # 4. Wrap each output in a Tensor.
    if type(results) is xp.array_type:
        outputs = [wrap(results)]
    else:  # Outputs and then values to keep, or the scalar that NumPy gives for a 0-d result.
        results = results if type(results) is tuple else (results,)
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
    arrays, parents = [], []
    kinds: list[Any] = []  # Each input's type, and a tensor's dtype.
    for x in inputs:
        if isinstance(x, TensorState):
            parents.append(x._node if x._view is None else node_of(x))
            arrays.append(array := x._array)
            kinds += type(array), array.dtype
        else:
            parents.append(None)
            arrays.append(x)
            kinds.append(type(x))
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
        Node.__init__(self, parents, xp, y._array.shape, y._array.dtype)
        self.op, self.name, self.saves_no_arrays = op, op.__name__, op.saves_no_arrays
        self.rules, self.reads = rules_for(op, *map(bool, parents))  # type: ignore[arg-type]
        y._node = self
        if op.outputs > 1:
            split_outputs(self, outputs)

    def save(self, inputs: Sequence[Any], outputs: list[Tensor], results: Sequence[Any]) -> None:
        """Keep what the rules that will run have named, and nothing else."""
        for name, (source, i) in self.reads:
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
            else:  # It is `needs`.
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


@functools.lru_cache(4096)
def rules_for(op: type[Op], *needs: bool) -> tuple[list[Rule | None], list[Any]]:
    """The rules that run if these inputs need a gradient, and each name that they read."""
    rules = op.rules
    if not op.joint:
        for name, need, rule in zip(op.parameters, needs, rules):
            if need and rule is None:
                raise RuntimeError(f"{op.__name__} has no gradient for {name}; detach() it")
        rules = [rule if need else None for need, rule in zip(needs, rules)]
    names = {name for rule in rules if rule for name in rule.reads}
    names.update(op.parameters if op.definition else ())
    return rules, [item for item in op.sources.items() if item[0] in names]


def values_to_save(x: Any, versions: list[Version]) -> Any:
    """x's array, with its version noted. If writes to it could not be seen, a copy."""
    if not isinstance(x, TensorState):
        return x
    storage = storage_of(x)
    if storage.exposed:
        return mode.run(by_name, x._xp, "copy", x._array, "K")
    versions.append(storage.version)
    return x._array
