"""A tensor's values in a form that is small enough to keep, and short enough to print."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays.devices import NAMESPACES
from ..arrays.namespace import Array, Shape
from ..engine.graph import Node
from ..engine.sparse import dense
from ..engine.state import TensorState

KEPT = 4096  # The most numbers that a sketch keeps.


def host_values(x: Any) -> Array:
    """A Tensor, or an array on any device, in NumPy."""
    array = x._array if isinstance(x, TensorState) else x
    xp = NAMESPACES.get(type(array))
    return np.asarray(xp.to_host(array) if xp else array)


def _number(value: Any) -> str:
    return f"{value + 0:.4g}" if isinstance(value, float) else str(value)  # + 0 turns -0 into 0.


def _corner(shape: Shape) -> tuple[slice, ...]:
    """As much of a tensor as may be kept. The first axes give way, so that images stay whole."""
    sides = list(shape)
    for axis in range(len(sides)):
        least = min(sides[axis], math.isqrt(KEPT)) if axis == len(sides) - 2 else 1
        if (size := math.prod(sides)) > KEPT:
            sides[axis] = max(least, KEPT // (size // sides[axis]))
    return tuple(map(slice, sides))


class Sketch:
    """A copy of a tensor's numbers or, of a large one, a corner and the statistics of the whole."""

    def __init__(self, x: Any) -> None:
        values = host_values(x)
        self.shape: Shape = values.shape
        self.is_whole = values.size <= KEPT
        self.numbers = (values if self.is_whole else values[_corner(self.shape)]).copy()
        if not self.is_whole:
            self.statistics = _statistics(values)

    @functools.cached_property
    def statistics(self) -> Statistics:
        return _statistics(self.numbers)

    @property
    def non_finite(self) -> dict[str, int]:
        return self.statistics.non_finite

    @property
    def size(self) -> float:
        """The root mean square."""
        return math.hypot(self.statistics.mean, self.statistics.std)

    def __str__(self) -> str:
        """A small tensor as an aligned grid, and a large one as its statistics."""
        count = math.prod(self.shape)
        if count > 24 and (count > 144 or self.shape[-1] > 12):
            return self.summary()
        if len(self.shape) < 2 or not count:
            return _nested(self.numbers.tolist())
        words = np.reshape([_number(x) for x in self.numbers.ravel().tolist()], self.shape)
        width = np.char.str_len(words).max()
        style: Any = {"all": lambda word: word.rjust(width)}
        return np.array2string(words, 10_000, separator=", ", formatter=style, threshold=KEPT)

    def summary(self) -> str:
        mean, std, low, high, non_finite = self.statistics
        facts = [f"{count} × {kind}" for kind, count in non_finite.items()]
        if not math.isnan(low):
            span = f"from {_number(low)} to {_number(high)}"
            facts[:0] = [span, f"mean {_number(mean)}", f"std {_number(std)}"]
        return f"shape {self.shape}: {', '.join(facts)}"

    @functools.cached_property
    def brief(self) -> str:
        """The numbers if they fit on a card, or else the mean ± the standard deviation."""
        count = self.numbers.size
        if count < 8 and (len(text := _nested(self.numbers.tolist())) <= 22 or count < 2):
            return text
        mean, std, _, _, non_finite = self.statistics
        if non_finite:
            return "has " + ", ".join(non_finite)
        return f"~0 ± {std:.2g}" if abs(mean) < std / 20 else f"{mean:.2g} ± {std:.2g}"


class Statistics(NamedTuple):
    """Of the finite values, and how many there are of each other kind."""

    mean: float
    std: float
    min: float
    max: float
    non_finite: dict[str, int]


def _statistics(values: Array) -> Statistics:
    counts = {}
    if not (finite := np.isfinite(values)).all():
        tests: dict[str, Any] = {"nan": np.isnan, "inf": np.isposinf, "-inf": np.isneginf}
        counts = {kind: n for kind, test in tests.items() if (n := int(test(values).sum()))}
        values = values[finite]
    if not values.size:
        return Statistics(math.nan, math.nan, math.nan, math.nan, counts)
    values = values.astype(float, "C").ravel()
    with np.errstate(all="ignore"):
        mean = float(values.sum()) / values.size
        centred = values - mean
        std = math.sqrt(centred.dot(centred) / values.size)
    return Statistics(mean, std, float(values.min()), float(values.max()), counts)


def _nested(values: Any) -> str:
    return f"[{', '.join(map(_nested, values))}]" if isinstance(values, list) else _number(values)


def beside(label: str, value: object) -> str:
    """A label and then a value, whose lines stay under one another."""
    first, *others = str(value).split("\n")
    return "\n".join([label + first, *(line and " " * len(label) + line for line in others)])


def sketch_gradient(node: Node, part: Any) -> Sketch:
    """A sketch of a gradient for `node`, in any of the forms that a rule may return."""
    return Sketch(dense(node.xp, part))


def arrays_in(x: Any) -> list[Array]:
    """The arrays in nested lists and tuples."""
    if isinstance(x, list | tuple):
        return [array for part in x for array in arrays_in(part)]
    return [x] if type(x) in NAMESPACES else []


def _subscript(part: Any) -> str:
    """A part of an index, as it is written between brackets."""
    if type(part) is not slice:
        return "..." if part is ... else repr(part)
    ends = ("" if end is None else str(end) for end in (part.start, part.stop))
    return ":".join(ends) + ("" if part.step in (None, 1) else f":{part.step}")


def sketch_argument(x: Any) -> Sketch | str:
    """A sketch of a tensor or an array. Anything else, such as an axis, becomes text."""
    if isinstance(x, TensorState) or type(x) in NAMESPACES:
        return Sketch(x)
    if isinstance(x, list) and (arrays := arrays_in(x)):
        return f"{len(arrays)} arrays"
    text = _number(x) if isinstance(x, int | float | np.generic) else repr(x)
    if type(x) is tuple and any(part is ... or type(part) is slice for part in x):
        text = f"[{', '.join(map(_subscript, x))}]"
    return text if len(text) <= 80 else text[:79] + "…"
