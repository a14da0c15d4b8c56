"""Activations that are common enough to be one op each. At a kink, the slope is PyTorch's."""

from __future__ import annotations

import math

from ..arrays.namespace import XP, Array
from .op import Elementwise, Op, RealFunction

_C, _K = math.sqrt(2 / math.pi), 0.044715  # The constants of GELU's tanh form.


def rounded_corner(xp: XP, x: Array) -> Array:
    """log(1 + eˣ) - max(x, 0) = log(1 + e^-|x|), in which nothing can overflow."""
    return xp.log1p(xp.exp(-xp.abs(x)))


class LeakyRelu(Elementwise):
    """y = x where x > 0, and slope·x elsewhere, so dy/dx is 1 or the slope."""

    floating = piecewise_linear = True

    def forward(xp: XP, x: Array, slope: float) -> Array:
        return xp.where(x > 0, x, x * slope)

    def backward(xp: XP, grad: Array, x: Array, slope: float) -> Array:
        return xp.where(x > 0, grad, grad * slope)


class Prelu(RealFunction):
    """`LeakyRelu` with slopes that are learned, so dy/dslope = min(x, 0)."""

    def forward(xp: XP, x: Array, slope: Array) -> Array:
        return xp.where(x > 0, x, x * slope)

    def backward_x(xp: XP, grad: Array, x: Array, slope: Array) -> Array:
        return xp.where(x > 0, grad, grad * slope)

    def backward_slope(xp: XP, grad: Array, x: Array) -> Array:
        return grad * xp.clip(x, -math.inf, 0)


class Hardtanh(Elementwise):
    """y = x held between two bounds, so dy/dx is 1 strictly between them, and 0 elsewhere."""

    floating = piecewise_linear = True

    def forward(xp: XP, x: Array, low: float, high: float) -> Array:
        return xp.clip(x, low, high)

    def backward(xp: XP, grad: Array, x: Array, low: float, high: float) -> Array:
        return xp.where((x > low) & (x < high), grad, 0)


class Elu(RealFunction):
    """y = x where x > 0, and α·(eˣ - 1) elsewhere, where dy/dx = α·eˣ."""

    def forward(xp: XP, x: Array, alpha: float) -> Array:
        below = xp.expm1(xp.clip(x, -math.inf, 0))
        return xp.clip(x, 0, math.inf) + (below if alpha == 1 else below * alpha)

    def backward(xp: XP, grad: Array, x: Array, alpha: float) -> Array:
        part = grad * xp.exp(xp.clip(x, -math.inf, 0))
        return part if alpha == 1 else xp.where(x > 0, part, part * alpha)


class Silu(RealFunction):
    """y = x·σ(x), so dy/dx = σ·(1 + x·(1 - σ))."""

    def forward(xp: XP, x: Array) -> Array:
        return x * xp.sigmoid(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        gate = xp.sigmoid(x)
        return (1 + x * (1 - gate)) * gate * grad


class Softplus(RealFunction):
    """y = log(1 + exp(β·x)) / β, so dy/dx = σ(β·x). Where β·x passes the threshold, y = x."""

    def forward(xp: XP, x: Array, beta: float, threshold: float) -> Array:
        z = x if beta == 1 else x * beta
        smooth = xp.clip(z, 0, math.inf) + rounded_corner(xp, z)
        return xp.where(z > threshold, x, smooth if beta == 1 else smooth / beta)

    def backward(xp: XP, grad: Array, x: Array, beta: float, threshold: float) -> Array:
        z = x if beta == 1 else x * beta
        return xp.where(z > threshold, grad, grad * xp.sigmoid(z))


class LogSigmoid(Op):
    """y = log σ(x) = -log(1 + e⁻ˣ), so dy/dx = σ(-x)."""

    floating = True

    def forward(xp: XP, x: Array) -> Array:
        return xp.clip(x, -math.inf, 0) - rounded_corner(xp, x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad * xp.sigmoid(-x)


class Gelu(RealFunction):
    """y = x·Φ(x), where Φ is the normal distribution function, so dy/dx = Φ + x·e^(-x²/2) / √2π."""

    def forward(xp: XP, x: Array) -> Array:
        return _normal_cdf(xp, x) * x

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        density = xp.exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
        return (_normal_cdf(xp, x) + density * x) * grad


def _normal_cdf(xp: XP, x: Array) -> Array:
    return (xp.erf(x * math.sqrt(0.5)) + 1) * 0.5


class GeluTanh(RealFunction):
    """y = x·g with g = (1 + tanh(c·(x + k·x³))) / 2, so dy/dx = g + 2c·g·(1 - g)·(x + 3k·x³)."""

    def forward(xp: XP, x: Array) -> Array:
        return _tanh_gate(xp, x) * x

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        gate = _tanh_gate(xp, x)
        slope = (1 - gate) * gate * x  # This comes first: it is 0 wherever x³ would overflow.
        return ((slope * x * x * (3 * _K) + slope) * (2 * _C) + gate) * grad


def _tanh_gate(xp: XP, x: Array) -> Array:
    return (xp.tanh((x * x * (_C * _K) + _C) * x) + 1) * 0.5
