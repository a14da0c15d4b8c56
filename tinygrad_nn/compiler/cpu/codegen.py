"""Writing a loop as a kernel.

Sizes, strides and constants go in the kernel's table and not in its text, so that one compiled
kernel serves every layer that has the same formula.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from ...arrays.dtypes import DType, float64, int64
from ..program.access import Access
from ..program.loops import Loop
from ..program.statements import PREDICATES, REDUCTIONS, SERIES, Statement
from ..program.steps import Buffer, Number
from .launch import Address, Launch, shares
from .machine import LANES

MANY_SUMS, DOUBLE = 4, 16
BAND = 32  # Rows whose terms are added in registers, before they join a column's total.


class Picked(NamedTuple):
    """Makes a loop of two axes visit only some rows: `size` of them, at `ids` in the `tables`."""

    size: Address
    ids: Address
    tables: Collection[Buffer]
    most: int


class Value(NamedTuple):
    name: str
    dtype: DType


def _type(dtype: DType) -> str:
    return "bool_" if dtype.kind == "b" else dtype.name


def _overwrites(loop: Loop, written: Collection[Access]) -> list[tuple[Buffer, Buffer]]:
    """Each turn stores last, so a result can take the place of an operand that lies as it does."""
    whole = [
        (buffer, x)
        for buffer, (x, *others) in loop.accesses.items()
        if buffer and not others and buffer.nbytes == loop.size * x.dtype.itemsize
    ]
    results = [(buffer, x) for buffer, x in whole if x in written]
    only_read = [(buffer, x) for buffer, x in whole if x not in written]
    return [(new, old) for new, x in results for old, y in only_read if x._replace(buffer=old) == y]


def _sums_columns(loop: Loop) -> bool:
    """Whether it has reductions, and each gives one result for a column of the last two axes."""
    strides = [x.target.strides(loop.sizes)[-2:] for x in loop.statements if x.name in REDUCTIONS]
    return len(strides) >= MANY_SUMS and all(
        len(pair) == 2 and not pair[0] and pair[1] for pair in strides
    )


class Kernel:
    """Only the `needed` buffers are stored. The values of the others stay in registers."""

    def __init__(
        self, loop: Loop, needed: Collection[Buffer], threads: int, picked: Picked | None = None
    ) -> None:
        self.sizes, self.threads, self.picked = loop.sizes, threads, picked
        self.rank = len(self.sizes)
        # A series is one long chain of steps, so two side by side take little longer than one.
        series, row = sum(x.name in SERIES for x in loop.statements), self.sizes[-1]
        self.lanes = DOUBLE if series and (row % 16 == 0 or row > 100) else LANES
        # How many lanes of a vector are real: a constant if it can be, or else a variable.
        self.count = str(self.lanes) if self.sizes[-1] % self.lanes == 0 else "count"
        if self.sizes[-1] <= 4 and loop.size > 4096:  # As in an RGB image: gather no spare lanes.
            self.count = str(self.sizes[-1])
        self.words: list[Any] = list(self.sizes)  # The table, which the kernel calls `t`.
        self.slots: dict[Access, int] = {}  # Where in it each operand's start and strides are.
        # For the slot of each partial result: the words that say what to clear, and its size.
        self.partial: dict[int, tuple[int, int]] = {}
        # Lines that run once, before each row, for each vector, and after each row.
        self.once = [f"use_lanes({self.lanes})"]
        self.before: list[str] = []
        self.body: list[str] = []
        self.after: list[str] = []
        # Or, if it sums down its columns: before and after each vector of a few rows.
        self.opening: list[str] = []
        self.closing: list[str] = []
        self.in_bands = not picked and _sums_columns(loop) and self.sizes[-2] > 1
        self.values: dict[Any, Value] = {}
        self.names = 0
        if picked:
            self.words += [picked.size, picked.ids]
        written = {}
        for statement in loop.statements:
            if statement.name in REDUCTIONS:
                self._reduce(statement)
            else:
                written[statement.target] = self.values[statement.target] = self._compute(statement)
        for access, value in written.items():
            if access.buffer in needed:
                self._store(self.body, access, value, self.count)
        self.overwrites = [] if picked else _overwrites(loop, written)
        rows = picked.most if picked else loop.size // self.sizes[-1]
        vectors = rows * math.ceil(self.sizes[-1] / LANES)
        self.cycles = vectors * (len(self.body) + 2 * len(self.slots) + 10 * series)  # A guess.

    def _let(self, lines: list[str], text: str, dtype: DType) -> Value:
        self.names += 1
        lines.append(f"v{self.names} = {text}")
        return Value(f"v{self.names}", dtype)

    def _word(self, word: Any) -> int:
        self.words.append(word)
        return len(self.words) - 1

    def _slot(self, access: Access) -> int:
        if access not in self.slots:
            start = Address(access.buffer, access.offset) if access.buffer else access.offset
            self.slots[access] = self._word(start)
            self.words += access.strides(self.sizes)
        return self.slots[access]

    def _address(self, access: Access) -> tuple[str, str]:
        """The address of this turn's first element, and the stride if they are not side by side."""
        slot, stride = self._slot(access), access.strides(self.sizes)[-1]
        position = [f"i{axis}" for axis in range(self.rank - 1)]
        if self.picked and access.buffer in self.picked.tables:
            position[0] = "row"
        apart = stride not in (0, access.dtype.itemsize) or not access.buffer
        step = f"t[{slot + self.rank}]" if apart else stride
        terms = [f"{name} * t[{slot + axis}]" for axis, name in enumerate(position, 1)]
        address = " + ".join([f"t[{slot}]", *terms, *[f"j * {step}"] * bool(stride)])
        return address, str(step) if apart else ""

    def _constant(self, value: float, dtype: DType) -> Value:
        with np.errstate(over="ignore"):
            bits = np.array(value).astype(dtype).tobytes().ljust(8, b"\0")
        slot = self._word(int(np.frombuffer(bits, int64)[0]))
        return self._let(self.once, f"spread({_type(dtype)}, t + {8 * slot})", dtype)

    def _read(self, x: Any, dtype: DType) -> Value:
        if type(x) is Number:
            text = f"spread(float64, t[{self._word(x)}])"
            return self._let(self.once, f"cast({_type(dtype)}, {text})", dtype)
        if type(x) is not Access:
            return self._constant(x, dtype)
        if x not in self.values:
            self.values[x] = self._load(x)
        return self._cast(self.body, self.values[x], dtype)

    def _load(self, x: Access) -> Value:
        if not x.buffer:
            address, stride = self._address(x)
            return self._let(self.body, f"counting({address}, {stride})", x.dtype)
        if not x.strides(self.sizes)[-1]:  # The same all along a row.
            address, _ = self._address(x)
            return self._let(self.before, f"spread({_type(x.dtype)}, {address})", x.dtype)
        return self._let(self.body, self._vector(x, self.count), x.dtype)

    def _vector(self, access: Access, count: str) -> str:
        (address, stride), kind = self._address(access), _type(access.dtype)
        if stride:
            return f"gather({kind}, {address}, {stride}, {count})"
        return f"load({kind}, {address}, {count})"

    def _cast(self, lines: list[str], value: Value, dtype: DType) -> Value:
        if value.dtype == dtype:
            return value
        return self._let(lines, f"cast({_type(dtype)}, {value.name})", dtype)

    def _compute(self, statement: Statement) -> Value:
        value, *others = map(self._read, statement.operands, statement.operand_dtypes)
        if statement.name != "assign":
            text = f"{statement.name}({', '.join(x.name for x in (value, *others))})"
            dtype = np.dtype(bool) if statement.name in PREDICATES else statement.dtype
            value = self._let(self.body, text, dtype)
        return self._cast(self.body, value, statement.target.dtype)

    def _store(self, lines: list[str], access: Access, value: Value, count: str) -> None:
        address, stride = self._address(access)
        if stride:
            lines.append(f"scatter({value.name}, {address}, {stride}, {count})")
        else:
            lines.append(f"store({value.name}, {address}, {count})")

    def _reduce(self, statement: Statement) -> None:
        """Along a row, in a register. Across rows, in this thread's own float64 partial results."""
        (combine, neutral), target = REDUCTIONS[statement.name], statement.target
        along_rows = not target.strides(self.sizes)[-1]
        short = self.sizes[-1] <= 4096 if along_rows else self.in_bands
        dtype = statement.dtype if short else float64
        value, lines, count = self._read(statement.operands[0], dtype), self.body, self.count
        if along_rows:
            total = self._reduce_row(value, combine, neutral)
            value, lines, count = self._cast(self.after, total, target.dtype), self.after, "1"
        elif self.in_bands:
            total, lines = self._running(self.opening, value, combine, neutral), self.closing
            value = self._cast(lines, total, float64)
        if not statement.by_row:
            self._clear_partial(target, neutral)
            old = self._vector(target, count)
            value = self._let(lines, f"{combine}({old}, {value.name})", float64)
        self._store(lines, target, value, count)

    def _running(self, start: list[str], term: Value, combine: str, neutral: float) -> Value:
        """A total for each lane, which begins in `start`."""
        nothing = self._constant(neutral, term.dtype).name
        total = self._let(start, f"Variable({nothing})", term.dtype).name
        self.body.append(f"{total}.set({combine}({total}.get(), {term.name}))")
        return Value(f"{total}.get()", term.dtype)

    def _reduce_row(self, value: Value, combine: str, neutral: float) -> Value:
        if self.count != str(self.lanes):
            nothing = self._constant(neutral, value.dtype).name
            text = f"where(first({self.count}), {value.name}, {nothing})"
            value = self._let(self.body, text, value.dtype)
        total = self._running(self.before, value, combine, neutral)
        return self._let(self.after, f"across({combine}, {total.name})", value.dtype)

    def _clear_partial(self, target: Access, neutral: float) -> None:
        assert target.buffer
        slot, start, size = self._slot(target), self._word(Address(target.buffer)), self._word(0)
        self.partial[slot] = start, target.buffer.strides[0]
        nothing = self._constant(neutral, float64).name
        span = f"t[{start}], t[{start}] + t[{size}], {8 * self.lanes}"
        self.once += [f"for k in loop({span}):", f"    store({nothing}, k, {self.lanes})"]

    def source(self) -> str:
        inner, body = self.rank - 1, self.body or ["pass"]
        if self.in_bands:
            inner -= 1
            band = _loop(f"i{inner}", f"top, least(top + {BAND}, t[{inner}])", self.before + body)
            closing = [f"i{inner} = 0", *self.closing]
            lines = _loop("top", f"0, t[{inner}], {BAND}", self._row(self.opening + band + closing))
        else:
            lines = ["row = t[3][i0]"] * bool(self.picked) + self.before
            lines += self._row(body) + self.after
        for axis in reversed(range(inner)):
            lines = _loop(f"i{axis}", "0, peek(t[2])" if self.picked else f"0, t[{axis}]", lines)
        return "\n    ".join(["def kernel(t):", *self.once, *lines]) + "\n"

    def _row(self, body: list[str]) -> list[str]:
        size = f"t[{self.rank - 1}]"
        if self.count != "count":
            return _loop("j", f"0, {size}, {self.lanes}", body)
        whole = _loop("j", f"0, {size} - {self.lanes - 1}, {self.lanes}", body)
        rest = [
            f"count = {size} & {self.lanes - 1}",
            f"j = {size} - count",
            "with when(count > 0):",
        ]
        return [f"count = {self.lanes}", *whole, *rest, *(f"    {line}" for line in body)]

    def _split(self) -> tuple[int, list[range]]:
        """The axis that the threads divide, and their shares of it."""
        outer = range(0 if self.picked else self.rank - 1)
        if not outer:
            return self.rank - 1, shares(self.sizes[-1], self.cycles, self.threads, 2 * self.lanes)
        even = (
            a
            for a in outer
            if self.sizes[a] % self.threads == 0 or self.sizes[a] > 4 * self.threads
        )
        axis = next(even, max(outer, key=self.sizes.__getitem__))
        return axis, shares(self.sizes[axis], self.cycles, self.threads)

    def launch(self) -> Launch:
        axis, spans = self._split()
        tables = []
        for part, span in enumerate(spans):
            table = list(self.words)
            table[axis] = len(span)
            for slot in self.slots.values():
                table[slot] += span.start * table[slot + 1 + axis]
            for slot, (cleared, size) in self.partial.items():
                table[slot] += part * size
                table[cleared] += part * size
                # The last part also clears the partial results of threads that have no share.
                table[cleared + 1] = size * (self.threads - part if span is spans[-1] else 1)
            tables.append(table)
        return Launch(self.source(), tables, self.overwrites)


def _loop(name: str, bounds: str, body: list[str]) -> list[str]:
    return [f"for {name} in loop({bounds}):", *(f"    {line}" for line in body)]
