"""The gradients that are on their way: in what order nodes get them, and their sums so far."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

from ..arrays.namespace import XP, Array, Block
from ..arrays.sparse import Patch
from .gradients import accumulate, copy_for
from .mode import mode
from .sparse import dense, past_views

if TYPE_CHECKING:
    from .graph import Node


_NO_VIEW = (type(None), Block)  # The base of an array that has its memory to itself.


class Pending:
    """A node must wait for every op that used its output. Those were all made after it, so newest
    first is a reverse topological order.

    A sum that nothing else can see is "owned". It can be added into, or given away, with no copy.
    """

    def __init__(
        self, seeds: Sequence[tuple[Node, Array]], wanted: Collection[Node] | None, recorder: XP
    ) -> None:
        self.sums: dict[Node, Any] = {}
        self.heap: list[tuple[int, Node]] = []
        self.owned: set[Node] = set()
        self.wanted, self.recorder = wanted, recorder
        self.useful = None if wanted is None else _leading_to(wanted, [node for node, _ in seeds])
        self.run = operator.call if recorder else mode.run  # Either calls function(xp, *args).
        self.node: Node | None = None  # Whose rule is giving out parts, and from what gradient.
        for node, grad in seeds:
            self.grad = grad  # A seed is the caller's, so it must not pass for new.
            self.add(node, grad)

    def pop_newest(self) -> tuple[Node, Any]:
        """The next node, and its gradient, which is now complete."""
        node = self.node = heappop(self.heap)[1]
        self.grad = self.sums.pop(node)
        if node.hooks:
            xp = self.recorder or node.xp
            self.grad = node.hooks(xp, self.run(dense, xp, self.grad))
            self.owned.discard(node)
        return node, self.grad

    def add(self, node: Node, part: Any) -> None:
        """Add one part to a node's gradient."""
        if self.useful is not None and node not in self.useful:
            return
        if type(part) is Patch and not mode.hooks:  # A slice's gradient; see sparse.py.
            node, part = past_views(node, part, self.wants)
        xp, total = self.recorder or node.xp, self.sums.get(node)
        if total is None:
            heappush(self.heap, (-node.time, node))
        fits = type(part) is xp.array_type and part.shape == node.shape and part.dtype is node.dtype
        if total is None and fits:
            self.sums[node] = part
            if part is not self.grad and type(part.base) in _NO_VIEW:  # The rule has just made it.
                self.owned.add(node)
        else:
            owned = node in self.owned, self.node in self.owned
            target = node.shape, node.dtype, not node.parents
            self.sums[node] = self.run(accumulate, xp, total, part, *target, *owned)
            self.owned.add(node)

    def wants(self, node: Node) -> bool:
        return node.owner is not None if self.wanted is None else node in self.wanted

    def goes_through(self, node: Node) -> bool:
        """Whether one of the node's parents leads to a wanted gradient."""
        return self.useful is None or not self.useful.isdisjoint(node.parents)

    def hand_over(self, node: Node, grad: Any) -> Any:
        """Whoever receives a gradient may write to it, so it must be theirs alone."""
        if node in self.owned and not node.parents:
            return grad
        return self.run(copy_for, self.recorder or node.xp, grad, getattr(node, "order", "C"))


def ancestors(nodes: Iterable[Node]) -> list[Node]:
    """These nodes and all that they came from, oldest first."""
    seen = set(nodes)
    stack = list(seen)
    while stack:
        for parent in stack.pop().parents:
            if parent is not None and parent not in seen:
                seen.add(parent)
                stack.append(parent)
    return sorted(seen, key=operator.attrgetter("time"))


def _leading_to(wanted: Collection[Node], roots: Iterable[Node]) -> set[Node]:
    """The nodes through which a gradient can reach a wanted one."""
    useful = set(wanted)
    for node in ancestors(roots):
        if not useful.isdisjoint(node.parents):
            useful.add(node)
    return useful
