"""What each thread is doing: whether it records a graph, and which tools are watching."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from .backend.cpu import quiet_context

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])


class Hook:
    """The engine's one extension point. `compile`, `study` and `detect_anomaly` subclass it."""

    def forward(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """An op has turned these arguments into these Tensors."""

    def backward(self, node: Any, grad: Any, parts: Sequence[Any]) -> None:
        """A node has turned `grad` into one part for each parent, not yet summed to its shape."""

    def host(self, function: Callable[..., T], args: Sequence[Any]) -> T:
        """Make a call on behalf of `on_host`. Only the outermost hook is asked."""
        return function(*args)

    def escape(self, how: str) -> None:
        """A tensor's values have reached Python, or Python has reached into a tensor."""


class Mode(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True
        self.hooks: tuple[Hook, ...] = ()
        # All work on arrays is a call `run(function, xp, *args)`, so a tracer can see all of it.
        self.run: Callable[..., Any] = quiet_context().run


mode = Mode()


@contextmanager
def watching(hook: Hook) -> Iterator[None]:
    """Show this thread's work to a hook."""
    mode.hooks += (hook,)
    try:
        yield
    finally:
        mode.hooks = tuple(other for other in mode.hooks if other is not hook)


def on_host(function: Callable[..., T], *args: Any) -> T:
    """Call a function whose result changes from step to step, as a random draw or a schedule does.

    A compiled step calls it again on each replay. The result, which is None, a NumPy array or
    nested sequences of numbers, may only be passed on to `mode.run`.
    """
    hooks = mode.hooks
    return hooks[0].host(function, args) if hooks else function(*args)


def escape(how: str) -> None:
    for hook in mode.hooks:
        hook.escape(how)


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
            steps, sent = function(*args, **kwargs), None
            while True:
                try:
                    with set_grad_enabled(enabled):
                        item = steps.send(sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield item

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
