"""Where a tensor's values lie, and changes of shape that leave them there."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..engine.hooks import escape
from ..engine.mode import enable_grad, mode
from ..engine.state import take_node
from ..engine.views import is_laid_out, lay_out
from ..ops.arguments import Dims, axis_of
from ..ops.shape import squeeze, unsqueeze

if TYPE_CHECKING:
    from .tensor import Tensor


def element_size(input: Tensor) -> int:
    """The bytes of one value."""
    return input._array.itemsize  # type: ignore[no-any-return]


def stride(input: Tensor, dim: int | None = None) -> Any:
    """How many values apart in memory the neighbours along each axis are, or along `dim`."""
    array, steps, packed = input._array, list[int](), 1
    settled = is_laid_out(input) and array.size  # Until then, it is contiguous to the user.
    for size, step in zip(array.shape[::-1], array.strides[::-1]):
        # NumPy may give an axis of one element a stride of 0, where PyTorch counts on.
        steps.insert(0, step // array.itemsize if settled and (step or size > 1) else packed)
        packed = steps[0] * max(size, 1)
    return tuple(steps) if dim is None else steps[axis_of("stride", dim, len(steps))]


def data_ptr(input: Tensor) -> int:
    """The address of the first value, or 0 if there is none."""
    escape("a tensor's address")
    lay_out(input)
    return input._xp.address(input._array) if input.numel() else 0


def storage_offset(input: Tensor) -> int:
    """How many values into its memory a view starts."""
    escape("a tensor's place in its memory")
    origin, address = lay_out(input).origin, input._xp.address
    return 0 if origin is None else (address(input._array) - address(origin)) // element_size(input)


def _become(name: str, x: Tensor, reshaped: Callable[[Tensor], Tensor]) -> Tensor:
    """Make x into a view of itself."""
    if x.requires_grad and x.is_leaf:
        if mode.grad_enabled:
            raise RuntimeError(
                f"{name}_: a leaf tensor that requires grad cannot be changed in place; use "
                f"{name}(), or do it under `with no_grad():`"
            )
        grad, x.data = x.grad, reshaped(x.detach())
    else:
        with enable_grad():  # Even under no_grad, its node must have its shape.
            grad, y = x.grad, reshaped(x)
        x._array, x._view = y._array, x._view and y._view
        take_node(x, y)
    x.grad = None if grad is None else grad.reshape(x.shape)
    return x


def squeeze_(input: Tensor, dim: Dims = None) -> Tensor:
    return _become("squeeze", input, lambda x: squeeze(x, dim))


def unsqueeze_(input: Tensor, dim: int) -> Tensor:
    return _become("unsqueeze", input, lambda x: unsqueeze(x, dim))
