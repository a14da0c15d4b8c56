"""exp, log and tanh on float32 lanes, from Taylor series, to within a few units in the last place.

The C library's versions take one value at a time, which is many times slower.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from .lanes import F32, I32, intrinsic, like_first, math_call, repeated, vector_of

_FLOATS, _INTEGERS = vector_of(F32), vector_of(I32)
_LOG2_HIGH = 355 / 512  # So few bits that its product with an exponent is exact.
_LOG2_LOW = math.log(2) - _LOG2_HIGH


def _f(value: float) -> Any:
    return repeated(_FLOATS, value)


def _i(value: int) -> Any:
    return repeated(_INTEGERS, value)


def _fma(b: Any, x: Any, y: Any, z: Any) -> Any:
    return math_call(b, "fmuladd", x, y, z)


def _polynomial(b: Any, x: Any, coefficients: Sequence[float]) -> Any:
    total = _f(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _fma(b, total, x, _f(coefficient))
    return total


def _reduced(b: Any, x: Any) -> tuple[Any, Any]:
    """n and eʳ - 1, where x = n·log 2 + r. Adding 1.5·2²³ rounds, and leaves n in the low bits."""
    shifted = _fma(b, x, _f(1 / math.log(2)), _f(1.5 * 2**23))
    n = b.fsub(shifted, _f(1.5 * 2**23))
    r = _fma(b, n, _f(-_LOG2_LOW), _fma(b, n, _f(-_LOG2_HIGH), x))
    tail = _polynomial(b, r, [1 / math.factorial(k) for k in range(2, 8)])
    return b.sub(b.bitcast(shifted, _INTEGERS), _i(0x4B400000)), _fma(b, b.fmul(r, r), tail, r)


def _two_to(b: Any, n: Any) -> Any:
    return b.bitcast(b.shl(b.add(n, _i(127)), _i(23)), _FLOATS)


@intrinsic(like_first)
def exp(b: Any, kinds: Any, x: Any) -> Any:
    vanishes = b.fcmp_ordered("<", x, _f(-104))
    x = b.select(vanishes, _f(0), b.select(b.fcmp_ordered(">", x, _f(89)), _f(89), x))
    n, rest = _reduced(b, x)
    half = b.ashr(n, _i(1))  # 2ⁿ in two factors, so that it overflows and underflows as it should.
    y = b.fmul(b.fmul(b.fadd(rest, _f(1)), _two_to(b, half)), _two_to(b, b.sub(n, half)))
    return b.select(vanishes, _f(0), y)


@intrinsic(like_first)
def tanh(b: Any, kinds: Any, x: Any) -> Any:
    """tanh |x| = m / (m + 2), where m = e^2|x| - 1."""
    size = math_call(b, "fabs", x)
    size = b.select(b.fcmp_ordered(">", size, _f(10)), _f(10), size)
    n, rest = _reduced(b, b.fadd(size, size))
    scale = _two_to(b, n)
    m = _fma(b, scale, rest, b.fsub(scale, _f(1)))
    return math_call(b, "copysign", b.fdiv(m, b.fadd(m, _f(2))), x)


@intrinsic(like_first)
def log(b: Any, kinds: Any, x: Any) -> Any:
    """With x = 2ⁿ·m and m near 1, log m = 2·(s + s³/3 + s⁵/5 + …), where s = (m - 1) / (m + 1)."""
    tiny = b.fcmp_ordered("<", x, _f(2**-126))
    bits = b.bitcast(b.select(tiny, b.fmul(x, _f(2**23)), x), _INTEGERS)
    n = b.ashr(b.sub(bits, _i(0x3F3504F3)), _i(23))  # The bits of √½.
    m = b.bitcast(b.sub(bits, b.shl(n, _i(23))), _FLOATS)
    n = b.sitofp(b.select(tiny, b.sub(n, _i(23)), n), _FLOATS)
    s = b.fdiv(b.fsub(m, _f(1)), b.fadd(m, _f(1)))
    y = b.fmul(s, _polynomial(b, b.fmul(s, s), [2 / k for k in range(1, 10, 2)]))
    y = _fma(b, n, _f(_LOG2_HIGH), _fma(b, n, _f(_LOG2_LOW), y))
    y = b.select(b.fcmp_ordered("==", x, _f(math.inf)), x, y)
    edge = b.select(b.fcmp_ordered("==", x, _f(0)), _f(-math.inf), _f(math.nan))
    return b.select(b.fcmp_ordered(">", x, _f(0)), y, edge)
