"""Whole matrices of derivatives, one backward pass per row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..engine.mode import enable_grad
from ..ops.shape import stack
from ..tensors.creation import zeros_like
from ..tensors.tensor import Tensor
from .passes import as_tuple, grad

__all__ = ["jacobian", "hessian"]


def derivatives(y: Tensor, inputs: tuple[Tensor, ...], create_graph: bool) -> list[Tensor]:
    """The derivative of each element of y with respect to each input."""
    if not y.requires_grad or not y.numel():
        return [x.new_zeros(*y.shape, *x.shape) for x in inputs]
    rows = []
    for i in range(y.numel()):
        unit = zeros_like(y)
        unit.view(-1)[i] = 1
        rows.append(grad(y, inputs, unit, True, create_graph, materialize_grads=True))
    return [stack(parts).reshape(*y.shape, *x.shape) for x, parts in zip(inputs, zip(*rows))]


@enable_grad()
def jacobian(func: Callable[..., Any], inputs: Any, create_graph: bool = False) -> Any:
    """J[i…, j…] = d func(x)[i…] / d x[j…]. Tuples of outputs and of inputs nest in that order."""
    xs = tuple(
        x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_()
        for x in as_tuple(inputs)
    )
    outputs = func(*xs)
    table = [derivatives(y, xs, create_graph) for y in as_tuple(outputs)]
    rows = tuple(row[0] if isinstance(inputs, Tensor) else tuple(row) for row in table)
    return rows[0] if isinstance(outputs, Tensor) else rows


def hessian(func: Callable[..., Tensor], inputs: Any, create_graph: bool = False) -> Any:
    """The second derivatives of a function that returns one value: its gradient's Jacobian."""

    def scalar(*xs: Tensor) -> Tensor:
        y = func(*xs)
        if y.numel() != 1:
            raise RuntimeError(f"hessian: func must return one value, not shape {tuple(y.shape)}")
        return y.reshape(())

    def gradient(*xs: Tensor) -> Any:
        return jacobian(scalar, xs[0] if isinstance(inputs, Tensor) else xs, create_graph=True)

    return jacobian(gradient, inputs, create_graph)
