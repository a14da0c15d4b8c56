"""Checking gradients against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays.dtypes import float64
from ..arrays.random import Generator
from ..engine.mode import enable_grad
from ..tensors.sampling import randn
from ..tensors.tensor import Tensor
from .functional import derivatives
from .passes import as_tuple, grad


class GradcheckError(RuntimeError):
    """A gradient disagrees with finite differences."""


def floats(outputs: Any) -> list[Tensor]:
    """The outputs that can have a derivative."""
    return [y for y in as_tuple(outputs) if isinstance(y, Tensor) and y.is_floating_point()]


def requiring_grad(inputs: Sequence[Any]) -> dict[int, Tensor]:
    """The inputs to differentiate by, under their positions."""
    return {i: x for i, x in enumerate(inputs) if isinstance(x, Tensor) and x.requires_grad}


def pull_back(
    outputs: Any, inputs: Sequence[Any], weights: Sequence[Tensor], create_graph: bool
) -> tuple[Tensor, ...]:
    """The gradient of Σ weight·output."""
    pairs = [(y, weight) for y, weight in zip(floats(outputs), weights) if y.requires_grad]
    ys, seeds = [y for y, _ in pairs], [weight for _, weight in pairs]
    xs = requiring_grad(inputs).values()
    return grad(ys, xs, seeds, create_graph=create_graph, materialize_grads=True)


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compare each derivative of `func(*inputs)` with (f(x + eps) - f(x - eps)) / 2·eps.

    The inputs that require grad must be float64. They are nudged in place and restored, so `func`
    may reach them through a module.
    """
    inputs = as_tuple(inputs)
    varied = requiring_grad(inputs)
    if not varied or any(x.dtype != float64 for x in varied.values()):
        raise ValueError("gradcheck: needs float64 inputs that require grad; use .double()")
    tables = [derivatives(y, tuple(varied.values()), False) for y in floats(func(*inputs))]
    for column, (i, x) in enumerate(varied.items()):
        for place in np.ndindex(*x.shape):
            value, sides = x[place].item(), []
            try:
                for step in (eps, -eps):
                    x.data[place] = value + step
                    sides.append([y._read("gradcheck").copy() for y in floats(func(*inputs))])
            finally:
                x.data[place] = value
            for row, (above, below) in enumerate(zip(*sides)):
                expected = (above - below) / (2 * eps)
                found = tables[row][column]._read("gradcheck")[(..., *place)]
                if not np.allclose(found, expected, rtol, atol):
                    if not raise_exception:
                        return False
                    raise GradcheckError(
                        f"the derivative of output {row} with respect to input {i} at {place} is\n"
                        f"{found}\nbut finite differences give\n{expected}"
                    )
    return True


def gradgradcheck(
    func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any
) -> bool:
    """`gradcheck` on the gradient of `func`, which checks its second derivatives."""
    inputs = as_tuple(inputs)
    if grad_outputs is None:
        generator = Generator().manual_seed(0)
        grad_outputs = [
            randn(y.shape, dtype=float64, device=y.device, generator=generator, requires_grad=True)
            for y in floats(func(*inputs))
        ]

    def gradient(*args: Any) -> tuple[Tensor, ...]:
        xs, weights = args[: len(inputs)], args[len(inputs) :]
        return pull_back(func(*xs), xs, weights, True)

    return gradcheck(gradient, (*inputs, *as_tuple(grad_outputs)), **options)
