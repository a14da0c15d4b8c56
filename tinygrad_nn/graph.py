"""The graph and the backward pass. Read this file first.

Each op that touches a tensor that requires a gradient leaves a Node behind. The node points to the
nodes of the op's inputs, its parents, and knows one thing: given the gradient of the loss with
respect to the op's output, what part of it falls to each input. The backward pass starts at the
loss and hands gradients from node to parent until they reach the leaves. That is the chain rule.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from heapq import heappop, heappush
from typing import Any

from .backend.namespace import XP, Array, Patch, by_name
from .gradients import accumulate, dense
from .mode import mode

# One clock orders all events: the making of a node, and each write into a tensor's memory.
now = itertools.count(1).__next__


class Node:
    """One step of a computation. With no parents, it is a leaf: a parameter or an input."""

    __slots__ = (
        "parents", "xp", "shape", "dtype", "time", "saved", "stamps", "owner", "hooks", "note"
    )  # fmt: skip
    name = "Leaf"
    lasting = False  # Whether it saved only shapes and options, and so can serve pass after pass.
    order = "C"  # How a copy of its gradient is laid out in memory.
    note: Any  # Unset, unless a tool that was watching had something to say about this node.

    def __init__(self, parents: Sequence[Node | None], xp: XP, shape: Any, dtype: Any) -> None:
        self.parents = parents  # One for each argument; None if it needs no gradient.
        self.xp, self.shape, self.dtype = xp, shape, dtype  # Of the output, so of its gradient.
        self.time = now()
        self.saved: Any = ()  # What `backward` needs from the forward pass. None once freed.
        self.stamps: Any = []  # When each saved array was last written to.
        self.owner: Any = None  # A weak reference to the tensor that wants this gradient.
        self.hooks: Any = None  # Users' functions that see, and may replace, this gradient.

    def backward(self, xp: XP, grad: Array) -> Sequence[Any]:
        """The part of `grad` that falls to each parent."""
        return ()

    def check(self) -> None:
        """Refuse to compute a gradient from values that are gone, or are not what they were."""
        if self.saved is None:
            raise RuntimeError(
                f"backward: the values that {self.name} saved were freed by an earlier backward "
                "pass. Run the forward pass again, detach() what is carried over from the last "
                "step, or pass retain_graph=True to the earlier pass."
            )
        for (written,) in self.stamps:
            if written > self.time:
                raise RuntimeError(
                    f"backward: a tensor that {self.name} (output shape {self.shape}) saved was "
                    "since modified by an in-place operation. Change a clone() of it, or change "
                    "it after backward()."
                )

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        return tuple((parent, 0) for parent in self.parents)

    def __repr__(self) -> str:
        return f"<{self.name}Backward>"


def backpropagate(
    seeds: Iterable[tuple[Node, Array]],
    wanted: Collection[Node] | None = None,
    retain_graph: bool = False,
    recorder: XP = None,
) -> dict[Node, Any]:
    """Carry the seed gradients back to the `wanted` nodes; by default, to all with an owner.

    The gradients are returned, not stored, so a pass that fails changes no `.grad`. Given a
    `recorder` namespace, they are Tensors, and this pass leaves a graph of its own.
    """
    # `run(f, xp, ...)` calls f(xp, ...) where a tracer can see it. `xp` is NumPy's or CuPy's ops.
    run: Callable[..., Any] = operator.call if recorder else mode.run
    observers = mode.hooks  # The tools that are watching, such as `study`.
    pending: dict[Node, Any] = {}  # The sum of the parts that have reached each node so far.
    private: set[Node] = set()  # Nodes whose sum nothing else can see: it may be added into.
    queue: list[tuple[int, Node]] = []
    found = {}

    for node, grad in seeds:
        if node in pending:
            grad = run(accumulate, recorder or node.xp, node, pending[node], grad, False)
        else:
            heappush(queue, (-node.time, node))
        pending[node] = grad
    useful = None if wanted is None else _leading_to(wanted, pending)

    # A node must wait for every op that used its output. Those were all made after it, so
    # newest first is a reverse topological order.
    while queue:
        node = heappop(queue)[1]
        grad = pending.pop(node)
        xp = recorder or node.xp

        # 1. Its gradient is complete: show it to any hooks, and keep it if it is wanted.
        if node.hooks:
            grad = node.hooks(xp, run(dense, xp, grad))
            private.discard(node)
        if node.owner if wanted is None else node in wanted:
            # Whoever receives a gradient may write to it, so it must be theirs alone.
            alone = node in private and not node.parents
            found[node] = grad if alone else run(by_name, xp, "copy", grad, node.order)
        if not node.parents or (useful is not None and useful.isdisjoint(node.parents)):
            continue

        # 2. Its rule turns the gradient into a part for each parent. What it saved is then freed.
        if node.stamps or node.saved is None:
            node.check()
        parts = node.backward(xp, grad)
        if observers:
            for observer in observers:
                observer.backward(node, grad, parts)
        if node.saved and not (retain_graph or node.lasting):
            node.saved = node.stamps = None

        # 3. Each part joins its parent's sum.
        i = -1  # Counting by hand is a tenth of the whole pass faster than `zip`.
        for parent in node.parents:
            i += 1
            if parent is None or (useful is not None and parent not in useful):
                continue
            if (part := parts[i]) is None:
                continue
            if type(part) is Patch and not observers:
                parent, part = _past_views(parent, part, wanted)
            if parent not in pending:
                heappush(queue, (-parent.time, parent))
                plain = type(part) is xp.array_type
                if plain and part.shape == parent.shape and part.dtype is parent.dtype:
                    pending[parent] = part  # The common case: nothing to add, sum or cast.
                    if part is not grad and part.base is None:  # The rule has just made it.
                        private.add(parent)
                    continue
            terms = pending.get(parent), part, parent in private, node in private
            pending[parent] = run(accumulate, recorder or parent.xp, parent, *terms)
            private.add(parent)
    return found


def _past_views(node: Any, patch: Patch, wanted: Collection[Node] | None) -> tuple[Node, Patch]:
    """Hand a patch straight to what a view was cut from, if no one wants the view's gradient.

    Otherwise each x[0][i] in a loop would write out a gradient as large as x[0].
    """
    for _ in range(4):  # Walking down a long chain of views for each patch would be quadratic.
        watched = node.hooks or (node.owner if wanted is None else node in wanted)
        if watched or not hasattr(node, "cut"):
            break
        cut, node = node.cut, node.parents[0]
        patch = Patch(node.shape, patch.where, patch.values, (cut, *patch.cuts))
        if cut[0].reshapes:  # Of a whole gradient that is a view, but of a part it may be a copy.
            break
    return node, patch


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
