"""A user's own code inside a host call, such as the function of a `LambdaLR`.

It runs again on each replay, so what it reads needs no guard. But the rest of a replay would miss
what it changes, and it would not see the step's gradients, which are delivered at the end.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from ...engine.graph import now
from ...tensors.tensor import Tensor
from . import known
from .bytecode import writes
from .guards import Guards

T = TypeVar("T")


def schedules_in(scheduler: Any) -> list[Any]:
    """A scheduler and those that it chains, though some may take their turn only later."""
    return [scheduler, *(y for x in getattr(scheduler, "_schedulers", ()) for y in schedules_in(x))]


def unsafe_later(scheduler: Any) -> list[str | None]:
    """`unsafe_code` for each function of a user's in a schedule that may not have run yet."""
    found = []
    for x in (scheduler.step, scheduler.get_lr, *getattr(scheduler, "lr_lambdas", ())):
        x = getattr(x, "func", x)
        x = x if inspect.isroutine(x) else x.__call__
        function = getattr(x, "__func__", x)
        if type(function) is types.FunctionType and _is_users(function):
            own = {**_closure(function), "self": getattr(x, "__self__", None)}
            found.append(unsafe_code(function.__code__, function.__globals__, own))
    return found


def unsafe_code(
    code: types.CodeType, outer: Mapping[str, Any], own: Mapping[str, Any]
) -> str | None:
    """The name of a function that this one may call, on any branch, and that does such things."""
    owner = own.get("self")
    methods = {name: x for kind in type(owner).__mro__[::-1] for name, x in vars(kind).items()}
    waiting: list[tuple[types.CodeType, Mapping[str, Any]]] = []
    waiting.append((code, {**methods, **outer, **own}))
    seen = set()
    while waiting:
        code, scope = waiting.pop()
        in_place = any(name[-1] == "_" != name[0] for name in code.co_names)
        if writes(code) or in_place or {"grad", "is_grad_enabled"} & set(code.co_names):
            return code.co_qualname
        seen.add(id(code))
        waiting += [(x, scope) for x in code.co_consts if inspect.iscode(x)]
        for x in map(scope.get, code.co_names + code.co_freevars):
            if type(x) is types.FunctionType and id(x.__code__) not in seen and _is_users(x):
                waiting.append((x.__code__, {**methods, **x.__globals__, **_closure(x)}))
    return None


def _is_users(function: types.FunctionType) -> bool:
    return not known.is_ours(function.__module__) and not known.is_library(function.__module__)


def _closure(function: types.FunctionType) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # It is empty.
            found[name] = cell.cell_contents
    return found


def settings_in(values: Iterable[Any], found: set[int]) -> set[int]:
    """Add the ids of these, and of all in the lists, tuples and dicts among them."""
    for x in values:
        if id(x) not in found:
            found.add(id(x))
            if isinstance(x, list | tuple | dict):
                settings_in(x.values() if isinstance(x, dict) else x, found)
    return found


class _Undelivered:
    """Stands for each `.grad` while a replay runs a user's schedule."""

    def _refuse(self, *args: Any) -> Any:
        raise RuntimeError(
            "compile: a schedule read a gradient in the middle of a replay, which has not stored "
            "it yet. Step the scheduler outside the compiled function."
        )

    __getattr__ = __getitem__ = __bool__ = _refuse


def checked(
    function: Callable[..., T], guards: Guards, tensors: Sequence[Tensor]
) -> Callable[..., T]:
    """The host call, made an error if it reads a gradient or changes guarded state after all."""
    undelivered: Any = _Undelivered()

    @functools.wraps(function)
    def call(*args: Any) -> T:
        grads, start, changed = [x._grad for x in tensors], now(), None
        try:
            for x in tensors:
                x._grad = undelivered
            result = function(*args)
        finally:
            for x, grad in zip(tensors, grads):
                if x._grad is not undelivered or (x._storage and x._storage.version.time > start):
                    changed = "a tensor or its .grad"
                x._grad = grad
        if changed := changed or guards.broken():
            raise RuntimeError(
                f"compile: a schedule changed {changed} in the middle of a replay, and the rest of "
                "the step would not see that. Step the scheduler outside the compiled function."
            )
        return result

    call.__self__ = getattr(function, "__self__", None)  # type: ignore[attr-defined]
    return call
