"""`backward()`: starting a pass from a Tensor, and delivering what it finds to each `.grad`."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.dtypes import DType
from ..arrays.namespace import XP, Array, Shape, by_name
from ..arrays.sparse import Rows
from ..engine.graph import Node, backpropagate
from ..engine.mode import mode
from ..engine.state import TensorState, mark_written, node_of, wrap
from ..engine.views import keep_layout, lay_out
from ..errors import ShapeError
from ..ops.higher_order import RECORDER

if TYPE_CHECKING:
    from .tensor import Tensor

_delivering = threading.RLock()  # Two threads that add to one `.grad` at once would lose terms.


def backward(
    input: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """Add this tensor's gradient to the `.grad` of every leaf it came from, or just of `inputs`."""
    deliver([seed(input, gradient)], inputs, retain_graph, create_graph)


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
        return node, wrap(mode.run(gradient_of_loss, node.xp, shape, node.dtype))
    if not isinstance(gradient, TensorState):
        raise TypeError(f"backward: the gradient must be a tensor, not {type(gradient).__name__}")
    if gradient._array.shape != shape or gradient._xp is not node.xp:
        raise ShapeError(
            f"backward: the output is {shape} on {output.device}, but the gradient is "
            f"{tuple(gradient.shape)} on {gradient.device}"
        )
    return node, gradient._cast(node.dtype)


def gradient_of_loss(xp: XP, shape: Shape, dtype: DType) -> Array:
    """The gradient of the loss with respect to itself"""
    return xp.full(shape, 1, dtype)


def deliver(
    seeds: list[tuple[Node, Tensor]], inputs: Any, retain_graph: bool | None, create_graph: bool
) -> None:
    """Run a pass, and add what it finds to each `.grad`."""
    wanted = None if inputs is None else _by_node(inputs)
    found = differentiate(seeds, wanted, retain_graph, create_graph)
    with _delivering:
        for node, grad in found.items():
            x = wanted[node] if wanted else node.owner()
            if x is not None and x._node is node:
                _add_to_grad(x, grad, create_graph)


def differentiate(
    seeds: list[tuple[Node, Tensor]],
    wanted: Collection[Node] | None,
    retain_graph: bool | None,
    create_graph: bool,
) -> dict[Node, Tensor]:
    """`backpropagate`, from Tensors to Tensors."""
    retain = create_graph if retain_graph is None else retain_graph
    before = mode.grad_enabled, mode.in_backward
    mode.grad_enabled, mode.in_backward = create_graph, True
    try:
        if create_graph:
            return backpropagate(seeds, wanted, retain, RECORDER)
        found = backpropagate([(node, grad._array) for node, grad in seeds], wanted, retain)
    finally:
        mode.grad_enabled, mode.in_backward = before
    return {node: _as_tensor(node.xp, grad) for node, grad in found.items()}


def _as_tensor(xp: XP, grad: Any) -> Tensor:
    if type(grad) is xp.array_type:
        return wrap(grad)
    if type(grad) is Rows:
        return TensorState.row_gradient_type(grad)
    return wrap(np.array(grad))  # NumPy makes a scalar of a 0-d result.


def _add_to_grad(x: Tensor, grad: Tensor, create_graph: bool) -> None:
    if x._grad is None:
        x._grad = grad
        if type(grad) is TensorState.tensor_type and not grad._array.flags.c_contiguous:
            # An optimizer reads the two side by side, so they should lie alike.
            lay_out(grad) if x._array.flags.c_contiguous else keep_layout(grad, [x])
    elif create_graph or x._grad._node is not None:
        x._grad = x._grad + grad if create_graph else x._grad.detach() + grad
    else:
        mode.run(by_name, x._xp, "add_into", x._grad._array, grad._array)
        mark_written(x._grad)


def _by_node(inputs: Any) -> dict[Node, Tensor]:
    tensors: Any = [inputs] if isinstance(inputs, TensorState) else inputs
    wanted = {x._required_node("backward"): x for x in tensors}
    if not wanted:
        raise ValueError("backward: inputs is empty; leave it out to reach every leaf")
    return wanted
