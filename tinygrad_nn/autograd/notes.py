"""What `detect_anomaly` and `study` note about an op: the user's line, and a sketch of its values.

A note hangs on a node and dies with it. It holds no tensor, frame or large array.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..engine.graph import Node
from ..engine.hooks import Hook
from ..engine.mode import mode
from ..engine.outputs import Output
from .frames import Call, Line, line_of, module_calls, user_frame
from .sketch import Sketch, sketch_argument


class Note:
    """What was seen of one node in the forward pass. Whatever was not seen is empty."""

    line: Line | None = None
    value: Sketch | None = None
    inputs: Sequence[Sketch | str] = ()
    calls: tuple[Call, ...] = ()  # The module calls that the op ran in, outermost first.
    name = ""  # The rest is for `study`. This is the variable that held the node's tensor.
    path = ""  # For a parameter, its name in the model that ran.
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
    """Note the line, the module and the values of an op that has just run, if it left a node."""
    tracked = [y for y in outputs if y._node is not None]
    if not tracked:
        return None
    note = note_of(maker(tracked[0]._node))
    if note.line is None:  # Two tools may be watching.
        note.line, note.inputs = line_of(user_frame()), [sketch_argument(x) for x in inputs]
        note.calls = tuple(each.call for each in module_calls())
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
