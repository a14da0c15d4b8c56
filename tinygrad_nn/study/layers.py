"""Measuring each layer's values and gradients. The model is left as it was found."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays.namespace import Array
from ..autograd.sketch import host_values
from ..engine.graph import Node
from ..engine.hooks import Hook, watching
from ..engine.mode import enable_grad, no_grad
from ..nn.module import Module
from ..tensors.backward import differentiate, seed
from ..tensors.tensor import Tensor
from .probing import after_each_call, tensors_in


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
        self.waiting = False  # Whether the latest layer has yet to meet an activation.

    def layer(self, path: str, module: Module, output: Any) -> None:
        parameters, outputs = list(module.parameters(recurse=False)), tensors_in(output)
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
                centred = y if name == "Tanh" else 2 * y - 1
                self.layers[-1].saturated = float(np.mean(abs(centred) > 0.97))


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
        with after_each_call(model, seen.layer), watching(seen), enable_grad():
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
