"""Modules that hold other modules, or parameters, by position or by name."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, ClassVar, Generic, Self, TypeVar

from ..tensors.tensor import Tensor
from .module import Module
from .parameter import Parameter

__all__ = ["Sequential", "ModuleList", "ParameterList", "ModuleDict", "ParameterDict"]

T = TypeVar("T")


class _List(Module, Generic[T]):
    """A list whose items are the attributes "0", "1" and so on."""

    _kind: ClassVar[type[Any]] = Module

    def _checked(self, item: Any) -> Any:
        if not isinstance(item, self._kind):
            raise TypeError(
                f"{type(self).__name__} holds instances of {self._kind.__name__}, not {item!r}. "
                "Write nn.ReLU(), not nn.ReLU or a function, and unpack a list with *."
            )
        return item

    def _refill(self, items: list[T]) -> None:
        for name, _ in self._own(self._kind):
            delattr(self, name)
        self.extend(items)

    def __len__(self) -> int:
        return len(self._own(self._kind))

    def __iter__(self) -> Iterator[T]:
        return iter([item for item in vars(self).values() if isinstance(item, self._kind)])

    def _entry(self, index: Any) -> tuple[str, T]:
        entries = self._own(self._kind)
        if not -len(entries) <= operator.index(index) < len(entries):
            raise IndexError(f"{type(self).__name__}: no index {index} among {len(entries)} items")
        return entries[index]  # type: ignore[no-any-return]

    def __getitem__(self, index: Any) -> Any:
        return self._slice(index) if isinstance(index, slice) else self._entry(index)[1]

    def _slice(self, index: slice) -> Any:
        items: list[Any] = list(self)[index]
        return ModuleList(items) if self._kind is Module else ParameterList(items)

    def __setitem__(self, index: int, item: T) -> None:
        setattr(self, self._entry(index)[0], self._checked(item))

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._refill(items)

    def extend(self, items: Iterable[T]) -> Self:
        number = len(self)
        for item in [self._checked(item) for item in items]:
            while str(number) in vars(self):  # A slice of a Sequential keeps its old numbers.
                number += 1
            setattr(self, str(number), item)
        return self

    __iadd__ = extend

    def append(self, item: T) -> Self:
        return self.extend([item])

    def insert(self, index: int, item: T) -> Self:
        items = list(self)
        items.insert(index, self._checked(item))
        self._refill(items)
        return self

    def pop(self, key: int | slice) -> Any:
        item = self[key]
        del self[key]
        return item


class Sequential(_List[Module]):
    """Applies its modules one after the other. Give one dict to name them."""

    def __init__(self, *args: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            self.extend(args)  # type: ignore[arg-type]

    def _slice(self, index: slice) -> Sequential:
        return Sequential(OrderedDict(self._own(Module)[index]))

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other)

    def forward(self, input: Any) -> Any:
        for module in self.__dict__.values():
            if isinstance(module, Module):
                input = module(input)
        return input


class ModuleList(_List[Module]):
    """A list of modules that `parameters()`, `to` and `state_dict` can see into."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])


class ParameterList(_List[Parameter]):
    """A list of parameters. A plain tensor that is put in becomes one."""

    _kind = Parameter

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)  # type: ignore[arg-type]

    def _checked(self, item: Any) -> Parameter:
        return item if isinstance(item, Parameter) else Parameter(item)

    def extra_repr(self) -> str:
        return _described(enumerate(self))


class _Dict(Module, Generic[T]):
    """A dict whose items are attributes."""

    _kind: ClassVar[type[Any]] = Module

    def _entries(self) -> dict[str, T]:
        return dict(self._own(self._kind))

    def __getitem__(self, key: str) -> T:
        return self._entries()[key]

    def __setitem__(self, key: str, item: T) -> None:
        self._register_member(key, item, self._kind)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __len__(self) -> int:
        return len(self._entries())

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def keys(self) -> KeysView[str]:
        return self._entries().keys()

    def values(self) -> ValuesView[T]:
        return self._entries().values()

    def items(self) -> ItemsView[str, T]:
        return self._entries().items()

    def update(self, modules: Mapping[str, T] | Iterable[tuple[str, T]]) -> None:
        for key, item in dict(modules).items():
            self[key] = item

    def pop(self, key: str) -> T:
        item = self[key]
        delattr(self, key)
        return item

    def clear(self) -> None:
        for key in self:
            delattr(self, key)


class ModuleDict(_Dict[Module]):
    """A dict of modules that `parameters()`, `to` and `state_dict` can see into."""

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        super().__init__()
        self.update(() if modules is None else modules)


class ParameterDict(_Dict[Parameter]):
    """A dict of parameters. A plain tensor that is put in becomes one.

    As in PyTorch, the items of a plain dict are added in the order of their keys.
    """

    _kind = Parameter

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def __setitem__(self, key: str, item: Tensor) -> None:
        super().__setitem__(key, item if isinstance(item, Parameter) else Parameter(item))

    def update(self, parameters: Any) -> None:
        super().update(sorted(parameters.items()) if type(parameters) is dict else parameters)

    def get(self, key: str, default: Any = None) -> Any:
        return self._entries().get(key, default)

    def extra_repr(self) -> str:
        return _described(self.items())


def _described(parameters: Iterable[tuple[Any, Parameter]]) -> str:
    return "\n".join(f"({key}): {x.dtype} of shape {tuple(x.shape)}" for key, x in parameters)
