"""A call's arguments. Only calls of the same kind may share a trace."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Container
from typing import Any

from ...arrays.dtypes import DEFAULTS
from ...engine.mode import mode
from ...engine.state import node_of
from ...engine.views import lay_out
from ...tensors import creation
from ...tensors.tensor import Tensor
from .guards import fingerprint, is_plain


class Arguments:
    """A call's tensors, its other objects, and a key that is equal for calls of the same kind."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.tensors: list[Tensor] = []
        self.objects: list[Any] = []
        self.containers: list[Any] = []  # The tuples, lists and dicts that were looked into.
        key: list[Any] = [mode.grad_enabled, DEFAULTS[float], creation._default_device]
        self._add(args, key)
        if kwargs:
            key.append("**")  # Or else f(a=1) would have the key of f(("a", 1)).
            self._add(kwargs.items(), key)
        if len(self.tensors) > 1 and len({id(x._array) for x in self.tensors}) < len(self.tensors):
            # f(x, x) is not a call of the same kind as f(x, y).
            for ids in (list(map(id, self.tensors)), [id(x._array) for x in self.tensors]):
                key.append(tuple(map(ids.index, ids)))
        if len(self.containers) > 1 and len({*map(id, self.containers)}) < len(self.containers):
            ids = list(map(id, self.containers))
            key.append(("containers", *map(ids.index, ids)))
        self.key = tuple(key)

    def _add(self, values: Any, key: list[Any]) -> None:
        for x in values:
            if isinstance(x, Tensor):
                if not x._array.flags.c_contiguous:
                    lay_out(x)  # Or else the step might, which is a change that no replay makes.
                array, node = x._array, node_of(x)
                role = node and (bool(node.parents), not node.owner, bool(node.hooks) and id(node))
                kind = type(array), type(x), not x.__dict__
                key.append((array.shape, array.dtype, array.strides, kind, role))
                self.tensors.append(x)
            elif is_plain(x):
                key.append(fingerprint(x))
            elif type(x) in (list, dict) or (isinstance(x, tuple) and not hasattr(x, "__dict__")):
                key.append((type(x), len(x)))
                self.containers.append(x)
                self.objects.append(type(x))  # A named tuple may have methods.
                self._add(x.items() if type(x) is dict else x, key)
            else:
                key.append(id(x))
                self.objects.append(x)

    def aliases(self, reached: Container[int]) -> list[int | None]:
        """For each container, its id if the step can also reach it by name, as in `x is first`."""
        return [id(x) if id(x) in reached else None for x in self.containers]

    def by_name(self, function: Callable[..., Any]) -> dict[str, Arguments]:
        """Each argument alone, under the name of its parameter."""
        try:
            bound = inspect.signature(function).bind_partial(*self.args).arguments
        except (TypeError, ValueError):
            bound = {"x": self.args}
        return {name: Arguments((x,), {}) for name, x in (bound | self.kwargs).items()}
