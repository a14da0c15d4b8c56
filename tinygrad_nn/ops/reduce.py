"""Ops that reduce axes: sums, extremes and statistics."""

from __future__ import annotations

import builtins
import math
from typing import TYPE_CHECKING, Any

from ..arrays.dtypes import FLOATS, DType, as_dtype, float32, float64, int64
from ..arrays.namespace import XP, Array, Axes, Shape
from ..engine.state import TensorState
from ..errors import ShapeError
from .apply import apply
from .arguments import Dims, ValuesAndIndices, axes_of, axis_of, listed_axes, numpy_names
from .elementwise import maximum, minimum, where
from .index import Take
from .op import Op
from .precision import in_float32
from .transfer import Clone, cast
from .views import grids

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor


def kept(shape: Shape, axes: Axes) -> Shape:
    """The shape of a reduction that keeps its axes."""
    return tuple([1 if i in axes else n for i, n in enumerate(shape)])


class Sum(Op):
    """y = Σ x. Every term has a slope of 1, so each gets the whole gradient."""

    def forward(xp: XP, x: Array, axes: Axes, keepdims: bool) -> Array:
        return xp.sum(x, axes, keepdims=keepdims)

    def backward(xp: XP, grad: Array, x_shape: Shape, axes: Axes) -> Array:
        return xp.broadcast_to(grad.reshape(kept(x_shape, axes)), x_shape)


class Mean(Op):
    """y = Σ x / n, so each term gets an n-th of the gradient."""

    widens = True

    def forward(xp: XP, x: Array, axes: Axes, keepdims: bool, n: int) -> Array:
        return xp.sum(x, axes, keepdims=keepdims) / n

    def backward(xp: XP, grad: Array, x_shape: Shape, axes: Axes, n: int) -> Array:
        return xp.broadcast_to((grad / n).reshape(kept(x_shape, axes)), x_shape)


class SumOfSquares(Op):
    """y = Σ x², so dy/dx = 2x."""

    widens = True

    def forward(xp: XP, x: Array, axes: Axes, keepdims: bool) -> Array:
        y = xp.sum_of_products(x, x, axes)
        return y if keepdims else y.reshape([n for i, n in enumerate(x.shape) if i not in axes])

    def backward(xp: XP, grad: Array, x: Array, axes: Axes) -> Array:
        return x * (2 * grad).reshape(kept(x.shape, axes))


class Variance(Op):
    """y = Σ(x - mean)² / freedom. The deviations sum to 0, so dy/dx = 2·(x - mean) / freedom."""

    widens = True
    returns = ("y", "deviation")

    def definition(x: Any, axes: Axes, keepdims: bool, n: int, freedom: float) -> Any:
        return (x - x.mean(axes, True)).square().sum(axes, keepdims) / freedom

    def forward(
        xp: XP, x: Array, axes: Axes, keepdims: bool, n: int, freedom: float
    ) -> tuple[Array, Array]:
        # Measured from the first value, the mean is small, and so is its rounding error.
        deviation = x - x[*[slice(1 if i in axes else None) for i in range(x.ndim)], ...]
        deviation -= Mean.forward(xp, deviation, axes, True, n)
        return SumOfSquares.forward(xp, deviation, axes, keepdims) / freedom, deviation

    def backward(xp: XP, grad: Array, deviation: Array, axes: Axes, freedom: float) -> Array:
        return SumOfSquares.backward(xp, grad / freedom, deviation, axes)


class Prod(Op):
    """y = Π x[i], so x[i] gets the gradient times all the others.

    That would be y / x[i], but for zeros and overflow. So multiply neighbours in pairs, then the
    pairs in pairs, and hand the gradient back down that tree.
    """

    widens = True

    def forward(xp: XP, x: Array) -> Array:
        return xp.prod(x, 0)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        x = xp.astype(x, float64)  # A pair may overflow, though the whole product does not.
        levels, grad = [x], grad[None]
        while len(x) > 2:
            pairs = x[:-1:2] * x[1::2]
            levels.append(x := xp.concatenate([pairs, x[-1:]], 0) if len(x) % 2 else pairs)
        for x in reversed(levels):
            above, grad, half = grad, xp.zeros_like(x), len(x) // 2
            grad[:-1:2], grad[1::2] = above[:half] * x[1::2], above[:half] * x[:-1:2]
            if len(x) % 2:
                grad[-1:] = above[half:]
        return grad


