"""Reading a node: its op's parameters, its rules' source, and what it saved."""

from __future__ import annotations

import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

from ..autograd.function import FunctionNode
from ..engine.graph import Node
from ..ops.apply import OpNode


class Anatomy(NamedTuple):
    parameters: list[str]  # A name for each of the node's parents.
    operands: list[bool]  # Whether each is computed with, rather than an option.
    formula: str
    rules: str
    saved: list[tuple[str, Any]]
    inputs: dict[int, Any]  # Those of the saved values that are arguments, by position.
    output: Any  # If it was saved.


def dissect(node: Node) -> Anatomy:
    count = len(node.parents)
    if isinstance(node, OpNode):
        op, parameters, values = node.op, list(node.op.parameters), dict(node.saved)
        if op.sources[last := parameters[-1]][0] == "rest":
            parameters[-1:] = rest = [f"{last}[{i}]" for i in range(count - len(parameters) + 1)]
            values |= zip(rest, values.pop(last, ()))
        values = {name: values[name] for name in (*op.sources, *parameters) if name in values}
        values.pop("needs", None)
        return Anatomy(
            parameters,
            list(map(op.is_operand, range(count))),
            _formula(op),
            "\n".join(_source(rule.function) for rule in node.rules if rule),
            [(name, x) for name, x in values.items() if x is not None],
            {i: x for i, name in enumerate(parameters) if (x := values.get(name)) is not None},
            values.get(op.returns[0]) if op.outputs == 1 else None,
        )
    formula, rules, saved = "", "", []
    if isinstance(node, FunctionNode):
        formula, rules = _formula(node.function), _source(node.function.backward)
        tensors, attributes = node.saved
        kept = {f"saved_tensors[{i}]": x for i, x in enumerate(tensors)} | attributes
        kept.pop("needs_input_grad", None)
        saved = [(name, getattr(x, "array", x)) for name, x in kept.items()]
    names = [f"input{i}" for i in range(count)]
    return Anatomy(names, [True] * count, formula, rules, saved, {}, None)


def _formula(op: type) -> str:
    """The first paragraph of an op's docstring."""
    return " ".join((op.__doc__ or "").split("\n\n")[0].split())


@functools.lru_cache(256)
def _source(function: Callable[..., Any]) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function)).rstrip()
    except OSError:
        return f"# {function.__qualname__} was not defined in a file, so its source is not at hand."
