"""Ops that rearrange elements. Each gradient is the opposite rearrangement."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..arrays.namespace import XP, Array, Axes, Shape
from ..engine.mode import mode
from ..engine.state import TensorState, storage_of
from ..engine.views import is_laid_out, note_copy_of_view
from ..errors import ShapeError
from .apply import apply
from .arguments import Dims, axes_of, axis_of, is_sequence, listed_axes, numpy_names, sizes_of
from .op import Elementwise, Op
from .transfer import Clone
from .views import Reshape, Slice, apply_view, make_view
from .writes import broadcasts_to

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Permute(Op):
    """The same elements with the axes in another order."""

    def forward(xp: XP, x: Array, axes: Axes) -> Array:
        return xp.transpose(x, axes)

    def backward(xp: XP, grad: Array, axes: Axes) -> Array:
        return xp.transpose(grad, tuple(map(axes.index, range(len(axes)))))


class Expand(Op):
    """x repeated along axes of size 1, without a copy. The engine sums the gradient over them."""

    def forward(xp: XP, x: Array, shape: Shape) -> Array:
        return xp.broadcast_to(x, shape)

    def backward(xp: XP, grad: Array) -> Array:
        return grad


class Pad(Op):
    """x with a border of `value`, (before, after) wide on each axis. A negative width crops."""

    def forward(xp: XP, x: Array, widths: tuple[tuple[int, int], ...], value: float) -> Array:
        y = xp.pad(x, widths, value)
        return y if max(map(max, widths)) > 0 else xp.copy(y)

    def backward(xp: XP, grad: Array, widths: tuple[tuple[int, int], ...]) -> Array:
        return xp.pad(grad, tuple([(-before, -after) for before, after in widths]))


class Flip(Elementwise):
    """A copy of x with some axes reversed, as `index` says. Reversing again undoes it."""

    def forward(xp: XP, x: Array, index: tuple[slice, ...]) -> Array:
        return xp.copy(x[index], "K")

    def backward(xp: XP, grad: Array, index: tuple[slice, ...]) -> Array:
        return xp.copy(grad[index])


def _rolled(xp: XP, x: Array, axis: int, shift: int) -> Array:
    ends = slice(-shift, None), slice(-shift)
    return xp.concatenate([x[along(axis, end)] for end in ends], axis)


class Roll(Op):
    """x moved along an axis, with what falls off one end put back at the other."""

    def forward(xp: XP, x: Array, axis: int, shift: int) -> Array:
        return _rolled(xp, x, axis, shift)

    def backward(xp: XP, grad: Array, axis: int, shift: int) -> Array:
        return _rolled(xp, grad, axis, -shift)


class Cat(Op):
    """The parts joined along an axis. Each gets its own slice of the gradient."""

    def forward(xp: XP, axis: int, ends: Shape, *parts: Array) -> Array:
        return xp.concatenate(parts, axis)

    def backward(xp: XP, grad: Array, axis: int, ends: Shape) -> tuple[Array, ...]:
        return None, None, *[grad[along(axis, slice(*span))] for span in zip((0, *ends), ends)]


def along(axis: int, part: Any) -> tuple[Any, ...]:
    """An index that applies `part` to one axis."""
    return (slice(None),) * axis + (part,)


def clone(input: Tensor) -> Tensor:
    return apply(Clone, input, "K")


def is_contiguous(input: Tensor) -> bool:
    return not is_laid_out(input) or input._array.flags.c_contiguous


def contiguous(input: Tensor) -> Tensor:
    return input if is_contiguous(input) else apply(Clone, input, "C")


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    if shape and min(shape) < -1:
        raise ShapeError(f"reshape: {shape} has a negative size; only -1 stands for the rest")
    try:
        return apply_view(Reshape, x, shape)
    except ShapeError:
        raise ShapeError(
            f"reshape: shape {tuple(x.shape)} has {x.numel()} elements, which do not fill {shape}. "
            "The sizes must multiply to that number; one may be -1, for the rest."
        ) from None


def reshape(input: Tensor, *sizes: Any, shape: Sequence[int] | None = None) -> Tensor:
    return _reshaped(input, sizes_of(sizes if shape is None else shape))


def view(input: Tensor, *sizes: Any) -> Tensor:
    """`reshape`, with the promise that writes reach the original.

    If the strides do not allow a view, a tensor that has its memory to itself is laid out afresh.
    Any other gives a copy. While both live they refuse writes, which the other would miss.
    """
    shape = sizes_of(sizes)
    y = _reshaped(input, shape)
    if y._view is None:
        storage = storage_of(input)
        if storage.aliased or storage.exposed:
            note_copy_of_view(storage, storage_of(y))
        else:
            input._array = mode.run(Reshape.forward, y._xp, y._array, input._array.shape)
            make_view(y, input, Reshape, shape)
    return y


def view_as(input: Tensor, other: Tensor) -> Tensor:
    return view(input, other.shape)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    shape = input._array.shape
    start, end = axis_of("flatten", start_dim, len(shape)), axis_of("flatten", end_dim, len(shape))
    if start > end:
        raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    return _reshaped(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


def ravel(input: Tensor) -> Tensor:
    return flatten(contiguous(input))


@numpy_names
def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    axes = listed_axes("squeeze", dim, input.ndim)
    sizes = [n for i, n in enumerate(input._array.shape) if n != 1 or i not in axes]
    return _reshaped(input, tuple(sizes))


@numpy_names
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    shape = input._array.shape
    axis = axis_of("unsqueeze", dim, len(shape) + 1)
    return _reshaped(input, (*shape[:axis], 1, *shape[axis:]))


def permute(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    dims = sizes_of(order if dims is None else dims)
    ndim = input.ndim
    axes = tuple([axis_of("permute", dim, ndim) for dim in dims])
    if sorted(axes) != list(range(ndim)):
        raise ShapeError(f"permute: {dims} must name each axis of {tuple(input.shape)} once")
    return apply_view(Permute, input, axes)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    ndim = input.ndim
    a, b = axis_of("transpose", dim0, ndim), axis_of("transpose", dim1, ndim)
    axes = list(range(ndim or 1))
    axes[a], axes[b] = b, a
    return apply_view(Permute, input, tuple(axes[:ndim]))


def movedim(input: Tensor, source: int, destination: int) -> Tensor:
    ndim = input.ndim
    axes = list(range(ndim or 1))
    axes.insert(axis_of("movedim", destination, ndim), axes.pop(axis_of("movedim", source, ndim)))
    return apply_view(Permute, input, tuple(axes[:ndim]))


def t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise ShapeError(f"t: shape {tuple(input.shape)} is not a matrix; use transpose() or .mT")
    return transpose(input, 0, -1)


def expand(input: Tensor, *sizes: Any) -> Tensor:
    asked, old = sizes_of(sizes), input._array.shape
    padded = (-1,) * (len(asked) - len(old)) + old
    shape = tuple(have if n == -1 else n for n, have in zip(asked, padded))
    if min(shape, default=0) < 0 or not broadcasts_to(old, shape):
        raise ShapeError(f"expand: cannot take {old} to {asked}; only axes of size 1 can grow")
    return apply_view(Reshape if math.prod(shape) == math.prod(old) > 0 else Expand, input, shape)


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    return expand(input, other.shape)


def repeat(input: Tensor, *sizes: Any) -> Tensor:
    """The whole tensor, tiled so many times along each axis."""
    counts = sizes_of(sizes)
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise ShapeError(
            f"repeat: give a count of 0 or more for each axis of {tuple(input.shape)}, not {counts}"
        )
    shape = (1,) * (len(counts) - input.ndim) + input._array.shape
    spaced = reshape(input, [size for n in shape for size in (1, n)])
    tiled = expand(spaced, [size for pair in zip(counts, shape) for size in pair])
    return reshape(apply(Clone, tiled, "C"), list(map(operator.mul, counts, shape)))


@numpy_names
def repeat_interleave(input: Tensor, repeats: int | Tensor, dim: int | None = None) -> Tensor:
    """Each element or slice, repeated in its place."""
    x = flatten(input) if dim is None or not input.ndim else input
    axis = axis_of("repeat_interleave", dim or 0, x.ndim)
    before, n, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    counts = repeats.flatten().tolist() if isinstance(repeats, TensorState) else [repeats]
    if len(counts) not in (1, n) or min(counts, default=0) < 0:
        raise ShapeError(f"repeat_interleave: needs 1 or {n} counts of 0 or more, not {counts}")
    if len(counts) == 1:
        copies = expand(unsqueeze(x, axis + 1), *before, n, counts[0], *after)
        return reshape(apply(Clone, copies, "C"), *before, n * counts[0], *after)
    return x[along(axis, [i for i, count in enumerate(counts) for _ in range(count)])]


def checked_tensors(op: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{op}: expected a list or tuple of tensors, as in {op}([a, b])")
    for x in tensors:
        if not isinstance(x, TensorState):
            raise TypeError(f"{op}: expected a list or tuple of tensors, but it holds {x!r:.40}")
    if not tensors:
        raise ValueError(f"{op}: the list of tensors is empty")
    return tensors


@numpy_names
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along an existing axis. A tensor of shape (0,) is skipped, so it can start a loop."""
    ndim = max([x._array.ndim for x in checked_tensors("cat", tensors)])
    parts = [x for x in tensors if ndim == 1 or x._array.shape != (0,)]
    shapes, axis = [x._array.shape for x in parts], axis_of("cat", dim, ndim)
    if not ndim or len({(len(s), s[:axis], s[axis + 1 :]) for s in shapes}) > 1:
        found = " and ".join(map(str, dict.fromkeys(shapes)))
        raise ShapeError(f"cat: cannot join {found} along dim {dim}; the other sizes must match")
    return apply(Cat, axis, tuple(itertools.accumulate([s[axis] for s in shapes])), *parts)


