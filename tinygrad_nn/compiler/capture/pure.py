"""Tracing one of the package's own functions, which reads nothing but its arguments."""

from __future__ import annotations

import collections
import copy
import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...arrays.devices import CPU
from ...arrays.dtypes import Named
from ...optim.optimizer import UpdateRule
from ..program.steps import Number, Program, leaves, mapped, value_of
from .known import is_ours
from .tracer import Tracer, Tracing, refuse

_CONSTANTS = {int, str, type(None), type(...), type}
_ARITHMETIC = {getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "neg")}


def describe(args: Sequence[Any], key: list[Any], arrays: list[Any], numbers: list[Any]) -> None:
    """Collect the arguments that a program is handed, and add all else to its key.

    NotImplementedError means that an argument may hold state of its own.
    """
    for x in args:
        kind = type(x)
        if kind is np.ndarray:
            arrays.append(x)
            key += x.shape, x.strides, x.dtype
        elif kind in _CONSTANTS:
            key.append(x)
        elif kind is float:
            numbers.append(x)
            key.append(float)
        elif kind is bool or isinstance(x, np.dtype | Named):  # Or else True would equal 1.
            key += kind, x
        elif isinstance(x, (tuple, list)):
            key += kind, len(x)
            describe(x, key, arrays, numbers)
        elif kind is slice:
            key += kind, x.start, x.stop, x.step
        elif isinstance(x, np.generic):
            describe([np.asarray(x)], key, arrays, numbers)
        elif kind is UpdateRule and is_ours(x.update.__module__):
            key += x.update.__func__, *x.unused, *x.settings
            describe(x.settings.values(), key, arrays, numbers)
        else:
            raise NotImplementedError(kind)


class PureTrace:
    """The program of a call, found without computing anything.

    It holds for other numbers too, if they meet the `conditions` on which Python took its way.
    """

    def __init__(self) -> None:
        self.xp = Tracing(CPU, True, refuse, computes=False)
        self.inputs: list[Tracer] = []
        self.numbers: list[Number] = []
        self.conditions: list[str] = []

    def record(self, function: Callable[..., Any], args: Sequence[Any]) -> Program:
        outputs = self._outputs(function(self.xp, *self._stand_ins(args)))
        buffers = [x.ref.buffer for x in self.inputs]
        return Program(CPU, True, buffers, self.xp.steps, outputs, self.numbers)

    def _stand_ins(self, x: Any) -> Any:
        """In the order in which `describe` collects them."""
        if isinstance(x, np.ndarray | np.generic):
            self.inputs.append(self.xp.new(x, "input"))
            self.inputs[-1].ref.buffer.name = f"x{len(self.inputs)}"
            return self.inputs[-1]
        if type(x) is float:
            return self._number(x)
        if isinstance(x, tuple | list):
            return getattr(x, "_make", type(x))(map(self._stand_ins, x))
        if type(x) is UpdateRule:
            x = copy.copy(x)
            x.group = dict(zip(x.settings, map(self._stand_ins, x.settings.values())))
        return x

    def _number(self, value: float) -> Number:
        self.numbers.append(Number(f"n{len(self.numbers)}", value, self._compute))
        return self.numbers[-1]

    def _compute(self, function: Any, operands: Sequence[Any]) -> Any:
        """Arithmetic gives a number whose name is its formula. Anything else is a condition."""
        try:
            value = value_of(function, operands)
        except (ArithmeticError, ValueError):
            self.conditions.append("False")  # This failure says nothing of other numbers.
            raise
        texts = ", ".join(x.name if type(x) is Number else repr(x) for x in operands)
        text = f"{'' if isinstance(function, type) else 'operator.'}{function.__name__}({texts})"
        if function in _ARITHMETIC:
            return Number(text, value, self._compute)
        if type(value) is float:  # By its digits, since -0.0 equals 0.0 and NaN equals nothing.
            self.conditions.append(f"repr({text}) == '{value!r}'")
        else:
            self.conditions.append(f"{text} == {value!r}")
        return value

    def _outputs(self, result: Any) -> Any:
        """The engine adds into an array that is no view, so one that shares memory must be one."""
        users = collections.Counter(x.ref.buffer for x in (*leaves(result, Tracer), *self.inputs))

        def output(x: Any) -> Any:
            if type(x) is not Tracer:
                return x
            x.ref.buffer.escapes = True
            if users[x.ref.buffer] == 1 or any(x is given for given in self.inputs):
                return x.ref
            return dataclasses.replace(x.ref, text=x.ref.text + "[...]")

        return [mapped(output, result)]
