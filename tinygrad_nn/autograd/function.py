"""Custom ops in PyTorch's style, written on Tensors."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..arrays.dtypes import FLOATS, Named
from ..arrays.namespace import XP
from ..engine.graph import Node
from ..engine.hooks import Hook, watching
from ..engine.mode import mode, no_grad
from ..engine.outputs import Output, view_of
from ..engine.state import exposed, node_of, storage_of, wrap
from ..errors import ShapeError
from ..ops.apply import values_to_save
from ..ops.promotion import constant
from ..ops.writes import broadcasts_to
from ..tensors.tensor import Tensor


class Context:
    """What `forward` hands to `backward`. Other values can be set on it as attributes."""

    saved_tensors: tuple[Any, ...] = ()

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._non_differentiable: tuple[Tensor, ...] = ()  # Private: other names are the user's.

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        self._non_differentiable = outputs


class Function:
    """Subclass it with static `forward(ctx, *args)` and `backward(ctx, *grads)`; call `apply`.

    `backward` returns a gradient, or None, for each argument. For second derivatives it must be
    made of tensor ops on saved inputs and outputs. If it holds any other tensor, whose history is
    unknown, a second derivative is refused.
    """

    forward: Any
    backward: Any
    setup_context: Any = None

    @classmethod
    def apply(cls, *args: Any) -> Any:
        recording = mode.grad_enabled
        parents = [node_of(x) if recording and isinstance(x, Tensor) else None for x in args]
        ctx = Context(tuple(parent is not None for parent in parents))
        versions = [storage_of(x).version for x in args if isinstance(x, Tensor)]
        before = [version.time for version in versions]
        with no_grad():
            if cls.setup_context:
                result = cls.forward(*args)
                cls.setup_context(ctx, args, result)
            else:
                result = cls.forward(ctx, *args)
        if not any(parents):
            return result
        if before != [version.time for version in versions]:
            raise RuntimeError(
                f"{cls.__name__}.forward changed an input in place; change a clone()"
            )
        given = result if isinstance(result, tuple) else (result,)
        node = FunctionNode(cls, ctx, args, parents, given)
        outputs = tuple(node.attach(i, y) for i, y in enumerate(given))
        for hook in mode.hooks:
            hook.forward(cls.__name__, args, [y for y in outputs if isinstance(y, Tensor)])
        return outputs if isinstance(result, tuple) else outputs[0]


class FunctionNode(Node):
    """One use of a Function. It holds arrays, not Tensors, so it forms no cycle."""

    def __init__(
        self,
        function: type[Function],
        ctx: Context,
        args: Sequence[Any],
        parents: list[Node | None],
        outputs: Sequence[Any],
    ) -> None:
        super().__init__(parents, next(filter(None, parents)).xp, None, None)
        self.function, self.name = function, function.__name__
        self.layouts = [
            (y.shape, y.dtype, y._xp) if isinstance(y, Tensor) else None for y in outputs
        ]
        marked = vars(ctx).pop("_non_differentiable")
        self.non_differentiable = [any(y is other for other in marked) for y in outputs]
        self.outputs: dict[int, weakref.ref[Output]] = {}
        self.opaque = False  # Whether `backward` reads a value that has lost its history.

        def keep(x: Any) -> Any:
            if not isinstance(x, Tensor):
                self.opaque |= _holds_values(x)
                return x
            source: Any = next((i for i, y in enumerate(outputs) if y is x), None)
            if any(x is arg for arg in args):
                source = node_of(x)
            elif source is None and x.is_floating_point():
                self.opaque = True
            return _Kept(values_to_save(x, self.versions), source)

        attributes = {name: keep(x) for name, x in vars(ctx).items() if name != "saved_tensors"}
        self.saved = ([keep(x) for x in ctx.saved_tensors], attributes)

    def attach(self, position: int, y: Any) -> Any:
        """An output with its place in the graph: a copy, since `forward` may return an input."""
        is_float = isinstance(y, Tensor) and y.is_floating_point()
        if not is_float or self.non_differentiable[position]:
            return y
        y = y.detach().clone()
        y._node = self._output(position, y._array)
        return y

    def _output(self, position: int, array: Any) -> Output:
        node = self.outputs[position]() if position in self.outputs else None
        node = node or Output(self, position, array)
        self.outputs[position] = weakref.ref(node)
        return node

    def backward(self, xp: XP, grad: Any) -> Sequence[Any]:
        recording = xp is not self.xp

        def restore(x: Any) -> Any:
            if not isinstance(x, _Kept):
                return x
            source = self._output(x.source, x.array) if isinstance(x.source, int) else x.source
            return wrap(x.array, source if recording else None, exposed()).clone()

        tensors, attributes = self.saved
        ctx = Context(())
        vars(ctx).update({name: restore(value) for name, value in attributes.items()})
        ctx.saved_tensors = tuple(map(restore, tensors))
        grads = [self._incoming(grad.get(i), i, recording) for i in range(len(self.layouts))]
        with watching(_EscapeWatcher(self)) if recording else nullcontext():
            result = self.function.backward(ctx, *grads)
        parts = list(result) if isinstance(result, tuple | list) else [result]
        if len(parts) < len(self.parents) or any(p is not None for p in parts[len(self.parents) :]):
            raise RuntimeError(
                f"{self.name}.backward returned {len(parts)} gradients for {len(self.parents)} "
                "arguments; return None for each that needs none"
            )
        return [self._outgoing(*pair, grads, recording) for pair in zip(parts, self.parents)]

    def _incoming(self, grad: Any, position: int, recording: bool) -> Tensor | None:
        """A copy, since users' rules often write to it. An unused output gets zeros."""
        if grad is not None:
            return (grad if recording else wrap(grad)).clone()
        if (layout := self.layouts[position]) is None:
            return None
        shape, dtype, xp = layout
        return constant(0, dtype, xp, tuple(shape))

    def _outgoing(self, part: Any, parent: Node | None, grads: list[Any], recording: bool) -> Any:
        if part is None or parent is None:
            return None
        if not isinstance(part, Tensor):
            got = "a NumPy array" if isinstance(part, np.ndarray) else type(part).__name__
            raise ShapeError(
                f"{self.name}.backward must return a tensor, but got {got}; wrap it in as_tensor()"
            )
        if part._xp is not parent.xp or not broadcasts_to(parent.shape, part.shape):
            raise ShapeError(
                f"{self.name}.backward must return a tensor of shape {parent.shape} on "
                f"{parent.xp.device}, but got {tuple(part.shape)} on {part.device}"
            )
        if not recording:
            return mode.run(view_of, part._xp, part._array)  # The user may still hold the array.
        if self.opaque:
            sources = [*self.parents, *(node_of(g) for g in grads if g is not None)]
            part = part.detach().clone()
            part._node = Undefined(sources, part._xp, tuple(part.shape), part.dtype)
            part._node.name = self.name
        return part


class _Kept:
    """A saved tensor's values, and its node or its position among the outputs."""

    def __init__(self, array: Any, source: Node | int | None) -> None:
        self.array, self.source = array, source


def _holds_values(x: Any) -> bool:
    if isinstance(x, list | tuple | dict):
        return any(map(_holds_values, x.values() if isinstance(x, dict) else x))
    return hasattr(x, "dtype") and x.dtype.kind in FLOATS and type(x) is not Named


class _EscapeWatcher(Hook):
    """Notices a `backward` that computes outside the graph, as through `.numpy()`."""

    def __init__(self, node: FunctionNode) -> None:
        self.node = node

    def escape(self, how: str) -> None:
        self.node.opaque = True


class Undefined(Node):
    """Stands where a derivative is not known, so that asking for it is an error and not a zero."""

    def backward(self, xp: XP, grad: Any) -> Sequence[Any]:
        raise RuntimeError(
            f"{self.name} has no second derivative: its backward reads values that have no history."
            " Save only its inputs and outputs, and compute the rest from them with tensor ops."
        )
