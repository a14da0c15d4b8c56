"""exp, log and their kin on float32 lanes, from series, to within a few units in the last place.

The C library's versions take one value at a time, which is many times slower.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from . import lanes as v
from .lanes import Lanes, float32, float64, int32

_LOG2_HIGH = 355 / 512  # So few bits that its product with an exponent is exact.
_LOG2_LOW = math.log(2) - _LOG2_HIGH


def _f(value: float) -> Lanes:
    return v.full(float32, value)


def _i(value: int) -> Lanes:
    return v.full(int32, value)


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = v.full(x.dtype, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = v.multiply_add(total, x, v.full(x.dtype, coefficient))
    return total


def _at_most(x: Lanes, limit: float) -> Lanes:
    return v.where(v.greater(x, _f(limit)), _f(limit), x)


def _reduced(x: Lanes) -> tuple[Lanes, Lanes]:
    """n and eʳ - 1, where x = n·log 2 + r. Adding 1.5·2²³ rounds, and leaves n in the low bits."""
    shifted = v.multiply_add(x, _f(1 / math.log(2)), _f(1.5 * 2**23))
    n = v.subtract(shifted, _f(1.5 * 2**23))
    r = v.multiply_add(n, _f(-_LOG2_LOW), v.multiply_add(n, _f(-_LOG2_HIGH), x))
    tail = _polynomial(r, [1 / math.factorial(k) for k in range(2, 8)])
    whole = v.subtract(v.reinterpret(int32, shifted), _i(0x4B400000))
    return whole, v.multiply_add(v.multiply(r, r), tail, r)


def _two_to(n: Lanes) -> Lanes:
    return v.reinterpret(float32, v.left_shift(v.add(n, _i(127)), _i(23)))


def _scaled(x: Lanes, n: Lanes) -> Lanes:
    """x·2ⁿ in two factors, so that it overflows and underflows as it should."""
    half = v.signed_shift(n, _i(1))
    return v.multiply(v.multiply(x, _two_to(half)), _two_to(v.subtract(n, half)))


def exp(x: Lanes) -> Lanes:
    vanishes = v.less(x, _f(-104))
    n, rest = _reduced(v.where(vanishes, _f(0), _at_most(x, 89)))
    return v.where(vanishes, _f(0), _scaled(v.add(rest, _f(1)), n))


def _small_expm1(x: Lanes) -> Lanes:
    n, rest = _reduced(x)
    scale = _two_to(n)
    return v.multiply_add(scale, rest, v.subtract(scale, _f(1)))


def expm1(x: Lanes) -> Lanes:
    small = _small_expm1(v.negative(_at_most(v.negative(_at_most(x, 20)), 20)))
    return v.where(v.greater(x, _f(20)), exp(x), v.copysign(small, x))


def tanh(x: Lanes) -> Lanes:
    """tanh |x| = m / (m + 2), where m = e^2|x| - 1."""
    size = _at_most(v.abs(x), 10)
    m = _small_expm1(v.add(size, size))
    return v.copysign(v.divide(m, v.add(m, _f(2))), x)


def _exponent_and_rest(x: Lanes) -> tuple[Lanes, Lanes]:
    """n and m, where x = 2ⁿ·m and m is near 1."""
    tiny = v.less(x, _f(2**-126))
    bits = v.reinterpret(int32, v.where(tiny, v.multiply(x, _f(2**23)), x))
    n = v.signed_shift(v.subtract(bits, _i(0x3F3504F3)), _i(23))  # The bits of √½.
    m = v.reinterpret(float32, v.subtract(bits, v.left_shift(n, _i(23))))
    return v.cast(float32, v.where(tiny, v.subtract(n, _i(23)), n)), m


def _log_near_one(m: Lanes) -> Lanes:
    """log m = 2·(s + s³/3 + s⁵/5 + …), where s = (m - 1) / (m + 1)."""
    one = v.full(m.dtype, 1)
    s = v.divide(v.subtract(m, one), v.add(m, one))
    return v.multiply(s, _polynomial(v.multiply(s, s), [2 / k for k in range(1, 10, 2)]))


def _log_at_edges(x: Lanes, y: Lanes) -> Lanes:
    y = v.where(v.equal(x, _f(math.inf)), x, y)
    edge = v.where(v.equal(x, _f(0)), _f(-math.inf), _f(math.nan))
    return v.where(v.greater(x, _f(0)), y, edge)


def log(x: Lanes) -> Lanes:
    n, m = _exponent_and_rest(x)
    y = v.multiply_add(n, _f(_LOG2_LOW), _log_near_one(m))
    return _log_at_edges(x, v.multiply_add(n, _f(_LOG2_HIGH), y))


def _log_to(base: float, x: Lanes) -> Lanes:
    """In float64, so that a power of the base gives a whole number."""
    n, m = (v.cast(float64, part) for part in _exponent_and_rest(x))
    y = v.multiply_add(n, v.full(float64, math.log(2)), _log_near_one(m))
    return _log_at_edges(x, v.cast(float32, v.multiply(y, v.full(float64, 1 / math.log(base)))))


log2, log10 = functools.partial(_log_to, 2), functools.partial(_log_to, 10)


def log1p(x: Lanes) -> Lanes:
    """log u, for u = 1 + x as it is rounded, times x / (u - 1), which undoes that rounding."""
    u = v.add(x, _f(1))
    y = v.multiply(log(u), v.divide(x, v.subtract(u, _f(1))))
    return v.where(v.bitwise_or(v.equal(u, _f(1)), v.equal(x, _f(math.inf))), x, y)


def _half_exp(size: Lanes) -> Lanes:
    """eˣ / 2 for x ≥ 0, which is finite for a little longer than eˣ."""
    n, rest = _reduced(_at_most(size, 90))
    return _scaled(v.add(rest, _f(1)), v.subtract(n, _i(1)))


def cosh(x: Lanes) -> Lanes:
    half = _half_exp(v.abs(x))
    return v.add(half, v.divide(_f(0.25), half))


def sinh(x: Lanes) -> Lanes:
    """2·sinh |x| = m + m / (m + 1), where m = e^|x| - 1."""
    size = v.abs(x)
    m = _small_expm1(_at_most(size, 20))
    small = v.multiply(v.add(m, v.divide(m, v.add(m, _f(1)))), _f(0.5))
    return v.copysign(v.where(v.greater(size, _f(20)), _half_exp(size), small), x)


def arctan2(y: Lanes, x: Lanes) -> Lanes:
    """The angle within an octant, from arctan t = t - t³/3 + …, and then reflected into place."""
    across, up = v.abs(x), v.abs(y)
    low, high = v.minimum(across, up), v.maximum(across, up)
    t = v.where(v.equal(low, high), v.cast(float32, v.greater(low, _f(0))), v.divide(low, high))
    far = v.greater(t, _f(math.sqrt(2) - 1))  # Such an angle is measured from the diagonal.
    t = v.where(far, v.divide(v.subtract(t, _f(1)), v.add(t, _f(1))), t)
    series = _polynomial(v.multiply(t, t), [(-1) ** k / (2 * k + 1) for k in range(9)])
    angle = v.multiply_add(t, series, v.where(far, _f(math.pi / 4), _f(0)))
    angle = v.where(v.greater(up, across), v.subtract(_f(math.pi / 2), angle), angle)
    behind = v.less(v.copysign(_f(1), x), _f(0))
    return v.copysign(v.where(behind, v.subtract(_f(math.pi), angle), angle), y)


def arctan(x: Lanes) -> Lanes:
    return arctan2(x, _f(1))


def _other_side(x: Lanes) -> Lanes:
    return v.sqrt(v.multiply(v.subtract(_f(1), x), v.add(_f(1), x)))


def arcsin(x: Lanes) -> Lanes:
    return arctan2(x, _other_side(x))


def arccos(x: Lanes) -> Lanes:
    return arctan2(_other_side(x), x)
