"""The graph and the backward pass. Read this file first.

Each op that touches a tensor that requires a gradient leaves a Node behind. The node points to the
nodes of the op's inputs, its parents, and knows one thing: given the gradient of the loss with
respect to the op's output, what part of it falls to each input. The backward pass starts at the
loss and hands gradients from node to parent until they reach the leaves. That is the chain rule.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import Any

from ..arrays.namespace import XP, Array
from .mode import mode
from .pending import Pending

# One clock orders all events: the making of a node, and each write into a tensor's memory.
now = itertools.count(1).__next__


class Node:
    """One step of a computation. With no parents, it is a leaf: a parameter or an input."""

    name = "Leaf"
    saves_no_arrays = False  # Then there is nothing to free, and it can serve pass after pass.
    note: Any = None  # What a tool that was watching, such as `study`, has to say about it.
    view: Any = None  # If its output is a view, the op and the options that made it.

    def __init__(self, parents: Sequence[Node | None], xp: XP, shape: Any, dtype: Any) -> None:
        self.parents = parents  # One for each argument; None if it needs no gradient.
        self.xp, self.shape, self.dtype = xp, shape, dtype  # Of the output, so of its gradient.
        self.time = now()
        self.saved: Any = {}  # What `backward` needs from the forward pass. None once freed.
        self.versions: Any = []  # The version of each saved tensor's memory.
        self.owner: Any = None  # A weak reference to the tensor that keeps this gradient.
        self.hooks: Any = None  # Users' functions that see, and may replace, this gradient.

    def backward(self, xp: XP, grad: Array) -> Sequence[Any]:
        """The part of `grad` that falls to each parent. `xp` holds the array functions."""
        return ()

    def check(self) -> None:
        """Refuse to compute a gradient from values that are gone, or are not what they were."""
        if self.saved is None:
            raise RuntimeError(
                f"backward: the values that {self.name} saved were freed by an earlier backward "
                "pass. Run the forward pass again, detach() what is carried over from the last "
                "step, or pass retain_graph=True to the earlier pass."
            )
        for version in self.versions:
            if version.time > self.time:
                raise RuntimeError(
                    f"backward: a tensor that {self.name} (output shape {self.shape}) saved was "
                    "since modified by an in-place operation. Change a clone() of it, or change "
                    "it after backward()."
                )

    def free(self) -> None:
        """Saved values are most of the memory that training takes."""
        if self.saved and not self.saves_no_arrays:
            self.saved = self.versions = None

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        return tuple((parent, 0) for parent in self.parents)

    @property
    def variable(self) -> Any:
        """A leaf's tensor, while it lives."""
        if self.parents:
            raise AttributeError(f"{self!r} is not a leaf, so it has no variable")
        return self.owner()

    def __repr__(self) -> str:
        return f"<{self.name}Backward>"


def backpropagate(
    seeds: Sequence[tuple[Node, Array]],
    wanted: Collection[Node] | None = None,
    retain_graph: bool = False,
    recorder: XP = None,
) -> dict[Node, Any]:
    """Carry the seed gradients back to the `wanted` nodes; by default, to all with an owner.

    The gradients are returned, not stored, so a pass that fails changes no `.grad`. For second
    derivatives, a `recorder` takes the place of `xp`, and this pass leaves a graph of its own.
    """
    pending, found, tools = Pending(seeds, wanted, recorder), {}, mode.hooks
    while pending.sums:
        node, grad = pending.pop_newest()
        if pending.wants(node):
            found[node] = pending.hand_over(node, grad)
        if not (node.parents and pending.goes_through(node)):
            continue
        node.check()
        parts = node.backward(recorder or node.xp, grad)
        for tool in tools:
            tool.backward(node, grad, parts)
        if not retain_graph:
            node.free()
        for parent, part in zip(node.parents, parts):
            if parent is not None and part is not None:
                pending.add(parent, part)
    return found
