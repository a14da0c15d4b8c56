"""The state of a Tensor: an array, its place in the graph, and who else can see its memory."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from .backend.devices import NAMESPACES
from .backend.namespace import XP, Array, Rows
from .graph import Node
from .mode import enable_grad

if TYPE_CHECKING:
    from ._tensor import Tensor


class Storage:
    """What a tensor has in common with its views, its `detach()` and its `.data`."""

    __slots__ = ("stamp", "exposed", "aliased", "twins", "original", "__weakref__")

    original: Storage | None  # What a twin (see below) was copied from, if it must outlive it.

    def __init__(self) -> None:
        self.stamp = [0]  # The time of the last write. A node that saves the array holds this list.
        self.exposed = 0  # How many outside arrays can write to this memory, as `.numpy()` can.
        self.aliased = False  # Whether a second tensor has been made on this memory.
        # Where a copy stands in for a view: the original and all such copies, who share this list.
        self.twins: list[weakref.ref[Storage]] | None = None

    @property
    def saved_by_a_graph(self) -> bool:
        return sys.getrefcount(self.stamp) > 2  # This object and the call itself hold two.


class View:
    """How a tensor was cut from its base, so that it can be cut again after the base changes."""

    __slots__ = ("base", "base_node", "cut", "previous", "tracked")
    apply: ClassVar[Callable[..., Tensor]]  # `ops.apply`, which cannot be imported from here.

    def __init__(self, source: Tensor, cut: tuple[Any, Any], tracked: bool) -> None:
        self.previous = previous = source._view
        self.base: Tensor = source if previous is None else previous.base
        self.base_node = self.base._node
        self.cut = cut  # An op and its option: the view is apply(op, source, option).
        # A view made under no_grad stands outside the graph, and so does any view of it.
        self.tracked: bool = tracked and (previous is None or previous.tracked)

    def replay(self, x: Tensor) -> Tensor:
        """Cut x as this view was cut from the base."""
        views = [self]
        while views[-1].previous is not None:
            views.append(views[-1].previous)
        for view in reversed(views):
            op, option = view.cut
            x = View.apply(op, x, option)
        return x


class Variable:
    """Tensor's base class. Ops build their results from it, so they need not import Tensor."""

    __slots__ = ("_array", "_node", "_storage", "_view", "_grad", "__weakref__")
    tensor_type: ClassVar[type[Tensor]]
    row_gradient_type: ClassVar[Callable[[Rows], Tensor]]

    _array: Array
    _node: Node | None  # None if no gradient is required.
    _storage: Storage | None  # Made when first needed.
    _view: View | None
    _grad: Tensor | None

    @property
    def _xp(self) -> XP:
        return NAMESPACES[type(self._array)]


allocate = object.__new__


def wrap(array: Array, node: Node | None = None, storage: Storage | None = None) -> Tensor:
    """A Tensor on this array."""
    x = allocate(Variable.tensor_type)
    x._array = array
    x._node = node
    x._storage = storage
    x._view = x._grad = None
    return x


def storage_of(x: Variable) -> Storage:
    if x._storage is None:
        x._storage = Storage()
    return x._storage


def share_storage(x: Variable) -> Storage:
    """x's storage, for a second tensor on the same memory."""
    storage = storage_of(x)
    storage.aliased = True
    return storage


def make_twins(original: Storage, copy: Storage) -> None:
    """Note that `copy` stands in for a view of `original`."""
    twins = original.twins = copy.twins = original.twins or [weakref.ref(original)]
    twins[:] = [ref for ref in twins if ref()] + [weakref.ref(copy)]
    copy.original = original if original.exposed else None  # An outside array may outlive it.


class StridedLeaf(Node):
    """A leaf that is not in C order. Its gradient will mostly arrive in the same order as it."""

    __slots__ = ()
    order = "K"


def make_leaf(x: Variable) -> None:
    """Start a graph at x. Its node refers to it weakly, so that the two form no cycle."""
    array, before = x._array, x._node
    if array.dtype.kind != "f":
        raise RuntimeError(
            f"only floating-point tensors can require gradients, and this one is {array.dtype}; "
            "use .float()"
        )
    kind = Node if array.flags.c_contiguous else StridedLeaf
    x._node, x._view = kind((), x._xp, array.shape, array.dtype), None
    x._node.owner = weakref.ref(x)
    x._node.hooks = before and before.hooks


def node_of(x: Any) -> Node | None:
    """x's node. A view gets a new one if a write has changed the history of its base."""
    view = x._view
    if view is not None and view.tracked and view.base._node is not view.base_node:
        with enable_grad():
            take_node(x, view.replay(view.base))
        view.base_node = view.base._node
    return x._node  # type: ignore[no-any-return]


def take_node(x: Variable, result: Variable) -> None:
    """x now holds the values of `result`, so it takes over its history."""
    before, x._node = x._node, result._node
    if before is not None and before.owner and x._node is not None:  # retain_grad follows x.
        x._node.owner, before.owner = before.owner, None


def exposed() -> Storage:
    """Storage for an array that may change unseen, so that a graph saves a copy of it."""
    storage = Storage()
    storage.exposed = 1
    return storage
