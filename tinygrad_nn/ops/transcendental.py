"""Exponentials, logarithms and trigonometric functions, element by element."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..arrays.namespace import XP, Array
from .apply import apply
from .op import RealFunction

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Exp(RealFunction):
    """y = eˣ, so dy/dx = y."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.exp(x)

    def backward(xp: XP, grad: Array, y: Array) -> Array:
        return grad * y


def exp(input: Tensor) -> Tensor:
    return apply(Exp, input)


class Expm1(RealFunction):
    """y = eˣ - 1, so dy/dx = eˣ."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.expm1(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad * xp.exp(x)


def expm1(input: Tensor) -> Tensor:
    return apply(Expm1, input)


class Log(RealFunction):
    """y = log x, so dy/dx = 1 / x."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.log(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad / x


def log(input: Tensor) -> Tensor:
    return apply(Log, input)


class Log1p(RealFunction):
    """y = log(1 + x), so dy/dx = 1 / (1 + x)."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.log1p(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad / (1 + x)


def log1p(input: Tensor) -> Tensor:
    return apply(Log1p, input)


class Log2(RealFunction):
    """y = log₂ x, so dy/dx = 1 / (x·log 2)."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.log2(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad / (x * math.log(2))


def log2(input: Tensor) -> Tensor:
    return apply(Log2, input)


class Log10(RealFunction):
    """y = log₁₀ x, so dy/dx = 1 / (x·log 10)."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.log10(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad / (x * math.log(10))


def log10(input: Tensor) -> Tensor:
    return apply(Log10, input)


class LogAddExp(RealFunction):
    """y = log(eᵃ + eᵇ), so dy/da = sigmoid(a - b) and dy/db = sigmoid(b - a)."""

    def forward(xp: XP, a: Array, b: Array) -> Array:
        distance = xp.where(a == b, 0, xp.abs(a - b))  # Equal infinities are no distance apart.
        return xp.maximum(a, b) + xp.log1p(xp.exp(-distance))

    def backward_a(xp: XP, grad: Array, a: Array, b: Array) -> Array:
        return grad * xp.sigmoid(a - b)

    def backward_b(xp: XP, grad: Array, a: Array, b: Array) -> Array:
        return grad * xp.sigmoid(b - a)


def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    return apply(LogAddExp, input, other)


class Sin(RealFunction):
    """y = sin x, so dy/dx = cos x."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.sin(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad * xp.cos(x)


def sin(input: Tensor) -> Tensor:
    return apply(Sin, input)


class Cos(RealFunction):
    """y = cos x, so dy/dx = -sin x."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.cos(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return -grad * xp.sin(x)


def cos(input: Tensor) -> Tensor:
    return apply(Cos, input)


class Tan(RealFunction):
    """y = tan x, so dy/dx = 1 + y²."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.tan(x)

    def backward(xp: XP, grad: Array, y: Array) -> Array:
        return grad * (1 + y * y)


def tan(input: Tensor) -> Tensor:
    return apply(Tan, input)


class Asin(RealFunction):
    """y = arcsin x, so dy/dx = 1 / √(1 - x²)."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.arcsin(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad / xp.sqrt(1 - x * x)


def asin(input: Tensor) -> Tensor:
    return apply(Asin, input)


class Acos(RealFunction):
    """y = arccos x, so dy/dx = -1 / √(1 - x²)."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.arccos(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return -grad / xp.sqrt(1 - x * x)


def acos(input: Tensor) -> Tensor:
    return apply(Acos, input)


class Atan(RealFunction):
    """y = arctan x, so dy/dx = 1 / (1 + x²)."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.arctan(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad / (1 + x * x)


def atan(input: Tensor) -> Tensor:
    return apply(Atan, input)


class Atan2(RealFunction):
    """y = the angle of the point (b, a), so dy/da = b / (a² + b²) and dy/db = -a / (a² + b²).

    At the origin, both are 0.
    """

    def forward(xp: XP, a: Array, b: Array) -> Array:
        return xp.arctan2(a, b)

    def backward_a(xp: XP, grad: Array, a: Array, b: Array) -> Array:
        square = a * a + b * b
        return grad * b / xp.where(square == 0, 1, square)

    def backward_b(xp: XP, grad: Array, a: Array, b: Array) -> Array:
        return -Atan2.backward_a(xp, grad, b, a)


def atan2(input: Tensor, other: Tensor) -> Tensor:
    return apply(Atan2, input, other)


class Sinh(RealFunction):
    """y = sinh x, so dy/dx = cosh x."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.sinh(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad * xp.cosh(x)


def sinh(input: Tensor) -> Tensor:
    return apply(Sinh, input)


class Cosh(RealFunction):
    """y = cosh x, so dy/dx = sinh x."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.cosh(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad * xp.sinh(x)


def cosh(input: Tensor) -> Tensor:
    return apply(Cosh, input)


class Tanh(RealFunction):
    """y = tanh x, so dy/dx = 1 - y²."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.tanh(x)

    def backward(xp: XP, grad: Array, y: Array) -> Array:
        return grad * (1 - y * y)


def tanh(input: Tensor) -> Tensor:
    return apply(Tanh, input)


class Sigmoid(RealFunction):
    """y = 1 / (1 + e⁻ˣ), so dy/dx = y·(1 - y)."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.sigmoid(x)

    def backward(xp: XP, grad: Array, y: Array) -> Array:
        return grad * y * (1 - y)


def sigmoid(input: Tensor) -> Tensor:
    return apply(Sigmoid, input)


class Erf(RealFunction):
    """y = erf x, so dy/dx = 2/√π · exp(-x²)."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.erf(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad * xp.exp(-x * x) * (2 / math.sqrt(math.pi))


def erf(input: Tensor) -> Tensor:
    return apply(Erf, input)