class Extremum(Op):
    """y = max x, or min x. The elements that equal y share its gradient evenly."""

    widens = True

    def forward(xp: XP, x: Array, f: str, axes: Axes, keepdims: bool) -> Array:
        return getattr(xp, f)(x, axes, keepdims=keepdims)

    def backward(xp: XP, grad: Array, x: Array, y: Array, axes: Axes) -> Array:
        shape = kept(x.shape, axes)
        winners = (x == y.reshape(shape)) | (x != x)
        count = xp.sum(xp.astype(winners, x.dtype), axes, keepdims=True)
        return xp.where(winners, grad.reshape(shape) / count, 0)


class ArgReduce(Op):
    """any, all, argmax or argmin, none of which has a gradient."""

    def forward(xp: XP, x: Array, f: str, axis: Any, keepdims: bool) -> Array:
        return getattr(xp, f)(x, axis, keepdims=keepdims)


class Root(Op):
    """y = x^(1/p), the last step of a norm. At the tip of the cone, y = 0, the slope is 0."""

    def forward(xp: XP, x: Array, p: float) -> Array:
        return xp.raise_to(x, 1 / p)

    def backward(xp: XP, grad: Array, y: Array, p: float) -> Array:
        tip = y == 0
        return xp.where(tip, 0, grad / (p * xp.raise_to(y + tip, p - 1)))


class Cumsum(Op):
    """y[i] = x[0] + … + x[i], so x[i] gets the gradients of y[i] and all that follow."""

    def forward(xp: XP, x: Array, axis: int) -> Array:
        return xp.cumsum(x, axis)

    def backward(xp: XP, grad: Array, axis: int) -> Array:
        backwards = (slice(None),) * axis + (slice(None, None, -1),)
        return xp.cumsum(grad[backwards], axis)[backwards]


class Cumprod(Op):
    """y[i] = x[0]·…·x[i], so x[i] gets y[i-1]·s[i], where s[i] = grad[i] + x[i+1]·s[i+1].

    Dividing y by x[i] would fail on a zero. Each turn of the loop doubles the terms that s holds.
    """

    widens = True

    def forward(xp: XP, x: Array) -> Array:
        return xp.cumprod(x, 0)

    def backward(xp: XP, grad: Array, x: Array) -> Array:
        x = xp.astype(x, float64)  # A part of the product may overflow, though y does not.
        s, factors, step = xp.astype(grad, float64), x[1:], 1
        while step < len(x):
            s = xp.concatenate([s[:-step] + factors * s[step:], s[-step:]], 0)
            factors, step = factors[:-step] * factors[step:], 2 * step
        return xp.concatenate([s[:1], xp.cumprod(x[:-1], 0) * s[1:]], 0)


def _summand(x: Tensor, dtype: DType | None) -> Tensor:
    """Integers and bools are added and multiplied as int64."""
    if dtype is not None:
        return cast(x, as_dtype(dtype))
    return x if x._array.dtype.kind in FLOATS else cast(x, int64)


def floating(op: str, x: Tensor) -> Tensor:
    if x.dtype.kind not in FLOATS:
        raise TypeError(f"{op}: needs floating-point values, not {x.dtype}; use .float()")
    return x


def _count(x: Tensor, axes: Axes) -> int:
    return math.prod(map(x._array.shape.__getitem__, axes))


def _not_empty(op: str, x: Tensor, dim: Dims) -> Axes:
    axes = axes_of(op, dim, x.ndim)
    if not _count(x, axes):
        raise ShapeError(f"{op}: shape {tuple(x.shape)} has no elements along dim={dim}")
    return axes


@numpy_names
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    x = _summand(input, dtype)
    y = apply(Sum, x, axes_of("sum", dim, x._array.ndim), keepdim)
    return y if dtype is None else cast(y, x.dtype)


@numpy_names
def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    x = floating("mean", input if dtype is None else _summand(input, dtype))
    axes = axes_of("mean", dim, x.ndim)
    return apply(Mean, x, axes, keepdim, _count(x, axes))


