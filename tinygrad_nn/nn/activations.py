"""Activations as modules. The functions of the same names give the formulas."""

from __future__ import annotations

from ..arrays.devices import DeviceLike
from ..arrays.dtypes import DType
from ..ops.apply import apply
from ..ops.elementwise import Relu
from ..tensors.creation import zeros
from ..tensors.tensor import Tensor
from . import functional as F
from .init import constant_
from .module import Module
from .parameter import Parameter

# fmt: off
__all__ = [
    "Sigmoid", "LogSigmoid", "Tanh", "ReLU", "SiLU", "LeakyReLU", "ELU", "Hardtanh", "GELU",
    "Softplus", "Softmax", "LogSoftmax", "PReLU", "SReLU", "ReLU6",
]
# fmt: on


class Sigmoid(Module):
    """1 / (1 + e⁻ˣ)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.sigmoid(input)


class LogSigmoid(Module):
    """-log(1 + e⁻ˣ)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.logsigmoid(input)


class Tanh(Module):
    """tanh x."""

    def forward(self, input: Tensor) -> Tensor:
        return F.tanh(input)


class _InPlace(Module):
    """An activation that can write its result over its input."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def extra_repr(self) -> str:
        settings = super().extra_repr()
        return f"{settings}, inplace=True".removeprefix(", ") if self.inplace else settings


class ReLU(_InPlace):
    """max(x, 0)."""

    def forward(self, input: Tensor) -> Tensor:
        return input.relu_() if self.inplace else apply(Relu, input)


class ReLU6(_InPlace):
    """x, held between 0 and 6."""

    def forward(self, input: Tensor) -> Tensor:
        return F.relu6(input, self.inplace)


class SiLU(_InPlace):
    """x·sigmoid(x)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.silu(input, self.inplace)


class LeakyReLU(_InPlace):
    """x where x > 0, and negative_slope·x elsewhere."""

    _shown = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, input: Tensor) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(_InPlace):
    """x where x > 0, and alpha·(eˣ - 1) elsewhere."""

    _shown = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, input: Tensor) -> Tensor:
        return F.elu(input, self.alpha, self.inplace)


class Hardtanh(_InPlace):
    """x, held between min_val and max_val."""

    _shown = ("min_val", "max_val")

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.min_val, self.max_val = min_val, max_val

    def forward(self, input: Tensor) -> Tensor:
        return F.hardtanh(input, self.min_val, self.max_val, self.inplace)


class GELU(Module):
    """x·P(Z ≤ x) for a standard normal Z, or with approximate="tanh" a faster fit to it."""

    _shown = ("approximate",)

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return F.gelu(input, self.approximate)


class Softplus(Module):
    """log(1 + exp(beta·x)) / beta."""

    _shown = ("beta", "threshold")

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        super().__init__()
        self.beta, self.threshold = beta, threshold

    def forward(self, input: Tensor) -> Tensor:
        return F.softplus(input, self.beta, self.threshold)


class _AlongDim(Module):
    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim


class Softmax(_AlongDim):
    """eˣ / Σ eˣ along `dim`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.softmax(input, self.dim)


class LogSoftmax(_AlongDim):
    """x - log Σ eˣ along `dim`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.log_softmax(input, self.dim)


class PReLU(Module):
    """A leaky ReLU that learns its slope: one for all channels, or one for each along axis 1."""

    _shown = ("num_parameters",)

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(zeros(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        constant_(self.weight, self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)


class SReLU(Module):
    """Three straight pieces: x between two thresholds t, and t + a·(x - t) beyond either.

    It learns both thresholds and both slopes, with channels as in PReLU. It starts as a leaky ReLU
    of slope 0.2, with the right threshold at 1.
    """

    _shown = ("num_parameters",)

    def __init__(
        self, num_parameters: int = 1, device: DeviceLike = None, dtype: DType | None = None
    ) -> None:
        super().__init__()
        self.num_parameters = num_parameters
        self.t_left, self.a_left, self.t_right, self.a_right = (
            Parameter(zeros(num_parameters, device=device, dtype=dtype)) for _ in range(4)
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        constant_(self.t_left, 0.0)
        constant_(self.a_left, 0.2)
        constant_(self.t_right, 1.0)
        constant_(self.a_right, 1.0)

    def forward(self, input: Tensor) -> Tensor:
        return F.srelu(input, self.t_left, self.a_left, self.t_right, self.a_right)
