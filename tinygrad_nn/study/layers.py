"""Measuring a model layer by layer. The model is left as it was found."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._tensor import Tensor
from ..autograd.notes import host_values
from ..backend.namespace import Array
from ..backward import differentiate, seed
from ..graph import Node
from ..mode import Hook, enable_grad, no_grad, watching
from ..nn.module import Module


def _tensors(output: Any) -> list[Tensor]:
    if isinstance(output, list | tuple | dict):
        parts = output.values() if isinstance(output, dict) else output
        return [x for part in parts for x in _tensors(part)]
    return [output] if isinstance(output, Tensor) else []


@contextmanager
def _after_each_call(model: Module, hook: Callable[[str, Module, Any], None]) -> Iterator[None]:
    with ExitStack() as stack:
        for path, module in model.named_modules():
            call = module.register_forward_hook(lambda m, _, y, path=path: hook(path, m, y))
            stack.enter_context(call)
        yield


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Eval mode and no graph, so that no running statistic moves and no random number is drawn."""
    modules = list(model.modules()) if isinstance(model, Module) else []
    before = [module.training for module in modules]
    try:
        for module in modules:
            module.training = False
        with no_grad():
            yield
    finally:
        for module, training in zip(modules, before):
            module.training = training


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
        calls.setdefault(path, []).append(", ".join(str(tuple(y.shape)) for y in _tensors(output)))

    with _after_each_call(model, note_shapes), evaluating(model):
        model(*inputs)
    rows = [("Layer", "Type", "Output shape", "Parameters")]
    for path, module in model.named_modules():
        level, seen = path.count(".") + bool(path), calls.get(path, [])
        if depth is None or level <= depth:
            shape = "-" if not seen else seen[-1] + f" ({len(seen)} calls)" * (len(seen) > 1)
            name, count = path.rpartition(".")[2], sum(p.numel() for p in module.parameters())
            rows.append(
                ("  " * level + (name or "model"), type(module).__name__, shape, f"{count:,}")
            )
    a, b, c, d = (max(map(len, column)) for column in zip(*rows))
    lines = [f"{row[0]:{a}}  {row[1]:{b}}  {row[2]:{c}}  {row[3]:>{d}}" for row in rows]
    trainable = sum(p.numel() for p in model.parameters() if p.requires_grad)
    total = f"{rows[1][3]} parameters, of which {trainable:,} are trainable"
    return Table("\n".join([lines[0], "-" * len(lines[0]), *lines[1:], "", total]))


@dataclass
class LayerStatistics:
    """One call of a layer that has parameters. A size is a root mean square."""

    name: str
    activation: float  # The size of its output.
    gradient: float | None = None  # Of the gradient of its output, if one reaches it.
    weight_gradient: float | None = None  # Of the gradient of its parameters.
    dead: float | None = None  # If a ReLU follows, the share of units that are 0 for every input.
    saturated: float | None = None  # If tanh or sigmoid does, the share of values on its flat ends.


def _size(tensors: Sequence[Tensor]) -> float | None:
    if not tensors:
        return None
    values = np.concatenate([host_values(x).ravel() for x in tensors], dtype=float)
    return float(np.sqrt(np.mean(values * values)))


class _Activations(Hook):
    """Credits each activation function, module or not, to the layer that ran before it."""

    def __init__(self) -> None:
        self.layers: list[LayerStatistics] = []
        self.nodes: list[tuple[Node | None, list[Node]]] = []  # Of the output and the parameters.
        self.waiting = False

    def layer(self, path: str, module: Module, output: Any) -> None:
        parameters, outputs = list(module.parameters(recurse=False)), _tensors(output)
        if parameters and outputs:
            self.layers.append(LayerStatistics(path or "model", _size(outputs[:1]) or 0.0))
            node = outputs[0]._node if outputs[0].requires_grad else None
            self.nodes.append((node, [p._node for p in parameters if p._node]))
            self.waiting = True

    def forward(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        if self.waiting and name in ("Relu", "Tanh", "Sigmoid"):
            y, self.waiting = host_values(outputs[0]), False
            if name == "Relu":
                self.layers[-1].dead = float(np.mean(~_by_unit(y).any(1)))
            else:
                self.layers[-1].saturated = float(
                    np.mean(abs(y if name == "Tanh" else 2 * y - 1) > 0.97)
                )


def _by_unit(y: Array) -> Array:
    """A row for each unit: for each channel of an image, and otherwise along the last axis."""
    y = np.moveaxis(np.atleast_1d(y), 1 if y.ndim > 3 else -1, 0)
    return y.reshape(len(y), -1)


def layer_statistics(model: Module, loss: Callable[[], Tensor]) -> list[LayerStatistics]:
    """Call `loss()`, which runs the model, and measure each layer's values and gradients.

    No `.grad` changes, and buffers such as running statistics get their values back.
    """
    if not callable(loss):
        raise TypeError(
            "layer_statistics: loss must be a function that runs the model, such as "
            "lambda: F.cross_entropy(model(x), y)"
        )
    seen = _Activations()
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    try:
        with _after_each_call(model, seen.layer), watching(seen), enable_grad():
            start = seed(loss(), None)
        wanted = {node for output, others in seen.nodes for node in (output, *others) if node}
        found = differentiate([start], wanted, retain_graph=True, create_graph=False)
    finally:
        with no_grad():
            for buffer, before in buffers:
                if not buffer.equal(before):
                    buffer.copy_(before)
    for layer, (output, parameters) in zip(seen.layers, seen.nodes):
        layer.gradient = _size([found[output]] if output in found else [])
        layer.weight_gradient = _size([found[node] for node in parameters if node in found])
    return seen.layers
