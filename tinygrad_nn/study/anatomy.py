"""Reading a node: its op's parameters, its rules' source, and what it saved."""

from __future__ import annotations

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

from ..autograd.function import FunctionNode
from ..engine.graph import Node
from ..ops.apply import OpNode
from ..ops.recurrent import CELLS, Recurrence


class Texts(NamedTuple):
    formula: str = ""  # The first paragraph of the op's docstring.
    derivation: str = ""  # All of it.
    forward: str = ""  # Source code.
    rules: str = ""


class Anatomy(NamedTuple):
    parameters: list[str]  # A name for each of the node's parents.
    operands: list[bool]  # Whether each is computed with, rather than an option.
    texts: Texts
    saved: list[tuple[str, Any]]
    inputs: dict[int, Any]  # Those of the saved values that are arguments, by position.
    output_name: str = ""
    output: Any = None  # If it was saved.


def arguments(node: OpNode) -> dict[str, Any]:
    """What the op was called with, by name, or None for what it did not save."""
    values = {name: node.saved.get(name) for name in node.op.parameters}
    if node.op.sources[last := node.op.parameters[-1]][0] == "rest":
        rest = values.pop(last) or [None] * (len(node.parents) - len(values))
        values |= {f"{last}[{i}]": x for i, x in enumerate(rest)}
    return values


def dissect(node: Node) -> Anatomy:
    count = len(node.parents)
    if isinstance(node, OpNode):
        op, given = node.op, arguments(node)
        others = {name: x for name, x in node.saved.items() if name not in op.parameters}
        others.pop("needs", None)
        rules = [rule.function for rule in node.rules if rule]
        cells = [CELLS[given["kind"]]] if issubclass(op, Recurrence) else []
        classes: Any = (op, *cells)
        return Anatomy(
            list(given),
            list(map(op.is_operand, range(count))),
            _texts(classes, (*rules, *(cell.backward for cell in cells))),
            [(name, x) for name, x in (given | others).items() if x is not None],
            {i: x for i, x in enumerate(given.values()) if x is not None},
            op.returns[0],
            others.get(op.returns[0]) if op.outputs == 1 else None,
        )
    texts, saved = Texts(), []
    if isinstance(node, FunctionNode):
        classes = (node.function,)
        texts = _texts(classes, (node.function.backward,))
        tensors, attributes = node.saved
        kept = {f"saved_tensors[{i}]": x for i, x in enumerate(tensors)} | attributes
        kept.pop("needs_input_grad", None)
        saved = [(name, getattr(x, "array", x)) for name, x in kept.items()]
    return Anatomy([f"input{i}" for i in range(count)], [True] * count, texts, saved, {})


@functools.lru_cache(256)
def _texts(classes: tuple[Any, ...], rules: tuple[Callable[..., Any], ...]) -> Texts:
    """Of an op and, if it is recurrent, of its cell."""
    docs = [_reflowed(each.__doc__ or "") for each in classes]
    return Texts(
        "\n".join(doc.split("\n\n")[0] for doc in docs),
        "\n\n".join(docs),
        "\n".join(_source(each.forward) for each in classes),
        "\n".join(map(_source, rules)),
    )


def _reflowed(doc: str) -> str:
    """A docstring with each run of prose on one line. An indented formula keeps its own."""
    return re.sub(
        r"(?m)^(?=\S).*(\n\S.*)+", lambda run: run[0].replace("\n", " "), inspect.cleandoc(doc)
    )


def _source(function: Callable[..., Any]) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function)).rstrip()
    except OSError:
        return f"# {function.__qualname__} was not defined in a file, so its source is not at hand."
