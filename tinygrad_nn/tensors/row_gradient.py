"""The `.grad` of an embedding with `sparse=True`."""

from __future__ import annotations

from typing import Any

from ..arrays.devices import NAMESPACES
from ..arrays.sparse import Rows
from ..engine.mode import mode
from ..engine.sparse import dense
from ..engine.state import TensorState, wrap
from .tensor import Tensor


class RowGradient(Tensor):
    """A gradient held as its few rows that are not zero. An optimizer can update just those.

    Any other use writes the zeros out, and from then on it is an ordinary Tensor.
    """

    __slots__ = ("rows",)
    rows: Rows | None

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        del wrap(None, into=self)._array

    def __getattr__(self, name: str) -> Any:
        if name != "_array" or self.rows is None:
            raise AttributeError(f"'Tensor' object has no attribute {name!r}")
        self._array = mode.run(dense, NAMESPACES[type(self.rows.source)], self.rows)
        self.rows = None
        return self._array


TensorState.row_gradient_type = RowGradient
