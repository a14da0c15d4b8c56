"""Resizing images and signals. Each new sample is a weighted sum of the old ones near it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays.dtypes import DType, uint8
from ..arrays.images import channels_first, channels_last
from ..arrays.namespace import XP, Array, Index, Shape, by_name
from ..engine.hooks import on_host
from ..engine.mode import mode
from ..engine.state import wrap
from ..errors import ShapeError
from .apply import apply
from .arguments import is_sequence, sizes_of
from .index import ALL
from .op import Op
from .precision import in_float32

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor

_NEAREST = ("nearest", "nearest-exact")
_AXES = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}  # These join up the samples.


class Enlarge(Op):
    """Each pixel of x[n, c, ...] becomes a block of `factors`, so it gets that block's gradient."""

    keeps_layout = widens = True

    def forward(xp: XP, x: Array, factors: Shape) -> Array:
        n, c, *sides = x.shape
        spaced = channels_last(xp, x)[:, *[part for _ in sides for part in (ALL, None)]]
        blocks = xp.copy(xp.broadcast_to(spaced, (n, *_interleaved(sides, factors), c)))
        return channels_first(xp, blocks.reshape(n, *[a * b for a, b in zip(sides, factors)], c))

    def backward(xp: XP, grad: Array, x_shape: Shape, factors: Shape) -> Array:
        n, c, *sides = x_shape
        blocks = channels_last(xp, grad).reshape(n, *_interleaved(sides, factors), c)
        for axis in range(len(sides)):  # The outermost first, since it adds the longest rows.
            blocks = xp.sum(blocks, (axis + 2,))
        return channels_first(xp, blocks)


def _interleaved(sides: Sequence[int], factors: Shape) -> list[int]:
    return [n for pair in zip(sides, factors) for n in pair]


class Resample(Op):
    """y[i] = Σₖ weights[k, i] · x[taps[k, i]] along one axis: a sparse matrix times x.

    dx is its transpose times the gradient. That comes in the same form, so it needs no scatter.
    """

    keeps_layout = True

    def forward(
        xp: XP, x: Array, axis: int, taps: Index, weights: Index, back: Index, back_weights: Index
    ) -> Array:
        return _weighted_sum(xp, x, axis, taps, weights)

    def backward(xp: XP, grad: Array, axis: int, back: Index, back_weights: Index) -> Array:
        return _weighted_sum(xp, grad, axis, back, back_weights)


def _weighted_sum(xp: XP, x: Array, axis: int, taps: Index, weights: Array) -> Array:
    x = channels_last(xp, x)  # So that each tap copies a run of values.
    before, n, after = x.shape[: axis - 1], x.shape[axis - 1], x.shape[axis:]
    lines = x.reshape(math.prod(before), n, math.prod(after))
    terms = xp.take(lines, (ALL, taps)) * weights[:, :, None]
    total = xp.sum(terms, (1,)) if len(taps) > 1 else terms
    return channels_first(xp, total.reshape(*before, taps.shape[1], *after))


# Which old samples each new one reads. `step` is the distance between new samples, in old ones.
# Each function gives taps and weights of shape [k, new].


def _nearest(mode: str, old: int, new: int, step: float) -> tuple[Array, Array]:
    """In float32, like PyTorch, since the rounding decides which side of an edge a sample is on."""
    places = np.arange(new, dtype=np.float32) + np.float32(0.5 if mode == "nearest-exact" else 0)
    return np.minimum(np.floor(places * np.float32(step)), old - 1)[None], np.ones((1, new))


def _area(old: int, new: int) -> tuple[Array, Array]:
    edges = np.arange(new + 1) * old
    start, stop = edges[:-1] // new, -(-edges[1:] // new)
    taps = start + np.arange((stop - start).max())[:, None]
    return np.minimum(taps, stop - 1), (taps < stop) / (stop - start)


def _kernel(distance: Array, cubic: bool, a: float) -> Array:
    """A triangle, or Keys' cubic, whose slope at distance 1 is a."""
    d = np.abs(distance)
    if not cubic:
        return np.maximum(1 - d, 0)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2
    return np.where(d < 1, near, far) * (d < 2)


def _joined(cubic: bool, old: int, new: int, step: float, corners: bool) -> tuple[Array, Array]:
    """Beyond the border, the border's sample stands in."""
    places = np.arange(new) * step if corners else (np.arange(new) + 0.5) * step - 0.5
    taps = np.floor(places) + np.array([-1, 0, 1, 2] if cubic else [0, 1])[:, None]
    return taps.clip(0, old - 1), _kernel(taps - places, cubic, -0.75)


def _antialiased(cubic: bool, old: int, new: int, step: float) -> tuple[Array, Array]:
    """When shrinking, the kernel is widened by as much, so that every old sample counts."""
    places, width = (np.arange(new) + 0.5) * step - 0.5, max(step, 1)
    reach = width * (2 if cubic else 1)
    taps = np.floor(places - reach) + 1 + np.arange(math.ceil(2 * reach))[:, None]
    weights = _kernel((taps - places) / width, cubic, -0.5) * ((taps >= 0) & (taps < old))
    return taps.clip(0, old - 1), weights / weights.sum(0)


