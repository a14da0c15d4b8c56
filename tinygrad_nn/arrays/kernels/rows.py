"""Adding rows of one matrix to rows of another, which NumPy's `add.at` does slowly."""

from __future__ import annotations

import numpy as np

from ..dtypes import NARROW
from ..namespace import Array, Index

_CHUNK = 8192  # Terms at a time, which bounds the dense matrix that stands for them.
_BAND = 32


def distinct(ids: Index, limit: int) -> tuple[Index, Index]:
    """Ticking off a table is faster than sorting, unless the table is far the larger."""
    if limit > 64 * len(ids) + 10_000:
        return np.unique(ids, return_inverse=True)
    seen, place = np.zeros(limit, bool), np.empty(limit, np.intp)
    seen[ids] = True
    found = seen.nonzero()[0]
    if len(found) == limit:
        return found, ids.astype(np.intp, copy=False)
    place[found] = np.arange(len(found))
    return found, place.take(ids)


def add_rows(out: Array, ids: Index, source: Array, picks: Index, weights: Array | None) -> None:
    if out.dtype in NARROW:
        wide = out.astype(np.float32)
        add_rows(wide, ids, source.astype(np.float32), picks, weights)
        out[...] = wide
        return
    if len(ids) * out.shape[1] < 1024:
        np.add.at(out, ids, _terms(source, picks, weights))
        return
    for at in range(0, len(ids), _CHUNK):
        span = slice(at, at + _CHUNK)
        targets, rows = distinct(ids[span], len(out))
        total = _totals(
            len(targets), rows, source, picks[span], weights if weights is None else weights[span]
        )
        if len(targets) == len(out):
            out += total
        else:
            total += out.take(targets, 0)
            out[targets] = total


def _terms(source: Array, picks: Index, weights: Array | None) -> Array:
    terms = source.take(picks, 0) if source.flags.c_contiguous else source[picks]
    if weights is not None:
        terms *= weights[:, None]
    return terms


def _totals(count: int, rows: Index, source: Array, picks: Index, weights: Array | None) -> Array:
    """`add_rows` into zeros, where each of the `count` rows has a term."""

    def some(which: Index) -> tuple[Array, Index, Array | None]:
        return source, picks[which], weights if weights is None else weights[which]

    if count > len(rows) / 4:  # Few repeats: copy one term for each row, then add the others.
        chosen, others = np.empty(count, np.intp), np.ones(len(rows), bool)
        chosen[rows] = np.arange(len(rows))
        others[chosen] = False
        total = _terms(*some(chosen))
        add_rows(total, rows[others], *some(others))
        return total
    (used, columns), width = distinct(picks, len(source)), source.shape[1]
    if count * len(used) <= len(rows) * min(2 * width, 128):  # Dense enough for a plain product.
        matrix, one = np.zeros(count * len(used), source.dtype), source.dtype.type(1)
        np.add.at(matrix, rows * len(used) + columns, one if weights is None else weights)
        factor = source if len(used) == len(source) else _terms(source, used, None)
        total = matrix.reshape(count, -1) @ factor
        if not np.isnan(total.max()):  # 0·inf would have spread NaN around.
            return total
    order = rows.astype(np.int16).argsort(kind="stable")  # A radix sort. A chunk's rows fit.
    rows = rows[order]
    if width >= _BAND:  # Once sorted, a band of rows has its terms together: a small product.
        total = np.empty((count, width), source.dtype)
        starts = rows.searchsorted(np.arange(0, count + _BAND, _BAND))
        for first, start, stop in zip(range(0, count, _BAND), starts, starts[1:]):
            band = total[first : first + _BAND]
            matrix = rows[start:stop] == np.arange(first, first + len(band))[:, None]
            np.matmul(matrix.astype(source.dtype), _terms(*some(order[start:stop])), band)
        if not np.isnan(total.max()):
            return total
    return np.add.reduceat(_terms(*some(order)), np.diff(rows, prepend=-1).nonzero()[0], 0)
