"""The CuPy namespace. CuPy wraps an index that is out of range, so this checks each one."""

from __future__ import annotations

import importlib
from typing import Any

from .namespace import Array, Namespace


class CuPy(Namespace):
    def to_host(self, array: Array) -> Array:
        return array.get()

    def erf64(self, x: Array) -> Array:
        return importlib.import_module("cupyx.scipy.special").erf(x)

    def take(self, x: Array, index: tuple[Any, ...]) -> Array:
        self._check(x, index)
        return x[index]

    def put(self, x: Array, index: tuple[Any, ...], values: Array) -> None:
        self._check(x, index)
        x[index] = values

    def _check(self, x: Array, index: tuple[Any, ...]) -> None:
        for axis, (size, part) in enumerate(zip(x.shape, index)):
            if not isinstance(part, slice):
                message = f"index {{}} is out of bounds for axis {axis} with size {size}"
                self.check_range(part, -size, size, message)
