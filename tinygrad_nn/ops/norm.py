"""Batch and layer normalisation: (x - mean) / √(variance + eps) · weight + bias."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..arrays.dtypes import NARROW
from ..arrays.images import channels_first, channels_last
from ..arrays.namespace import XP, Array, Axes, Shape
from ..engine.mode import mode
from ..engine.state import wrap
from ..errors import ShapeError
from .apply import apply, apply_many
from .arguments import sizes_of
from .op import Op
from .precision import widened
from .transfer import cast
from .writes import write

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


def _normalised(x: Tensor, weight: Any, bias: Any, eps: float, axes: Axes) -> tuple[Tensor, ...]:
    mean = x.mean(axes, True)
    centred = x - mean
    variance = centred.square().mean(axes, True)
    std = (variance + eps).sqrt()
    x_hat = centred / std
    scaled = x_hat if weight is None else x_hat * weight
    return scaled if bias is None else scaled + bias, mean, variance


class BatchNorm(Op):
    """y = x̂·weight + bias, where x̂ = (x - mean) / σ over all axes of x[n, c, ...] but c.

    With g the gradient of y, sums and means over those same axes, and σ = √(variance + eps):
        dbias = Σ g
        dweight = Σ g·x̂
        dx = weight / σ · (g - mean(g) - x̂·mean(g·x̂))
    The last two terms are the paths through the mean and through σ. It also returns the mean and
    the variance, which only feed running averages.
    """

    floating = True
    returns = ("y", "mean", "variance")
    outputs = 3

    def forward(
        xp: XP, x: Array, weight: Array | None, bias: Array | None, eps: float
    ) -> tuple[Array, ...]:
        n = _per_channel(x.shape)
        mean = xp.sum_per_channel(x) / n
        centred = xp.scale_channels(x, None, -mean)
        variance = xp.sum_per_channel(centred, centred) / n
        return FrozenBatchNorm.forward(xp, x, weight, bias, mean, variance, eps), mean, variance

    def backward(
        xp: XP, grads: Any, x: Array, weight: Array, mean: Array, variance: Array, eps: float
    ) -> tuple[Array, ...]:
        grad, n, inv_std = grads[0], _per_channel(x.shape), 1 / xp.sqrt(variance + eps)
        dbias = xp.sum_per_channel(grad)
        dweight = xp.sum_per_channel(grad, xp.scale_channels(x, None, -mean)) * inv_std
        centred = xp.scale_channels(x, None, -mean)  # x̂ = centred·inv_std.
        through_statistics = xp.scale_channels(centred, inv_std * dweight / n, dbias / n)
        scale = inv_std if weight is None else weight * inv_std
        return xp.scale_channels(grad - through_statistics, scale, None), dweight, dbias

    def definition(x: Any, weight: Any, bias: Any, eps: float) -> tuple[Tensor, ...]:
        shape = (x.size(1), *[1] * (x.ndim - 2))
        weight, bias = (t if t is None or x.ndim == 2 else t.reshape(shape) for t in (weight, bias))
        return _normalised(x, weight, bias, eps, (0, *range(2, x.ndim)))


def _per_channel(shape: Shape) -> int:
    return shape[0] * math.prod(shape[2:]) or 1


class FrozenBatchNorm(Op):
    """`BatchNorm` by given statistics: dx = g·weight / σ, dweight = Σ g·x̂ and dbias = Σ g."""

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
        scale = (1 if weight is None else weight) / xp.sqrt(variance + eps)
        return xp.scale_channels(xp.scale_channels(x, None, -mean), scale, bias)

    def backward_x(xp: XP, grad: Array, weight: Array, variance: Array, eps: float) -> Array:
        scale = (1 if weight is None else weight) / xp.sqrt(variance + eps)
        return xp.scale_channels(grad, scale, None)

    def backward_weight(
        xp: XP, grad: Array, x: Array, mean: Array, variance: Array, eps: float
    ) -> Array:
        centred = xp.scale_channels(x, None, -mean)
        return xp.sum_per_channel(grad, centred) / xp.sqrt(variance + eps)

    def backward_bias(xp: XP, grad: Array) -> Array:
        return xp.sum_per_channel(grad)


class LayerNorm(Op):
    """y = x̂·weight + bias, where x̂ = (x - mean) / σ along the last axis.

    With h = g·weight, means along that axis, and sums over the others:
        dbias = Σ g
        dweight = Σ g·x̂
        dx = (h - mean(h) - x̂·mean(h·x̂)) / σ
    """

    floating = True
    returns = ("y", "normal", "inv_std")

    def forward(
        xp: XP, x: Array, weight: Array | None, bias: Array | None, eps: float
    ) -> tuple[Array, ...]:
        n, last = x.shape[-1], (x.ndim - 1,)
        centred = x - xp.sum(x, last, keepdims=True) / n
        inv_std = 1 / xp.sqrt(xp.sum_of_products(centred, centred, last) / n + eps)
        normal = centred * inv_std
        return xp.scale_and_shift(normal, weight, bias), normal, inv_std

    def backward_x(xp: XP, grad: Array, weight: Array, normal: Array, inv_std: Array) -> Array:
        n, last = grad.shape[-1], (grad.ndim - 1,)
        h = xp.scale_and_shift(grad, weight, None)
        mean_h = xp.sum(h, last, keepdims=True) / n
        return (h - mean_h - normal * (xp.sum_of_products(h, normal, last) / n)) * inv_std

    def backward_weight(xp: XP, grad: Array, normal: Array) -> Array:
        return xp.sum_of_products(grad, normal, (*range(grad.ndim - 1),)).reshape(grad.shape[-1:])

    def backward_bias(xp: XP, grad: Array) -> Array:
        return xp.sum(grad, (*range(grad.ndim - 1),))

    def definition(x: Any, weight: Any, bias: Any, eps: float) -> Tensor:
        return _normalised(x, weight, bias, eps, (-1,))[0]


class GroupNorm(Op):
    """`LayerNorm` over each group of an example's channels, with a weight and bias by channel.

    Its rules are those of `LayerNorm`. Each mean is taken over the pixels first, then the channels.
    """

    floating = True
    returns = ("y", "mean", "inv_std")

    def forward(
        xp: XP, x: Array, weight: Array | None, bias: Array | None, groups: int, eps: float
    ) -> tuple[Array, ...]:
        pixels = _pixels(xp, x)
        mean = _group_mean(xp, xp.sum(pixels, (1,), keepdims=True), groups, x.shape)
        centred = pixels - mean
        variance = _group_mean(xp, xp.sum_of_products(centred, centred, (1,)), groups, x.shape)
        inv_std = 1 / xp.sqrt(variance + eps)
        y = (pixels - mean) * (inv_std if weight is None else inv_std * weight)
        return _images(xp, y if bias is None else y + bias, x.shape), mean, inv_std

    def backward(
        xp: XP, grad: Array, x: Array, weight: Array, mean: Array, inv_std: Array, groups: int
    ) -> tuple[Array, ...]:
        g, pixels, weight = _pixels(xp, grad), _pixels(xp, x), 1 if weight is None else weight
        dbias = xp.sum(g, (1,), keepdims=True)  # Of each example.
        dweight = xp.sum_of_products(g, pixels - mean, (1,)) * inv_std
        mean_h, mean_hx = (_group_mean(xp, d * weight, groups, x.shape) for d in (dbias, dweight))
        dx = (g * weight - mean_h - (pixels - mean) * (inv_std * mean_hx)) * inv_std
        return _images(xp, dx, x.shape), xp.sum(dweight, (0, 1)), xp.sum(dbias, (0, 1))

    def definition(x: Any, weight: Any, bias: Any, groups: int, eps: float) -> Tensor:
        grouped = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
        y = _normalised(grouped, None, None, eps, (-1,))[0].reshape(x.shape).movedim(1, -1)
        y = y if weight is None else y * weight
        return (y if bias is None else y + bias).movedim(-1, 1)


def _pixels(xp: XP, x: Array) -> Array:
    """x[n, c, ...] as [n, pixel, c]."""
    return channels_last(xp, x).reshape(len(x), math.prod(x.shape[2:]), x.shape[1])


def _images(xp: XP, pixels: Array, shape: Shape) -> Array:
    return channels_first(xp, pixels.reshape(shape[0], *shape[2:], shape[1]))


def _group_mean(xp: XP, sums: Array, groups: int, shape: Shape) -> Array:
    """From each channel's sum over the pixels, [n, 1, c], the mean of that channel's group."""
    grouped = sums.reshape(shape[0], groups, shape[1] // groups)
    means = xp.sum(grouped, (2,), keepdims=True) / (math.prod(shape[1:]) // groups or 1)
    return xp.copy(xp.broadcast_to(means, grouped.shape)).reshape(sums.shape)


def check_shapes(op: str, x: Tensor, shape: Shape, **tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None and tensor._array.shape != shape:
            raise ShapeError(
                f"{op}: an input of shape {tuple(x.shape)} needs a {name} of shape {tuple(shape)}, "
                f"not {tuple(tensor.shape)}; check the size that the layer was made with"
            )


def narrowed_like(x: Tensor, y: Tensor) -> Tensor:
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
    check_shapes("batch_norm", input, shape[1:2], weight=weight, bias=bias, **running)
    if not training:
        if running_mean is None or running_var is None:
            raise ValueError("batch_norm: outside training it needs running_mean and running_var")
        if mode.grad_enabled:  # A training call may move the statistics before backward runs.
            running_mean, running_var = running_mean.clone(), running_var.clone()
        y = apply(FrozenBatchNorm, input, weight, bias, running_mean, running_var, float(eps))
        return narrowed_like(input, y)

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
    return narrowed_like(input, y)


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
    check_shapes("layer_norm", input, shape, weight=weight, bias=bias)
    if len(shape) == 1:
        return narrowed_like(input, apply(LayerNorm, input, weight, bias, float(eps)))
    flat = [t if t is None else t.flatten() for t in (weight, bias)]
    y = apply(LayerNorm, input.flatten(-len(shape)), *flat, float(eps))
    return narrowed_like(input, y).reshape(input.shape)
