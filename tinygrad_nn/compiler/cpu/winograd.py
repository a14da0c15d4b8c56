"""Winograd's F(4×4, 3×3): a 3×3 convolution in a quarter of the multiplications.

A convolution multiplies polynomials, and a product of degree 5 is known by its values at 6 points.
So for a 6×6 tile d of the image and a kernel g, the 4×4 results are Aᵀ·[(G·g·Gᵀ) ∘ (Bᵀ·d·B)]·A,
where A and G evaluate at the points, and Bᵀ interpolates. Summed over channels, each of the 36
products is a matrix product. The kernel's gradient is Gᵀ·[Σ (A·dy·Aᵀ) ∘ (Bᵀ·d·B)]·G, over tiles.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from ...arrays.devices import CPU
from ...arrays.dtypes import float32, float64
from ...arrays.namespace import XP, Array
from ..capture.tracer import Tracing, refuse
from ..program.steps import Ref, Step
from .machine import LANES

POINTS = (0, 5 / 8, -5 / 8, 3 / 2, -3 / 2)  # And infinity. These round less than 0, ±1, ±2 do.
TILES = 32  # At a time: enough rows for a product, and few enough to stay in the cache.


def _powers(count: int) -> Array:
    """Evaluates a polynomial at each point. At infinity that gives its highest coefficient."""
    return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])


_OTHERS = [np.poly([b for b in POINTS if b != a])[::-1] for a in POINTS]  # Π (x - b), for each a.
BT = np.array([*(np.append(row, 0) for row in _OTHERS), np.poly(POINTS)[::-1]])
A = _powers(4)
G = _powers(3) / (BT * _powers(6)).sum(1, keepdims=True)


def pays(step: Step) -> bool:
    """Whether a step is one such convolution, and wide enough to repay the transforms."""
    if step.name != "window_products":
        return False
    windows, *factors = (x for x in step.args if x is not None)
    (n, h, w, i, j, c), strides, o = windows.shape, windows.strides, factors[0].shape[3]
    sliding = (i, j) == (3, 3) and strides[1:3] == strides[3:5]
    if not sliding or factors[1:] or {windows.dtype, factors[0].dtype} != {float32}:
        return False
    tiles = n * math.ceil(h / 4) * math.ceil(w / 4)
    # In multiplications: the products, the tiles' transforms, and the kernel's.
    cost = 36 * (tiles * c * o + 18 * tiles * (c + o) + 48 * c * o)
    return bool(min(c, o) >= 24 and cost < 0.85 * n * h * w * 9 * c * o)


def steps_for(step: Step) -> tuple[list[Step], Ref]:
    """Steps that do the same work, and where they leave the sum of their results, in float64."""
    xp = Tracing(CPU, True, refuse, computes=False)
    (windows, kernel, dy), (y, dkernel) = step.args, step.results
    n, h, w, _, _, c = windows.shape
    layout = (n, h + 2, w + 2, c), (*windows.strides[:3], windows.strides[5])
    image = xp.stand_in(Ref(windows.buffer, windows.offset, *layout, float32))
    out = xp.stand_in(y or dkernel)
    (correlate if y else correlate_images)(xp, image, xp.stand_in(kernel or dy), out)
    return xp.steps, xp.astype(xp.sum(out), float64).ref


def correlate(xp: XP, image: Array, kernel: Array, y: Array) -> None:
    """y[n, h, w, o] = Σ image[n, h + i, w + j, c] · kernel[i, j, c, o]."""
    c, o = kernel.shape[2:]
    width = o if o % (2 * LANES) else 2 * LANES  # In panels, as the product kernel reads them.
    panels = xp.copy(kernel.reshape(3, 3, c, o // width, width).swapaxes(2, 3))
    u = _both_sides(xp, G, panels).reshape(36, o // width, c, width)
    xp.for_each(_correlate_group, [_groups(image, y)], [_groups(y, y)], [u], True)


def _correlate_group(xp: XP, image: Array, y: Array, u: Array) -> None:
    tiles, (_, panels, c, width) = _tiles(y), u.shape
    v, m = _by_point(xp, tiles, c), _by_point(xp, tiles, panels * width)
    _to_points(xp, BT, image, v)
    columns = m.reshape(36, -1, panels, width).swapaxes(1, 2)
    xp.matmul(v.reshape(36, 1, -1, c), u, out=columns)

    n, down, across = tiles
    rows = xp.empty((6, n, down, 4 * across, y.shape[3]), float32)
    _combine(A.T, [m[:, j] for j in range(6)], [rows[:, :, :, j::4] for j in range(4)])
    whole = y if y.shape[1] == 4 * down else xp.empty((n, 4 * down, *y.shape[2:]), float32)
    _combine(A.T, list(rows[:, :, :, : y.shape[2]]), [whole[:, i::4] for i in range(4)])
    if whole is not y:
        y[...] = whole[:, : y.shape[1]]


def correlate_images(xp: XP, image: Array, dy: Array, dkernel: Array) -> None:
    """dkernel[i, j, c, o] = Σ image[n, h + i, w + j, c] · dy[n, h, w, o]."""
    (c, o), transformed = dkernel.shape[2:], []
    for matrix, x in ((BT, image), (A, dy)):
        points, groups = _by_point(xp, _tiles(dy), x.shape[3]), _groups(x, dy)
        parts = points.reshape(6, 6, *groups.shape[:2], *points.shape[3:])
        body = functools.partial(_group_to_points, matrix)
        xp.for_each(body, [groups], [parts.transpose((2, 0, 1, 3, 4, 5, 6))], [], True)
        transformed.append(points.reshape(36, -1, x.shape[3]))
    sums = xp.swap(transformed[0]) @ transformed[1]
    _both_sides(xp, G.T, sums.reshape(6, 6, c, o), dkernel)


def _group_to_points(matrix: Array, xp: XP, x: Array, points: Array) -> None:
    _to_points(xp, matrix, x, points)


def _tiles(y: Array) -> tuple[int, int, int]:
    return len(y), math.ceil(y.shape[1] / 4), math.ceil(y.shape[2] / 4)


def _groups(x: Array, y: Array) -> Array:
    """x as groups of images, each of which makes enough of y's tiles."""
    n, down, across = _tiles(y)
    size = next((k for k in range(1, n) if n % k == 0 and k * down * across >= TILES), n)
    return x.reshape(n // size, size, *x.shape[1:])


def _by_point(xp: XP, tiles: Sequence[int], channels: int) -> Array:
    """Memory for [6, 6, *tiles, channels]. A spare row puts the points in different cache sets."""
    count = math.prod(tiles)
    return xp.empty((6, 6, count + 1, channels), float32)[:, :, :count].reshape(6, 6, *tiles, -1)


def _to_points(xp: XP, matrix: Array, x: Array, points: Array) -> None:
    """matrix·d·matrixᵀ for each tile d of x. Tiles start every 4 pixels; zeros fill the last."""
    (_, _, n, down, across, c), size = points.shape, matrix.shape[1]
    height, width = 4 * down + size - 4, 4 * across + size - 4
    x = xp.pad(x, ((0, 0), (0, height - x.shape[1]), (0, width - x.shape[2]), (0, 0)))
    x = x if x.strides[3] == 4 else xp.copy(x)  # With the channels last.
    rows = xp.empty((6, n, down, width, c), float32)
    _combine(matrix, [x[:, i : i + 4 * down - 3 : 4] for i in range(size)], list(rows))
    columns = [rows[:, :, :, j : j + 4 * across - 3 : 4] for j in range(size)]
    _combine(matrix, columns, [points[:, j] for j in range(6)])


def _both_sides(xp: XP, matrix: Array, x: Array, out: Array | None = None) -> Array:
    """matrix·x·matrixᵀ, over x's first two axes."""
    half = xp.empty((len(matrix), *x.shape[1:]), float32)
    out = xp.empty((len(matrix), len(matrix), *x.shape[2:]), float32) if out is None else out
    _combine(matrix, list(x), list(half))
    _combine(matrix, list(half.swapaxes(0, 1)), list(out.swapaxes(0, 1)))
    return out


def _combine(matrix: Array, sources: list[Array], targets: list[Array]) -> None:
    """targets = matrix·sources, element by element. It all fuses into one loop."""
    for row, target in zip(matrix.tolist(), targets):
        terms = [x if factor == 1 else x * factor for factor, x in zip(row, sources) if factor]
        target[...] = functools.reduce(operator.add, terms)
