"""Adding at an index. Where it names a place several times, every term counts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..arrays.dtypes import int64, outranks
from ..arrays.namespace import XP, Array, Index, Indices
from ..engine.state import wrap
from ..errors import ShapeError
from .apply import apply
from .arguments import axis_of, check_integers, numpy_names
from .index import Take, check_range, full_index, parse, setitem
from .op import Op
from .precision import in_float32
from .shape import along
from .transfer import cast
from .writes import apart_from, fitted, write

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class AddAt(Op):
    """y = x, with `values` added at `index`. Each term gets the gradient of its place."""

    widens = True

    def forward(xp: XP, x: Array, values: Array, *index: Index) -> Array:
        y = xp.copy(x)
        xp.add_at(y, index, values)
        return xp.if_checks_pass(y, x)

    def backward_x(xp: XP, grad: Array) -> Array:
        return grad

    def backward_values(xp: XP, grad: Array, index: Indices) -> Array:
        return xp.take(grad, index)


def _added(op: str, x: Tensor, index: Sequence[Any], values: Tensor) -> Tensor:
    if outranks(values.dtype, x.dtype):
        raise TypeError(f"{op}: {values.dtype} values do not fit in a {x.dtype} tensor")
    total = x if x.is_floating_point() else cast(x, int64)  # CuPy adds no narrow integers.
    return cast(apply(AddAt, total, values, *index), x._array.dtype)


@numpy_names
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """A copy of input with y[index[i]] += alpha·source[i], where `dim` is 0."""
    check_integers("index_add", "index", index)
    if not input.ndim:
        return index_add(input[None], dim, index, source.flatten(), alpha=alpha)[0]
    axis, n = axis_of("index_add", dim, input.ndim), input.size(dim)
    shape = (*input.shape[:axis], index.numel(), *input.shape[axis + 1 :])
    if index.ndim > 1 or source.shape != shape:
        raise ShapeError(
            f"index_add: needs a vector of indices and a source of shape {shape}, not shapes "
            f"{tuple(index.shape)} and {tuple(source.shape)}"
        )
    if alpha != 1:
        return _add_scaled(input, axis, index, source, alpha).to(input.dtype)
    check_range(index, 0, n, f"index_add: index {{}} is out of range; use 0 to {n - 1}")
    return _added("index_add", input, along(axis, index.flatten()), source)


@in_float32
def _add_scaled(x: Tensor, axis: int, index: Tensor, source: Tensor, alpha: float) -> Tensor:
    return index_add(x, axis, index, source * alpha)


@numpy_names
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy of input with y[i, index[i, j]] += src[i, j], where `dim` is 1."""
    check_integers("scatter_add", "index", index)
    if input.ndim < 2 and 0 in (input.ndim, index.ndim, src.ndim) and index.ndim + src.ndim < 3:
        flat = (x.flatten() for x in (index, src))
        return scatter_add(input.flatten(), dim, *flat).reshape(input.shape)
    if src.ndim != index.ndim or any(a < b for a, b in zip(src.shape, index.shape)):
        raise ShapeError(
            f"scatter_add: src has shape {tuple(src.shape)}, and must cover the index's, "
            f"{tuple(index.shape)}"
        )
    src = src if src.shape == index.shape else src[tuple(map(slice, index.shape))]
    axis = axis_of("scatter_add", dim, input.ndim)
    if _is_expanded_line(index, axis, input):  # Adding whole slices is many times faster.
        line = index.movedim(axis, -1)[(0,) * (index.ndim - 1)]
        return index_add(input, axis, line, src)
    return _added("scatter_add", input, full_index("scatter_add", input, dim, index), src)


def _is_expanded_line(index: Tensor, axis: int, x: Tensor) -> bool:
    """Whether the index is one vector along `axis`, repeated over all the rest of x."""
    others = [i for i in range(x.ndim) if i != axis]
    return index.ndim == x.ndim > 1 and all(
        index.size(i) == x.size(i) > 0 and not index._array.strides[i] for i in others
    )


def index_put_(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """input[indices] = values or, if `accumulate`, +=, where a repeated index adds each time."""
    if not isinstance(indices, tuple | list):
        raise TypeError("index_put_: indices must be a tuple, with a tensor for each axis")
    if not accumulate:
        setitem(input, tuple(indices), values)
        return input
    view, places = parse(input, tuple(indices))
    if places:
        selected = apply(Take, wrap(view._array), *places)  # This checks the index.
        terms = fitted("index_put_", selected, values)
        write("index_put_", view, _added("index_put_", view, apart_from(view, places), terms))
    else:
        view.add_(values)
    return input
