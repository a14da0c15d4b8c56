"""Integers, loops and branches for kernels.

A kernel is a Python function of one argument: the address of a table of 64-bit words. It is run
once, and what it does to a `Word` is not computed but written down as LLVM's instructions. So `for`
over `loop(...)` and `with when(...)` become machine code, and Python's own `for` and `if` unroll.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir

from .machine import FEATURES

I1, I8, I32, I64 = map(ir.IntType, (1, 8, 32, 64))
_builders: list[Any] = []


def builder() -> Any:
    """Where instructions go. The cache's lock lets one kernel be built at a time."""
    return _builders[-1]


def build(kernel: Callable[[Word], None], name: str) -> str:
    """The kernel as the text of an LLVM module."""
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [I64]), name)
    _builders.append(ir.IRBuilder(function.append_basic_block()))
    try:
        kernel(Word(function.args[0]))
        builder().ret_void()
    finally:
        _builders.pop()
    return str(function.module)


def raw(x: Word | int) -> Any:
    return x.ir if isinstance(x, Word) else I64(x)


def _operator(instruction: str, *before: str, reflected: bool = False) -> Callable[..., Word]:
    def method(a: Word, b: Word | int) -> Word:
        pair = (raw(b), a.ir) if reflected else (a.ir, raw(b))
        return Word(getattr(builder(), instruction)(*before, *pair))

    return method


class Word:
    """An integer, an address or a truth value, which is known only when the kernel runs."""

    def __init__(self, value: Any) -> None:
        self.ir = value

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __floordiv__, __mod__ = _operator("sdiv"), _operator("srem")
    __and__, __or__ = _operator("and_"), _operator("or_")
    __lt__, __le__ = _operator("icmp_signed", "<"), _operator("icmp_signed", "<=")
    __gt__, __ge__ = _operator("icmp_signed", ">"), _operator("icmp_signed", ">=")
    equals, differs = _operator("icmp_signed", "=="), _operator("icmp_signed", "!=")

    def __getitem__(self, i: Word | int) -> Word:
        """Word i of the table at this address, which must not change while the kernel runs."""
        value = builder().load(pointer(self + 8 * i, I64))
        value.set_metadata("invariant.load", builder().module.add_metadata([]))
        return Word(value)

    def __bool__(self) -> bool:
        raise TypeError("a kernel branches with `when`, not with `if`")


Kernel = Callable[[Word], None]


def pointer(address: Word, kind: Any) -> Any:
    return builder().inttoptr(address.ir, kind.as_pointer())


def choose(condition: Word, a: Word | int, b: Word | int) -> Word:
    return Word(builder().select(condition.ir, raw(a), raw(b)))


def least(a: Word | int, b: Word | int) -> Word:
    return choose(Word(raw(a)) < b, a, b)


class Variable:
    """A value that changes from one turn of a loop to the next. LLVM keeps it in a register."""

    def __init__(self, first: Any) -> None:
        self.first = Word(I64(first)) if type(first) is int else first
        entry = builder().function.entry_basic_block
        self.slot = ir.AllocaInstr(entry, self.first.ir.type, None, "")
        entry.instructions.insert(0, self.slot)
        builder().position_at_end(builder().block)
        self.set(self.first)

    def get(self) -> Any:
        value = object.__new__(type(self.first))
        vars(value).update(vars(self.first), ir=builder().load(self.slot))
        return value

    def set(self, value: Any) -> None:
        builder().store(I64(value) if type(value) is int else value.ir, self.slot)


def as_long_as(condition: Callable[[], Word]) -> Iterator[None]:
    """`for _ in as_long_as(f)` is `while f()`."""
    b = builder()
    test, body, end = (b.append_basic_block() for _ in range(3))
    b.branch(test)
    b.position_at_end(test)
    b.cbranch(condition().ir, body, end)
    b.position_at_end(body)
    yield
    b.branch(test)
    b.position_at_end(end)


def loop(start: Word | int, stop: Word | int, step: Word | int = 1) -> Iterator[Word]:
    """`range`, for a step above 0."""
    i = Variable(start)
    for _ in as_long_as(lambda: i.get() < stop):
        now = i.get()
        yield now
        i.set(now + step)


def when(condition: Word) -> contextlib.AbstractContextManager[Any]:
    return builder().if_then(condition.ir)  # type: ignore[no-any-return]


def either(condition: Word) -> Iterator[bool]:
    """`for holds in either(condition)` writes its body twice, once for each branch."""
    with builder().if_else(condition.ir, likely=True) as branches:
        for holds, branch in zip((True, False), branches):
            with branch:
                yield holds


def llvm_call(name: str, result: Any, *args: Any) -> Any:
    module, name = builder().module, f"llvm.{name}"
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder().call(module.globals.get(name) or ir.Function(module, kind, name), args)


def call(address: Word, *args: Word | int) -> None:
    """Call a C function, or a kernel."""
    kind = ir.FunctionType(ir.VoidType(), [I64] * len(args))
    builder().call(pointer(address, kind), list(map(raw, args)))


# Words that change, and that other threads may see.


def peek(address: Word) -> Word:
    return Word(builder().load_atomic(pointer(address, I64), "acquire", 8))


def poke(address: Word, value: Word | int) -> None:
    builder().store_atomic(raw(value), pointer(address, I64), "release", 8)


def swap(address: Word, old: Word | int, new: Word | int) -> Word:
    """Replace `old` by `new`, unless another thread has changed it first. Says whether it did."""
    pair = builder().cmpxchg(pointer(address, I64), raw(old), raw(new), "acq_rel", "acquire")
    return Word(builder().extract_value(pair, 1))


def pause() -> None:
    if "+sse2" in FEATURES:
        llvm_call("x86.sse2.pause", ir.VoidType())


def prefetch(address: Word) -> None:
    """Start to bring a line into the cache. Any address is safe."""
    llvm_call("prefetch.p0", ir.VoidType(), pointer(address, I8), I32(0), I32(3), I32(1))
