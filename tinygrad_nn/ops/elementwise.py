"""Ops that treat each element alone. Operands broadcast."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Never, TypeAlias

import numpy as np

from ..arrays.dtypes import FLOATS, iinfo, promote, result_type
from ..arrays.namespace import XP, Array, Index
from ..engine.state import TensorState
from ..errors import ShapeError
from .apply import apply
from .arguments import refuse_leading_factor
from .op import Elementwise, Op, RealFunction
from .precision import in_float32
from .promotion import constant
from .transfer import cast

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor

Operand: TypeAlias = "Tensor | float"


class Add(Elementwise):
    """y = a + b, so dy/da = dy/db = 1."""

    widens = True

    def forward(xp: XP, a: Array, b: Array) -> Array:
        return a + b

    def backward_a(xp: XP, grad: Array) -> Array:
        return grad

    def backward_b(xp: XP, grad: Array) -> Array:
        return grad


class Sub(Elementwise):
    """y = a - b, so dy/da = 1 and dy/db = -1."""

    widens = True

    def forward(xp: XP, a: Array, b: Array) -> Array:
        return a - b

    def backward_a(xp: XP, grad: Array) -> Array:
        return grad

    def backward_b(xp: XP, grad: Array) -> Array:
        return -grad


class Mul(Elementwise):
    """y = a·b, so dy/da = b and dy/db = a."""

    widens = True

    def forward(xp: XP, a: Array, b: Array) -> Array:
        return a * b

    def backward_a(xp: XP, grad: Array, b: Array) -> Array:
        return grad * b

    def backward_b(xp: XP, grad: Array, a: Array) -> Array:
        return grad * a


class Div(RealFunction):
    """y = a / b, so dy/da = 1 / b and dy/db = -a / b²."""

    def forward(xp: XP, a: Array, b: Array) -> Array:
        return a / b

    def backward_a(xp: XP, grad: Array, b: Array) -> Array:
        return grad / b

    def backward_b(xp: XP, grad: Array, a: Array, b: Array) -> Array:
        return -(a / b / b * grad)


class Neg(Elementwise):
    """y = -x, so dy/dx = -1."""

    def forward(xp: XP, x: Array) -> Array:
        return -x

    def backward(xp: XP, grad: Array) -> Array:
        return -grad


class Power(Elementwise):
    """y = xⁿ for a number n, so dy/dx = n·xⁿ⁻¹. x⁰ is constant, even at 0."""

    widens = True

    def forward(xp: XP, x: Array, n: Array) -> Array:
        return xp.raise_to(x, n)

    def backward_x(xp: XP, grad: Array, x: Array, n: Array) -> Array:
        return (x if n == 2 else xp.raise_to(x, n - 1)) * n * grad if n else xp.zeros_like(grad)


class Pow(Elementwise):
    """y = aᵇ, so dy/da = b·aᵇ⁻¹ and dy/db = aᵇ·log a. The masks keep 0·∞ out of both."""

    widens = True

    def forward(xp: XP, a: Array, b: Array) -> Array:
        return xp.power(a, b)

    def backward_a(xp: XP, grad: Array, a: Array, b: Array) -> Array:
        return grad * b * xp.where((a == 0) & (b == 0), 1, a) ** (b - 1)

    def backward_b(xp: XP, grad: Array, a: Array, b: Array, y: Array) -> Array:
        return grad * y * xp.log(xp.where((a == 0) & (b >= 0), 1, a))


class Exponential(Op):
    """y = bˣ for a number b > 0, so dy/dx = y·log b."""

    widens = True

    def forward(xp: XP, x: Array, b: Array) -> Array:
        return xp.power(b, x)

    def backward_x(xp: XP, grad: Array, y: Array, b: Array) -> Array:
        return y * math.log(b) * grad


class Remainder(Elementwise):
    """y = a - b·floor(a / b), so dy/da = 1 and dy/db = -floor(a / b)."""

    widens = True

    def forward(xp: XP, a: Array, b: Array) -> Array:
        return xp.remainder(a, b)

    def backward_a(xp: XP, grad: Array) -> Array:
        return grad

    def backward_b(xp: XP, grad: Array, a: Array, b: Array) -> Array:
        return -grad * xp.floor_divide(a, b)


class Sqrt(RealFunction):
    """y = √x, so dy/dx = 1 / 2y."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.sqrt(x)

    def backward(xp: XP, grad: Array, y: Array) -> Array:
        return grad / (2 * y)


class Rsqrt(RealFunction):
    """y = 1 / √x, so dy/dx = -y³ / 2."""

    def forward(xp: XP, x: Array) -> Array:
        return 1 / xp.sqrt(x)

    def backward(xp: XP, grad: Array, y: Array) -> Array:
        return grad * y * y * y * -0.5


class Abs(Elementwise):
    """y = |x|, so dy/dx = sign x."""

    def forward(xp: XP, x: Array) -> Array:
        return xp.abs(x)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        return grad * xp.sign(x)