@numpy_names
def prod(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    x = _summand(input, None)
    axes = axes_of("prod", dim, x.ndim)
    factors = x.movedim(axes[0], 0) if len(axes) == 1 else x.flatten()
    n = len(factors)
    y = apply(Prod, factors.contiguous()) if n > 1 else sum(factors, 0) + (1 - n)
    return y.reshape(kept(x.shape, axes)) if keepdim else y


@numpy_names
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Σ(x - mean)² / (n - correction). The correction is 1 unless `unbiased` is false."""
    if isinstance(dim, bool):
        return var(input, None, dim)
    axes = axes_of("var", dim, floating("var", input).ndim)
    n = _count(input, axes)
    freedom = float(n - (unbiased if correction is None else correction))
    return apply(Variance, input, axes, keepdim, n, builtins.max(freedom, 0))


@numpy_names
@in_float32
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return apply(Root, var(input, dim, unbiased, keepdim, correction=correction), 2)


@numpy_names
@in_float32
def norm(input: Tensor, p: float | str = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """(Σ|x|ᵖ)^(1/p). `p="fro"` is 2; ±inf gives the extreme of |x|, and 0 counts non-zeros."""
    x = floating("norm", input)
    if isinstance(p, str):
        if p != "fro":
            raise ValueError(f"norm: p must be a number or 'fro', not {p!r}")
        p = 2
    if math.isinf(p):
        return (amax if p > 0 else amin)(abs(x), dim, keepdim)
    if p in (0, 1):
        return sum(abs(x) if p else x != 0, dim, keepdim, dtype=x.dtype)
    if p == 2:
        return apply(Root, apply(SumOfSquares, x, axes_of("norm", dim, x.ndim), keepdim), 2)
    # Under 1, the slope of |x|ᵖ at 0 is infinite: leave the zeros out.
    terms = abs(x) ** p if p < 0 else where(x != 0, where(x != 0, abs(x), 1) ** p, 0)
    return apply(Root, sum(terms, dim, keepdim), p)


@numpy_names
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return apply(Extremum, input, "max", _not_empty("amax", input, dim), keepdim)


@numpy_names
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return apply(Extremum, input, "min", _not_empty("amin", input, dim), keepdim)


def _position(f: str, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    axes = _not_empty(f, x, dim)
    return apply(ArgReduce, x, f, None if dim is None or not axes else axes[0], keepdim)


@numpy_names
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position("argmax", input, dim, keepdim)


@numpy_names
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position("argmin", input, dim, keepdim)


def _with_indices(f: str, x: Tensor, dim: int, keepdim: bool) -> ValuesAndIndices:
    if type(dim) is not int and not hasattr(dim, "__index__"):
        op = f.removeprefix("arg")
        raise TypeError(
            f"{op}: dim must be one integer, not {dim!r}; use a{op} for several dims, or clamp to "
            "compare with a number"
        )
    indices = _position(f, x, dim, keepdim)
    if not x.ndim:
        return ValuesAndIndices(x.clone(), indices)
    index = grids(indices._array.shape, x._xp)
    index[dim % x.ndim : dim % x.ndim + keepdim] = [indices]
    return ValuesAndIndices(apply(Take, x, *index), indices)


@numpy_names
def max(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """The largest value; with a dim, (values, indices) along it; with a tensor, `maximum`."""
    if isinstance(dim, TensorState):
        return maximum(input, dim)  # type: ignore[arg-type]
    return (
        amax(input, None, keepdim) if dim is None else _with_indices("argmax", input, dim, keepdim)
    )


@numpy_names
def min(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """The smallest value; with a dim, (values, indices) along it; with a tensor, `minimum`."""
    if isinstance(dim, TensorState):
        return minimum(input, dim)  # type: ignore[arg-type]
    return (
        amin(input, None, keepdim) if dim is None else _with_indices("argmin", input, dim, keepdim)
    )


@numpy_names
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return apply(ArgReduce, input, "any", listed_axes("any", dim, input.ndim), keepdim)


@numpy_names
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return apply(ArgReduce, input, "all", listed_axes("all", dim, input.ndim), keepdim)


@numpy_names
@in_float32
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log Σ eˣ = m + log Σ eˣ⁻ᵐ. With m = max x, no term overflows."""
    x = input if input.dtype.kind in FLOATS else cast(input, float32)
    if not x.numel():
        return sum(x, dim, keepdim).log()
    top = amax(x.detach(), dim, True)
    top = top.where(top.isfinite(), 0)
    total = sum((x - top).exp(), dim, keepdim)
    return total.log() + top.reshape(total.shape)


@numpy_names
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    x, axis = _summand(input, dtype), axis_of("cumsum", dim, input.ndim)
    return apply(Cumsum, x, axis) if x.ndim else x.clone()


@numpy_names
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    x, axis = _summand(input, dtype), axis_of("cumprod", dim, input.ndim)
    if not x.ndim:
        return x.clone()
    return apply(Clone, apply(Cumprod, x.movedim(axis, 0)).movedim(0, axis), "C")


@numpy_names
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    return sum(input != 0, dim)
