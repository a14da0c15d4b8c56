"""Fusion on a GPU: each elementwise loop becomes one CUDA kernel, with a thread per element.

Reductions and products are left to CuPy.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ..arrays.devices import namespace
from ..arrays.dtypes import DType
from ..arrays.namespace import Array
from ..arrays.primitives import PRIMITIVES
from .program.access import Access
from .program.loops import Loop
from .program.schedule import Schedule
from .program.statements import KINDS, Statement, statement_of
from .program.steps import Buffer, Number, Step

THREADS = 256  # In a block.
OPTIONS = ("--fmad=false",)  # Round each product, as the separate steps would.

_TYPES = {
    "bool": "bool", "uint8": "unsigned char", "uint32": "unsigned", "int32": "int",
    "int64": "long long", "float32": "float", "float64": "double",
}  # fmt: skip
# {f} ends the name of a float32 function. A NaN goes through maximum, minimum and clip.
FORMULAS = {
    **{name: name + "{f}({0})" for name in KINDS},
    **{name: f"{{0}} {x.symbol} {{1}}" for name, x in PRIMITIVES.items() if x.symbol},
    **{f"arc{name}": "a" + name + "{f}({0})" for name in ("sin", "cos", "tan")},
    "arctan2": "atan2{f}({0}, {1})",
    "abs": "fabs{f}({0})",
    "assign": "{0}",
    "negative": "-{0}",
    "sign": "{0} != {0} ? {0} : ({0} > 0) - ({0} < 0)",
    "invert": "{invert}{0}",
    "isnan": "{0} != {0}",
    "where": "{0} ? {1} : {2}",
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "clip": "{0} != {0} ? {0} : {1} != {1} || ({0} < {1} && {1} <= {2}) ? {1}"
    " : {0} <= {2} && {1} <= {2} ? {0} : {2}",
}


class Kernel:
    """A loop in CUDA C. Only the `needed` buffers are stored; the rest stay in registers."""

    def __init__(self, loop: Loop, needed: Collection[Buffer]) -> None:
        self.size, self.sizes = loop.size, loop.sizes
        self.reads: list[Buffer] = []
        self.writes: list[Buffer] = []
        # The kernel's parameters: each buffer's first byte, then the scalars.
        self.buffers: dict[Buffer, str] = {}
        self.scalars: list[tuple[Any, DType]] = []
        self.values: dict[Access, str] = {}
        # Dividing is several times faster in 32 bits.
        index = "unsigned" if self.size < 2**31 else "long long"
        self.lines = [
            f"const {index} i = ({index})blockIdx.x * {THREADS} + threadIdx.x;",
            f"if (i >= {self.size}) return;",
            *(
                f"const long long i{axis} = i / {math.prod(self.sizes[axis + 1 :])} % {size};"
                for axis, size in enumerate(self.sizes)
            ),
        ]
        for statement in loop.statements:
            self.values[statement.target] = self._compute(statement)
        for target in dict.fromkeys(statement.target for statement in loop.statements):
            if target.buffer in needed:
                self.lines.append(f"{self._element(target, self.writes)} = {self.values[target]};")
        self.numbers = list(dict.fromkeys(x for x, _ in self.scalars if type(x) is Number))

    @property
    def source(self) -> str:
        parameters = [f"char* {name}" for name in self.buffers.values()]
        parameters += [f"{_TYPES[dtype.name]} s{i}" for i, (_, dtype) in enumerate(self.scalars)]
        body = "".join(f"    {line}\n" for line in self.lines)
        return f'extern "C" __global__ void loop({", ".join(parameters)}) {{\n{body}}}\n'

    def _let(self, text: str, dtype: DType) -> str:
        name, kind = f"v{len(self.lines)}", _TYPES[dtype.name]
        self.lines.append(f"const {kind} {name} = ({kind})({text});")
        return name

    def _element(self, access: Access, uses: list[Buffer]) -> str:
        """This thread's element of an operand, whose buffer is noted in `uses`."""
        terms = (f" + i{axis} * {n}" for axis, n in enumerate(access.strides(self.sizes)) if n)
        place = f"{access.offset}{''.join(terms)}"
        if access.buffer is None:
            return place
        uses.append(access.buffer)
        start = self.buffers.setdefault(access.buffer, f"b{len(self.buffers)}")
        return f"*({_TYPES[access.dtype.name]}*)({start} + {place})"

    def _operand(self, x: Any, dtype: DType) -> str:
        if type(x) is not Access:
            self.scalars.append((x, dtype))
            return f"s{len(self.scalars) - 1}"
        if x not in self.values:
            self.values[x] = self._let(self._element(x, self.reads), x.dtype)
        return self.values[x] if x.dtype == dtype else self._let(self.values[x], dtype)

    def _compute(self, statement: Statement) -> str:
        text = FORMULAS[statement.name].format(
            *map(self._operand, statement.operands, statement.operand_dtypes),
            f="f" * (statement.dtype == np.float32),
            invert="!" if statement.dtype.kind == "b" else "~",
        )
        return self._let(text, statement.target.dtype)

    def link(self, fixed: dict[Buffer, Array], varying: list[Buffer]) -> Callable[..., None]:
        """The function that launches the kernel, given the arrays and numbers that vary."""
        kernel = namespace("cuda").library.RawKernel(self.source, "loop", options=OPTIONS)
        grid, block = (math.ceil(self.size / THREADS),), (THREADS,)

        def launch(arrays: Sequence[Array], numbers: Sequence[float]) -> None:
            array, number = fixed | dict(zip(varying, arrays)), dict(zip(self.numbers, numbers))
            scalars = (dtype.type(number.get(x, x)) for x, dtype in self.scalars)
            kernel(grid, block, (*map(array.get, self.buffers), *scalars))

        return launch


def lower(steps: list[Step]) -> list[Step | Kernel]:
    schedule = Schedule()
    for step in steps:
        statement = statement_of(step)
        dtypes = [x.dtype for x in (*statement.reads, statement.target)] if statement else []
        if statement and statement.name in FORMULAS and all(x.name in _TYPES for x in dtypes):
            schedule.join(statement, step)
        else:
            schedule.leave(step)
    return schedule.finish(Kernel)
