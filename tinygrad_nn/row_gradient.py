"""The `.grad` of an embedding with `sparse=True`."""

from __future__ import annotations

from typing import Any

from ._tensor import Tensor
from .backend.devices import NAMESPACES
from .backend.namespace import Rows
from .gradients import dense
from .mode import mode
from .variable import Variable


class RowGradient(Tensor):
    """A gradient held as its few rows that are not zero. An optimizer can update just those.

    Any other use writes the zeros out, and from then on it is an ordinary Tensor.
    """

    __slots__ = ("rows",)
    rows: Rows | None

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._node = self._storage = self._view = self._grad = None

    def __getattr__(self, name: str) -> Any:
        if name != "_array" or self.rows is None:
            raise AttributeError(f"'Tensor' object has no attribute {name!r}")
        self._array = mode.run(dense, NAMESPACES[type(self.rows.source)], self.rows)
        self.rows = None
        return self._array


Variable.row_gradient_type = RowGradient
