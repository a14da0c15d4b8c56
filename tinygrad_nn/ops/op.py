"""What an op is: a forward function, and rules that ask for what they need by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

_OPERAND = ("Array", "Array | None", Any, Any | None, None)


class Op:
    """A forward function and its vector-Jacobian rule, both written against a namespace `xp`.

    forward(xp, ...)
        A parameter annotated `Array`, or not at all, is an operand: operands arrive in one dtype.
        Others (indices, masks, options) arrive as they were given.
    backward(xp, grad, ...)
        Returns the gradient of the only operand, or a tuple with one for each parameter.
    backward_<parameter>(xp, grad, ...)
        Instead of `backward`: one rule per operand, run only if that operand needs a gradient.

    A rule names what it reads: parameters of `forward`, the names in `returns`, `<parameter>_shape`
    or `needs` (a bool for each parameter). Only that is saved. It never returns a saved array
    itself, and leaves summing over broadcast axes to the engine. Under `create_graph` the same rule
    runs on Tensors, unless the op has a `definition`.
    """

    forward: ClassVar[Callable[..., Any]]
    returns: ClassVar[tuple[str, ...]] = ("y",)  # The outputs, then values kept for the rules.
    outputs: ClassVar[int] = 1  # With several, `grad` is a tuple, with None for an unused one.
    floating: ClassVar[bool] = False  # Whether integer operands become float32.
    # Whether float16 is computed in float32, as for any `floating` op; see `precision`.
    widens: ClassVar[bool] = False
    promotes: ClassVar[bool] = True  # Whether `apply` brings the operands to one dtype.
    keeps_layout: ClassVar[bool] = False  # Whether a transposed input gives a transposed result.
    reshapes: ClassVar[bool] = False  # Whether it gives a view only if the strides allow.
    # Whether its rule reads x only to choose a piece, so that the second derivative is 0.
    piecewise_linear: ClassVar[bool] = False
    # The op again, from simple ops. Kept values have no graph, so a rule that reads them would give
    # a wrong second derivative: this is differentiated instead.
    definition: ClassVar[Callable[..., Any] | None] = None

    parameters: ClassVar[list[str]]
    operands: ClassVar[list[bool]]
    variadic: ClassVar[bool]
    rules: ClassVar[dict[str, Callable[..., Any]]] = {}
    # Whether its rules read only shapes and options, which need no freeing.
    lasting: ClassVar[bool]
    plans: ClassVar[dict[int, Any]]  # By which inputs need a gradient; see `plan.Plan`.

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "forward"):  # A base for other ops.
            return
        cls.parameters, cls.plans = parameters_of(cls.forward)[1:], {}
        cls.variadic = bool(inspect.unwrap(cls.forward).__code__.co_flags & inspect.CO_VARARGS)
        cls.widens = cls.widens or cls.floating
        annotations = cls.forward.__annotations__
        cls.operands = [annotations.get(p) in _OPERAND for p in cls.parameters]
        cls.rules = {name: getattr(cls, name) for name in dir(cls) if name.startswith("backward")}
        read = {name for rule in cls.rules.values() for name in parameters_of(rule)[2:]}
        known = [*cls.parameters, *cls.returns, "needs", *(f"{p}_shape" for p in cls.parameters)]
        if unknown := read - set(known):
            raise TypeError(f"{cls.__name__}: a rule reads {unknown}; it can read {known}")
        if cls.definition is None and (kept := read & set(cls.returns[cls.outputs == 1 :])):
            raise TypeError(f"{cls.__name__}: a rule reads {kept}, so the op needs a definition")
        values = [p for p in cls.parameters if annotations.get(p) in (*_OPERAND, "Index")]
        cls.lasting = cls.definition is None and read.isdisjoint([*values, *cls.returns])

    @classmethod
    def is_operand(cls, position: int) -> bool:
        return cls.operands[min(position, len(cls.operands) - 1)]


class Elementwise(Op):
    """An op that treats each element alone."""

    keeps_layout = True


def parameters_of(function: Callable[..., Any]) -> list[str]:
    code = inspect.unwrap(function).__code__
    return list(code.co_varnames[: code.co_argcount + bool(code.co_flags & inspect.CO_VARARGS)])
