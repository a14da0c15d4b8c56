"""Convolution layers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from ...arrays.devices import DeviceLike
from ...arrays.dtypes import DType
from ...ops import conv
from ...ops.window import Sizes
from ...tensors.creation import zeros
from ...tensors.tensor import Tensor
from .. import functional as F
from ..module import Module
from ..parameter import Parameter, start_uniform


class _Conv(Module):
    """Weights and bias start uniform on ±1/√fan_in."""

    axes: ClassVar[int]
    transposed: ClassVar[bool] = False
    fewest_inputs: ClassVar[int] = 1  # A lazy layer starts with none.
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if in_channels < self.fewest_inputs or min(out_channels, groups) < 1:
            raise ValueError(
                f"{name}: in_channels={in_channels}, out_channels={out_channels} and "
                f"groups={groups} must each be at least 1"
            )
        if in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: groups={groups} must divide both in_channels={in_channels} and "
                f"out_channels={out_channels}"
            )
        modes = ("zeros",) if self.transposed else ("zeros", "reflect", "replicate", "circular")
        if padding_mode not in modes:
            raise ValueError(f"{name}: padding_mode must be one of {modes}, not {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = self._per_axis("kernel_size", kernel_size, 1)
        self.stride = self._per_axis("stride", stride, 1)
        self.dilation = self._per_axis("dilation", dilation, 1)
        self.padding: Any = padding
        self.padding_mode = padding_mode
        if self.transposed or padding not in ("same", "valid"):
            self.padding = self._per_axis("padding", padding, 0)
        elif padding == "same" and max(self.stride) > 1:
            raise ValueError(f"{name}: padding='same' needs stride 1, not {stride}; give a number")
        rows, columns = out_channels, in_channels
        if self.transposed:
            rows, columns = columns, rows
        shape = (rows, columns // groups, *self.kernel_size)
        self.weight = Parameter(zeros(shape, device=device, dtype=dtype))
        self.bias = Parameter(zeros(out_channels, device=device, dtype=dtype)) if bias else None
        self.reset_parameters()

    def _per_axis(self, what: str, value: Any, least: int) -> tuple[int, ...]:
        sizes = tuple(value) if isinstance(value, list | tuple) else (value,)
        whole = all(hasattr(n, "__index__") and n >= least for n in sizes)
        if not whole or len(sizes) not in (1, self.axes):
            raise ValueError(
                f"{type(self).__name__}: {what} must be an integer of at least {least}, or one "
                f"for each of {self.axes} axes, not {value!r}"
            )
        return tuple(map(operator.index, sizes)) * (self.axes // len(sizes))

    def reset_parameters(self) -> None:
        start_uniform(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def _convolve(self, function: Callable[..., Tensor], x: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            spans = [d * (k - 1) for k, d in zip(self.kernel_size, self.dilation)]
            totals = spans if padding == "same" else [2 * n for n in padding]
            widths = [width for n in reversed(totals) for width in (n // 2, n - n // 2)]
            x, padding = F.pad(x, widths, self.padding_mode), 0
        return function(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        shown = [f"{self.in_channels}, {self.out_channels}"]
        shown += [f"kernel_size={self.kernel_size}", f"stride={self.stride}"]
        for name, default in (("padding", 0), ("dilation", 1), ("output_padding", 0)):
            value = getattr(self, name, (default,))
            if set(value) != {default}:
                shown.append(f"{name}={value}")
        if self.groups != 1:
            shown.append(f"groups={self.groups}")
        if self.bias is None:
            shown.append("bias=False")
        if self.padding_mode != "zeros":
            shown.append(f"padding_mode={self.padding_mode}")
        return ", ".join(shown)


class Conv1d(_Conv):
    """y[n, o, t] = bias[o] + Σ weight[o, c, k] · x[n, c, t·stride + k·dilation - padding]."""

    axes = 1

    def forward(self, input: Tensor) -> Tensor:
        return self._convolve(conv.conv1d, input)


class Conv2d(_Conv):
    """`Conv1d` along both the height and the width of x[n, c, h, w]."""

    axes = 2

    def forward(self, input: Tensor) -> Tensor:
        return self._convolve(conv.conv2d, input)


class _ConvTranspose(_Conv):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        geometry = (kernel_size, stride, padding, dilation)
        super().__init__(
            in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype
        )
        self.output_padding = self._per_axis("output_padding", output_padding, 0)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding
        if output_size is not None:
            extra = self._output_padding_for(input, output_size)
        geometry = (self.stride, self.padding, extra, self.groups, self.dilation)
        function = F.conv_transpose1d if self.axes == 1 else F.conv_transpose2d
        return function(input, self.weight, self.bias, *geometry)

    def _output_padding_for(self, input: Tensor, size: Sequence[int]) -> tuple[int, ...]:
        sides = input.shape[-self.axes :]
        axes = zip(sides, self.kernel_size, self.stride, self.padding, self.dilation)
        least = tuple((n - 1) * s - 2 * p + d * (k - 1) + 1 for n, k, s, p, d in axes)
        extra = tuple(map(operator.sub, size[-self.axes :], least))
        if len(extra) != self.axes or not all(0 <= n < s for n, s in zip(extra, self.stride)):
            most = tuple(n + s - 1 for n, s in zip(least, self.stride))
            raise ValueError(
                f"{type(self).__name__}: output_size {tuple(size)} cannot be reached from "
                f"shape {tuple(input.shape)}; ask for {least} to {most}"
            )
        return extra


class ConvTranspose1d(_ConvTranspose):
    """`ConvTranspose2d` along the one axis of x[n, c, t]."""

    axes = 1


class ConvTranspose2d(_ConvTranspose):
    """The gradient of `Conv2d` with respect to its input: each pixel stamps a scaled kernel.

    A strided convolution maps several sizes to one. `output_padding`, or `output_size` in the
    call, says which of them to give back.
    """

    axes = 2
