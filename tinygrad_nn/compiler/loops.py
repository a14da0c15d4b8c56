"""A fused loop: elementwise steps and reductions that can be done in one pass over memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..backend.dtypes import DType
from .program import Buffer, Number, Ref, Step

Walk: TypeAlias = tuple[tuple[int, int], ...]  # (size, stride) of each axis, outermost first.

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
# The kinds of dtype (float, signed, unsigned, bool) on which a kernel can compute each function.
KINDS = {
    **dict.fromkeys(("assign", "where", "equal", "not_equal", *_COMPARISONS), "fiub"),
    **dict.fromkeys(("add", "subtract", "multiply", "maximum", "minimum"), "fiu"),
    **dict.fromkeys(("divide", "negative", "sqrt", "abs", "floor", "ceil", "rint"), "f"),
    **dict.fromkeys(("clip", "isnan", "exp", "log", "tanh"), "f"),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor", "invert"), "iub"),
    "right_shift": "u",
}
SERIES = ("exp", "log", "tanh")  # float32 only.
REDUCTIONS = {"sum": ("add", 0.0), "max": ("maximum", -math.inf), "min": ("minimum", math.inf)}
_DTYPES = set(map(np.dtype, ("bool", "uint8", "uint32", "int32", "int64", "float32", "float64")))
_MOST_MEMBERS, _MOST_AXES, _SHORT_ROW = 96, 6, 16


def merged(axes: Iterable[tuple[int, int]]) -> Walk:
    """The same walk through memory, in as few axes as it can be said."""
    walk: list[tuple[int, int]] = []
    for size, stride in axes:
        if walk and walk[-1][1] == size * stride:
            walk[-1] = walk[-1][0] * size, stride
        elif size > 1:
            walk.append((size, stride))
    return tuple(walk)


class Access(NamedTuple):
    """Where each turn of a loop finds an operand. Equal accesses meet the same elements."""

    buffer: Buffer | None  # With none, the operand is the "address" itself, as for `arange`.
    offset: int
    walk: Walk
    dtype: DType

    def cuts(self) -> set[int]:
        return set(itertools.accumulate((size for size, _ in self.walk[::-1]), lambda a, b: a * b))

    def strides(self, sizes: Sequence[int]) -> list[int]:
        """Its strides over the axes of a loop, which may be cut finer than its own."""
        found, axes, left, stride = [], list(self.walk), 1, self.dtype.itemsize
        for size in reversed(sizes):
            if left == 1 and axes:
                left, stride = axes.pop()
            found.append(stride)
            left, stride = left // size, stride * size
        return found[::-1]

    def collides(self, other: Access) -> bool:
        """Whether one turn's element of this may be another turn's element of the other."""
        if self.buffer is not other.buffer or self == other:
            return False
        try:
            return np.shares_memory(self._outline(), other._outline(), max_work=1000)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            return True

    def _outline(self) -> np.ndarray:
        """An array of this layout at a made-up address, never to be read."""
        sizes, strides = zip(*self.walk or [(1, 0)])
        return np.asarray(
            _Outline(
                {
                    "shape": sizes,
                    "strides": strides,
                    "typestr": self.dtype.str,
                    "data": (2**40 + self.offset, True),
                    "version": 3,
                }
            )
        )


@dataclass
class _Outline:
    __array_interface__: dict[str, Any]


@dataclass
class Member:
    """target = name(*operands), computed in `dtype`."""

    name: str
    operands: list[Any]
    target: Access
    dtype: DType
    size: int
    call: int

    @property
    def reads(self) -> list[Access]:
        return [x for x in self.operands if type(x) is Access]

    def cuts(self) -> set[int]:
        return {self.size}.union(*(x.cuts() for x in (*self.reads, self.target)))

    @property
    def by_row(self) -> bool:
        """Whether it reduces only the innermost axis, so a row's result is final at its end."""
        reduced = [stride == 0 for _, stride in self.target.walk]
        one_axis = len(reduced) > 1 and reduced[-1] and min(self.cuts()) == self.target.walk[-1][0]
        return self.name in REDUCTIONS and one_axis and not any(reduced[:-1])