class PiecewiseConstant(Elementwise):
    """y = f(x), where f (sign, floor, ceil or rint) is flat between its jumps, so dy/dx = 0."""

    def forward(xp: XP, x: Array, f: str) -> Array:
        return getattr(xp, f)(x) if x.dtype.kind in FLOATS or f == "sign" else xp.copy(x)

    def backward(xp: XP, grad: Array) -> Array:
        return xp.zeros_like(grad)


class Relu(Elementwise):
    """y = max(x, 0), so dy/dx is 1 where y > 0, and 0 elsewhere."""

    piecewise_linear = True

    def forward(xp: XP, x: Array) -> Array:
        return xp.clip(x, 0, math.inf) if x.dtype.kind == "f" else xp.maximum(x, 0)

    def backward(xp: XP, grad: Array, y: Array) -> Array:
        return xp.where(y != 0, grad, 0)


class Clamp(Elementwise):
    """y = x held between two numbers, so dy/dx is 1 from the one to the other, and 0 elsewhere."""

    def forward(xp: XP, x: Array, low: float, high: float) -> Array:
        y = xp.clip(x, low, high)
        return (
            y if y.dtype == x.dtype else xp.astype(y, x.dtype)
        )  # NumPy clips bfloat16 in float32.

    def backward(xp: XP, grad: Array, x: Array, low: float, high: float) -> Array:
        return xp.where(x >= low if high == math.inf else (x >= low) & (x <= high), grad, 0)


class Extreme(Elementwise):
    """y = the larger of a and b, or the smaller. The winner gets the gradient; a tie shares it."""

    def forward(xp: XP, a: Array, b: Array, larger: bool) -> Array:
        return xp.maximum(a, b) if larger else xp.minimum(a, b)

    def backward_a(xp: XP, grad: Array, a: Array, b: Array, larger: bool) -> Array:
        return xp.where(a < b if larger else a > b, 0, xp.where(a == b, grad / 2, grad))

    def backward_b(xp: XP, grad: Array, a: Array, b: Array, larger: bool) -> Array:
        return xp.where(b < a if larger else b > a, 0, xp.where(a == b, grad / 2, grad))


class Bound(Elementwise):
    """y = x held at or above `bound`, or at or below. Unlike in `Extreme`, a tie goes to x."""

    def forward(xp: XP, x: Array, bound: Array, above: bool) -> Array:
        return xp.maximum(x, bound) if above else xp.minimum(x, bound)

    def backward_x(xp: XP, grad: Array, x: Array, bound: Array, above: bool) -> Array:
        return xp.where(x >= bound if above else x <= bound, grad, 0)

    def backward_bound(xp: XP, grad: Array, x: Array, bound: Array, above: bool) -> Array:
        return xp.where(x < bound if above else x > bound, grad, 0)


class Where(Elementwise):
    """y = a where the mask is true, and b elsewhere. It selects, so a NaN not chosen is lost."""

    def forward(xp: XP, a: Array, b: Array, mask: Index) -> Array:
        return xp.where(mask, a, b)

    def backward_a(xp: XP, grad: Array, mask: Index) -> Array:
        return xp.where(mask, grad, 0)

    def backward_b(xp: XP, grad: Array, mask: Index) -> Array:
        return xp.where(~mask, grad, 0)


class MaskedFill(Where):
    """y = a where the mask is true, and b elsewhere. Unlike that of `Where`, y is contiguous."""

    keeps_layout = False


class Quotient(Elementwise):
    """y = a / b, rounded down ("floor") or towards 0 ("trunc"). It is constant between steps."""

    widens = True

    def forward(xp: XP, a: Array, b: Array, rounding: str) -> Array:
        if rounding == "trunc" and not (_is_whole(a) and _is_whole(b)):
            return xp.trunc(a / b)
        y = xp.floor_divide(a, b)
        return y if rounding == "floor" else y + ((y < 0) & (y * b != a))

    def backward_a(xp: XP, grad: Array) -> Array:
        return xp.zeros_like(grad)

    def backward_b(xp: XP, grad: Array) -> Array:
        return xp.zeros_like(grad)


def add(input: Operand, other: Operand, *refused: Never, alpha: float = 1) -> Tensor:
    """input + alpha·other."""
    if refused:
        refuse_leading_factor("add", "other", "alpha")
    return apply(Add, input, other) if alpha == 1 else _with_scaled(Add, input, other, alpha)


def sub(input: Operand, other: Operand, *refused: Never, alpha: float = 1) -> Tensor:
    """input - alpha·other."""
    if refused:
        refuse_leading_factor("sub", "other", "alpha")
    return apply(Sub, input, other) if alpha == 1 else _with_scaled(Sub, input, other, alpha)


@in_float32
def _with_scaled(op: type[Op], a: Operand, b: Operand, alpha: float) -> Tensor:
    return apply(op, a, promoted(b, a) * alpha)


def promoted(x: Any, other: Any) -> Any:
    """x in a dtype that holds `other` too, so that arithmetic before they meet loses nothing."""
    if isinstance(x, TensorState) and isinstance(other, TensorState):
        return cast(x, promote(x._array.dtype, result_type([x._array, other._array])))  # type: ignore[arg-type]
    return x


