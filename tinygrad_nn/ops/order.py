"""Sorting and counting. Sorted values are gathered by their indices, which gives their gradient."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..arrays.dtypes import float32, float64, int64
from ..arrays.namespace import XP, Array
from ..engine.mode import mode
from ..errors import ShapeError
from .apply import apply
from .arguments import ValuesAndIndices, axis_of, check_integers, numpy_names
from .index import Take, along_axis
from .op import Op
from .precision import widened

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


class Argsort(Op):
    def forward(xp: XP, x: Array, count: int, axis: int, descending: bool) -> Array:
        return xp.first_in_order(x, count, axis, descending)


class Histogram(NamedTuple):
    hist: Tensor
    bin_edges: Tensor


@numpy_names
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    axis = axis_of("argsort", dim, input.ndim)
    if not input.ndim:
        return input.argmax()
    return apply(Argsort, widened(input), input.size(axis), axis, descending)


def _picked(x: Tensor, dim: int, indices: Tensor) -> ValuesAndIndices:
    values = apply(Take, x, *along_axis(indices, dim)) if x.ndim else x.clone()
    return ValuesAndIndices(values, indices)


@numpy_names
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: bool = True
) -> ValuesAndIndices:
    return _picked(input, dim, argsort(input, dim, descending))


@numpy_names
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices:
    n = input.size(dim) if input.ndim else 1
    if not 0 <= k <= n:
        raise ValueError(f"topk: k is {k}, but dim {dim} has {n} elements")
    if not input.ndim:
        return sort(input, dim)
    return _picked(input, dim, apply(Argsort, widened(input), k, dim % input.ndim, largest))


@numpy_names
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle value, or the lower of two; with a dim, (values, indices). Any NaN gives NaN."""
    if dim is None:
        if not input.numel() and input.is_floating_point():
            return input.sum() + math.nan
        middle = median(input.detach().flatten(), 0).values
        if not input.requires_grad:
            return middle
        # Of the values up to it, it is the largest. So those that tie share the gradient.
        return input.masked_fill(input > middle, -math.inf).amax()
    if not input.ndim:
        return sort(input, dim)
    if not (n := input.size(dim)):
        raise ShapeError(f"median: shape {tuple(input.shape)} has no elements along dim={dim}")
    nan, middle = input != input, argsort(input, dim).narrow(dim, (n - 1) // 2, 1)
    found = _picked(input, dim, nan.argmax(dim, True).where(nan.any(dim, True), middle))
    return found if keepdim else ValuesAndIndices(*(x.squeeze(dim) for x in found))


@numpy_names
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct values, in order. They are found on the host, and have no gradient."""
    values, inverse, counts = np.unique(
        widened(input)._read("unique"), False, True, True, dim, equal_nan=False
    )
    found = [values.astype(input.dtype)] + [
        inverse.reshape(input.shape if dim is None else -1)
    ] * return_inverse
    tensors = tuple(input.new_tensor(a, dtype=a.dtype) for a in found + [counts] * return_counts)
    return tensors if tensors[1:] else tensors[0]


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2... occurs, or the sum of its weights. It is found on the host."""
    check_integers("bincount", "the input", input)
    if input.ndim != 1 or (weights is not None and weights.shape != input.shape):
        shapes = [tuple(x.shape) for x in (input, weights) if x is not None]
        raise ShapeError(f"bincount: needs a vector, and one weight for each value, not {shapes}")
    values = input._read("bincount")
    if (lowest := values.min(initial=0)) < 0 or minlength < 0:
        raise ValueError(f"bincount: values and minlength start at 0, not {min(lowest, minlength)}")
    if weights is None:
        return input.new_tensor(np.bincount(values, None, minlength), dtype=int64)
    if weights.requires_grad and mode.grad_enabled:
        raise RuntimeError("bincount: the weights would get no gradient; detach() them")
    sums = np.bincount(values, weights._read("bincount"), minlength)
    return input.new_tensor(sums, dtype=float32 if weights.dtype == float32 else float64)


def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: tuple[float, float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """Counts and bin edges. They are found on the host, and have no gradient."""
    edges: Any = bins if isinstance(bins, int) else bins._read("histogram")
    weights = None if weight is None else weight._read("histogram")
    found = np.histogram(widened(input)._read("histogram"), edges, range, density, weights)
    return Histogram(*map(input.new_tensor, found))


def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """Counts in equal bins from min to max or, if those are equal, over the values' own range.

    They are found on the host, and have no gradient.
    """
    values = widened(input if input.is_floating_point() else input.double())._read("histc").ravel()
    low, high = float(min), float(max)
    if low == high and values.size:
        low, high = float(values.min()), float(values.max())
    low, high = (low - 1, high + 1) if low == high else (low, high)
    if bins < 1 or not 0 < high - low < math.inf:
        raise ValueError(f"histc: needs bins > 0 and a finite range, not {bins}, {low} to {high}")
    inside = values[(values >= low) & (values <= high)]
    places = ((inside - low) * bins / (high - low)).astype(int64).clip(0, bins - 1)
    return input.new_tensor(np.bincount(places, None, bins))
