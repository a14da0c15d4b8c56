"""Noting, during the forward pass, what a graph does not hold: lines, values, names and modules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..autograd.frames import module_calls, public, user_frame, variables
from ..autograd.notes import Switch, note_of, take_note
from ..engine.hooks import Hook
from ..nn.module import Module
from ..tensors.tensor import Tensor

Names = dict[int, tuple[str, Tensor]]  # By the id of a tensor's node or, if none, of its array.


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
    for scope in (variables(frame), public(frame.f_globals)):
        for name, x in _named_tensors(scope):
            names.setdefault(id(x._node or x._array), (name, x))
    return names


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
        calls = module_calls()
        names = {id(x): name for name, x in reversed(variables(user_frame()).items())}
        constants = {}
        for i, x in enumerate(inputs):
            if isinstance(x, Tensor) and x._node:
                source = note_of(x._node)
                source.name = source.name or names.get(id(x), "")
                if calls and not x._node.parents:
                    source.path = source.path or calls[-1].paths.get(id(x._node), "")
            elif isinstance(x, Tensor):  # It belongs outside the first call that was handed it.
                handed = (n for n, call in enumerate(calls) if _is_among(x, call.args))
                constants[i] = names.get(id(x), ""), next(handed, len(calls))
        note.constants = constants


_RECORDING = _Recording()


class record(Switch):
    """Note each op's source line, values, variables and module, for `explain` and `graph`.

    Use it as `with study.record():` round a forward pass. Called alone, as in a notebook, it stays
    on until `study.record(False)`. It reads every value, so turn it off for training.
    """

    def __init__(self, on: bool = True) -> None:
        super().__init__(_RECORDING, on)
