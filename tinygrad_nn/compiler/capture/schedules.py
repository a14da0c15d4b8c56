"""A user's own code inside a host call, such as the function of a `LambdaLR`.

It runs again on each replay, so what it reads needs no guard. But the rest of a replay would miss
what it changes, and it would not see the step's gradients, which are delivered at the end.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import types
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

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
        if writes(code) or in_place or "grad" in code.co_names:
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


def checked(function: Callable[..., T], guards: Guards) -> Callable[..., T]:
    """The host call, made an error if it changes guarded state in a way that was not foreseen."""

    @functools.wraps(function)
    def call(*args: Any) -> T:
        result = function(*args)
        if changed := guards.broken():
            raise RuntimeError(
                f"compile: a schedule changed {changed} in the middle of a replay, and the rest of "
                "the step would not see that. Step the scheduler outside the compiled function."
            )
        return result

    call.__self__ = getattr(function, "__self__", None)  # type: ignore[attr-defined]
    return call
