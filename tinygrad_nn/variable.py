"""The state of a Tensor: an array, its place in the graph, and who else can see its memory."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from .backend.devices import NAMESPACES
from .backend.namespace import XP, Array, Rows, by_name
from .graph import Node
from .mode import enable_grad, mode

if TYPE_CHECKING:
    from ._tensor import Tensor


class Storage:
    """What a tensor has in common with its views, its `detach()` and its `.data`."""

    __slots__ = ("stamp", "exposed", "aliased", "laid_out", "twins", "original", "__weakref__")

    original: Storage | None  # What a twin (see below) was copied from, if it must outlive it.

    def __init__(self) -> None:
        self.stamp = [0]  # The time of the last write. A node that saves the array holds this list.
        self.exposed = 0  # How many outside arrays can write to this memory, as `.numpy()` can.
        self.aliased = False  # Whether a second tensor has been made on this memory.
        self.laid_out = False  # Whether its layout is the one that the user sees; see `lay_out`.
        # Where a copy stands in for a view: the original and all such copies, who share this list.
        self.twins: list[weakref.ref[Storage]] | None = None

    @property
    def saved_by_a_graph(self) -> bool:
        return sys.getrefcount(self.stamp) > 2  # This object and the call itself hold two.


class View:
    """How a tensor was cut from its base, so that it can be cut again after the base changes."""

    __slots__ = ("base", "base_node", "cut", "previous", "tracked")
    apply: ClassVar[Callable[..., Tensor]]  # `ops.apply`, which cannot be imported from here.

    def __init__(self, source: Tensor, cut: tuple[Any, ...], tracked: bool) -> None:
        self.previous = previous = source._view
        self.base: Tensor = source if previous is None else previous.base
        self.base_node = self.base._node
        self.cut = cut  # An op and its options: the view is apply(op, source, *options).
        # A view made under no_grad stands outside the graph, and so does any view of it.
        self.tracked: bool = tracked and (previous is None or previous.tracked)

    def replay(self, x: Tensor) -> Tensor:
        """Cut x as this view was cut from the base."""
        views = [self]
        while views[-1].previous is not None:
            views.append(views[-1].previous)
        for view in reversed(views):
            op, *options = view.cut
            x = View.apply(op, x, *options)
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


def is_laid_out(x: Variable) -> bool:
    return x._storage is not None and x._storage.laid_out


def lay_out(x: Variable) -> Storage:
    """Put x's values where PyTorch would have them, before anything else can see its memory.

    An op chooses the layout that is fastest, as convolution puts the channels last. But whether
    `reshape` shares memory depends on the layout, so to the user the result is contiguous.
    """
    storage = storage_of(x)
    if not storage.laid_out:
        if not x._array.flags.c_contiguous:
            x._array = mode.run(by_name, x._xp, "copy", x._array)
        storage.laid_out = True
    return storage


def keep_layout(y: Variable, inputs: Sequence[Any]) -> None:
    """As in PyTorch, an elementwise result that lies as its transposed input does stays so."""
    tensors = [x for x in inputs if isinstance(x, Variable)]
    x = next((x for x in tensors if x._array.shape == y._array.shape), tensors[0])
    if is_laid_out(x) and not x._array.flags.c_contiguous and _order(x) == _order(y):
        storage_of(y).laid_out = True


def _order(x: Variable) -> list[int]:
    """The axes that have several elements, from the outermost in memory to the innermost."""
    axes = [axis for axis, size in enumerate(x._array.shape) if size > 1]
    return sorted(axes, key=lambda axis: -abs(x._array.strides[axis]))


def share_storage(x: Variable) -> Storage:
    """x's storage, for a second tensor on the same memory."""
    storage = lay_out(x)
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
    storage.exposed, storage.laid_out = 1, True
    return storage
