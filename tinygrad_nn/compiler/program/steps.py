"""What a trace leaves behind: a list of steps on strided views of buffers."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ...arrays.dtypes import DType
from ...arrays.namespace import XP, Array, Shape

# The `xp` functions that write to one of their arguments, and which.
MUTATES = {"put": 0, "add_at": 0, "add_rows": 0, "minus_one_at": 0, "update_rows": 2}
MUTATES |= {"add_product": 0, "for_each": 2}


@dataclass(eq=False, slots=True)
class Buffer:
    """One array's memory.

    An "input" is handed in on each call; "state" is older than the call, and the same each time; a
    "result" is returned by a function, as is a "view", which is on another's memory; a "temporary"
    is written into memory that the program gives.
    """

    name: str
    kind: Literal["input", "state", "result", "view", "temporary"]
    shape: Shape
    strides: Shape
    dtype: DType
    array: Array | None = None  # The state itself, or a temporary's place in the arena.
    escapes: bool = False  # Whether it outlives the call, so that each call needs a new one.

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def lasts(self) -> bool:
        """Whether a write to it can be seen after the call."""
        return self.escapes or self.kind in ("input", "state")

    def whole(self) -> Ref:
        return Ref(self, 0, self.shape, self.strides, self.dtype)


@dataclass(eq=False, slots=True)
class Ref:
    """A view of a buffer. `text` is the Python that cuts it, with {} for the buffer's name."""

    buffer: Buffer
    offset: int  # In bytes, as the strides are.
    shape: Shape
    strides: Shape
    dtype: DType
    text: str = "{}"


@dataclass(eq=False, slots=True)
class Number:
    """A number that a host call gives afresh on each replay, such as a learning rate."""

    name: str
    value: float
    # Python's arithmetic on it, which no replay would do, is left to this: (function, operands).
    compute: Callable[[Any, tuple[Any, ...]], Any]


def value_of(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    return function(*(x.value if type(x) is Number else x for x in operands))


def _computed(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Number, *others: Any) -> Any:
        if not all(isinstance(x, int | float | Number) for x in others):
            return NotImplemented
        return self.compute(function, (*others, self) if reflected else (self, *others))

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Number, f"__r{_name}__", _computed(getattr(operator, _name), reflected=True))
    setattr(Number, f"__{_name}__", _computed(getattr(operator, _name)))
for _name in ("neg", "abs", "eq", "ne", "index", "lt", "le", "gt", "ge"):
    setattr(Number, f"__{_name}__", _computed(getattr(operator, _name)))
for _kind in (bool, int, float):
    setattr(Number, f"__{_kind.__name__}__", _computed(_kind))


@dataclass(eq=False, slots=True)
class Opaque:
    """An argument of a host call, to be passed as the very object that it is."""

    name: str
    value: Any


class Item(NamedTuple):
    """In the body of `xp.for_each`, `buffer` stands for source[i]."""

    buffer: Buffer
    source: Ref


@dataclass(eq=False, slots=True)
class Step:
    """One call: `results = xp.name(*args)`, or `xp.name(*args, out=out)`.

    Two names are not xp's: "assign" copies args[0] into `out`, and "host" calls args[0].
    """

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    out: Ref | None = None
    results: Any = None
    section: str = ""  # Forward, backward or update.
    origin: str = ""  # The op or rule that it is part of.
    call: int = 0  # Steps from one run of a rule share this number.
    in_order: bool = False  # For "host": whether it must wait for all earlier writes to state.
    body: list[Step] = field(default_factory=list)  # The function that it is given, traced once.
    items: list[Item] = field(default_factory=list)

    @property
    def reads(self) -> list[Buffer]:
        return [ref.buffer for ref in leaves(self.args, Ref)]

    @property
    def writes(self) -> list[Buffer]:
        changed = self.args[MUTATES[self.name]] if self.name in MUTATES else None
        return [ref.buffer for ref in leaves((self.out, self.results, changed), Ref)]

    @property
    def acts(self) -> bool:
        """Whether it must run even if nothing reads what it writes."""
        return self.name in ("host", "check_range", "take", "view_at")


@dataclass
class Program:
    xp: XP
    fuse: bool
    inputs: list[Buffer]
    steps: list[Any]
    outputs: Any  # Refs, in nested tuples.
    numbers: Sequence[Number] = ()  # Those that are handed in, after the inputs.


def leaves(tree: Any, kind: type) -> list[Any]:
    """The objects of one type in nested tuples and lists."""
    if not isinstance(tree, (tuple, list)):
        return [tree] if type(tree) is kind else []
    found = []
    for branch in tree:
        if type(branch) is kind:
            found.append(branch)
        elif isinstance(branch, (tuple, list)):
            found += leaves(branch, kind)
    return found


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """Nested tuples, lists and gradients-by-output, with a function applied to all else."""
    if isinstance(tree, (tuple, list)):
        branches = [mapped(function, x) if isinstance(x, _TREES) else function(x) for x in tree]
        return getattr(tree, "_make", type(tree))(branches)
    if type(tree) is dict and type(next(iter(tree), None)) is int:
        return {key: mapped(function, branch) for key, branch in tree.items()}
    return function(tree)


_TREES = (tuple, list, dict)
