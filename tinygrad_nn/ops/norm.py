"""Batch and layer normalisation: (x - mean) / √(variance + eps) · weight + bias."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..backend.dtypes import float16
from ..backend.namespace import XP, Array, Shape
from ..errors import ShapeError
from ..mode import mode
from ..variable import wrap
from .apply import apply, apply_many
from .arguments import sizes_of
from .op import Op
from .views import write

if TYPE_CHECKING:
    from .._tensor import Tensor


def _normalised(x: Tensor, weight: Any, bias: Any, eps: float, axis: int) -> tuple[Tensor, ...]:
    mean, variance = x.mean(axis, True), x.var(axis, False, True)
    y = (x - mean) / (variance + eps).sqrt()
    y = y if weight is None else y * weight
    return y if bias is None else y + bias, mean, variance


class BatchNorm(Op):
    """Normalises each column of a matrix, and also returns the columns' means and variances.

    With x̂ the normalised x: dx = weight / σ · (g - mean g - x̂ · mean g·x̂).
    """

    floating = True
    returns = ("y", "mean", "variance", "centred")
    outputs = 3

    def definition(x: Any, weight: Any, bias: Any, eps: float) -> tuple[Tensor, ...]:
        return _normalised(x, weight, bias, eps, 0)

    def forward(
        xp: XP, x: Array, weight: Array | None, bias: Array | None, eps: float
    ) -> tuple[Array, ...]:
        mean = xp.sum(x, (0,)) / max(len(x), 1)
        centred = xp.scale_and_shift(x, None, -mean)
        variance = xp.sum_of_products(centred, centred, (0,))[0] / max(len(x), 1)
        scale = (1 if weight is None else weight) / xp.sqrt(variance + eps)
        return xp.scale_and_shift(centred, scale, bias), mean, variance, centred

    def backward(
        xp: XP, grads: Any, centred: Array, weight: Array, variance: Array, eps: float
    ) -> tuple[Array, ...]:
        grad, n = grads[0], max(len(centred), 1)  # The statistics only feed running averages.
        precision = 1 / xp.sqrt(variance + eps)
        dbias, dweight = xp.sum(grad, (0,)), xp.sum_of_products(grad, centred, (0,))[0] * precision
        dx = xp.scale_and_shift(centred, dweight * precision / -n, dbias / -n)
        dx += grad
        dx = xp.scale_and_shift(dx, precision if weight is None else precision * weight, None)
        return dx, dweight, dbias


class ScaleAndShift(Op):
    """y = x·scale + shift, with a scale and a shift for each column of a matrix."""

    def forward(xp: XP, x: Array, scale: Array, shift: Array) -> Array:
        return xp.scale_and_shift(x, scale, shift)

    def backward_x(xp: XP, grad: Array, scale: Array) -> Array:
        return grad * scale

    def backward_scale(xp: XP, grad: Array, x: Array) -> Array:
        return xp.sum_of_products(grad, x, (0,))

    def backward_shift(xp: XP, grad: Array) -> Array:
        return grad


class LayerNorm(Op):
    """Normalises each row of a matrix. With h = g·weight: dx = (h - mean h - x̂ · mean h·x̂) / σ."""

    floating = True
    returns = ("y", "normal", "precision")

    def definition(x: Any, weight: Any, bias: Any, eps: float) -> Tensor:
        return _normalised(x, weight, bias, eps, 1)[0]

    def forward(
        xp: XP, x: Array, weight: Array | None, bias: Array | None, eps: float
    ) -> tuple[Array, ...]:
        n = x.shape[1]
        normal = x - xp.sum(x, (1,), keepdims=True) / n
        precision = 1 / xp.sqrt(xp.sum_of_products(normal, normal, (1,)) / n + eps)
        normal *= precision
        return xp.scale_and_shift(normal, weight, bias), normal, precision

    def backward(
        xp: XP, grad: Array, weight: Array, normal: Array, precision: Array, needs: tuple[bool, ...]
    ) -> tuple[Array, ...]:
        n, dx = grad.shape[1], xp.scale_and_shift(grad, weight, None)
        along_normal = xp.sum_of_products(dx, normal, (1,)) / n
        dx -= xp.sum(dx, (1,), keepdims=True) / n
        dx -= normal * along_normal
        dx *= precision
        dweight = xp.sum_of_products(grad, normal, (0,))[0] if needs[1] else None
        return dx, dweight, xp.sum(grad, (0,)) if needs[2] else None


def _check_shapes(op: str, x: Tensor, shape: Shape, **tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None and tensor._array.shape != shape:
            raise ShapeError(
                f"{op}: an input of shape {tuple(x.shape)} needs a {name} of shape {shape}, not "
                f"{tuple(tensor.shape)}; check the size that the layer was made with"
            )


def _blend(xp: XP, old: Array, new: Array, momentum: Any, factor: float) -> Array:
    return xp.if_checks_pass(old * (1 - momentum) + new * (momentum * factor), old)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel (axis 1): by the batch's statistics, or by the running ones."""
    if input.dtype == float16:  # Its sums would overflow.
        rest = running_mean, running_var, weight, bias, training, momentum, eps
        return batch_norm(input.float(), *rest).half()
    if input.ndim < 2:
        raise ShapeError(f"batch_norm: expected [batch, channels, ...], not {tuple(input.shape)}")
    running = {"running_mean": running_mean, "running_var": running_var}
    _check_shapes("batch_norm", input, input.shape[1:2], weight=weight, bias=bias, **running)
    moved = input.movedim(1, -1) if input.ndim > 2 else input
    n = math.prod(moved.shape[:-1])
    x = moved.reshape(n, input.size(1))
    if training:
        if n == 1:
            raise ValueError(
                f"batch_norm: training needs more than 1 value per channel, but the input is "
                f"{tuple(input.shape)}; use a larger batch, drop_last=True, or eval()"
            )
        y, *statistics = apply_many(BatchNorm, x, weight, bias, eps)
        for average, new, factor in zip(running.values(), statistics, (1, n / (n - 1))):
            if average is not None and n:
                if average._xp is not x._xp:
                    raise RuntimeError(
                        f"batch_norm: got tensors on {x.device} and {average.device}"
                    )
                share = getattr(momentum, "_array", momentum)
                blend = mode.run(_blend, x._xp, average._array, new._array, share, factor)
                write("batch_norm", average, wrap(blend))
    elif running_mean is None or running_var is None:
        raise ValueError("batch_norm: outside training it needs running_mean and running_var")
    else:
        scale = (running_var + eps).rsqrt() * (1 if weight is None else weight)
        y = apply(ScaleAndShift, x, scale, (0 if bias is None else bias) - running_mean * scale)
    return y.reshape(moved.shape).movedim(-1, 1) if input.ndim > 2 else y


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise over the last axes, which must have `normalized_shape`."""
    if input.dtype == float16:
        return layer_norm(input.float(), normalized_shape, weight, bias, eps).half()
    shape = sizes_of([normalized_shape])
    if not shape or input.shape[-len(shape) :] != shape:
        raise ShapeError(f"layer_norm: an input of {tuple(input.shape)} does not end in {shape}")
    _check_shapes("layer_norm", input, shape, weight=weight, bias=bias)
    flat = [t if t is None or t.ndim == 1 else t.flatten() for t in (weight, bias)]
    x = input.reshape(math.prod(input.shape[: -len(shape)]), math.prod(shape))
    return apply(LayerNorm, x, *flat, eps).reshape(input.shape)
