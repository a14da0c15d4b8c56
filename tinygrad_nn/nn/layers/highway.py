"""The highway layer."""

from __future__ import annotations

from collections.abc import Callable

from ...arrays.devices import DeviceLike
from ...arrays.dtypes import DType
from ...ops.elementwise import relu
from ...tensors.tensor import Tensor
from .. import init
from ..basic import Linear
from ..module import Module


class Gate(Linear):
    """A Linear whose bias starts at one value, so that no order of resetting modules loses it."""

    def __init__(
        self, features: int, start: float, device: DeviceLike, dtype: DType | None
    ) -> None:
        self.start = start
        super().__init__(features, features, device=device, dtype=dtype)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        assert self.bias is not None
        init.constant_(self.bias, self.start)


class Highway(Module):
    """y = t·h + (1 - t)·x, where h = activation(transform(x)) and t = sigmoid(gate(x)).

    The gate's bias starts negative, so a deep stack begins by mostly passing its input on.
    """

    def __init__(
        self,
        features: int,
        activation: Callable[[Tensor], Tensor] = relu,
        gate_bias: float = -1.0,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.transform = Linear(features, features, device=device, dtype=dtype)
        self.gate = Gate(features, gate_bias, device, dtype)
        self.features, self.activation, self.gate_bias = features, activation, gate_bias

    def reset_parameters(self) -> None:
        self.transform.reset_parameters()
        self.gate.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        t: Tensor = self.gate(input).sigmoid()
        return input + t * (self.activation(self.transform(input)) - input)
