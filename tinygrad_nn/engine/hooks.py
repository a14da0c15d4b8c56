"""Two kinds of hook: a tool that watches the engine, and a user's function on one gradient."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from ..arrays.namespace import XP, by_name
from ..errors import ShapeError
from .mode import mode
from .state import TensorState, wrap

T = TypeVar("T")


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


class RemovableHandle:
    """What registering a hook returns. `remove()` takes the hook off again."""

    def __init__(self, hooks: dict[Any, Any], hook: Callable[..., Any]) -> None:
        self.hooks, self.key = hooks, object()
        hooks[self.key] = hook

    def remove(self) -> None:
        self.hooks.pop(self.key, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


class GradientHooks(dict[Any, Callable[..., Any]]):
    """The hooks of one node. Each sees a copy of the gradient, and may return another."""

    def __call__(self, xp: XP, grad: Any) -> Any:
        escape("a gradient hook")
        recording = isinstance(grad, TensorState.tensor_type)
        x = grad.clone() if recording else wrap(mode.run(by_name, xp, "copy", grad, "K"))
        for hook in list(self.values()):
            result = hook(x)
            if result is None:
                continue
            if (result.shape, result.dtype, result.device) != (x.shape, x.dtype, x.device):
                raise ShapeError(
                    f"a gradient hook was given {tuple(x.shape)} {x.dtype} on {x.device}, but "
                    f"returned {tuple(result.shape)} {result.dtype} on {result.device}"
                )
            x = result
        return x if recording else x._array
