"""Norms over other sets of values than a batch's or a layer's."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...arrays.dtypes import finfo
from ...errors import ShapeError
from ...ops.apply import apply
from ...ops.arguments import sizes_of
from ...ops.norm import GroupNorm, batch_norm, check_shapes, narrowed_like
from ...ops.precision import widened
from ...tensors.tensor import Tensor


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Layer norm over each group of an example's channels, then a scale and shift by channel."""
    if input.ndim < 2 or num_groups < 1 or input.size(1) % num_groups:
        raise ShapeError(
            f"group_norm: expected [batch, channels, ...] with channels that {num_groups} groups "
            f"divide, not {tuple(input.shape)}"
        )
    check_shapes("group_norm", input, input.shape[1:2], weight=weight, bias=bias)
    return narrowed_like(input, apply(GroupNorm, input, weight, bias, num_groups, float(eps)))


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of each example alone, or by the running statistics."""
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, 0.0, eps)
    if math.prod(input.shape[2:]) == 1:
        raise ShapeError(
            "instance_norm: expected [batch, channels, ...] with more than 1 value per channel, "
            f"not {tuple(input.shape)}"
        )
    running = {"running_mean": running_mean, "running_var": running_var}
    check_shapes("instance_norm", input, input.shape[1:2], weight=weight, bias=bias, **running)
    y = group_norm(input, input.size(1), weight, bias, eps)
    for average in running.values():
        if average is not None and input.numel():
            x = widened(input.detach()).flatten(2)
            new = (x.mean(2) if average is running_mean else x.var(2)).mean(0)
            average.copy_(average.lerp(new, momentum))
    return y


def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """weight · x / √(mean x² + eps) over the last axes. By default eps is the dtype's own."""
    shape = sizes_of([normalized_shape])
    if not shape or input.shape[-len(shape) :] != shape:
        raise ShapeError(f"rms_norm: an input of {tuple(input.shape)} does not end in {shape}")
    check_shapes("rms_norm", input, shape, weight=weight)
    x = (widened(input) if input.is_floating_point() else input.float()).contiguous()
    power = x.square().mean(tuple(range(-len(shape), 0)), True)
    y = x * (power + (float(finfo(x.dtype).eps) if eps is None else eps)).rsqrt()
    return narrowed_like(input, y if weight is None else y * weight)