def mul(input: Operand, other: Operand) -> Tensor:
    return apply(Mul, input, other)


def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    if rounding_mode is None:
        return apply(Div, input, other)
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError(f"div: rounding_mode is {rounding_mode!r}; use None, 'floor' or 'trunc'")
    return apply(Quotient, input, _divisor("div", input, other), rounding_mode)


def floor_divide(input: Operand, other: Operand) -> Tensor:
    return apply(Quotient, input, _divisor("floor_divide", input, other), "floor")


def remainder(input: Operand, other: Operand) -> Tensor:
    return apply(Remainder, input, _divisor("remainder", input, other))


def _is_whole(x: Any) -> bool:
    return x.dtype.kind not in FLOATS if hasattr(x, "dtype") else isinstance(x, int)


def _divisor(op: str, a: Any, b: Any) -> Any:
    """NumPy divides integers by zero and answers 0."""
    if _is_whole(a) and _is_whole(b) and ((b == 0).any() if hasattr(b, "dtype") else b == 0):
        raise ZeroDivisionError(f"{op}: integer division by zero")
    return b


def neg(input: Tensor) -> Tensor:
    return apply(Neg, input)


def pow(input: Any, exponent: Any) -> Tensor:
    if isinstance(exponent, (int, float, np.generic)):
        return apply(Power, input, exponent)
    if isinstance(input, int | float | np.generic):
        number = np.asarray(input).item()
        if number > 0:
            return apply(Exponential, exponent, number)
        input = constant(number, result_type([number, exponent._array]), exponent._xp)
    return apply(Pow, input, exponent)


def square(input: Tensor) -> Tensor:
    return apply(Power, input, 2)


def sqrt(input: Tensor) -> Tensor:
    return apply(Sqrt, input)


def rsqrt(input: Tensor) -> Tensor:
    return apply(Rsqrt, input)


def reciprocal(input: Tensor) -> Tensor:
    return apply(Div, 1, input)


def abs(input: Tensor) -> Tensor:
    return apply(Abs, input)


def sign(input: Tensor) -> Tensor:
    return apply(PiecewiseConstant, input, "sign")


def floor(input: Tensor) -> Tensor:
    return apply(PiecewiseConstant, input, "floor")


def ceil(input: Tensor) -> Tensor:
    return apply(PiecewiseConstant, input, "ceil")


@in_float32
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Halves go to the even neighbour."""
    if decimals:
        return round(input * 10.0**decimals) / 10.0**decimals
    return apply(PiecewiseConstant, input, "rint")


def relu(input: Tensor) -> Tensor:
    return apply(Relu, input)


def maximum(input: Operand, other: Operand) -> Tensor:
    return apply(Extreme, input, other, True)


def minimum(input: Operand, other: Operand) -> Tensor:
    return apply(Extreme, input, other, False)


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """input, held between the bounds. An element that is on a bound keeps its gradient."""
    if min is None and max is None:
        raise ValueError("clamp: give min, max or both")
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    if {type(low), type(high)} <= {int, float} and input.is_floating_point():
        return apply(Clamp, input, low, high)
    if input.dtype.kind in "iu":  # A bound that the dtype cannot reach holds nothing back.
        limits = iinfo(input.dtype)
        min = limits.min if isinstance(min, int | np.integer) and min < limits.min else min
        max = limits.max if isinstance(max, int | np.integer) and max > limits.max else max
    if min is not None:
        input = apply(Bound, input, min, True)
    return input if max is None else apply(Bound, input, max, False)


def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """input where the condition holds, and other elsewhere. Alone, the indices where it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    y = apply(Where, input, other, checked_mask("where", condition))
    if y._array.dtype.kind in "iu":
        for value in (input, other):
            if isinstance(value, int | np.integer):
                one_value("where", y, value)  # NumPy has wrapped a number that does not fit.
    return y


def checked_mask(op: str, mask: Tensor) -> Tensor:
    if not isinstance(mask, TensorState) or mask._array.dtype.kind != "b":
        found = getattr(mask, "dtype", type(mask).__name__)
        raise TypeError(f"{op}: the mask must be a bool tensor, not {found}; use .bool()")
    return mask


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """input, with `value` where the mask is true."""
    value = one_value("masked_fill", input, value)
    return apply(MaskedFill, value, input, checked_mask("masked_fill", mask))


def one_value(op: str, x: Tensor, value: Any) -> Any:
    """A number or a 0-d tensor, as an operand that leaves x's dtype as it is."""
    if type(value) in (int, float) and x._array.dtype.kind in FLOATS:
        return value
    if getattr(value, "ndim", 0):
        raise ShapeError(f"{op}: needs one value, not shape {tuple(value.shape)}")
    if isinstance(value, TensorState):
        return cast(value, x.dtype).to(x.device)  # type: ignore[arg-type]
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    # From a Python number, NumPy refuses what does not fit. Its own numbers it would wrap.
    return value if x.is_floating_point() else np.array(value, x.dtype).item()
