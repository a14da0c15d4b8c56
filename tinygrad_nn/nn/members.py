"""A module's `_modules`, `_parameters` and `_buffers`.

PyTorch keeps a module's members in those three dicts. Here they are plain attributes, so each dict
is made when it is asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any


class Members:
    """An attribute that gives one such dict, from the names of two of the module's methods."""

    def __init__(self, lister: str, adder: str) -> None:
        self.lister, self.adder = lister, adder

    def __get__(self, module: Any, owner: type | None = None) -> Any:
        if module is None:
            return self
        return _Table(module, getattr(module, self.lister), getattr(module, self.adder))


class _Table(MutableMapping[str, Any]):
    """Changing it changes the module."""

    def __init__(self, module: Any, listed: Callable[[], Any], add: Callable[..., None]) -> None:
        self.module, self.listed, self.add = module, listed, add

    def copy(self) -> dict[str, Any]:
        return dict(self.listed())

    def __getitem__(self, name: str) -> Any:
        return self.copy()[name]

    def __setitem__(self, name: str, member: Any) -> None:
        if name in self:  # A buffer stays as persistent as it was.
            setattr(self.module, name, member)
        else:
            self.add(name, member)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self.module, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.copy())

    def __len__(self) -> int:
        return len(self.listed())

    def keys(self) -> Any:
        return self.copy().keys()

    def values(self) -> Any:
        return self.copy().values()

    def items(self) -> Any:
        return self.copy().items()

    def __repr__(self) -> str:
        return repr(self.copy())
