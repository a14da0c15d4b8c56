"""Three ways to hold a gradient without writing out its zeros."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .namespace import Array, Index, Shape


class Patch(NamedTuple):
    """A gradient that is `values` at `where` and zero elsewhere."""

    shape: Shape
    where: tuple[Any, ...]
    values: Array
    views: tuple[Any, ...] = ()  # If `where` indexes a view: each op and option that makes it.


class Zeroed(NamedTuple):
    """A gradient that is `values`, but zero at `where`, with the zeros not yet written."""

    values: Array
    where: tuple[Any, ...]


class Rows(NamedTuple):
    """A gradient that is zero in most rows: row ids[i] gets weights[i] · source[picks[i]]."""

    shape: Shape
    ids: Index
    source: Array
    picks: Index
    weights: Array | None