def _transposed(taps: Array, weights: Array, old: int) -> tuple[Array, Array]:
    """The new samples that read each old one. A short list is filled up with weights of 0."""
    k, readers = np.nonzero(weights)
    order = np.argsort(taps[k, readers], kind="stable")
    k, readers = k[order], readers[order]
    sources = taps[k, readers]
    rank = np.arange(len(sources)) - np.searchsorted(sources, sources)
    back = np.tile(np.arange(old) * taps.shape[1] // old, (rank.max() + 1, 1))
    back_weights = np.zeros(back.shape)
    back[rank, sources], back_weights[rank, sources] = readers, weights[k, readers]
    return back, back_weights


@functools.lru_cache(64)
def _tables(
    mode: str, old: int, new: int, step: float, corners: bool, antialias: bool, dtype: DType
) -> list[Array]:
    if mode in _NEAREST:
        taps, weights = _nearest(mode, old, new, step)
    elif mode == "area":
        taps, weights = _area(old, new)
    elif antialias:
        taps, weights = _antialiased(mode == "bicubic", old, new, step)
    else:
        taps, weights = _joined(mode == "bicubic", old, new, step, corners)
    taps = taps.astype(np.int64)
    back, back_weights = _transposed(taps, weights, old)
    return [taps, weights.astype(dtype), back, back_weights.astype(dtype)]


def _beside(x: Tensor, table: Array) -> Tensor:
    return wrap(mode.run(by_name, x._xp, "from_host", table))


@in_float32
def _resized(
    x: Tensor, sizes: Shape, steps: list[float], mode: str, corners: bool, antialias: bool
) -> Tensor:
    axes = list(zip(x._array.shape[2:], sizes, steps))
    factors = tuple([new // old for old, new, _ in axes])
    whole = (new == f * old and step == 1 / f for f, (old, new, step) in zip(factors, axes))
    if mode in _NEAREST and all(whole):
        return apply(Enlarge, x, factors)
    # A factor just over 1 may leave a size as it is. In most modes, PyTorch then leaves that axis.
    stretches, y = mode in (*_NEAREST, "bicubic") and not antialias, x
    for axis, (old, new, step) in reversed(list(enumerate(axes, 2))):
        if old != new or (stretches and step != 1):
            tables = on_host(_tables, mode, old, new, step, corners, antialias, x.dtype)
            y = apply(Resample, y, axis, *[_beside(x, table) for table in tables])
    return x.clone() if y is x else y


def _for_each_axis(name: str, value: Any, input: Tensor) -> Sequence[Any]:
    values = value if is_sequence(value) else [value] * (input.ndim - 2)
    if len(values) != input.ndim - 2:
        raise ShapeError(
            f"interpolate: shape {tuple(input.shape)} is a batch, channels and {input.ndim - 2} "
            f"more, so {name} needs {input.ndim - 2} values, not {tuple(values)}; for one image, "
            "use input[None]"
        )
    return values


def _check_mode(input: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if mode not in (modes := (*_NEAREST, *_AXES, "area")):
        raise ValueError(f"interpolate: mode must be one of {modes}, not {mode!r}")
    if input.ndim < 3 or _AXES.get(mode, input.ndim - 2) != input.ndim - 2:
        raise ShapeError(
            f"interpolate: mode {mode!r} needs a batch, channels and {_AXES.get(mode, 'some')} "
            f"more axes, not shape {tuple(input.shape)}"
        )
    if align_corners is not None and mode not in _AXES:
        raise ValueError(f"interpolate: align_corners has no meaning in mode {mode!r}")
    if antialias and _AXES.get(mode) != 2:
        raise ValueError(f"interpolate: antialias needs 'bilinear' or 'bicubic', not {mode!r}")
    if not input.is_floating_point() and input.dtype != uint8:
        raise TypeError(f"interpolate: needs floats or uint8, not {input.dtype}; use .float()")


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the axes of x[n, c, ...] that follow the channels, to a size or by a factor.

    The modes are "nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear" and
    "area". The old and new pixels share their outer edges or, with `align_corners`, the centres of
    their corner pixels. `antialias` averages over all that a new pixel covers.
    """
    _check_mode(input, mode, align_corners, antialias)
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor")
    sides, factors = input._array.shape[2:], None
    if size is None:
        factors = [float(f) for f in _for_each_axis("scale_factor", scale_factor, input)]
        sizes = tuple([math.floor(n * f) for n, f in zip(sides, factors)])
    elif recompute_scale_factor:
        raise ValueError("interpolate: recompute_scale_factor needs scale_factor, not size")
    else:
        sizes = sizes_of(_for_each_axis("size", size, input))
    if min(*sides, *sizes) < 1:
        raise ShapeError(f"interpolate: cannot resize {sides} to {sizes}; sizes must be above 0")

    if align_corners:
        steps = [(old - 1) / (new - 1) if new > 1 else 0 for old, new in zip(sides, sizes)]
    elif factors and not recompute_scale_factor:
        steps = [1 / f for f in factors]
    else:
        steps = [old / new for old, new in zip(sides, sizes)]
    input = input if input.is_contiguous() else input.contiguous()  # As PyTorch's result is.
    options = sizes, steps, mode, bool(align_corners), bool(antialias)
    if input.dtype == uint8:
        return _resized(input.float(), *options).round().clamp(0, 255).to(uint8)
    return _resized(input, *options)