@numpy_names
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along a new axis."""
    shapes = list({x._array.shape: 0 for x in checked_tensors("stack", tensors)})
    if len(shapes) > 1:
        raise ShapeError(f"stack: needs one shape, but got {shapes[0]} and {shapes[1]}")
    shape, axis = shapes[0], axis_of("stack", dim, len(shapes[0]) + 1)
    if axis == len(shape):
        return cat([unsqueeze(x, axis) for x in tensors], axis)
    return reshape(cat(tensors, axis), *shape[:axis], len(tensors), *shape[axis:])


def _cut(x: Tensor, axis: int, part: int | slice) -> Tensor:
    return apply_view(Slice, x, (*along(axis, part), ...))


@numpy_names
def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Views of the given sizes, or all of one size but the last."""
    axis = axis_of("split", dim, tensor.ndim)
    n = tensor.size(axis)
    sizes: Any = split_size_or_sections
    if not is_sequence(sizes):
        sizes = [min(sizes, n - at) for at in range(0, n or 1, sizes)] if sizes > 0 else [sizes]
    if sum(sizes) != n or min(sizes, default=0) < 0:
        raise ShapeError(f"split: sizes {list(sizes)} do not add up to {n}, the size of dim {dim}")
    spans = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return tuple([_cut(tensor, axis, slice(*span)) for span in spans])


