"""Vectors for Numba: a type that holds LANES values, and the functions of `xp` on it.

Numba leaves a loop scalar if it holds a call, a reduction or arrays that may overlap. With these,
a kernel says what is a vector. Memory is reached by address, and a kernel's one argument is the
address of a table of 64-bit words.

The functions here do not compute: they write LLVM's instructions, through the builder `b`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from .machine import FEATURES, LANES, WIDE

bool_, uint8, uint32 = types.boolean, types.uint8, types.uint32
int32, int64, float32, float64 = types.int32, types.int64, types.float32, types.float64
I1, I8, I32, I64, F32, F64 = *map(ir.IntType, (1, 8, 32, 64)), ir.FloatType(), ir.DoubleType()
_ELEMENTS = {bool_: I1, uint8: I8, uint32: I32, int32: I32, int64: I64, float32: F32, float64: F64}


class Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        self.element, self.ir = element, vector_of(_ELEMENTS[element])
        super().__init__(f"lanes({element})")


@register_model(Lanes)
class Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.ir)  # type: ignore[no-untyped-call]


def vector_of(element: Any) -> Any:
    return ir.VectorType(element, LANES)


def intrinsic(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `build(builder, argument types, *values)` a function that kernels can call.

    `result` is its type, or a function from the arguments' types to that.
    """

    def register(build: Callable[..., Any]) -> Any:
        def typer(*kinds: Any) -> Any:
            return result if isinstance(result, types.Type) else result(*kinds)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = build(builder, signature.args, *values)
            return context.get_dummy_value() if value is None else value

        names = list(inspect.signature(build).parameters.values())[2:]
        typer.pysig = inspect.Signature(names)  # type: ignore[attr-defined]
        typing: Any = type_callable(build)
        typing(lambda context: typer)
        lower_builtin(build, *[types.Any] * len(names))(lower)
        return build

    return register


def _of_dtype(kind: Any, *rest: Any) -> Lanes:
    """The result of a function whose first argument is a dtype."""
    return Lanes(kind.instance_type)


def like_first(kind: Any, *rest: Any) -> Any:
    return kind


def _mangled(kind: Any) -> str:
    return f"v{LANES}{kind.element.intrinsic_name}"


