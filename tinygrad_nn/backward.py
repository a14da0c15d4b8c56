"""Starting a backward pass from Tensors, and delivering what it finds."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .backend.namespace import XP, Rows, by_name
from .errors import ShapeError
from .graph import Node, backpropagate, now
from .mode import escape, mode
from .ops.apply import cast, constant
from .ops.recorder import RECORDER
from .variable import Variable, keep_layout, lay_out, node_of, storage_of, wrap

if TYPE_CHECKING:
    from ._tensor import Tensor

_delivering = threading.RLock()  # Two threads that add to one `.grad` at once would lose terms.


def seed(output: Tensor, gradient: Tensor | None) -> tuple[Node, Tensor]:
    """Where a pass starts: a node, and the gradient of its output, which for a loss is 1."""
    node, shape = node_of(output), output._array.shape
    if node is None:
        raise RuntimeError(
            "backward: this tensor does not require grad, so it has no graph. It was made under "
            "no_grad, detached, or computed only from tensors without requires_grad=True."
        )
    if gradient is None:
        if output._array.size != 1:
            raise RuntimeError(
                f"backward: the output has shape {shape}, not one value. Reduce it with sum() or "
                "mean(), or pass a gradient of that shape."
            )
        return node, constant(1, node.dtype, node.xp, shape)
    if not isinstance(gradient, Variable):
        raise TypeError(f"backward: the gradient must be a tensor, not {type(gradient).__name__}")
    if gradient._array.shape != shape or gradient._xp is not node.xp:
        raise ShapeError(
            f"backward: the output is {shape} on {output.device}, but the gradient is "
            f"{tuple(gradient.shape)} on {gradient.device}"
        )
    return node, cast(gradient, node.dtype)


def differentiate(
    seeds: list[tuple[Node, Tensor]],
    wanted: Collection[Node] | None,
    retain_graph: bool | None,
    create_graph: bool,
) -> dict[Node, Tensor]:
    """`backpropagate`, from Tensors to Tensors."""
    retain = create_graph if retain_graph is None else retain_graph
    before, mode.grad_enabled = mode.grad_enabled, create_graph
    try:
        if create_graph:
            return backpropagate(seeds, wanted, retain, RECORDER)
        found = backpropagate([(node, grad._array) for node, grad in seeds], wanted, retain)
    finally:
        mode.grad_enabled = before
    return {node: _as_tensor(node.xp, grad) for node, grad in found.items()}


def _as_tensor(xp: XP, grad: Any) -> Tensor:
    if type(grad) is xp.array_type:
        return wrap(grad)
    if type(grad) is Rows:
        return Variable.row_gradient_type(grad)
    return wrap(np.array(grad))  # NumPy makes a scalar of a 0-d result.


def backward(
    input: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """Add this tensor's gradient to the `.grad` of every leaf it came from, or just of `inputs`."""
    deliver([seed(input, gradient)], inputs, retain_graph, create_graph)


def deliver(
    seeds: list[tuple[Node, Tensor]], inputs: Any, retain_graph: bool | None, create_graph: bool
) -> None:
    """Run a pass, and add what it finds to each `.grad`."""
    wanted = None
    if inputs is not None:
        inputs = [inputs] if isinstance(inputs, Variable) else inputs
        wanted = {x._required_node("backward"): x for x in inputs}
        if not wanted:
            raise ValueError("backward: inputs is empty; leave it out to reach every leaf")
    found = differentiate(seeds, wanted, retain_graph, create_graph)
    with _delivering:
        for node, grad in found.items():
            x = wanted[node] if wanted else node.owner()
            if x is None or not (x._node is node or _stands_for(node, x._node)):
                continue
            if x._grad is None:
                x._grad = grad
                if type(grad) is Variable.tensor_type and not grad._array.flags.c_contiguous:
                    _lay_out_like(grad, x)
            elif create_graph or x._grad._node is not None:
                x._grad = x._grad + grad if create_graph else x._grad.detach() + grad
            else:
                mode.run(by_name, node.xp, "add_into", x._grad._array, grad._array)
                storage_of(x._grad).stamp[0] = now()


def _lay_out_like(grad: Tensor, x: Tensor) -> None:
    """A `.grad` is read again and again beside its tensor, so it should lie as that does."""
    if x._array.flags.c_contiguous:
        lay_out(grad)
    else:
        keep_layout(grad, [x])


def _stands_for(node: Node, current: Node | None) -> bool:
    """Whether a leaf wants the gradient of an older node. Freezing and thawing it renews it."""
    if current is None or current.parents or node.parents:
        return False
    return (node.shape, node.dtype, node.xp) == (current.shape, current.dtype, current.xp)


class RemovableHandle:
    """What registering a hook returns. `remove()` takes the hook off again."""

    def __init__(self, hooks: dict[Any, Any], hook: Callable[..., Any]) -> None:
        self.hooks, self.key = hooks, object()
        hooks[self.key] = hook

    def remove(self) -> None:
        self.hooks.pop(self.key, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


class GradientHooks(dict[Any, Callable[..., Any]]):
    """The hooks of one node. Each sees a copy of the gradient, and may return another."""

    def __call__(self, xp: XP, grad: Any) -> Any:
        escape("a gradient hook")
        x = grad.clone() if xp is RECORDER else wrap(mode.run(by_name, xp, "copy", grad, "K"))
        for hook in list(self.values()):
            result = hook(x)
            if result is None:
                continue
            if (result.shape, result.dtype, result.device) != (x.shape, x.dtype, x.device):
                raise ShapeError(
                    f"a gradient hook was given {tuple(x.shape)} {x.dtype} on {x.device}, but "
                    f"returned {tuple(result.shape)} {result.dtype} on {result.device}"
                )
            x = result
        return x if xp is RECORDER else x._array
