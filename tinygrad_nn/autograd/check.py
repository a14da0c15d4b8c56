"""Checking gradients against finite differences."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays.dtypes import float64
from ..arrays.namespace import Array
from ..arrays.random import Generator
from ..engine.mode import enable_grad
from ..tensors.sampling import randn
from ..tensors.tensor import Tensor
from .diagnosis import likely_mistake
from .function import Function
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
    may reach them through a module. The error names the argument and the likely mistake.
    """
    inputs = as_tuple(inputs)
    varied = requiring_grad(inputs)
    if not varied or any(x.dtype != float64 for x in varied.values()):
        raise ValueError("gradcheck: needs float64 inputs that require grad; use .double()")
    outputs = floats(func(*inputs))
    tables = [derivatives(y, tuple(varied.values()), False) for y in outputs]
    true = {i: _differences(lambda: func(*inputs), outputs, x, eps) for i, x in varied.items()}

    def close(found: Array, expected: Array) -> bool:
        return np.allclose(found, expected, rtol, atol)

    for column, i in enumerate(varied):
        for row, y in enumerate(outputs):
            found, expected = tables[row][column]._read("gradcheck"), true[i][row]
            if close(found, expected):
                continue
            if not raise_exception:
                return False
            wrong = np.argwhere(~np.isclose(found, expected, rtol, atol))
            place = tuple(wrong[0, y.ndim :].tolist())
            others = {
                _argument(func, j): true[j][row]
                for j, table in zip(varied, tables[row])
                if j != i and not close(table._read("gradcheck"), true[j][row])
            }
            each = ", for each entry of that output," if y.ndim else ""
            raise GradcheckError(
                f"the derivative of output {row} with respect to {_argument(func, i)} at {place} "
                f"is{each}\n{found[..., *place]}\n"
                f"but finite differences give\n{expected[..., *place]}\n"
                f"Likely mistake: {likely_mistake(found, expected, y.ndim, others, close)}"
            )
    return True


def _differences(
    call: Callable[[], Any], outputs: list[Tensor], x: Tensor, eps: float
) -> list[Array]:
    """The Jacobian of each output with respect to x, by central differences."""
    jacobians = [np.zeros((*y.shape, *x.shape)) for y in outputs]
    for place in np.ndindex(*x.shape):
        value, sides = x[place].item(), []
        try:
            for step in (eps, -eps):
                x.data[place] = value + step
                sides.append([y._read("gradcheck").copy() for y in floats(call())])
        finally:
            x.data[place] = value
        for jacobian, above, below in zip(jacobians, *sides):
            jacobian[..., *place] = (above - below) / (2 * eps)
    return jacobians


def _argument(func: Callable[..., Any], position: int) -> str:
    """Such as "input 1 (weight)". A Function's `apply` and a module take what `forward` does."""
    owner: Any = getattr(func, "__self__", func)
    is_function = isinstance(owner, type) and issubclass(owner, Function)
    skipped = is_function and not owner.setup_context  # Its `ctx`.
    func = getattr(owner, "forward", func) if is_function or owner is func else func
    try:
        parameters = inspect.signature(func).parameters.values()
    except ValueError:  # A built-in function.
        return f"input {position}"
    names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
    return f"input {position}" + "".join(f" ({name})" for name in names[position + skipped :][:1])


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
