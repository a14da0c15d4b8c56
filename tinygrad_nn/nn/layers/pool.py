"""Pooling layers."""

from __future__ import annotations

from typing import Any

from ...ops import pool
from ...ops.arguments import sizes_of
from ...ops.window import Sizes
from ...tensors.tensor import Tensor
from .. import functional as F
from ..module import Module


class _MaxPool(Module):
    _shown = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def _arguments(self) -> tuple[Any, ...]:
        window = (self.kernel_size, self.stride, self.padding, self.dilation)
        return *window, self.ceil_mode, self.return_indices


class MaxPool1d(_MaxPool):
    """The largest value in each window of x[n, c, t]. The stride defaults to the window's size."""

    def forward(self, input: Tensor) -> Any:
        return pool.max_pool1d(input, *self._arguments())


class MaxPool2d(_MaxPool):
    """The largest value in each window of x[n, c, h, w]."""

    def forward(self, input: Tensor) -> Any:
        return pool.max_pool2d(input, *self._arguments())


class AvgPool1d(Module):
    """The mean of each window of x[n, c, t]."""

    _shown = ("kernel_size", "stride", "padding")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__()
        window = kernel_size, kernel_size if stride is None else stride, padding
        self.kernel_size, self.stride, self.padding = (sizes_of([n]) for n in window)
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        window = (self.kernel_size, self.stride, self.padding, self.ceil_mode)
        return F.avg_pool1d(input, *window, self.count_include_pad)


class AvgPool2d(Module):
    """The mean of each window of x[n, c, h, w]."""

    _shown = ("kernel_size", "stride", "padding")

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = (self.kernel_size, self.stride, self.padding, self.ceil_mode)
        return pool.avg_pool2d(input, *window, self.count_include_pad, self.divisor_override)


class _AdaptivePool(Module):
    _shown = ("output_size",)

    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = output_size


class AdaptiveAvgPool1d(_AdaptivePool):
    """The means of `output_size` windows that cover x[n, c, t], whatever its length."""

    def forward(self, input: Tensor) -> Tensor:
        return pool.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """The means of a grid of windows that covers x[n, c, h, w]. A size of None is kept."""

    def forward(self, input: Tensor) -> Tensor:
        return pool.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveMaxPool2d(_AdaptivePool):
    """The largest values in a grid of windows that covers x[n, c, h, w]."""

    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Any:
        return pool.adaptive_max_pool2d(input, self.output_size, self.return_indices)
