"""A tensor's values in a form that is small enough to keep, and short enough to print."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..arrays.devices import NAMESPACES
from ..arrays.namespace import Array
from ..engine.graph import Node
from ..engine.sparse import dense
from ..engine.state import TensorState

SMALL = 24  # A tensor with at most this many elements is shown in full.


def host_values(x: Any) -> Array:
    """A Tensor, or an array on any device, in NumPy."""
    array = x._array if isinstance(x, TensorState) else x
    xp = NAMESPACES.get(type(array))
    return np.asarray(xp.to_host(array) if xp else array)


def _number(value: Any) -> str:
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
                self.mean = float(values.mean(dtype=float))
                self.std = float(values.std(dtype=float))
            self.min, self.max = float(values.min()), float(values.max())

    def __str__(self) -> str:
        if self.numbers is not None:
            return _nested(self.numbers.tolist())
        facts = [f"{count} × {kind}" for kind, count in self.non_finite.items()]
        if not math.isnan(self.min):
            span = f"from {_number(self.min)} to {_number(self.max)}"
            facts[:0] = [span, f"mean {_number(self.mean)}", f"std {_number(self.std)}"]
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
    return f"[{', '.join(map(_nested, values))}]" if isinstance(values, list) else _number(values)


def sketch_gradient(node: Node, part: Any) -> Sketch:
    """A sketch of a gradient for `node`, in any of the forms that a rule may return."""
    return Sketch(dense(node.xp, part))


def sketch_argument(x: Any) -> Sketch | str:
    """A sketch of a tensor or an array. Anything else, such as an axis, becomes text."""
    if isinstance(x, TensorState) or type(x) in NAMESPACES:
        return Sketch(x)
    text = _number(x) if isinstance(x, int | float | np.generic) else repr(x)
    return text if len(text) <= 80 else text[:79] + "…"
