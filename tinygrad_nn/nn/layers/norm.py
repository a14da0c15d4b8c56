"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from ...arrays.devices import DeviceLike
from ...arrays.dtypes import DType, int64
from ...errors import ShapeError
from ...ops import norm
from ...ops.arguments import sizes_of
from ...tensors.creation import Options, ones, zeros
from ...tensors.tensor import Tensor
from .. import functional as F
from .. import init
from ..module import Module
from ..parameter import Parameter


class _Norm(Module):
    """A layer that ends with a learned scale and shift, which start as the identity."""

    def __init__(self, shape: Sequence[int], weight: bool, bias: bool, options: Options) -> None:
        super().__init__()
        self.weight = Parameter(ones(shape, **options)) if weight else None
        self.bias = Parameter(zeros(shape, **options)) if weight and bias else None

    def reset_parameters(self) -> None:
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class _BatchNorm(_Norm):
    ranks: ClassVar[tuple[int, ...]]
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        options: Options = {"device": device, "dtype": dtype}
        super().__init__((num_features,), affine, bias, options)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        statistics = {
            "running_mean": zeros(num_features, **options),
            "running_var": ones(num_features, **options),
            "num_batches_tracked": zeros((), dtype=int64, device=device),
        }
        for name, start in statistics.items():
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        statistics = (self.running_mean, self.running_var, self.num_batches_tracked)
        for buffer, start in zip(statistics, (0, 1, 0)):
            if buffer is not None:
                buffer.fill_(start)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self.ranks or input.shape[1] != self.num_features:
            raise ShapeError(
                f"{type(self).__name__}: expected {' or '.join(map(str, self.ranks))} axes, with "
                f"{self.num_features} channels in dim 1, but got shape {tuple(input.shape)}"
            )
        mean, var, momentum = self.running_mean, self.running_var, self.momentum
        count = self.num_batches_tracked if self.training and self.track_running_stats else None
        if self.training and not self.track_running_stats:
            mean = var = None
        if momentum is None:  # The plain average over all batches so far.
            momentum = 0.0 if count is None else 1 / (int(count) + 1)
        from_batch = self.training or mean is None
        weight, bias = self.weight, self.bias
        y = norm.batch_norm(input, mean, var, weight, bias, from_batch, momentum, self.eps)
        if count is not None:
            count.add_(1)
        return y

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, "
            f"affine={self.affine}, track_running_stats={self.track_running_stats}"
        )


class BatchNorm1d(_BatchNorm):
    """y = weight · (x - mean) / √(var + eps) + bias for each channel of x[n, c] or x[n, c, t].

    Training uses the batch's statistics and moves the running ones towards them by `momentum`.
    Evaluation uses the running ones.
    """

    ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for each channel of x[n, c, h, w]."""

    ranks = (4,)


class LayerNorm(_Norm):
    """y = weight · (x - mean) / √(var + eps) + bias, over the last axes of each example."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        shape = sizes_of((normalized_shape,))
        super().__init__(shape, elementwise_affine, bias, {"device": device, "dtype": dtype})
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine

    def forward(self, input: Tensor) -> Tensor:
        return norm.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        affine = self.elementwise_affine
        return f"{self.normalized_shape}, eps={self.eps}, elementwise_affine={affine}"


class InstanceNorm2d(_BatchNorm):
    """`BatchNorm2d` for each image alone. By default it learns nothing and keeps no statistics."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        options = eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(num_features, *options, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in (3, 4):
            raise ShapeError(f"InstanceNorm2d: expected 3 or 4 axes, not {tuple(input.shape)}")
        from_input = self.training or not self.track_running_stats
        state = self.running_mean, self.running_var, self.weight, self.bias
        images = input if input.ndim == 4 else input[None]
        y = F.instance_norm(images, *state, from_input, self.momentum or 0.0, self.eps)
        return y if input.ndim == 4 else y[0]


class GroupNorm(_Norm):
    """y = weight · (x - mean) / √(var + eps) + bias, over each group of an example's channels."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: num_groups={num_groups} must divide num_channels={num_channels}"
            )
        super().__init__((num_channels,), affine, bias, {"device": device, "dtype": dtype})
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}, affine={self.affine}"


class RMSNorm(_Norm):
    """y = weight · x / √(mean x² + eps), over the last axes of each example."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        shape = sizes_of((normalized_shape,))
        super().__init__(shape, elementwise_affine, False, {"device": device, "dtype": dtype})
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    extra_repr = LayerNorm.extra_repr
