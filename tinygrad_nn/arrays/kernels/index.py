"""Indexing by arrays. NumPy is several times faster with one array than with one for each axis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..namespace import XP, Array, Index, Namespace, Shape
from . import SMALL
from .layout import memory_order
from .rows import add_rows

_ALL = slice(None)


def _positions(sizes: Shape, steps: Shape, index: Any) -> Index | None:
    """Σ index[i]·steps[i], or None if an index is out of range, so that NumPy can say so."""
    terms = []
    for size, step, part in zip(sizes, steps, index):
        part = part.astype(np.intp, copy=False)
        if not part.size:
            return None
        if part.view(np.uintp).max() >= size:  # Unsigned, a negative index is a huge one.
            if part.min() < -size or part.max() >= size:
                return None
            part = part + size * (part < 0)
        terms.append(part if step == 1 else part * step)
    first, *others = sorted(terms, key=np.size)
    try:
        return sum(others, first)
    except ValueError:
        return None


def _c_steps(sizes: Shape) -> Shape:
    return tuple(math.prod(sizes[i + 1 :]) for i in range(len(sizes)))


def _flat(x: Array, index: tuple[Any, ...]) -> tuple[Array, Any]:
    """x[index] as an equal expression with one index array, where that is possible and pays."""
    if x.size < SMALL or x.ndim < 2 or len(index) != x.ndim:
        return x, index
    if any(type(part) is not np.ndarray for part in index):
        return x, index
    memory = x.transpose(memory_order(x))
    if not memory.flags.c_contiguous or math.prod([part.size for part in index]) < SMALL**1.5:
        return x, index
    places = _positions(x.shape, tuple(stride // x.itemsize for stride in x.strides), index)
    return (x, index) if places is None else (memory.reshape(-1), (places,))


def _along_one_axis(index: tuple[Any, ...]) -> bool:
    """Whether it is like [:, :, i]."""
    for part in index[:-1]:
        if type(part) is not slice or part != _ALL:
            return False
    return type(index[-1]) is np.ndarray


def take(xp: XP, x: Array, index: tuple[Any, ...]) -> Array:
    x, index = _flat(x, index)
    if x.flags.c_contiguous and len(index) <= x.ndim and _along_one_axis(index):
        return x.take(index[-1], len(index) - 1)
    return x[index]


def put(xp: XP, x: Array, index: tuple[Any, ...], values: Array) -> None:
    x, index = _flat(x, index)
    x[index] = values


def add_at(xp: XP, x: Array, index: tuple[Any, ...], values: Array) -> None:
    """`add.at` is fast only on a vector, so give each term one position, or one row."""
    if np.size(values) < 256 or not x.size:
        return Namespace.add_at(xp, x, index, values)
    if len(index) > 1 and _along_one_axis(index):  # x[:, :, i] is x[grid, grid, i].
        grids = np.ix_(*map(np.arange, x.shape[: len(index) - 1]))
        index = (*(grid.reshape(grid.shape + (1,) * index[-1].ndim) for grid in grids), index[-1])
    x, index = _flat(x, index)
    places = None
    if x.ndim == 1 and x.flags.c_contiguous and type(index[0]) is np.ndarray:
        places = index[0]
    elif x.flags.c_contiguous and all(type(part) is np.ndarray for part in index):
        places = _positions(x.shape, _c_steps(x.shape[: len(index)]), index)
    if places is None:
        return Namespace.add_at(xp, x, index, values)
    rest = x.shape[len(index) :]
    terms = xp.broadcast_to(values, (*places.shape, *rest)).reshape(places.size, -1)
    if math.prod(rest) == 1:
        return Namespace.add_at(xp, x.reshape(-1), (places.ravel(),), terms.ravel())
    rows = x.reshape(-1, math.prod(rest))
    return add_rows(rows, places.ravel(), terms, np.arange(places.size), None)


def may_repeat(xp: XP, shape: Shape, index: tuple[Any, ...]) -> bool:
    """Here the answer is exact. Slices repeat nothing, so only the arrays are looked at."""
    sizes, parts = zip(*[pair for pair in zip(shape, index) if type(pair[1]) is np.ndarray])
    places = _positions(sizes, _c_steps(sizes), parts)
    if places is None:
        return True
    if places.size < 100:
        return bool(len(set(places.ravel().tolist())) < places.size)
    if math.prod(sizes) > 64 * places.size:
        return bool(len(np.unique(places)) < places.size)
    seen = np.zeros(math.prod(sizes), bool)
    seen[places] = True
    return bool(np.count_nonzero(seen) < places.size)


def last_writes(xp: XP, shape: Shape, index: tuple[Any, ...], values: Array) -> tuple[Index, Array]:
    """A compiled step cannot ask `may_repeat` beforehand, so it is asked here."""
    if xp.may_repeat(shape, index):
        return Namespace.last_writes(xp, shape, index, values)
    return np.ones(values.shape, bool), values.copy()


def nonzero(xp: XP, x: Array) -> tuple[Index, ...]:
    """NumPy searches a vector many times faster than a matrix."""
    if x.size < SMALL or x.ndim == 1:
        return x.nonzero()  # type: ignore[no-any-return]
    rest, found = np.flatnonzero(x), []
    for size in x.shape[:0:-1]:
        outer = rest // size
        found.append(rest - outer * size)
        rest = outer
    return rest, *found[::-1]


def check_labels(xp: XP, labels: Index, classes: int, ignore: int, message: str) -> Index:
    if labels.size:
        low, high = int(labels[labels.argmin()]), int(labels[labels.argmax()])
        if low >= 0 and high < classes and not low <= ignore <= high:
            return None
    return Namespace.check_labels(xp, labels, classes, ignore, message)


def pick(xp: XP, x: Array, labels: Index) -> Array:
    return x[np.arange(len(x)), labels]


def minus_one_at(xp: XP, x: Array, labels: Index) -> Array:
    x[np.arange(len(x)), labels] -= 1
    return x
