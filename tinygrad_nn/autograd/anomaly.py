"""Finding the op at which a NaN or an infinity first appears."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine.graph import Node
from ..engine.hooks import Hook
from ..engine.state import TensorState
from .frames import Call, Line, line_of, module_calls, user_frame
from .notes import Switch, note_of, take_note
from .sketch import Sketch, beside, host_values, sketch_argument, sketch_gradient

_TURNS_SIGNS = ("Neg", "Sub", "Mul", "Div")  # These make a mask's -inf into inf with no overflow.


class AnomalyError(RuntimeError):
    """An op has computed a NaN or an infinity."""


class _Detector(Hook):
    def forward(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        take_note(inputs, outputs)
        for y in outputs:
            if np.isfinite(host_values(y)).all():
                continue
            output, given = Sketch(y), {kind for x in inputs for kind in _non_finite(x)}
            found = [k for k in output.non_finite if not _deliberate(k, name, given, y)]
            if found:
                verb = "was given" if given.issuperset(found) else "made"
                problem = f"{name} {verb} {' and '.join(found)} in the forward pass"
                sketches = [sketch_argument(x) for x in inputs]
                line, calls = line_of(user_frame()), [each.call for each in module_calls()]
                raise _error(problem, line, calls, sketches, {"output": output})

    def backward(self, node: Node, grad: Any, parts: Sequence[Any]) -> None:
        for i, (parent, part) in enumerate(zip(node.parents, parts)):
            if parent is None or part is None or type(part) is dict:
                continue
            result = sketch_gradient(parent, part)
            if result.non_finite:
                grads = grad.values() if type(grad) is dict else [grad]
                incoming = [sketch_gradient(node, g) for g in grads]
                verb = "was given" if any(g.non_finite for g in incoming) else "made"
                problem = f"{node.name} {verb} {' and '.join(result.non_finite)}"
                rows = {
                    "incoming gradient": "\n".join(map(str, incoming)),
                    f"gradient of input {i}": result,
                }
                note = note_of(node)
                problem += " in the backward pass"
                raise _error(problem, note.line, note.calls, note.inputs, rows)


def _non_finite(x: Any) -> list[str]:
    if isinstance(x, TensorState):
        return list(Sketch(x).non_finite)
    return [str(x)] if isinstance(x, float) and not math.isfinite(x) else []


def _deliberate(kind: str, op: str, given: set[str], y: Any) -> bool:
    """Whether this kind of value in y was put there on purpose, rather than computed."""
    if kind == "nan":  # Data may have gaps, so long as they are filled before the graph begins.
        return kind in given and y._node is None
    if kind in given or (op in _TURNS_SIGNS and given & {"inf", "-inf"}):
        return True
    is_mask = np.isin(host_values(y), (0, -math.inf)).all()  # As the log of zeros and ones is.
    return op == "Log" and y._node is None and bool(is_mask)


def _error(
    problem: str,
    line: Line | None,
    calls: Sequence[Call],
    inputs: Sequence[Any],
    rest: dict[str, Any],
) -> AnomalyError:
    where = "To see its line and inputs, run the forward pass under detect_anomaly() too."
    if line:
        where = f'File "{line.file}", line {line.number}\n    {line.code}'
    rows: dict[str, Any] = {"module": calls[-1]} if calls else {}
    rows |= {f"input {i}": x for i, x in enumerate(inputs)} | rest
    details = "".join("\n" + beside(f"  {label}: ", value) for label, value in rows.items())
    return AnomalyError(f"detect_anomaly: {problem}.\n  {where}{details}")


_DETECTOR = _Detector()


class set_detect_anomaly(Switch):
    """Turn `detect_anomaly` on or off from now on or, in a `with`, until the block ends."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        if not check_nan:
            raise ValueError("detect_anomaly: check_nan=False leaves nothing to detect; omit it")
        super().__init__(_DETECTOR, mode)


class detect_anomaly(set_detect_anomaly):
    """In a `with`, raise at the first op whose output or gradient turns NaN or infinite.

    The error gives the user's line, the module's path and the op's inputs. An infinity that an op
    was given and passes on, as with a -inf mask, is no anomaly. Every value is read, so it is slow.
    """

    def __init__(self, check_nan: bool = True) -> None:
        super().__init__(True, check_nan)
        self.turn(self.was_on)  # As in PyTorch, nothing happens before the `with`.
