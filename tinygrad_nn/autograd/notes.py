"""What `detect_anomaly` and `study` note about an op: the user's line, and a sketch of its values.

A note hangs on a node and dies with it. It holds no tensor, frame or large array.
"""

from __future__ import annotations

import linecache
import math
import os
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ..backend.devices import NAMESPACES
from ..backend.namespace import Array
from ..gradients import dense
from ..graph import Node
from ..mode import Hook, mode
from ..ops.nodes import Output
from ..variable import Variable

SMALL = 24  # A tensor with at most this many elements is shown in full.
_PACKAGE = __name__.partition(".")[0]


def host_values(x: Any) -> Array:
    """A Tensor, or an array on any device, in NumPy."""
    array = x._array if isinstance(x, Variable) else x
    xp = NAMESPACES.get(type(array))
    return np.asarray(xp.to_host(array) if xp else array)


def number(value: Any) -> str:
    return f"{value + 0:.4g}" if isinstance(value, float) else str(value)  # + 0 turns -0 into 0.


class Sketch:
    """A copy of a small tensor's numbers, or the statistics of a large one's finite values."""

    def __init__(self, x: Any) -> None:
        values = host_values(x)
        self.shape: tuple[int, ...] = values.shape
        self.numbers = values.copy() if values.size <= SMALL else None
        self.non_finite: dict[str, int] = {}
        if not (finite := np.isfinite(values)).all():
            tests: dict[str, Any] = {"nan": np.isnan, "inf": np.isposinf, "-inf": np.isneginf}
            counts = {kind: int(test(values).sum()) for kind, test in tests.items()}
            self.non_finite = {kind: count for kind, count in counts.items() if count}
            values = values[finite]
        self.mean = self.std = self.min = self.max = math.nan
        if self.numbers is None and values.size:
            with np.errstate(all="ignore"):
                self.mean, self.std = (
                    float(values.mean(dtype=float)),
                    float(values.std(dtype=float)),
                )
            self.min, self.max = float(values.min()), float(values.max())

    def __str__(self) -> str:
        if self.numbers is not None:
            return _nested(self.numbers.tolist())
        facts = [f"{count} × {kind}" for kind, count in self.non_finite.items()]
        if not math.isnan(self.min):
            span = f"from {number(self.min)} to {number(self.max)}"
            facts[:0] = [span, f"mean {number(self.mean)}", f"std {number(self.std)}"]
        return f"shape {self.shape}: {', '.join(facts)}"

    def brief(self, width: int = 22) -> str:
        """The numbers if they fit, or else the mean ± the standard deviation."""
        if self.numbers is not None and (len(text := str(self)) <= width or self.numbers.size < 2):
            return text
        if self.non_finite:
            return "has " + ", ".join(self.non_finite)
        with np.errstate(all="ignore"):
            values = None if self.numbers is None else self.numbers.astype(float)
            mean, std = (self.mean, self.std) if values is None else (values.mean(), values.std())
        return f"~0 ± {std:.2g}" if abs(mean) < std / 20 else f"{mean:.2g} ± {std:.2g}"


def _nested(values: Any) -> str:
    return f"[{', '.join(map(_nested, values))}]" if isinstance(values, list) else number(values)


def sketch_gradient(node: Node, part: Any) -> Sketch:
    """A sketch of a gradient for `node`, in any of the forms that a rule may return."""
    return Sketch(dense(node.xp, part))


def sketch_argument(x: Any) -> Sketch | str:
    """A sketch of a tensor or an array. Anything else, such as an axis, becomes text."""
    if isinstance(x, Variable) or type(x) in NAMESPACES:
        return Sketch(x)
    text = number(x) if isinstance(x, int | float | np.generic) else repr(x)
    return text if len(text) <= 80 else text[:79] + "…"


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
    constants: Sequence[tuple[int, str, int]] = ()  # Position, variable, and depth in `calls`.


def note_of(node: Node) -> Note:
    """The node's note, which is blank at first."""
    if getattr(node, "note", None) is None:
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