def member_of(step: Step) -> Member | None:
    """A step as a member of a loop, if a kernel can do it."""
    target, name, operands = step.out or step.results, step.name, list(step.args)
    if type(target) is not Ref or 0 in target.shape or target.dtype not in _DTYPES:
        return None
    shape, leader, dtype = target.shape, target, target.dtype
    if name == "arange" and len(operands) == 1 and dtype.kind in "iu":
        counter = Access(None, 0, merged([(shape[0], 1)]), np.dtype("int64"))
        return Member("assign", [counter], _access(target, shape, [0]), dtype, shape[0], step.call)
    if name in REDUCTIONS:
        leader, axes = operands[0], (*operands[1:], step.kwargs.get("axis"))[0]
        shape, operands = leader.shape, [leader]
        if (
            dtype.kind != "f"
            or leader.dtype != dtype
            or 0 in shape
            or step.kwargs.keys() - {"axis", "keepdims"}
        ):
            return None
        axes = (
            range(len(shape))
            if axes is None
            else [a % len(shape) for a in np.atleast_1d(axes).astype(int)]
        )
        strides = iter(
            s
            for i, s in enumerate(target.strides)
            if len(target.shape) < len(shape) or i not in axes
        )
        name = name if math.prod(shape) > math.prod(target.shape) else "assign"
        target = replace(
            target,
            shape=shape,
            strides=tuple(0 if i in axes else next(strides) for i in range(len(shape))),
        )
    else:
        if not all(type(x) in (Ref, Number, bool, int, float) for x in operands) or step.kwargs:
            return None
        if name in (*_COMPARISONS, "isnan"):
            dtype = np.result_type(*(getattr(x, "dtype", getattr(x, "value", x)) for x in operands))
        if not _supported(name, operands, dtype):
            return None
    order = sorted(range(len(shape)), key=lambda axis: -abs(leader.strides[axis]))
    operands = [_access(x, shape, order) if type(x) is Ref else x for x in operands]
    member = Member(
        name, operands, _access(target, shape, order), dtype, math.prod(shape), step.call
    )
    too_wide = name in REDUCTIONS and not member.by_row and target.buffer.nbytes > 2**18
    if (
        too_wide
        or len(member.cuts()) > _MOST_AXES
        or any(map(member.target.collides, member.reads))
    ):
        return None
    return member


def _supported(name: str, operands: list[Any], dtype: DType) -> bool:
    if dtype not in _DTYPES or dtype.kind not in KINDS.get(name, ""):
        return False
    if (name in SERIES and dtype != np.float32) or (
        name == "right_shift" and operands[1] not in range(8 * dtype.itemsize)
    ):
        return False
    for x in operands:
        if type(x) is Ref:
            # A float that does not fit in an integer gives what NumPy gives only through NumPy.
            if x.dtype not in _DTYPES or (x.dtype.kind == "f" and dtype.kind in "iu"):
                return False
        elif dtype.kind in "iu":
            value = getattr(x, "value", x)
            if type(value) is float or not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
                return False
    return True


def _access(ref: Ref, shape: Sequence[int], order: Sequence[int]) -> Access:
    own = [stride if size > 1 else 0 for size, stride in zip(ref.shape, ref.strides)]
    strides = ([0] * len(shape) + own)[len(own) :]
    return Access(ref.buffer, ref.offset, merged((shape[i], strides[i]) for i in order), ref.dtype)


class Loop:
    def __init__(self, member: Member) -> None:
        self.size, self.cuts = member.size, member.cuts()
        self.members: list[Member] = []
        self.accesses: dict[Buffer | None, dict[Access, str]] = {}  # "read", "write" or "reduce".
        self.add(member)

    @property
    def sizes(self) -> list[int]:
        """Its axes, outermost first."""
        cuts = sorted(self.cuts - {1}, reverse=True) or [1]
        return [a // b for a, b in zip(cuts, [*cuts[1:], 1])]

    def accepts(self, member: Member) -> bool:
        if member.size != self.size or len(self.members) >= _MOST_MEMBERS:
            return False
        own = member.cuts()
        cuts = sorted(self.cuts | own)
        if len(cuts) > _MOST_AXES or any(b % a for a, b in itertools.pairwise(cuts)):
            return False
        for theirs, members in ((own, [member]), (self.cuts, self.members)):
            # Rows that get shorter would break a reduction by row, or leave lanes idle.
            if cuts[0] < min(theirs) and (
                (cuts[0] < _SHORT_ROW and self.size > 256) or any(m.by_row for m in members)
            ):
                return False
        for access in (*member.reads, member.target):
            for other, use in self.accesses.get(access.buffer, {}).items():
                if use == "reduce" or (
                    (use == "write" or access is member.target) and access.collides(other)
                ):
                    return False
        return True

    def add(self, member: Member) -> None:
        self.members.append(member)
        self.cuts |= member.cuts()
        for access in member.reads:
            self.accesses.setdefault(access.buffer, {}).setdefault(access, "read")
        use = "reduce" if member.name in REDUCTIONS else "write"
        self.accesses.setdefault(member.target.buffer, {})[member.target] = use
