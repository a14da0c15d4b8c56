"""Activations as functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ...arrays.dtypes import DType, float64
from ...errors import ShapeError
from ...ops import activation
from ...ops import softmax as normalised
from ...ops.apply import apply
from ...ops.arguments import numpy_names
from ...ops.elementwise import Relu, where
from ...ops.op import Op
from ...ops.precision import in_float32
from ...ops.writes import in_place
from ...tensors.sampling import rand_like
from ...tensors.tensor import Tensor


def _activate(op: type[Op], inplace: bool, input: Tensor, *options: float) -> Tensor:
    numbers = map(float, options)  # A NumPy number would widen float32.
    return _in_place(op)(input, *numbers) if inplace else apply(op, input, *numbers)  # type: ignore[arg-type]


@functools.cache
def _in_place(op: Any) -> Callable[..., Tensor]:
    def function(x: Tensor, *options: float) -> Tensor:
        return apply(op, x, *options)

    function.__name__ = op.__name__.lower()
    return in_place(function)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return input.relu_() if inplace else apply(Relu, input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where x > 0, and negative_slope·x elsewhere."""
    return _activate(activation.LeakyRelu, inplace, input, negative_slope)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """x, held between min_val and max_val."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val, {min_val}, is above max_val, {max_val}; swap them")
    return _activate(activation.Hardtanh, inplace, input, min_val, max_val)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """x, held between 0 and 6."""
    return hardtanh(input, 0, 6, inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where x > 0, and alpha·(eˣ - 1) elsewhere."""
    return _activate(activation.Elu, inplace, input, alpha)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x·sigmoid(x)."""
    return _activate(activation.Silu, inplace, input)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x·P(Z ≤ x) for a standard normal Z. "tanh" is faster, and differs by under 0.0005."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return apply(activation.GeluTanh if approximate == "tanh" else activation.Gelu, input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta·x)) / beta, or just x where beta·x is above the threshold."""
    if not beta:
        raise ValueError("softplus: beta must not be 0")
    return apply(activation.Softplus, input, float(beta), float(threshold))


def logsigmoid(input: Tensor) -> Tensor:
    """log sigmoid(x), which is accurate even where sigmoid rounds to 0 or 1."""
    return apply(activation.LogSigmoid, input)


def _class_dim(op: str, input: Tensor, dim: int | None) -> int:
    if dim is None and input.ndim > 2:
        raise ValueError(f"{op}: say which axis of shape {tuple(input.shape)} to use, with dim=")
    return -1 if dim is None else dim


@numpy_names
def softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """eˣ / Σ eˣ along `dim`, which for a vector or a matrix is by default the last."""
    return normalised.softmax(input, _class_dim("softmax", input, dim), dtype)


@numpy_names
def log_softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    """x - log Σ eˣ along `dim`, which for a vector or a matrix is by default the last."""
    return normalised.log_softmax(input, _class_dim("log_softmax", input, dim), dtype)


@in_float32
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """softmax((logits + Gumbel noise) / tau): a draw of a class that has a gradient.

    If `hard`, the values are one-hot and the gradient is still the soft one. `eps` is PyTorch's,
    where it has no effect either.
    """
    if not logits.is_floating_point():
        raise TypeError(f"gumbel_softmax: the logits must be floats, not {logits.dtype}")
    waits = -(-rand_like(logits, dtype=float64)).log1p()
    soft = ((logits - waits.log().to(logits.dtype)) / tau).softmax(dim)
    if not hard:
        return soft
    chosen = soft.new_zeros(soft.shape).scatter(dim, soft.argmax(dim, True), 1)
    return chosen + (soft - soft.detach())


def _per_channel(op: str, input: Tensor, values: Tensor) -> Tensor:
    """One value for all channels, or one for each, shaped to broadcast along axis 1."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if values.ndim > 1 or values.numel() not in (1, channels):
        raise ShapeError(
            f"{op}: an input of shape {tuple(input.shape)} has {channels} channels, but a "
            f"parameter has shape {tuple(values.shape)}; give it 1 value or {channels}"
        )
    return values.reshape((values.numel(),) + (1,) * (input.ndim - 2) if input.ndim else ())


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """x where x > 0, and weight·x elsewhere. The weight has one value, or one per channel."""
    return apply(activation.Prelu, input, _per_channel("prelu", input, weight))


@in_float32
def srelu(
    input: Tensor, t_left: Tensor, a_left: Tensor, t_right: Tensor, a_right: Tensor
) -> Tensor:
    """x between two thresholds t, and t + a·(x - t) from either one outwards.

    Each of the four has one value, or one per channel. If the thresholds cross, the right wins.
    """
    y = input
    for threshold, slope, beyond in ((t_left, a_left, Tensor.le), (t_right, a_right, Tensor.ge)):
        t, a = _per_channel("srelu", input, threshold), _per_channel("srelu", input, slope)
        outside = beyond(input, t)
        y = where(outside, t + a * where(outside, input - t, 0), y)
    return y
