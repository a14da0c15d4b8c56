"""A model's layers as a table."""

from __future__ import annotations

from typing import Any

from ..nn.module import Module
from .probing import after_each_call, evaluating, tensors_in


class Table(str):
    """Text that a notebook or a prompt shows as it is, without quotes."""

    __repr__ = str.__str__


def summary(model: Module, *inputs: Any, depth: int | None = None) -> str:
    """A table of the model's layers, with their output shapes for these inputs and their sizes.

    A layer's count includes those of the layers inside it, which are listed `depth` levels down.
    """
    if not isinstance(model, Module):
        raise TypeError(f"summary: expected a Module, not {type(model).__name__}")
    calls: dict[str, list[str]] = {}

    def note_shapes(path: str, module: Module, output: Any) -> None:
        shapes = ", ".join(str(tuple(y.shape)) for y in tensors_in(output))
        calls.setdefault(path, []).append(shapes)

    with after_each_call(model, note_shapes), evaluating(model):
        model(*inputs)
    rows = [("Layer", "Type", "Output shape", "Parameters")]
    for path, module in model.named_modules():
        level, seen = path.count(".") + bool(path), calls.get(path, [])
        if depth is None or level <= depth:
            name = "  " * level + (path.rpartition(".")[2] or "model")
            shape = seen[-1] if seen else "-"
            if len(seen) > 1:
                shape += f" ({len(seen)} calls)"
            count = sum(p.numel() for p in module.parameters())
            rows.append((name, type(module).__name__, shape, f"{count:,}"))
    a, b, c, d = (max(map(len, column)) for column in zip(*rows))
    lines = [f"{row[0]:{a}}  {row[1]:{b}}  {row[2]:{c}}  {row[3]:>{d}}" for row in rows]
    trainable = sum(p.numel() for p in model.parameters() if p.requires_grad)
    total = f"{rows[1][3]} parameters, of which {trainable:,} are trainable"
    return Table("\n".join([lines[0], "-" * len(lines[0]), *lines[1:], "", total]))
