"""What `detect_anomaly` and `study` note about an op: the user's line, and a sketch of its values.

A note hangs on a node and dies with it. It holds no tensor, frame or large array.
"""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple

from ..engine.graph import Node
from ..engine.hooks import Hook
from ..engine.mode import mode
from ..engine.outputs import Output
from .sketch import Sketch, sketch_argument

_PACKAGE = __name__.partition(".")[0]


class Line(NamedTuple):
    file: str
    number: int
    code: str

    def __str__(self) -> str:
        file = "cell" if "ipykernel_" in self.file else os.path.basename(self.file)
        return f"{file}:{self.number}  {self.code}".rstrip()


def user_frame() -> FrameType:
    """The innermost frame that is not this package's."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
        frame = frame.f_back
    return frame


def user_line() -> Line:
    frame = user_frame()
    file, line = frame.f_code.co_filename, frame.f_lineno
    return Line(file, line, linecache.getline(file, line, frame.f_globals).strip())


class Note:
    """What was seen of one node in the forward pass. Whatever was not seen is empty."""

    line: Line | None = None
    value: Sketch | None = None
    inputs: Sequence[Sketch | str] = ()
    name = ""  # The rest is for `study`. This is the variable that held the node's tensor.
    path = ""  # For a parameter, its name in the model that ran.
    calls: tuple[Any, ...] = ()  # The module calls that the op ran in, outermost first.
    constants: Mapping[int, tuple[str, int]] = {}  # By position: variable, and depth in `calls`.


def note_of(node: Node) -> Note:
    """The node's note, which is blank at first."""
    if node.note is None:
        node.note = Note()
    return node.note  # type: ignore[no-any-return]


def maker(node: Node) -> Node:
    """The node of the op behind a tensor's node. They differ if the op has several outputs."""
    return node.parents[0] if isinstance(node, Output) else node  # type: ignore[return-value]


def take_note(inputs: Sequence[Any], outputs: Sequence[Any]) -> Note | None:
    """Note the line and the values of an op that has just run, if it left a node."""
    tracked = [y for y in outputs if y._node is not None]
    if not tracked:
        return None
    note = note_of(maker(tracked[0]._node))
    if note.line is None:  # Two tools may be watching.
        note.line, note.inputs = user_line(), [sketch_argument(x) for x in inputs]
        for y in tracked:
            note_of(y._node).value = Sketch(y)
    return note


class Switch:
    """Turns a hook on or off for this thread from now on or, in a `with`, until the block ends."""

    def __init__(self, hook: Hook, on: bool) -> None:
        self.hook, self.on, self.was_on = hook, on, hook in mode.hooks
        self.turn(on)

    def turn(self, on: bool) -> None:
        if not on:
            mode.hooks = tuple(hook for hook in mode.hooks if hook is not self.hook)
        elif self.hook not in mode.hooks:
            mode.hooks += (self.hook,)

    def __enter__(self) -> None:
        self.turn(self.on)

    def __exit__(self, *error: object) -> None:
        self.turn(self.was_on)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {'on' if self.on else 'off'}>"
