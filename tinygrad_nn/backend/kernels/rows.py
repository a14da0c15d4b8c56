"""Adding rows of one matrix to rows of another, which NumPy's `add.at` does slowly."""

from __future__ import annotations

import numpy as np

from ..namespace import Array, Index

_CHUNK = 8192  # Terms at a time, which bounds the dense matrix that stands for them.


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
    used, columns = distinct(picks, len(source))
    if count * len(used) <= 2 * len(rows) * source.shape[1]:  # Dense enough for a plain product.
        matrix = np.zeros(count * len(used), source.dtype)
        np.add.at(
            matrix, rows * len(used) + columns, source.dtype.type(1) if weights is None else weights
        )
        total = matrix.reshape(count, -1) @ (
            source if len(used) == len(source) else _terms(source, used, None)
        )
        if not np.isnan(total.max()):  # 0·inf would have spread NaN around.
            return total
    order = rows.argsort(kind="stable")
    return np.add.reduceat(_terms(*some(order)), np.diff(rows[order], prepend=-1).nonzero()[0], 0)
