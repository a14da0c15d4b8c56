"""Reading the call stack: the user's line and variables, and the module calls in progress."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

from ..engine.state import TensorState

_PACKAGE = __name__.partition(".")[0]


class Line(NamedTuple):
    file: str
    number: int
    code: str

    def __str__(self) -> str:
        file = "cell" if "ipykernel_" in self.file else os.path.basename(self.file)
        return f"{file}:{self.number}  {self.code}".rstrip()


class Call:
    """One call of a module, or another run of ops that a picture can fold into a box."""

    def __init__(self, name: str, kind: str = "") -> None:
        self.name, self.kind = name, kind

    def __str__(self) -> str:
        return f"{self.name} ({self.kind})" if self.name and self.kind else self.name or self.kind


def _is_ours(frame: FrameType) -> bool:
    return bool(frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE)


def user_frame() -> FrameType:
    """The innermost frame that is not this package's."""
    frame = sys._getframe()
    while frame.f_back and _is_ours(frame):
        frame = frame.f_back
    return frame


def line_of(frame: FrameType) -> Line:
    file, line = frame.f_code.co_filename, frame.f_lineno
    return Line(file, line, linecache.getline(file, line, frame.f_globals).strip())


def public(scope: Any) -> dict[str, Any]:
    return {name: value for name, value in scope.items() if not name.startswith("_")}


def variables(frame: FrameType) -> dict[str, Any]:
    """A frame's local variables, less the private ones."""
    scope = frame.f_locals
    found = public(scope)
    if sys.version_info < (3, 13) and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        # Here f_locals is a copy that stays on the frame, and would keep dead tensors alive.
        for name, value in found.items():
            if isinstance(value, TensorState):
                del scope[name]
    return found


def _paths(model: Any, caller: FrameType) -> dict[int, str]:
    """Name a model's modules and parameters, starting from the variable that holds it."""
    scope = {**public(caller.f_globals), **variables(caller)}
    name = next((name for name, x in scope.items() if x is model), "")
    paths = {id(x._node): path for path, x in model.named_parameters(name) if x._node}
    return paths | {id(module): path for path, module in model.named_modules(prefix=name)}


class ModuleCall(NamedTuple):
    call: Call
    args: Sequence[Any]
    paths: dict[int, str]  # By the id of each module in the model, and of each parameter's node.


def module_calls() -> list[ModuleCall]:
    """The module calls in progress, outermost first."""
    frames, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_qualname == "Module.__call__" and _is_ours(frame):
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
        calls.append(ModuleCall(call, scope["args"], paths))
    return calls
