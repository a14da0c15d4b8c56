"""Vectors for kernels: LANES values side by side, and the functions of `xp` on them.

They give NumPy's results for NaN and infinity. There is no fast-math.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from ...arrays.dtypes import DType
from .machine import LANES, WIDE
from .words import (
    I1,
    I32,
    I64,
    Variable,
    Word,
    builder,
    choose,
    either,
    least,
    llvm_call,
    loop,
    pointer,
    raw,
    when,
)

bool_, uint8, uint32, int32, int64, float16, float32, float64 = map(np.dtype, "?BIiqefd")
_FLOATS = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}
Count = Word | int  # How many lanes are real. The others are neither read nor written.
ALL = 64


def width() -> int:
    return getattr(builder(), "lanes", LANES)


def use_lanes(count: int) -> None:
    """Set this kernel's width. If that is more than a register's, LLVM interleaves the parts."""
    builder().lanes = count


class Lanes:
    def __init__(self, value: Any, dtype: DType) -> None:
        self.ir, self.dtype = value, dtype


def _vector(dtype: DType, stored: bool = False) -> Any:
    """A bool is a byte in memory and a bit in a register."""
    if dtype.kind == "b" and not stored:
        return ir.VectorType(I1, width())
    element = _FLOATS[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
    return ir.VectorType(element, width())


def _mangled(dtype: DType) -> str:
    return f"v{width()}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


def full(dtype: DType, value: float) -> Lanes:
    return Lanes(ir.Constant(_vector(dtype), [value] * width() if value else None), dtype)


def shuffle(x: Lanes, y: Lanes, order: Sequence[int]) -> Lanes:
    """Lanes picked from x and then y."""
    return Lanes(builder().shuffle_vector(x.ir, y.ir, _vector(int32)(list(order))), x.dtype)


def _splat(value: Any) -> Any:
    nothing = ir.Constant(ir.VectorType(value.type, width()), None)
    one = builder().insert_element(nothing, value, I32(0))
    return builder().shuffle_vector(one, one, full(int32, 0).ir)


def first(count: Count) -> Lanes:
    """A mask of the real lanes."""
    count = _splat(builder().trunc(least(count, width()).ir, I32))
    return Lanes(builder().icmp_signed("<", _vector(int32)(list(range(width()))), count), bool_)


def counting(start: Word, step: Word) -> Lanes:
    b, steps = builder(), _vector(int64)(list(range(width())))
    return Lanes(b.add(_splat(start.ir), b.mul(_splat(step.ir), steps)), int64)


# Memory.


def _loaded(value: Any, dtype: DType) -> Lanes:
    return not_equal(Lanes(value, uint8), full(uint8, 0)) if dtype == bool_ else Lanes(value, dtype)


def _to_store(x: Lanes) -> Any:
    return builder().zext(x.ir, _vector(uint8)) if x.dtype == bool_ else x.ir


def _is_whole(count: Count) -> Any:
    """With AVX-512 a mask costs nothing. Otherwise only a last vector should pay for one."""
    if isinstance(count, int):
        return [count >= width()]
    return [False] if WIDE else either(count >= width())


def load(dtype: DType, address: Word, count: Count = ALL) -> Lanes:
    kind = _vector(dtype, stored=True)
    place, found = pointer(address, kind), []
    for whole in _is_whole(count):
        if whole:
            value = builder().load(place, align=1)
        else:
            args = place, I32(1), first(count).ir, ir.Constant(kind, None)
            value = llvm_call(f"masked.load.{_mangled(dtype)}.p0", kind, *args)
        found.append((value, builder().block))
    if found[1:]:
        value = builder().phi(kind)
        for branch in found:
            value.add_incoming(*branch)
    return _loaded(value, dtype)


def store(x: Lanes, address: Word, count: Count = ALL) -> None:
    value = _to_store(x)
    place = pointer(address, value.type)
    for whole in _is_whole(count):
        if whole:
            builder().store(value, place, align=1)
        elif not WIDE:  # AVX2's masked store is slower than this, by far on AMD.
            _store_first(value, address, x.dtype.itemsize, count)
        else:
            args = value, place, I32(1), first(count).ir
            llvm_call(f"masked.store.{_mangled(x.dtype)}.p0", ir.VoidType(), *args)


def _store_first(value: Any, address: Word, size: int, count: Count) -> None:
    """Half of the lanes if there are that many, then a quarter, and so on."""
    count = choose(Word(raw(count)) > 0, count, 0)
    memory, half = Variable(Word(value)).slot, width() // 2
    start = Word(builder().ptrtoint(memory, I64))
    while half:
        with when((count & half).differs(0)):
            kind, done = ir.VectorType(value.type.element, half), size * (count & -2 * half)
            part = builder().load(pointer(start + done, kind), align=1)
            builder().store(part, pointer(address + done, kind), align=1)
        half //= 2


def spread(dtype: DType, address: Word) -> Lanes:
    """One value in every lane."""
    element = builder().load(pointer(address, _vector(dtype, stored=True).element), align=1)
    return _loaded(_splat(element), dtype)


def gather(dtype: DType, address: Word, stride: Word, count: Count) -> Lanes:
    """Values `stride` bytes apart. Scalar loads are faster than the processor's own gather."""
    value = ir.Constant(_vector(dtype, stored=True), None)
    for lane in range(min(count, width()) if isinstance(count, int) else width()):
        place = address + stride * lane
        place = place if isinstance(count, int) else choose(count > lane, place, address)
        element = builder().load(pointer(place, value.type.element), align=1)
        value = builder().insert_element(value, element, I32(lane))
    return _loaded(value, dtype)


