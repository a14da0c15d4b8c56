"""Working on all of a model's parameters at once: penalties, clipping, and one long vector."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...engine.mode import no_grad
from ...errors import ShapeError
from ...ops.precision import in_float32, widened
from ...ops.shape import cat, stack
from ...tensors.creation import zeros
from ...tensors.tensor import Tensor


def _listed(op: str, parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    several = isinstance(parameters, Iterable) and not isinstance(parameters, Tensor)
    found: list[Any] = list(parameters) if several else [parameters]
    for x in found:
        if not isinstance(x, Tensor):
            raise TypeError(f"{op}: expected tensors, got {type(x).__name__}; use .parameters()")
    if not found and isinstance(parameters, Iterator):
        raise ValueError(
            f"{op}: got no parameters. An iterator can be used only once; call parameters() again."
        )
    return found


@in_float32
def _total(term: Callable[[Tensor], Tensor], *weights: Tensor) -> Tensor:
    sums = [term(w).sum() for w in weights]
    return functools.reduce(operator.add, sums) if sums else zeros(())


def l1_penalty(parameters: Tensor | Iterable[Tensor]) -> Tensor:
    """Σ |w|. Added to a loss, it drives weights to zero."""
    return _total(Tensor.abs, *_listed("l1_penalty", parameters))


def l2_penalty(parameters: Tensor | Iterable[Tensor]) -> Tensor:
    """Σ w². Adding λ times this to a loss is, under SGD, a weight_decay of 2λ."""
    return _total(Tensor.square, *_listed("l2_penalty", parameters))


def _gradients(op: str, parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [w.grad for w in _listed(op, parameters) if w.grad is not None and w.numel()]


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Shrink the gradients, as one vector, to a norm of at most max_norm. Returns the old norm."""
    if not max_norm >= 0:
        raise ValueError(f"clip_grad_norm_: max_norm must not be negative, got {max_norm}")
    grads, p = _gradients("clip_grad_norm_", parameters), float(norm_type)
    if not grads:
        return zeros(())
    total = stack([widened(grad).norm(p).to(grads[0].device) for grad in grads]).norm(p)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(
            f"clip_grad_norm_: the norm of the gradients is {total.item()}, so they cannot be "
            "clipped; detect_anomaly() finds the op that made it"
        )
    scale = (max_norm / (total + 1e-6)).clamp(max=1.0)
    for grad in grads:
        grad.mul_(scale.to(grad.device))
    return total


@no_grad()
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Hold each element of each gradient within ±clip_value."""
    if not clip_value >= 0:
        raise ValueError(f"clip_grad_value_: clip_value must not be negative, got {clip_value}")
    for grad in _gradients("clip_grad_value_", parameters):
        grad.clamp_(-clip_value, clip_value)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All their values, end to end. Gradients pass back through it."""
    return cat([w.flatten() for w in _listed("parameters_to_vector", parameters)])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Undo `parameters_to_vector`. As in PyTorch, each parameter moves onto its part of `vec`."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters: expected a tensor, got {type(vec).__name__}")
    weights = _listed("vector_to_parameters", parameters)
    sizes = [w.numel() for w in weights]
    if vec.shape != (sum(sizes),):
        raise ShapeError(
            f"vector_to_parameters: the parameters have {sum(sizes)} values, but the vector has "
            f"shape {tuple(vec.shape)}"
        )
    if not vec.is_floating_point():
        raise TypeError(f"vector_to_parameters: the vector must hold floats, not {vec.dtype}")
    for w, part in zip(weights, vec.detach().split(sizes)):
        w.data = part.reshape(w.shape)
