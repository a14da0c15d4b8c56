"""Comparisons and logic. Their results are not numbers to differentiate, so they have no rules."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..arrays.namespace import XP, Array
from .apply import apply
from .elementwise import Operand
from .op import Elementwise

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Logic(Elementwise):
    def forward(xp: XP, f: str, *operands: Array) -> Array:
        return getattr(xp, f)(*operands)


def eq(input: Tensor, other: Operand) -> Tensor:
    return apply(Logic, "equal", input, other)


def ne(input: Tensor, other: Operand) -> Tensor:
    return apply(Logic, "not_equal", input, other)


def lt(input: Tensor, other: Operand) -> Tensor:
    return apply(Logic, "less", input, other)


def le(input: Tensor, other: Operand) -> Tensor:
    return apply(Logic, "less_equal", input, other)


def gt(input: Tensor, other: Operand) -> Tensor:
    return apply(Logic, "greater", input, other)


def ge(input: Tensor, other: Operand) -> Tensor:
    return apply(Logic, "greater_equal", input, other)


def bitwise_and(input: Tensor, other: Operand) -> Tensor:
    return apply(Logic, "bitwise_and", input, other)


def bitwise_or(input: Tensor, other: Operand) -> Tensor:
    return apply(Logic, "bitwise_or", input, other)


def bitwise_xor(input: Tensor, other: Operand) -> Tensor:
    return apply(Logic, "bitwise_xor", input, other)


def bitwise_not(input: Tensor) -> Tensor:
    return apply(Logic, "invert", input)


def isnan(input: Tensor) -> Tensor:
    return apply(Logic, "isnan", input)


def isinf(input: Tensor) -> Tensor:
    return apply(Logic, "isinf", input)


def isfinite(input: Tensor) -> Tensor:
    return apply(Logic, "isfinite", input)


def logical_and(input: Tensor, other: Tensor) -> Tensor:
    return bitwise_and(input.bool(), other.bool())


def logical_or(input: Tensor, other: Tensor) -> Tensor:
    return bitwise_or(input.bool(), other.bool())


def logical_not(input: Tensor) -> Tensor:
    return bitwise_not(input.bool())


def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """|input - other| <= atol + rtol·|other|."""
    a, b = (x.detach() if x.is_floating_point() else x.double() for x in (input, other))
    close = eq(a, b) | (isfinite(a - b) & le(abs(a - b), atol + rtol * abs(b)))
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all the values are the same."""
    return input.shape == other.shape and bool(eq(input, other).all())
