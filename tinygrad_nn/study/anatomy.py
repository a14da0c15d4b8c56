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
from ..ops.norm import LayerNorm
from ..ops.recurrent import CELLS, Recurrence

# What a docstring takes for granted from its file, which the reader of a page does not have.
_SYMBOLS = {
    "Recurrence": "At each step a = W·x + b and u = U·h + b', where b is b_ih and b' is b_hh. "
    "h' and c' are the new state, and dh is the gradient of h.",
    "LSTM": "The rows of W, U, b and b' are in four blocks: the input gate i, the forget gate f, "
    "the candidate g and the output gate o. A sigmoid's slope is σ·(1 - σ), and that of a tanh is "
    "1 - tanh².",
    "GRU": "The rows of W, U, b and b' are in three blocks: the reset gate r, the update gate z "
    "and the candidate n.",
    "FrozenBatchNorm": "g is the gradient of y, σ = √(variance + eps) and x̂ = (x - mean) / σ. "
    "Sums are over all axes of x[n, c, ...] but c.",
    "GroupNorm": f"\nLayerNorm: {inspect.cleandoc(LayerNorm.__doc__ or '')}",
}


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
    symbols = [_SYMBOLS.get(each.__name__, "") * _is_ours(each) for each in classes]
    return Texts(
        "\n".join(doc.split("\n\n")[0] for doc in docs),
        "\n\n".join(f"{doc}\n{more}".rstrip() for doc, more in zip(docs, symbols)),
        "\n".join(_source(each.forward) for each in classes),
        "\n".join(map(_source, rules)),
    )


def _is_ours(kind: type) -> bool:
    """A user's Function may have the name of an op."""
    return kind.__module__.startswith("tinygrad_nn.")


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
