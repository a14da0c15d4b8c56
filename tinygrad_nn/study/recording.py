"""Noting, during the forward pass, what a graph does not hold: lines, values, names and modules."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

from ..autograd.notes import Switch, note_of, take_note, user_frame
from ..engine.hooks import Hook
from ..nn.module import Module
from ..tensors.tensor import Tensor

Names = dict[int, tuple[str, Tensor]]  # By the id of a tensor's node or, if none, of its array.


class Call:
    """One call of a module, which a picture can fold into a box."""

    def __init__(self, name: str, kind: str) -> None:
        self.name, self.kind = name, kind


def _public(scope: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in scope.items() if not name.startswith("_")}


def _variables(frame: FrameType) -> dict[str, Any]:
    """A frame's local variables, less the private ones."""
    scope = frame.f_locals
    found = _public(scope)
    if sys.version_info < (3, 13) and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        # Here f_locals is a copy that stays on the frame, and would keep dead tensors alive.
        for name, value in found.items():
            if isinstance(value, Tensor):
                del scope[name]
    return found


def _named_tensors(scope: dict[str, Any]) -> Iterator[tuple[str, Tensor]]:
    """The tensors in these variables and their modules, lists and dicts, best names first."""
    yield from ((name, x) for name, x in scope.items() if isinstance(x, Tensor))
    for name, module in scope.items():
        if isinstance(module, Module):
            yield from module.named_parameters(name)
    for name, group in scope.items():
        if type(group) in (list, tuple, dict) and len(group) <= 1000:
            items = group.items() if type(group) is dict else enumerate(group)
            yield from ((f"{name}[{key!r}]", x) for key, x in items if isinstance(x, Tensor))


def callers_names() -> Names:
    """The tensors that the user's code can name at this moment."""
    frame, names = user_frame(), Names()
    for scope in (_variables(frame), _public(frame.f_globals)):
        for name, x in _named_tensors(scope):
            names.setdefault(id(x._node or x._array), (name, x))
    return names


def _paths(model: Module, caller: FrameType) -> dict[int, str]:
    """Name a model's modules and parameters, starting from the variable that holds it."""
    scope = {**_public(caller.f_globals), **_variables(caller)}
    name = next((name for name, x in scope.items() if x is model), "")
    for path, parameter in model.named_parameters(name):
        if parameter._node:
            note_of(parameter._node).path = note_of(parameter._node).path or path
    return {id(module): path for path, module in model.named_modules(prefix=name)}


def _module_calls() -> list[tuple[Call, Sequence[Any]]]:
    """The module calls in progress, outermost first, each with its arguments."""
    frames, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code is Module.__call__.__code__:
            frames.append(frame)
    calls, paths = [], dict[int, str]()
    for frame in reversed(frames):
        # What is known of a call is kept in its frame, so that the next call starts afresh.
        scope = frame.f_locals
        if "<call>" not in scope:
            module = scope["self"]
            if id(module) not in paths:
                paths = _paths(module, frame.f_back or frame) | paths
            scope["<call>"] = Call(paths[id(module)], type(module).__name__), paths
        call, paths = scope["<call>"]
        calls.append((call, scope["args"]))
    return calls


def _is_among(x: Tensor, args: Any) -> bool:
    """Whether x, or a tensor on the same memory, is in these nested tuples."""
    if isinstance(args, tuple):
        return any(_is_among(x, arg) for arg in args)
    return isinstance(args, Tensor) and (args._storage or args) is (x._storage or x)


class _Recording(Hook):
    def forward(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        note = take_note(inputs, outputs)
        if note is None:
            return
        calls = _module_calls()
        names = {id(x): name for name, x in reversed(_variables(user_frame()).items())}
        constants = {}
        for i, x in enumerate(inputs):
            if isinstance(x, Tensor) and x._node:
                source = note_of(x._node)
                source.name = source.name or names.get(id(x), "")
            elif isinstance(x, Tensor):  # It belongs outside the first call that was handed it.
                handed = (n for n, (_, args) in enumerate(calls) if _is_among(x, args))
                constants[i] = names.get(id(x), ""), next(handed, len(calls))
        note.calls, note.constants = tuple(call for call, _ in calls), constants


_RECORDING = _Recording()


class record(Switch):
    """Note each op's source line, values, variables and module, for `explain` and `graph`.

    Use it as `with study.record():` round a forward pass. Called alone, as in a notebook, it stays
    on until `study.record(False)`. It reads every value, so turn it off for training.
    """

    def __init__(self, on: bool = True) -> None:
        super().__init__(_RECORDING, on)
