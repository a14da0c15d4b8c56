"""What a node saves and runs, given which of its op's inputs need a gradient.

A plan is two one-line functions, written out once so that no call has to look up a name. For `Mul`,
when only `a` needs a gradient, they are:

    keep = lambda stamps, results, kept, inputs, arrays: (save(stamps, inputs[1], arrays[1]),)
    backward = lambda xp, grad, b: (backward_a(xp, grad, b), None)
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..backend.namespace import XP, Array, by_name
from ..mode import mode
from ..variable import Storage
from .op import Op, parameters_of


def save(stamps: list[Any], x: Any, value: Any) -> Array:
    """x's values for a node to keep: watched for writes, or copied if writes cannot be seen."""
    if value is not x:  # x is a tensor, and not a number or an option.
        storage = x._storage
        if storage is None:
            storage = x._storage = Storage()
        elif storage.exposed:
            return mode.run(by_name, x._xp, "copy", value, "K")
        stamps.append(storage.stamp)
    return value


def as_views(xp: XP, parts: tuple[Any, ...]) -> list[Any]:
    """The parts of one rule may share memory, so none may pass for new and be added into."""
    return [part[...] if type(part) is xp.array_type else part for part in parts]


class Plan:
    def __init__(self, op: type[Op], needs: tuple[bool, ...]) -> None:
        self.op, self.needs, self.lasting = op, needs, op.lasting
        self.inputs = op.parameters[: len(op.parameters) - op.variadic]
        rest = [f"{op.parameters[-1]}_{i}" for i in range(len(needs) - len(self.inputs))]
        self.inputs += rest

        sources = {name: f"kept[{i}]" for i, name in enumerate(op.returns)}
        for i, name in enumerate(op.returns[: op.outputs]):
            sources[name] = f"save(stamps, results[{i}], results[{i}]._array)"
        for i, name in enumerate(self.inputs):
            sources[name] = f"save(stamps, inputs[{i}], arrays[{i}])"
            sources[f"{name}_shape"] = f"getattr(arrays[{i}], 'shape', ())"

        self.rules: list[Callable[..., Any]] = []
        read = set(self.inputs if op.definition else ())

        def call(rule: str) -> str:
            if rule not in op.rules:
                name = rule.removeprefix("backward_")
                raise RuntimeError(f"{op.__name__} has no gradient for {name}; detach() it")
            self.rules.append(op.rules[rule])
            names = parameters_of(op.rules[rule])[2:]
            if op.variadic and names[-1:] == op.parameters[-1:]:
                names[-1:] = rest
            read.update(names)
            return f"{rule}({', '.join(['xp', 'grad', *names])})"

        if "backward" not in op.rules:
            parts = [
                call(f"backward_{x}") if need else "None" for x, need in zip(self.inputs, needs)
            ]
        elif op.operands.count(True) == 1 and not (op.variadic and op.operands[-1]):
            parts = [call("backward") if operand else "None" for operand in op.operands]
        else:
            parts = [f"*as_views(xp, {call('backward')})"]

        self.names = [name for name in sources if name in read]  # Of the saved values.
        kept = "".join(f"{sources[name]}, " for name in self.names)
        scope = dict(op.rules, save=save, as_views=as_views, needs=needs, __name__=__name__)
        self.keep = eval(f"lambda stamps, results, kept, inputs, arrays: ({kept})", scope)
        self.backward = eval(
            f"lambda xp, grad, {', '.join(self.names)}: ({', '.join(parts)},)", scope
        )
        self.backward.__qualname__ = f"{op.__name__}.backward"


def plan_for(op: type[Op], key: int, parents: list[Any]) -> Plan:
    plan = Plan(op, tuple(parent is not None for parent in parents))
    if len(op.plans) < 1000:  # Concatenations of every length would fill the table without end.
        op.plans[key] = plan
    return plan
