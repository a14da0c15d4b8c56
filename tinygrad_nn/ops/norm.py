"""Batch and layer normalisation: (x - mean) / √(variance + eps) · weight + bias."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..arrays.dtypes import NARROW
from ..arrays.namespace import XP, Array, Axes, Shape
from ..engine.mode import mode
from ..engine.state import wrap
from ..errors import ShapeError
from .apply import apply, apply_many
from .arguments import sizes_of
from .higher_order import RECORDER
from .op import Op
from .precision import widened
from .transfer import cast
from .window import channels_first, channels_last
from .writes import write

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


def _normalised(x: Tensor, weight: Any, bias: Any, eps: float, axes: Axes) -> tuple[Tensor, ...]:
    mean, variance = x.mean(axes, True), x.var(axes, False, True)
    y = (x - mean) / (variance + eps).sqrt()
    y = y if weight is None else y * weight
    return y if bias is None else y + bias, mean, variance


def _by_channel(xp: XP, x: Array) -> tuple[Array, Axes]:
    """x with its channels last, and all its other axes."""
    return channels_last(xp, x), tuple(range(x.ndim - 1))


def _scale(xp: XP, weight: Array | None, variance: Array, eps: float) -> Array:
    return (1 if weight is None else weight) / xp.sqrt(variance + eps)


class BatchNorm(Op):
    """Normalises each channel of x[n, c, ...], and also returns their means and variances.

    With x̂ the normalised x: dx = weight / σ · (g - mean g - x̂ · mean g·x̂).
    """

    floating = True
    returns = ("y", "mean", "variance", "centred")
    outputs = 3

    def definition(x: Any, weight: Any, bias: Any, eps: float) -> tuple[Tensor, ...]:
        x, axes = _by_channel(RECORDER, x)
        y, mean, variance = _normalised(x, weight, bias, eps, axes)
        return channels_first(RECORDER, y), mean, variance

    def forward(
        xp: XP, x: Array, weight: Array | None, bias: Array | None, eps: float
    ) -> tuple[Array, ...]:
        x, axes = _by_channel(xp, x)
        n = math.prod(x.shape[:-1]) or 1
        mean = xp.sum(x, axes) / n
        centred = xp.scale_and_shift(x, None, -mean)
        variance = xp.sum_of_products(centred, centred, axes).reshape(mean.shape) / n
        scale = _scale(xp, weight, variance, eps)
        y = xp.scale_and_shift(centred, scale, bias)
        return channels_first(xp, y), mean, variance, centred

    def backward(
        xp: XP, grads: Any, centred: Array, weight: Array, variance: Array, eps: float
    ) -> tuple[Array, ...]:
        grad, axes = _by_channel(xp, grads[0])  # The statistics only feed running averages.
        n, precision = math.prod(grad.shape[:-1]) or 1, 1 / xp.sqrt(variance + eps)
        dbias = xp.sum(grad, axes)
        dweight = xp.sum_of_products(grad, centred, axes).reshape(dbias.shape) * precision
        dx = xp.scale_and_shift(centred, dweight * precision / -n, dbias / -n)
        dx += grad
        dx = xp.scale_and_shift(dx, precision if weight is None else precision * weight, None)
        return channels_first(xp, dx), dweight, dbias


class FrozenBatchNorm(Op):
    """`BatchNorm` by given statistics, which is one scale and one shift for each channel."""

    floating = True

    def forward(
        xp: XP,
        x: Array,
        weight: Array | None,
        bias: Array | None,
        mean: Array,
        variance: Array,
        eps: float,
    ) -> Array:
        scale = _scale(xp, weight, variance, eps)
        shift = -mean * scale if bias is None else bias - mean * scale
        return channels_first(xp, xp.scale_and_shift(channels_last(xp, x), scale, shift))

    def backward_x(xp: XP, grad: Array, weight: Array, variance: Array, eps: float) -> Array:
        scale = _scale(xp, weight, variance, eps)
        return channels_first(xp, xp.scale_and_shift(channels_last(xp, grad), scale, None))

    def backward_weight(
        xp: XP, grad: Array, x: Array, mean: Array, variance: Array, eps: float
    ) -> Array:
        (grad, axes), centred = _by_channel(xp, grad), channels_last(xp, x) - mean
        return xp.sum_of_products(grad, centred, axes).reshape(mean.shape) / xp.sqrt(variance + eps)

    def backward_bias(xp: XP, grad: Array) -> Array:
        return xp.sum(*_by_channel(xp, grad))


class LayerNorm(Op):
    """Normalises x along its last axis. With h = g·weight: dx = (h - mean h - x̂ · mean h·x̂) / σ."""

    floating = True
    returns = ("y", "normal", "precision")

    def definition(x: Any, weight: Any, bias: Any, eps: float) -> Tensor:
        return _normalised(x, weight, bias, eps, (-1,))[0]

    def forward(
        xp: XP, x: Array, weight: Array | None, bias: Array | None, eps: float
    ) -> tuple[Array, ...]:
        n, rows = x.shape[-1], x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        normal = rows - xp.sum(rows, (1,), keepdims=True) / n
        precision = 1 / xp.sqrt(xp.sum_of_products(normal, normal, (1,)) / n + eps)
        normal *= precision
        return xp.scale_and_shift(normal, weight, bias).reshape(x.shape), normal, precision

    def backward(
        xp: XP, grad: Array, weight: Array, normal: Array, precision: Array, needs: tuple[bool, ...]
    ) -> tuple[Array, ...]:
        n, rows = grad.shape[-1], grad.reshape(normal.shape)
        dx = xp.scale_and_shift(rows, weight, None)
        along_normal = xp.sum_of_products(dx, normal, (1,)) / n
        dx -= xp.sum(dx, (1,), keepdims=True) / n
        dx -= normal * along_normal
        dx *= precision
        dweight = xp.sum_of_products(rows, normal, (0,))[0] if needs[1] else None
        return dx.reshape(grad.shape), dweight, xp.sum(rows, (0,)) if needs[2] else None


def _check_shapes(op: str, x: Tensor, shape: Shape, **tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None and tensor._array.shape != shape:
            raise ShapeError(
                f"{op}: an input of shape {tuple(x.shape)} needs a {name} of shape {shape}, not "
                f"{tuple(tensor.shape)}; check the size that the layer was made with"
            )


def _like(x: Tensor, y: Tensor) -> Tensor:
    """A float16 model may keep its norms' parameters in float32. Their results stay float16."""
    return cast(y, x._array.dtype) if x._array.dtype in NARROW else y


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
    if input.ndim < 2:
        raise ShapeError(f"batch_norm: expected [batch, channels, ...], not {tuple(input.shape)}")
    running = {"running_mean": running_mean, "running_var": running_var}
    shape = input._array.shape
    _check_shapes("batch_norm", input, shape[1:2], weight=weight, bias=bias, **running)
    if not training:
        if running_mean is None or running_var is None:
            raise ValueError("batch_norm: outside training it needs running_mean and running_var")
        if mode.grad_enabled:  # A training call may move the statistics before backward runs.
            running_mean, running_var = running_mean.clone(), running_var.clone()
        y = apply(FrozenBatchNorm, input, weight, bias, running_mean, running_var, float(eps))
        return _like(input, y)

    n, xp = shape[0] * math.prod(shape[2:]), input._xp
    if n == 1:
        raise ValueError(
            f"batch_norm: training needs more than 1 value per channel, but the input is {shape}; "
            "use a larger batch, drop_last=True, or eval()"
        )
    # The variance may be too large for float16, though its running average is not.
    y, *statistics = apply_many(BatchNorm, widened(input), weight, bias, float(eps))
    share = getattr(momentum, "_array", momentum)
    for average, new, factor in zip(running.values(), statistics, (1, n / (n - 1))):
        if average is not None and n:
            if average._xp is not xp:
                raise RuntimeError(f"batch_norm: got tensors on {xp.device} and {average.device}")
            blend = mode.run(_blend, xp, average._array, new._array, share, factor)
            write("batch_norm", average, wrap(blend))
    return _like(input, y)


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise over the last axes, which must have `normalized_shape`."""
    shape = sizes_of([normalized_shape])
    if not shape or input._array.shape[-len(shape) :] != shape:
        raise ShapeError(f"layer_norm: an input of {tuple(input.shape)} does not end in {shape}")
    _check_shapes("layer_norm", input, shape, weight=weight, bias=bias)
    if len(shape) == 1:
        return _like(input, apply(LayerNorm, input, weight, bias, float(eps)))
    flat = [t if t is None else t.flatten() for t in (weight, bias)]
    y = apply(LayerNorm, input.flatten(-len(shape)), *flat, float(eps))
    return _like(input, y).reshape(input.shape)
