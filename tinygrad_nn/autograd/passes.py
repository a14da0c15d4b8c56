"""Backward passes from several outputs, or to chosen inputs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..engine.graph import Node
from ..tensors.backward import deliver, differentiate, seed
from ..tensors.tensor import Tensor


def as_tuple(tensors: Tensor | Iterable[Any]) -> tuple[Any, ...]:
    return (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)


def _seeds(outputs: Any, gradients: Any) -> list[tuple[Node, Tensor]]:
    outputs = as_tuple(outputs)
    gradients = (None,) * len(outputs) if gradients is None else as_tuple(gradients)
    if len(gradients) != len(outputs):
        raise ValueError(f"got {len(gradients)} gradients for {len(outputs)} outputs")
    return list(map(seed, outputs, gradients))


def backward(
    tensors: Tensor | Iterable[Tensor],
    grad_tensors: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """`Tensor.backward`, from several tensors in one pass."""
    deliver(_seeds(tensors, grad_tensors), inputs, retain_graph, create_graph)


def grad(
    outputs: Tensor | Iterable[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Iterable[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of the outputs with respect to each input. No `.grad` changes.

    An input that the outputs do not depend on is an error, unless it may get None
    (`allow_unused`) or zeros (`materialize_grads`).
    """
    if not only_inputs:
        raise ValueError("grad: only_inputs=False is not supported; use backward()")
    inputs = as_tuple(inputs)
    nodes = [x._required_node("grad") for x in inputs]
    found = differentiate(_seeds(outputs, grad_outputs), set(nodes), retain_graph, create_graph)
    for i, (x, node) in enumerate(zip(inputs, nodes)):
        if node not in found and materialize_grads:
            found[node] = x.new_zeros(x.shape)
        elif node not in found and not allow_unused:
            raise RuntimeError(
                f"grad: the outputs do not depend on input {i}; pass allow_unused=True to get None"
            )
    return tuple(map(found.get, nodes))


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """The old way to ask for a gradient: `data.detach().requires_grad_(requires_grad)`."""
    return data.detach().requires_grad_(requires_grad)
