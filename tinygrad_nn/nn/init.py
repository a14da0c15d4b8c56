"""Ways to fill a weight. Each writes in place, unrecorded, and returns the tensor."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..arrays.random import Generator
from ..errors import ShapeError, on_first_use
from ..tensors import creation, sampling
from ..tensors.tensor import Tensor

_LINEAR = ("linear", "sigmoid", *(f"conv{t}{n}d" for t in ("", "_transpose") for n in (1, 2, 3)))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's spread that makes up for what an activation takes away."""
    slope = 0.01 if param is None else param
    gains = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4, **dict.fromkeys(_LINEAR, 1.0)}
    gains["leaky_relu"] = math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in gains:
        raise ValueError(f"calculate_gain: {nonlinearity!r} is not one of {', '.join(gains)}")
    return gains[nonlinearity]


def _fans(tensor: Tensor) -> dict[str, int]:
    """How many inputs each output sees, and how many outputs see each input."""
    if tensor.ndim < 2:
        raise ShapeError(
            f"a tensor of shape {tuple(tensor.shape)} has no fan-in or fan-out; fill a bias with "
            "zeros_ or uniform_"
        )
    outputs, inputs, *kernel = tensor.shape
    return {"fan_in": inputs * math.prod(kernel), "fan_out": outputs * math.prod(kernel)}


def constant_(tensor: Tensor, val: float) -> Tensor:
    tensor.detach().fill_(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    tensor.detach().uniform_(a, b, generator=generator)
    return tensor


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    tensor.detach().normal_(mean, std, generator=generator)
    return tensor


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with each value drawn again until it lies between a and b."""
    if not (a <= b and std > 0):
        raise ValueError(f"trunc_normal_: needs a <= b and std > 0, not {a}, {b} and {std}")
    low, high = (a - mean) / std, (b - mean) / std
    likely = math.erf(high / math.sqrt(2)) - math.erf(low / math.sqrt(2)) > 2 * 0.3
    peak = max(low, min(0, high))
    if not likely and not (high - low) * max(abs(peak), 1) <= 1000:
        raise ValueError(
            f"trunc_normal_: almost no draw would be kept between {a} and {b}; bring the range "
            f"nearer to the mean, {mean}, or narrow it"
        )
    pending = creation.ones_like(tensor).bool()
    while pending.any():
        if likely:
            x = normal_(creation.empty_like(tensor), mean, std, generator)
            rejected = (x < a) | (x > b)
        else:  # Draw evenly from the range, and keep each in proportion to its density.
            x = uniform_(creation.empty_like(tensor), a, b, generator)
            chance = sampling.rand_like(x, generator=generator)
            rejected = chance.log() > (peak**2 - ((x - mean) / std) ** 2) / 2
        tensor.detach().copy_(x.where(pending, tensor.detach()))
        pending &= rejected
    return tensor


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_fans(tensor).values()), 1))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform, with variance gain²·2 / (fan_in + fan_out)."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with variance gain²·2 / (fan_in + fan_out)."""
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan = _fans(tensor).get(mode.lower())
    if fan is None:
        raise ValueError(f"kaiming: mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fan, 1))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform, with variance gain² / fan. `a` is the negative slope of a leaky ReLU."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with variance gain² / fan. `a` is the negative slope of a leaky ReLU."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """A random matrix whose rows, or columns if they are fewer, are orthogonal, of length gain."""
    columns, rows = _fans(tensor)["fan_in"], len(tensor)
    noise = sampling.randn(rows, columns, dtype=tensor.dtype, device="cpu", generator=generator)
    q, r = np.linalg.qr((noise.T if rows < columns else noise).double().numpy())
    q *= gain * np.sign(r.diagonal())  # QR's own choice of signs is not uniform.
    tensor.detach().copy_(creation.tensor(q.T if rows < columns else q).reshape(tensor.shape))
    return tensor


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