def scatter(x: Lanes, address: Word, stride: Word, count: Count) -> None:
    value = _to_store(x)
    for lane in loop(0, least(count, width())):
        element = builder().extract_element(value, lane.ir)
        builder().store(element, pointer(address + stride * lane, element.type), align=1)


# Arithmetic.


def cast(dtype: DType, x: Lanes) -> Lanes:
    b, old, kind = builder(), x.dtype, _vector(dtype)
    if dtype.kind == "b":
        return not_equal(x, full(old, 0))
    if old.kind == "f" and dtype.kind != "f":  # Only whole numbers that fit take this way.
        return Lanes(b.trunc(b.fptosi(x.ir, _vector(int64)), kind), dtype)
    if old.kind == "f":
        convert = b.fpext if dtype.itemsize > old.itemsize else b.fptrunc
    elif dtype.kind == "f":
        convert = b.sitofp if old.kind == "i" else b.uitofp
    elif dtype.itemsize < old.itemsize:
        convert = b.trunc
    else:
        convert = b.sext if old.kind == "i" else b.zext
    return Lanes(convert(x.ir, kind), dtype)


def reinterpret(dtype: DType, x: Lanes) -> Lanes:
    return Lanes(builder().bitcast(x.ir, _vector(dtype)), dtype)


def _binary(on_floats: str, on_integers: str) -> Callable[[Lanes, Lanes], Lanes]:
    def function(x: Lanes, y: Lanes) -> Lanes:
        instruction = on_floats if x.dtype.kind == "f" else on_integers
        return Lanes(getattr(builder(), instruction)(x.ir, y.ir), x.dtype)

    return function


def _comparison(sign: str) -> Callable[[Lanes, Lanes], Lanes]:
    floats = "fcmp_unordered" if sign == "!=" else "fcmp_ordered"

    def function(x: Lanes, y: Lanes) -> Lanes:
        instruction = {"f": floats, "i": "icmp_signed"}.get(x.dtype.kind, "icmp_unsigned")
        return Lanes(getattr(builder(), instruction)(sign, x.ir, y.ir), bool_)

    return function


def _intrinsic(name: str) -> Callable[..., Lanes]:
    def function(x: Lanes, *others: Lanes) -> Lanes:
        args = [y.ir for y in (x, *others)]
        return Lanes(llvm_call(f"{name}.{_mangled(x.dtype)}", x.ir.type, *args), x.dtype)

    return function


add, subtract, multiply = _binary("fadd", "add"), _binary("fsub", "sub"), _binary("fmul", "mul")
divide, right_shift = _binary("fdiv", ""), _binary("", "lshr")
left_shift, signed_shift = _binary("", "shl"), _binary("", "ashr")
bitwise_and, bitwise_or, bitwise_xor = (_binary("", name) for name in ("and_", "or_", "xor"))
equal, not_equal = map(_comparison, ("==", "!="))
less, less_equal, greater, greater_equal = map(_comparison, ("<", "<=", ">", ">="))
sqrt, abs, floor, ceil, rint = map(_intrinsic, ("sqrt", "fabs", "floor", "ceil", "rint"))
trunc, copysign, multiply_add = map(_intrinsic, ("trunc", "copysign", "fmuladd"))


def where(mask: Lanes, x: Lanes, y: Lanes) -> Lanes:
    return Lanes(builder().select(mask.ir, x.ir, y.ir), x.dtype)


def negative(x: Lanes) -> Lanes:
    return Lanes(builder().fneg(x.ir), x.dtype)


def invert(x: Lanes) -> Lanes:
    return bitwise_xor(x, full(x.dtype, -1))


def isnan(x: Lanes) -> Lanes:
    return not_equal(x, x)


def sign(x: Lanes) -> Lanes:
    zero, one = full(x.dtype, 0), full(x.dtype, 1)
    return where(isnan(x), x, where(equal(x, zero), zero, copysign(one, x)))


def maximum(x: Lanes, y: Lanes) -> Lanes:
    return where(bitwise_or(greater(x, y), isnan(x)), x, y)


def minimum(x: Lanes, y: Lanes) -> Lanes:
    return where(bitwise_or(less(x, y), isnan(x)), x, y)


def clip(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return minimum(maximum(x, low), high)


def across(combine: Callable[[Lanes, Lanes], Lanes], x: Lanes) -> Lanes:
    """A reduction over the lanes, which leaves its result in each."""
    for distance in (8, 4, 2, 1)[width() < 16 :]:
        x = combine(x, shuffle(x, x, [lane ^ distance for lane in range(width())]))
    return x


def transposed(rows: list[Lanes]) -> list[Lanes]:
    """A square block, transposed by interleaving its rows again and again."""
    half = width() // 2
    low = [
        i // 2 + i % 2 * width() for i in range(width())
    ]  # Interleaves two vectors' first halves.
    orders = low, [lane + half for lane in low]
    for _ in range(half.bit_length()):
        rows = [shuffle(x, y, order) for x, y in zip(rows, rows[half:]) for order in orders]
    return rows
