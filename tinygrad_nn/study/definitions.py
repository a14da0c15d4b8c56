"""Opening a heavy op: running its `definition` again, and naming what that computes.

The names are the definition's own variables. One called `t` counts time steps.
"""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any

from ..arrays.devices import NAMESPACES
from ..autograd.frames import Call, line_of, variables
from ..autograd.notes import maker, note_of, take_note
from ..engine.graph import Node
from ..engine.hooks import Hook
from ..engine.mode import enable_grad, mode
from ..engine.state import exposed, wrap
from ..ops.apply import OpNode
from ..tensors.tensor import Tensor
from .anatomy import arguments

# The words that textbooks put beside the letters of the cells' formulas.
_WORDS = {
    "LSTM.forward": {
        "i": "input_gate", "f": "forget_gate", "g": "candidate", "o": "output_gate", "new_c": "c",
    },
    "GRU.forward": {"r": "reset_gate", "z": "update_gate", "n": "candidate"},
    "Recurrence.definition": {"x_t": "x", "h": "h"},
}  # fmt: skip
_FIRST_STATE = {"h": "h_0", "c": "c_0"}


class Block(Call):
    """Some of a definition's ops: one time step, or those that compute one variable."""


class NoRoom(Exception):
    """The definition has more ops than may be shown."""


class Opened(Hook):
    """A node's definition, run on the inputs that the node saved.

    `seeds` pairs its outputs with the node's incoming gradients, `grads`, which are by position.
    With no `room`, which is a number of ops, only names are noted, and no values.
    """

    def __init__(self, node: OpNode, grads: Mapping[int, Any], room: int | None = None) -> None:
        assert node.op.definition
        self.op, self.room = node.op, room
        self.file = inspect.unwrap(node.op.definition).__code__.co_filename
        self.times: dict[Node, int] = {}  # The time step that made each node, from 1.
        self.variables: dict[Node, str] = {}
        self.blocks: dict[int, Block] = {}
        self.inputs: dict[str, Any] = {}
        self.previous: list[FrameType] = []  # The frames of the op before.
        hooks, mode.hooks = mode.hooks, ()  # This is no work of the user's.
        try:
            outputs = self._run(node)
        finally:
            mode.hooks, self.previous = hooks, []
        self.seeds = []
        for i, y in enumerate(outputs):
            if i in grads and y._node is not None:
                self.seeds.append((y._node, wrap(grads[i])))
                note_of(y._node).name = note_of(y._node).name or self.op.returns[i]

    @enable_grad()
    def _run(self, node: OpNode) -> Sequence[Tensor]:
        is_recurrent = self.op.__name__ == "Recurrence"
        for (name, x), parent in zip(arguments(node).items(), node.parents):
            name = _FIRST_STATE.get(name, name) if is_recurrent else name
            if type(x) in NAMESPACES:
                x = wrap(x, None, exposed()).requires_grad_(parent is not None)
                if x._node:
                    note_of(x._node).name = name
            self.inputs[name] = x
        assert node.op.definition
        mode.hooks = (self,)
        outputs = node.op.definition(*self.inputs.values())
        return outputs if isinstance(outputs, tuple) else (outputs,)

    def _frames(self) -> list[FrameType]:
        """Those of the definition and of its helpers in the same file, outermost first."""
        frames, frame = [], sys._getframe()
        while frame.f_code.co_qualname != "Opened._run" and frame.f_back:
            if frame.f_code.co_filename == self.file:
                frames.append(frame)
            frame = frame.f_back
        return frames[::-1]

    def _names(self, frames: list[FrameType], time: int) -> dict[int, str]:
        """Name each tensor that a variable holds. Gives the names by id, for the constants."""
        names = {id(x): name for name, x in self.inputs.items()}
        for frame in frames:
            words = _WORDS.get(frame.f_code.co_qualname, {})
            for name, x in variables(frame).items():
                # A parameter that is set again, as x is to its padded self, is no new quantity.
                if isinstance(x, Tensor) and (name in words or name not in self.op.parameters):
                    name = words.get(name, name)
                    made = self.times.get(x._node, 0) if x._node else time
                    names.setdefault(id(x), f"{name}_{made}" if made else name)
                    if x._node and not note_of(x._node).name:
                        note_of(x._node).name, self.variables[x._node] = names[id(x)], name
        return names

    def forward(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        frames = self._frames()
        if is_cast := not frames:  # To or from float16, round the definition.
            frames = [sys._getframe(2)]
        in_loop = not line_of(frames[0]).code.startswith("return")
        t = variables(frames[0]).get("t")
        time = t + 1 if in_loop and type(t) is int else 0
        # A helper that has returned since the op before may have named that op's result.
        returned = [frame for frame in self.previous if frame not in frames]
        names, self.previous = self._names(frames + returned, time), [] if is_cast else frames
        nodes = [y._node for y in outputs if y._node]
        self.times |= dict.fromkeys(nodes, time)
        if self.room is None or not nodes:
            return
        if len(self.times) > self.room:
            raise NoRoom
        take_note(inputs, outputs)
        note = note_of(maker(nodes[0]))
        note.line, note.calls = line_of(frames[-1]), ()
        note.constants = {i: (names.get(id(x), ""), 0) for i, x in enumerate(inputs)}
        if time:
            note.calls = (self.blocks.setdefault(time, Block(f"time step {time}")),)


def size_of(node: OpNode) -> int:
    """How many numbers its inputs hold."""
    return sum(math.prod(x.shape) for x in arguments(node).values() if type(x) in NAMESPACES)