def llvm_call(b: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return b.call(cgutils.get_or_insert_function(b.module, kind, f"llvm.{name}"), args)


def math_call(b: Any, name: str, *args: Any) -> Any:
    return llvm_call(b, f"{name}.{_mangled(args[0].type)}", args[0].type, *args)


def repeated(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * LANES)


def splat(b: Any, value: Any) -> Any:
    one = b.insert_element(ir.Constant(vector_of(value.type), None), value, I32(0))
    return b.shuffle_vector(one, one, repeated(vector_of(I32), 0))


def first_lanes(b: Any, count: Any) -> Any:
    count = b.select(b.icmp_signed(">", count, I64(LANES)), I64(LANES), count)
    return b.icmp_signed("<", vector_of(I32)(list(range(LANES))), splat(b, b.trunc(count, I32)))


def pointer(b: Any, address: Any, kind: Any) -> Any:
    return b.inttoptr(address, kind.as_pointer())


# Words.


@intrinsic(int64)
def word(b: Any, kinds: Any, table: Any, i: Any) -> Any:
    """table[i], for a table that does not change while the kernel runs."""
    value = b.load(b.gep(pointer(b, table, I64), [i]))
    value.set_metadata("invariant.load", b.module.add_metadata([]))
    return value


@intrinsic(int64)
def peek(b: Any, kinds: Any, address: Any) -> Any:
    return b.load_atomic(pointer(b, address, I64), "acquire", 8)


@intrinsic(types.none)
def poke(b: Any, kinds: Any, address: Any, value: Any) -> None:
    b.store_atomic(value, pointer(b, address, I64), "release", 8)


@intrinsic(bool_)
def swap(b: Any, kinds: Any, address: Any, old: Any, new: Any) -> Any:
    """Replace `old` by `new`, unless another thread has changed it first."""
    return b.extract_value(b.cmpxchg(pointer(b, address, I64), old, new, "acq_rel", "acquire"), 1)


@intrinsic(types.none)
def pause(b: Any, kinds: Any) -> None:
    if "+sse2" in FEATURES:
        llvm_call(b, "x86.sse2.pause", ir.VoidType())


@intrinsic(types.none)
def call(b: Any, kinds: Any, address: Any) -> None:
    """Call a C function that takes no arguments."""
    b.call(pointer(b, address, ir.FunctionType(I32, [])), [])


@intrinsic(types.none)
def perform(b: Any, kinds: Any, task: Any) -> None:
    """Run a task: the address of a kernel, followed by its table. The call is Numba's own kind."""
    unused = b.ptrtoint(cgutils.alloca_once(b, I64), I64)
    kernel = pointer(b, word(b, None, task, I64(0)), ir.FunctionType(I32, [I64] * 3))
    b.call(kernel, [unused, unused, b.add(task, I64(8))])


@intrinsic(int64)
def at(b: Any, kinds: Any, table: Any, slot: Any, position: Any) -> Any:
    """The address of an element of the array whose start and strides stand at table[slot]."""
    address = word(b, None, table, slot)
    for axis, i in enumerate(cgutils.unpack_tuple(b, position), 1):
        address = b.add(address, b.mul(i, word(b, None, table, b.add(slot, I64(axis)))))
    return address


# Memory. `count` is how many lanes are real. A bool is a byte in memory and a bit in a register.


def _stored(kind: Any) -> Any:
    return vector_of(I8) if kind.element == I1 else kind


def _loaded(b: Any, value: Any, kind: Any) -> Any:
    return b.icmp_unsigned("!=", value, repeated(value.type, 0)) if kind.element == I1 else value


def load_vector(b: Any, kind: Any, address: Any, count: Any) -> Any:
    place = pointer(b, address, kind)

    def masked() -> Any:
        args = place, I32(1), first_lanes(b, count), repeated(kind, 0)
        return llvm_call(b, f"masked.load.{_mangled(kind)}.p0", kind, *args)

    if WIDE:
        return masked()
    slot = cgutils.alloca_once(b, kind)
    with b.if_else(b.icmp_signed(">=", count, I64(LANES)), likely=True) as (whole, part):
        with whole:
            b.store(b.load(place, align=1), slot)
        with part:
            b.store(masked(), slot)
    return b.load(slot)


def store_vector(b: Any, value: Any, address: Any, count: Any) -> None:
    place = pointer(b, address, value.type)
    whole_vector = I1(0) if WIDE else b.icmp_signed(">=", count, I64(LANES))
    with b.if_else(whole_vector, likely=True) as (whole, part):
        with whole:
            b.store(value, place, align=1)
        with part:
            args = value, place, I32(1), first_lanes(b, count)
            llvm_call(b, f"masked.store.{_mangled(value.type)}.p0", ir.VoidType(), *args)


def _addresses(b: Any, address: Any, stride: Any) -> Any:
    return b.add(splat(b, address), b.mul(splat(b, stride), vector_of(I64)(list(range(LANES)))))


@intrinsic(_of_dtype)
def load(b: Any, kinds: Any, dtype: Any, address: Any, count: Any) -> Any:
    kind = _of_dtype(*kinds).ir
    return _loaded(b, load_vector(b, _stored(kind), address, count), kind)


@intrinsic(_of_dtype)
def spread(b: Any, kinds: Any, dtype: Any, address: Any) -> Any:
    """One value in every lane."""
    kind = _of_dtype(*kinds).ir
    return _loaded(b, splat(b, b.load(pointer(b, address, _stored(kind).element), align=1)), kind)


@intrinsic(_of_dtype)
def gather(b: Any, kinds: Any, dtype: Any, address: Any, stride: Any, count: Any) -> Any:
    """Values `stride` bytes apart. Scalar loads are faster than the processor's own gather."""
    kind = _of_dtype(*kinds).ir
    value = repeated(_stored(kind), 0)
    for lane in range(LANES):
        address_of_lane = b.add(address, b.mul(stride, I64(lane)))
        real = b.select(b.icmp_signed(">", count, I64(lane)), address_of_lane, address)
        element = b.load(pointer(b, real, value.type.element), align=1)
        value = b.insert_element(value, element, I32(lane))
    return _loaded(b, value, kind)


@intrinsic(Lanes(int64))
def counting(b: Any, kinds: Any, start: Any, step: Any) -> Any:
    return _addresses(b, start, step)


@intrinsic(types.none)
def store(b: Any, kinds: Any, value: Any, address: Any, count: Any) -> None:
    store_vector(b, b.zext(value, _stored(value.type)), address, count)


@intrinsic(types.none)
def scatter(b: Any, kinds: Any, value: Any, address: Any, stride: Any, count: Any) -> None:
    value = b.zext(value, _stored(value.type))
    count = b.select(b.icmp_signed("<", count, I64(LANES)), count, I64(LANES))
    with cgutils.for_range(b, count) as loop:
        place = pointer(b, b.add(address, b.mul(stride, loop.index)), value.type.element)
        b.store(b.extract_element(value, loop.index), place, align=1)


# Arithmetic, with NumPy's results for NaN and infinity. There is no fast-math.


def _is_float(kind: Any) -> bool:
    return isinstance(kind.element, types.Float)


def _is_signed(kind: Any) -> bool:
    return bool(getattr(kind.element, "signed", False))


@intrinsic(_of_dtype)
def cast(b: Any, kinds: Any, dtype: Any, x: Any) -> Any:
    new, old = _of_dtype(*kinds), kinds[1]
    if new.element == old.element:
        return x
    if new.element == bool_:
        return _compare(b, old, "!=", x, repeated(x.type, 0))
    if _is_float(old) and not _is_float(new):  # Only whole numbers that fit take this way.
        return b.trunc(b.fptosi(x, vector_of(I64)), new.ir)
    if _is_float(old):
        return (b.fpext if new.element == float64 else b.fptrunc)(x, new.ir)
    if _is_float(new):
        return (b.sitofp if _is_signed(old) else b.uitofp)(x, new.ir)
    if new.ir.element.width < old.ir.element.width:
        return b.trunc(x, new.ir)
    return (b.sext if _is_signed(old) else b.zext)(x, new.ir)


def _compare(b: Any, kind: Any, sign: str, x: Any, y: Any) -> Any:
    if _is_float(kind):
        return (b.fcmp_unordered if sign == "!=" else b.fcmp_ordered)(sign, x, y)
    return (b.icmp_signed if _is_signed(kind) else b.icmp_unsigned)(sign, x, y)


def _binary(on_floats: str, on_integers: str) -> Any:
    def build(b: Any, kinds: Any, x: Any, y: Any) -> Any:
        return getattr(b, on_floats if _is_float(kinds[0]) else on_integers)(x, y)

    return intrinsic(like_first)(build)


def _comparison(sign: str) -> Any:
    return intrinsic(Lanes(bool_))(lambda b, kinds, x, y: _compare(b, kinds[0], sign, x, y))


def _unary(name: str) -> Any:
    return intrinsic(like_first)(lambda b, kinds, x: math_call(b, name, x))


def _extreme(sign: str) -> Any:
    def build(b: Any, kinds: Any, x: Any, y: Any) -> Any:
        wins = b.or_(_compare(b, kinds[0], sign, x, y), _compare(b, kinds[0], "!=", x, x))
        return b.select(wins, x, y)

    return intrinsic(like_first)(build)


add, subtract, multiply = _binary("fadd", "add"), _binary("fsub", "sub"), _binary("fmul", "mul")
divide, right_shift = _binary("fdiv", ""), _binary("", "lshr")
bitwise_and, bitwise_or, bitwise_xor = (_binary("", name) for name in ("and_", "or_", "xor"))
equal, not_equal = map(_comparison, ("==", "!="))
less, less_equal, greater, greater_equal = map(_comparison, ("<", "<=", ">", ">="))
sqrt, fabs, floor, ceil, rint = map(_unary, ("sqrt", "fabs", "floor", "ceil", "rint"))
maximum, minimum = _extreme(">"), _extreme("<")
negative = intrinsic(like_first)(lambda b, kinds, x: b.fneg(x))
invert = intrinsic(like_first)(lambda b, kinds, x: b.xor(x, repeated(x.type, -1)))
isnan = intrinsic(Lanes(bool_))(lambda b, kinds, x: b.fcmp_unordered("!=", x, x))
where = intrinsic(lambda mask, x, y: x)(lambda b, kinds, mask, x, y: b.select(mask, x, y))
first = intrinsic(Lanes(bool_))(lambda b, kinds, count: first_lanes(b, count))


@intrinsic(like_first)
def clip(b: Any, kinds: Any, x: Any, low: Any, high: Any) -> Any:
    return minimum(b, kinds, maximum(b, kinds, x, low), high)


def _across(combine: Any) -> Any:
    """A reduction over the lanes, which leaves its result in each."""

    def build(b: Any, kinds: Any, x: Any) -> Any:
        for distance in (8, 4, 2, 1)[LANES < 16 :]:
            partners = vector_of(I32)([lane ^ distance for lane in range(LANES)])
            x = combine(b, kinds, x, b.shuffle_vector(x, x, partners))
        return x

    return intrinsic(like_first)(build)


add_across, maximum_across, minimum_across = map(_across, (add, maximum, minimum))
