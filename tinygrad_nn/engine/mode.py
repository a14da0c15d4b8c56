"""What each thread is doing: whether it records a graph, and which tools are watching."""

from __future__ import annotations

import functools
import inspect
import math
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from numpy import ndarray

from ..arrays.cpu import quiet_context

if TYPE_CHECKING:
    from .hooks import Hook

Function = TypeVar("Function", bound=Callable[..., Any])


class Kernels:
    """backends/kernels.py fills these in, so that large arrays can go to compiled kernels."""

    least_size = math.inf
    run: Callable[..., Any]


def _runner() -> Callable[..., Any]:
    on_numpy = quiet_context().run

    def run(function: Callable[..., Any], *args: Any) -> Any:
        for x in args:
            if type(x) is ndarray and x.size >= Kernels.least_size:
                return Kernels.run(on_numpy, function, *args)
        return on_numpy(function, *args)

    return run


class Mode(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True
        self.in_backward = False
        self.hooks: tuple[Hook, ...] = ()  # The tools that are watching, such as `study`.
        # All work on arrays is a call `run(function, xp, *args)`, so a tracer can see all of it.
        self.run = _runner()


mode = Mode()


def is_grad_enabled() -> bool:
    return mode.grad_enabled


class _GradMode:
    """Sets whether ops are recorded, as a context manager or a decorator."""

    enabled: bool

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        self = super().__new__(cls)
        if args and callable(args[0]):  # A bare `@no_grad`.
            self.__init__()  # type: ignore[misc]
            return self(args[0])
        return self

    def __init__(self) -> None:
        self.before: dict[int, list[bool]] = {}  # By thread, since threads may share an instance.

    def __enter__(self) -> None:
        self.before.setdefault(threading.get_ident(), []).append(mode.grad_enabled)
        mode.grad_enabled = self.enabled

    def __exit__(self, *error: object) -> None:
        mode.grad_enabled = self.before[threading.get_ident()].pop()

    def __call__(self, function: Function) -> Function:
        enabled = self.enabled

        def call(*args: Any, **kwargs: Any) -> Any:
            with set_grad_enabled(enabled):
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
            steps = function(*args, **kwargs)
            resume, sent = steps.send, None
            while True:
                try:
                    with set_grad_enabled(enabled):
                        item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = steps.send, (yield item)
                except BaseException as error:  # From `throw` or `close`.
                    resume, sent = steps.throw, error

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(Function, functools.wraps(function)(wrapper))


class no_grad(_GradMode):
    """Record nothing: results do not require gradients."""

    enabled = False


class enable_grad(_GradMode):
    """Record again, inside `no_grad`."""

    enabled = True


class inference_mode(_GradMode):
    """The same as `no_grad`."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__()
        self.enabled = not mode


class set_grad_enabled(_GradMode):
    """Turn recording on or off from now on or, in a `with`, until the block ends."""

    def __init__(self, enabled: bool) -> None:
        self.enabled, self.previous = bool(enabled), mode.grad_enabled
        mode.grad_enabled = self.enabled

    def __enter__(self) -> None:
        mode.grad_enabled = self.enabled

    def __exit__(self, *error: object) -> None:
        mode.grad_enabled = self.previous

    def __call__(self, function: Function) -> Function:
        mode.grad_enabled = self.previous
        return super().__call__(function)
