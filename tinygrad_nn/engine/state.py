"""The state of a Tensor: an array, its node in the graph, and the memory that it may share."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from ..arrays.devices import NAMESPACES
from ..arrays.dtypes import FLOATS
from ..arrays.namespace import XP, Array
from ..arrays.sparse import Rows
from .graph import Node, now

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor
    from .views import View


class TensorState:
    """Tensor's base class. Ops build their results from it, so they need not import Tensor."""

    __slots__ = ("_array", "_node", "_storage", "_view", "_grad", "_frozen_node", "__weakref__")
    tensor_type: ClassVar[type[Tensor]]
    row_gradient_type: ClassVar[Callable[[Rows], Tensor]]

    _array: Array
    _node: Node | None  # None if no gradient is required.
    _storage: Storage | None  # Made when first needed.
    _view: View | None  # If it is a view of another tensor, how it was made.
    _grad: Tensor | None
    _frozen_node: Node | None  # Unset, unless `requires_grad` was turned off: its node until then.

    @property
    def _xp(self) -> XP:
        """The array functions of its device."""
        return NAMESPACES[type(self._array)]


def wrap(
    array: Array, node: Node | None = None, storage: Storage | None = None, into: Any = None
) -> Tensor:
    """A Tensor on this array. A constructor passes itself as `into`."""
    x: Tensor = object.__new__(TensorState.tensor_type) if into is None else into
    x._array, x._node, x._storage = array, node, storage
    x._view = x._grad = None
    return x


class Version:
    """When some memory was last written to. A node that saves its values holds this, to check."""

    time = 0


class Storage:
    """What a tensor has in common with its views, its `detach()` and its `.data`."""

    exposed = 0  # How many outside arrays, such as `numpy()` gives, can write to it unseen.
    aliased = False  # Whether a second tensor has been made on it.
    laid_out = False  # Whether its layout is the one that the user sees; see `views.lay_out`.
    origin: Array = None  # The array of which the first view was made.
    copies_of_view: list[weakref.ref[Storage]] | None = None  # See `views.note_copy_of_view`.
    original: Storage | None = None

    def __init__(self) -> None:
        self.version = Version()

    @property
    def saved_by_a_graph(self) -> bool:
        return sys.getrefcount(self.version) > 2  # This object and the call itself hold two.


def storage_of(x: TensorState) -> Storage:
    if x._storage is None:
        x._storage = Storage()
    return x._storage


def exposed() -> Storage:
    """Storage for an array that may change unseen, so that a graph saves a copy of it."""
    storage = Storage()
    storage.exposed, storage.laid_out = 1, True
    return storage


def mark_written(x: TensorState) -> None:
    """Every write calls this, so that a node that saved the old values refuses to run."""
    (x._storage or storage_of(x)).version.time = now()


def node_of(x: Any) -> Node | None:
    """x's node. A view gets a new one if a write has changed the history of its base."""
    if x._view is not None:
        x._view.refresh(x)
    return x._node  # type: ignore[no-any-return]


def take_node(x: TensorState, result: TensorState) -> None:
    """x now holds the values of `result`, so it takes over its history."""
    before, x._node = x._node, result._node
    if before is not None and before.owner and x._node is not None:  # retain_grad follows x.
        x._node.owner, before.owner = before.owner, None


class StridedLeaf(Node):
    """A leaf that is not in C order. Its gradient will mostly arrive in the same order as it."""

    order = "K"


def make_leaf(x: TensorState) -> None:
    """Start a graph at x. Its node refers to it weakly, so that the two form no cycle."""
    array, before = x._array, x._node or getattr(x, "_frozen_node", None)
    if array.dtype.kind not in FLOATS:
        raise RuntimeError(
            f"only floating-point tensors can require gradients, and this one is {array.dtype}; "
            "use .float()"
        )
    if before and (before.shape, before.dtype, before.xp) == (array.shape, array.dtype, x._xp):
        x._node, x._view = before, None  # Graphs from before it was frozen still lead to it.
        return
    kind = Node if array.flags.c_contiguous else StridedLeaf
    x._node, x._view = kind((), x._xp, array.shape, array.dtype), None
    x._node.owner = weakref.ref(x)
    x._node.hooks = before and before.hooks
