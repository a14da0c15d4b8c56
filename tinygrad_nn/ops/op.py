"""What an op is: a forward function, and rules that ask for what they need by name."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

_OPERAND = ("Array", "Array | None", Any, Any | None, None)


@dataclasses.dataclass(slots=True)
class Rule:
    """One of an op's backward functions, and the names that it reads after `xp` and `grad`."""

    function: Callable[..., Any]
    reads: list[str]


class Op:
    """A forward function and its vector-Jacobian rule, both written against a namespace `xp`.

    forward(xp, ...)
        A parameter annotated `Array`, or not at all, is an operand: operands arrive in one dtype.
        Others (indices, masks, options) arrive as they were given.
    backward_<parameter>(xp, grad, ...)
        The gradient of one operand. It runs only if that operand needs a gradient.
    backward(xp, grad, ...)
        Instead: the gradient of the only operand, or a tuple with one for each parameter.

    A rule names what it reads: parameters of `forward` (`*args` as a tuple), the names in
    `returns`, `<parameter>_shape` or `needs` (a bool for each parameter). Only that is saved. It
    never returns a saved array itself, and leaves summing over broadcast axes to the engine. Under
    `create_graph` the same rule runs on Tensors, unless the op has a `definition`.
    """

    forward: ClassVar[Callable[..., Any]]
    returns: ClassVar[tuple[str, ...]] = ("y",)  # The outputs, then values kept for the rules.
    outputs: ClassVar[int] = 1  # With several, `grad` is a tuple, with None for an unused one.
    # The op again, from simple ops. Kept values have no graph, so a rule that reads them would give
    # a wrong second derivative: this is differentiated instead.
    definition: ClassVar[Callable[..., Any] | None] = None

    floating: ClassVar[bool] = False  # Whether integer operands become float32.
    widens: ClassVar[bool] = (
        False  # Whether float16 is computed in float32, as if it is `floating`.
    )
    keeps_layout: ClassVar[bool] = False  # Whether a transposed input gives a transposed result.
    reshapes: ClassVar[bool] = False  # Whether it gives a view only if the strides allow.
    piecewise_linear: ClassVar[bool] = False  # Whether its second derivative is 0.

    # The rest is read off the functions when the class is made.
    parameters: ClassVar[list[str]]
    operands: ClassVar[list[bool]]
    sources: ClassVar[dict[str, tuple[str, int]]]  # Where each name that a rule may read is found.
    rules: ClassVar[list[Rule | None]] = []  # One for each parameter or, if `joint`, one for all.
    joint: ClassVar[bool]
    saves_no_arrays: ClassVar[bool]

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "forward"):  # A base for other ops.
            return
        cls.widens = cls.widens or cls.floating
        names, variadic = _parameters(cls.forward)
        cls.parameters, annotations = names[1:], cls.forward.__annotations__
        cls.operands = [annotations.get(p) in _OPERAND for p in cls.parameters]
        cls.sources = _sources(cls, variadic)
        several = cls.operands.count(True) != 1 or (variadic and cls.operands[-1])
        cls.joint = several and hasattr(cls, "backward")
        allowed = [
            "backward",
            *(f"backward_{p}" for p, own in zip(cls.parameters, cls.operands) if own),
        ]
        for name in dir(cls):
            if name.startswith("backward") and (name not in allowed or not allowed[1:]):
                raise TypeError(
                    f"{cls.__name__}.{name} is the rule of no operand. An operand is a parameter "
                    f"of forward with no annotation, and the rules can be {allowed[1:]}."
                )
        cls.rules = _rules(cls)

        read = {name for rule in cls.rules if rule for name in rule.reads}
        if unknown := read - cls.sources.keys():
            raise TypeError(f"{cls.__name__}: a rule reads {unknown}; it can read {[*cls.sources]}")
        if cls.definition is None and (kept := read & set(cls.returns[cls.outputs == 1 :])):
            raise TypeError(f"{cls.__name__}: a rule reads {kept}, so the op needs a definition")
        values = [p for p in cls.parameters if annotations.get(p) in (*_OPERAND, "Index")]
        cls.saves_no_arrays = cls.definition is None and read.isdisjoint([*values, *cls.returns])

    @classmethod
    def is_operand(cls, position: int) -> bool:
        return cls.operands[min(position, len(cls.operands) - 1)]


class Elementwise(Op):
    """An op that treats each element alone."""

    keeps_layout = True


class RealFunction(Elementwise):
    """An elementwise op whose result is a float, even of integers."""

    floating = True


def _parameters(function: Callable[..., Any]) -> tuple[list[str], bool]:
    """Their names, and whether the last is a `*args`."""
    code = inspect.unwrap(function).__code__
    variadic = bool(code.co_flags & inspect.CO_VARARGS)
    return list(code.co_varnames[: code.co_argcount + variadic]), variadic


def _sources(op: type[Op], variadic: bool) -> dict[str, tuple[str, int]]:
    sources = {"needs": ("needs", 0)}
    for i, name in enumerate(op.returns):
        sources[name] = "output" if i < op.outputs else "kept", i
    for i, name in enumerate(op.parameters):
        sources[name] = "rest" if variadic and name == op.parameters[-1] else "input", i
        sources[f"{name}_shape"] = "shape", i
    return sources


def _rules(op: type[Op]) -> list[Rule | None]:
    def rule(name: str) -> Rule | None:
        if (function := getattr(op, name, None)) is None:
            return None
        names, variadic = _parameters(function)
        if variadic:
            raise TypeError(f"{op.__name__}.{name}: drop the *, and {names[-1]} comes as a tuple")
        return Rule(_as_views(function) if op.joint else function, names[2:])

    if op.joint:
        return [rule("backward")]
    only = rule("backward")
    rules = [
        rule(f"backward_{p}") or (only if own else None)
        for p, own in zip(op.parameters, op.operands)
    ]
    return rules if any(rules) else []


def _as_views(function: Callable[..., Any]) -> Callable[..., Any]:
    """The parts of one rule may share memory, so none may pass for new and be added into."""

    @functools.wraps(function)
    def rule(xp: Any, *args: Any) -> list[Any]:
        return [x[...] if type(x) is xp.array_type else x for x in function(xp, *args)]

    return rule
