"""Tensors that share memory: how a view follows its base, and in what layout memory is shared."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..arrays.namespace import by_name
from .mode import enable_grad, mode
from .state import Storage, TensorState, storage_of, take_node

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class View:
    """How a tensor was made from its base, so that it can be made again after the base changes."""

    __slots__ = ("base", "base_node", "make", "index", "previous", "tracked")

    def __init__(self, source: Tensor, make: Callable[[Tensor], Tensor], index: Any) -> None:
        self.make, self.index = make, index  # It is make(source). A slice has (shape, index).
        self.previous = previous = source._view
        self.base: Tensor = source if previous is None else previous.base
        self.base_node = self.base._node
        # A view made under no_grad stands outside the graph, and so does any view of it.
        self.tracked: bool = mode.grad_enabled and (previous is None or previous.tracked)

    def of(self, x: Tensor) -> Tensor:
        """The same view of x as this is of the base."""
        views = [self]
        while views[-1].previous is not None:
            views.append(views[-1].previous)
        for view in reversed(views):
            x = view.make(x)
        return x

    def refresh(self, x: Tensor) -> None:
        """If a write has given the base a new history, derive x's own from that."""
        if self.tracked and self.base._node is not self.base_node:
            with enable_grad():
                take_node(x, self.of(self.base))
            self.base_node = self.base._node


def is_laid_out(x: TensorState) -> bool:
    return x._storage is not None and x._storage.laid_out


def lay_out(x: TensorState) -> Storage:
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


def keep_layout(y: TensorState, inputs: Sequence[Any]) -> None:
    """As in PyTorch, an elementwise result that lies as its transposed input does stays so."""
    tensors = [x for x in inputs if isinstance(x, TensorState)]
    x = next((x for x in tensors if x._array.shape == y._array.shape), tensors[0])
    if is_laid_out(x) and not x._array.flags.c_contiguous and _order(x) == _order(y):
        storage_of(y).laid_out = True


def _order(x: TensorState) -> list[int]:
    """The axes that have several elements, from the outermost in memory to the innermost."""
    axes = [axis for axis, size in enumerate(x._array.shape) if size > 1]
    return sorted(axes, key=lambda axis: -abs(x._array.strides[axis]))


def share_storage(x: TensorState) -> Storage:
    """x's storage, for a second tensor on the same memory."""
    storage = lay_out(x)
    storage.aliased = True
    return storage


def note_copy_of_view(original: Storage, copy: Storage) -> None:
    """Note that `view()` had to give a copy. While both live, a write to either is refused."""
    group = original.copies_of_view or [weakref.ref(original)]
    group[:] = [ref for ref in group if ref()] + [weakref.ref(copy)]
    original.copies_of_view = copy.copies_of_view = group
    copy.original = original if original.exposed else None  # An outside array may outlive it.
