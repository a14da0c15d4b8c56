"""What an op is: a forward function, and rules that ask for what they need by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple

_OPERAND = ("Array", "Array | None", Any, Any | None, None)


class Rule(NamedTuple):
    function: Callable[..., Any]
    arguments: Callable[[list[Any]], Sequence[Any]]  # Picks them out of a node's saved values.
    serves: int | None  # The position of its input, or None if it returns a part for each.


class Plan(NamedTuple):
    """What to save and run, given which inputs need a gradient."""

    rules: list[Rule]
    saved: list[int]  # Positions in `Op.names` of the arguments and outputs that a rule reads.
    dropped: list[int]  # And of all the values that none reads.
    needs: tuple[bool, ...]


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
    or `needs` (a bool for each parameter). Only that is saved. It returns `grad`, a view or a new
    array, never a saved array or one array twice, and leaves summing over broadcast axes to the
    engine. Under `create_graph` the same rule runs on Tensors, unless the op has a `definition`.
    """

    forward: ClassVar[Callable[..., Any]]
    returns: ClassVar[tuple[str, ...]] = ("y",)  # The outputs, then values kept for the rules.
    outputs: ClassVar[int] = 1  # With several, `grad` is a tuple, with None for an unused one.
    floating: ClassVar[bool] = False  # Whether integer operands become float32.
    # The op again, from simple ops. Kept values have no graph, so a rule that reads them would give
    # a wrong second derivative: this is differentiated instead.
    definition: ClassVar[Callable[..., Any] | None] = None

    parameters: ClassVar[list[str]]
    operands: ClassVar[list[bool]]
    variadic: ClassVar[bool]
    differentiable: ClassVar[bool]
    shaped: ClassVar[list[int]]  # The parameters whose shapes a rule reads.
    names: ClassVar[list[str]]  # Of a node's saved values. The parameters come last.
    plans: ClassVar[dict[int, Plan]]

    def __init_subclass__(cls) -> None:
        cls.parameters = _parameters(cls.forward)[1:]
        cls.variadic = bool(cls.forward.__code__.co_flags & inspect.CO_VARARGS)
        cls.operands = [cls.forward.__annotations__.get(p) in _OPERAND for p in cls.parameters]
        rules = [rule for name, rule in vars(cls).items() if name.startswith("backward")]
        read = {name for rule in rules for name in _parameters(rule)[2:]}
        cls.differentiable = bool(rules)
        cls.shaped = [i for i, p in enumerate(cls.parameters) if f"{p}_shape" in read]
        shapes = [f"{cls.parameters[i]}_shape" for i in cls.shaped]
        cls.names = [*cls.returns, "needs", *shapes, *cls.parameters]
        cls.plans = {}
        if unknown := read - set(cls.names):
            raise TypeError(f"{cls.__name__}: a rule reads {unknown}; it can read {cls.names}")
        if cls.definition is None and (kept := read & set(cls.returns[cls.outputs == 1 :])):
            raise TypeError(f"{cls.__name__}: a rule reads {kept}, so the op needs a definition")

    @classmethod
    def plan(cls, key: int, needs: tuple[bool, ...]) -> Plan:
        first = len(cls.names) - len(cls.parameters)
        spans = {name: [i] for i, name in enumerate(cls.names)}
        if cls.variadic:
            spans[cls.names[-1]] = list(range(len(cls.names) - 1, first + len(needs)))

        rules, read = [], set(range(first, first + len(needs)) if cls.definition else ())
        for function, serves in cls._rules(needs):
            places = [i for name in _parameters(function)[2:] for i in spans[name]]
            read.update(places)
            start = places[0] if places else 0
            pick = (
                itemgetter(*places) if places[1:] else itemgetter(slice(start, start + len(places)))
            )
            rules.append(Rule(function, pick, serves))
        everything = range(first + len(needs))
        saved = [i for i in everything if i in read and not cls.outputs <= i < first]
        plan = Plan(rules, saved, [i for i in everything if i not in read], needs)
        if len(needs) < 16:  # Long concatenations would fill the table without end.
            cls.plans[key] = plan
        return plan

    @classmethod
    def _rules(cls, needs: tuple[bool, ...]) -> list[tuple[Callable[..., Any], int | None]]:
        if joint := getattr(cls, "backward", None):
            single = cls.operands.count(True) == 1 and not (cls.variadic and cls.operands[-1])
            return [(joint, cls.operands.index(True) if single else None)]
        rules: list[tuple[Callable[..., Any], int | None]] = []
        for i, (name, need) in enumerate(zip(cls.parameters, needs)):
            if need and not hasattr(cls, f"backward_{name}"):
                raise RuntimeError(f"{cls.__name__} has no gradient for {name}; detach() it")
            if need:
                rules.append((getattr(cls, f"backward_{name}"), i))
        return rules


def _parameters(function: Callable[..., Any]) -> list[str]:
    code = function.__code__
    return list(code.co_varnames[: code.co_argcount + bool(code.co_flags & inspect.CO_VARARGS)])
