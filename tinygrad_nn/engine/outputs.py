"""Ops with several outputs. Each output has a node of its own, whose one parent is the op's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..arrays.namespace import XP, Array
from .graph import Node
from .mode import mode
from .state import TensorState


class Output(Node):
    """One of several outputs of a node. It passes its gradient on, labelled with its position."""

    def __init__(self, source: Node, position: int, array: Array) -> None:
        super().__init__((source,), source.xp, array.shape, array.dtype)
        self.position, self.name = position, source.name

    def backward(self, xp: XP, grad: Array) -> Sequence[Any]:
        # A view, so that a rule that passes it on is not taken to have made a new array.
        return ({self.position: mode.run(view_of, xp, grad) if xp is self.xp else grad},)


def view_of(xp: XP, x: Array) -> Array:
    return x[...]


def split_outputs(node: Node, outputs: Sequence[TensorState]) -> None:
    node.shape = node.dtype = None  # Its gradient is a dict by position.
    for position, y in enumerate(outputs):
        y._node = Output(node, position, y._array)
