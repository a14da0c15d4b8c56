"""Showing a module's hooks the gradients of its inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..arrays.namespace import XP
from ..engine.graph import Node
from ..engine.hooks import escape
from ..engine.mode import mode
from ..engine.outputs import split_outputs, view_of
from ..engine.state import node_of, storage_of, wrap
from ..errors import ShapeError
from ..tensors.tensor import Tensor

Gradients = tuple[Tensor | None, ...]


class _Tap(Node):
    """y = x for several tensors at once, so that one function sees all their gradients together."""

    name = "BackwardHook"

    def __init__(self, tensors: dict[int, Tensor], count: int, see: Callable[..., Any]) -> None:
        parents: list[Any] = [node_of(x) for x in tensors.values()]
        super().__init__(parents, parents[0].xp, None, None)
        self.places, self.count, self.see = list(tensors), count, see

    def backward(self, xp: XP, grad: Any) -> Sequence[Any]:
        recording = xp is not self.xp
        grads: list[Any] = [None] * self.count
        for i, part in grad.items():  # Copies, since a hook may keep one or write to it.
            grads[self.places[i]] = (part if recording else wrap(part)).clone()
        grads = self.see(tuple(grads))
        parts = [grads[place] for place in self.places]
        for x, parent in zip(parts, self.parents):
            if x is not None and parent and (x.shape, x._xp) != (parent.shape, parent.xp):
                raise ShapeError(
                    f"a backward hook was given {parent.shape} on {parent.xp.device}, but "
                    f"returned {tuple(x.shape)} on {x.device}"
                )
        return [x if x is None or recording else mode.run(view_of, x._xp, x._array) for x in parts]


def _tapped(values: Sequence[Any], see: Callable[[Gradients], Any]) -> dict[int, Tensor]:
    """A copy of each of the values that needs a gradient, by position."""
    tensors = {i: x for i, x in enumerate(values) if isinstance(x, Tensor) and x.requires_grad}
    copies = {i: x.detach().clone() for i, x in tensors.items()}
    if copies:
        split_outputs(_Tap(tensors, len(values), see), list(copies.values()))
    return copies


class HookedCall:
    """One call of a module that has backward hooks."""

    def __init__(self, module: Any, hooks: list[Callable[..., Any]]) -> None:
        escape("a backward hook")
        self.module, self.hooks = module, hooks
        self.grad_output: Gradients | None = None

    def inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        copies = _tapped(args, self._call_hooks)
        self.count = len(args)
        self.versions = [(v := storage_of(x).version, v.time) for x in copies.values()]
        return tuple([copies.get(i, x) for i, x in enumerate(args)])

    def outputs(self, result: Any) -> Any:
        if any(version.time != time for version, time in self.versions):
            raise RuntimeError(
                f"{type(self.module).__name__} has a backward hook, so it cannot change its input "
                "in place; use inplace=False"
            )
        if not isinstance(result, Tensor | tuple):
            raise TypeError(
                f"{type(self.module).__name__} has a backward hook, so it must return a tensor or "
                f"a tuple, not a {type(result).__name__}"
            )
        given = result if isinstance(result, tuple) else (result,)
        copies = _tapped(given, self._keep)
        values = [copies.get(i, y) for i, y in enumerate(given)]
        return getattr(result, "_make", tuple)(values) if given is result else values[0]

    def _keep(self, grad_output: Gradients) -> Gradients:
        self.grad_output = tuple([x if x is None else x.clone() for x in grad_output])
        if not self.versions:  # No gradient will reach an input, so there is nothing to wait for.
            self._call_hooks((None,) * self.count)
        return grad_output

    def _call_hooks(self, grad_input: Gradients) -> Gradients:
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is None:  # This pass did not come through the outputs.
            return grad_input
        for hook in self.hooks:
            if (changed := hook(self.module, grad_input, grad_output)) is not None:
                if not isinstance(changed, tuple | list) or len(changed) != self.count:
                    raise RuntimeError(
                        f"a backward hook must return None or a tuple of {self.count} gradients"
                    )
                grad_input = tuple(changed)
        return grad_input