@numpy_names
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    if chunks < 1:
        raise ValueError(f"chunk: chunks must be at least 1, not {chunks}")
    return split(input, -(-input.size(dim) // chunks) or [0] * chunks, dim)


@numpy_names
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    axis = axis_of("unbind", dim, input.ndim)
    return tuple([_cut(input, axis, i) for i in range(input.size(axis))])


def flip(input: Tensor, *which: Any, dims: Sequence[int] | None = None) -> Tensor:
    dims = sizes_of(which if dims is None else dims)
    axes = axes_of("flip", dims, input.ndim) if dims else ()
    index = tuple(slice(None, None, -1 if i in axes else 1) for i in range(input.ndim))
    return apply(Flip, input, (*index, ...))


def roll(input: Tensor, shifts: int | Sequence[int], dims: Dims = None) -> Tensor:
    if dims is None or dims == () or not input.ndim:
        return reshape(roll(flatten(input), shifts, 0), input.shape)
    shifts, dims = sizes_of([shifts]), sizes_of([dims])
    if len(shifts) != len(dims):
        raise ValueError(f"roll: give one shift for each dim, not {shifts} for {dims}")
    for shift, dim in zip(shifts, dims):
        n = input.size(dim)
        input = apply(Roll, input, dim % input.ndim, shift % (n or 1))
    return input
