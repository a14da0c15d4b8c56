"""Statements: the steps that a fused loop can do, each as what it does to one element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays.dtypes import DType
from ...arrays.primitives import PRIMITIVES
from .access import Access, access_of, merged
from .steps import Number, Ref, Step

KINDS = {"assign": "fiub"} | {name: x.fuses for name, x in PRIMITIVES.items() if x.fuses}
PREDICATES = {name for name, x in PRIMITIVES.items() if x.gives_bool}
SERIES = {name for name, x in PRIMITIVES.items() if x.is_series}
REDUCTIONS = {"sum": ("add", 0.0), "max": ("maximum", -math.inf), "min": ("minimum", math.inf)}
_DTYPES = set(
    map(np.dtype, ("bool", "uint8", "uint32", "int32", "int64", "float16", "float32", "float64"))
)
MOST_AXES = 6


@dataclass
class Statement:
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

    @property
    def operand_dtypes(self) -> list[DType]:
        """What each operand is cast to."""
        dtypes = [self.dtype] * len(self.operands)
        return [np.dtype(bool), *dtypes[1:]] if self.name == "where" else dtypes

    def cuts(self) -> set[int]:
        return {self.size}.union(*(x.cuts() for x in (*self.reads, self.target)))

    @property
    def by_row(self) -> bool:
        """Whether it reduces only the innermost axis, so a row's result is final at its end."""
        reduced = [stride == 0 for _, stride in self.target.walk]
        one_axis = len(reduced) > 1 and reduced[-1] and min(self.cuts()) == self.target.walk[-1][0]
        return self.name in REDUCTIONS and one_axis and not any(reduced[:-1])


def statement_of(step: Step) -> Statement | None:
    """A step as a statement of a loop, if a kernel can do it."""
    target = step.out or step.results
    if type(target) is not Ref or 0 in target.shape or target.dtype not in _DTYPES:
        return None
    if step.name == "arange":
        return _arange(step, target)
    statement = _reduction(step, target) if step.name in REDUCTIONS else _elementwise(step, target)
    if statement is None or len(statement.cuts()) > MOST_AXES:
        return None
    return None if any(map(statement.target.collides, statement.reads)) else statement


def _arange(step: Step, target: Ref) -> Statement | None:
    if len(step.args) != 1 or target.dtype.kind not in "iu":
        return None
    counter = Access(None, 0, merged([(target.shape[0], 1)]), np.dtype("int64"))
    return _statement(step, "assign", [counter], target, target.dtype, leader=target)


def reduced_axes(step: Step) -> Sequence[int]:
    rank = len(step.args[0].shape)
    axes = step.args[1] if len(step.args) > 1 else step.kwargs.get("axis")
    return range(rank) if axes is None else [int(a) % rank for a in np.atleast_1d(axes)]


def _reduction(step: Step, target: Ref) -> Statement | None:
    """The target is broadcast to the operand's shape, so each element meets its own total."""
    x = step.args[0]
    if target.dtype.char not in "fd" or x.dtype != target.dtype or 0 in x.shape:
        return None
    if step.kwargs.keys() - {"axis", "keepdims"}:
        return None
    rank, reduced = len(x.shape), reduced_axes(step)
    keeps_axes = len(target.shape) == rank
    kept = iter(s for i, s in enumerate(target.strides) if not (keeps_axes and i in reduced))
    strides = tuple(0 if i in reduced else next(kept) for i in range(rank))
    name = step.name if math.prod(x.shape) > math.prod(target.shape) else "assign"
    totals = replace(target, shape=x.shape, strides=strides)
    return _statement(step, name, [x], totals, target.dtype, leader=x)


def _elementwise(step: Step, target: Ref) -> Statement | None:
    if step.kwargs or not all(type(x) in (Ref, Number, bool, int, float) for x in step.args):
        return None
    dtype = target.dtype
    if step.name in PREDICATES:
        dtype = np.result_type(*(getattr(x, "dtype", getattr(x, "value", x)) for x in step.args))
    if not _supported(step.name, step.args, dtype):
        return None
    return _statement(step, step.name, step.args, target, dtype, leader=target)


def _statement(
    step: Step, name: str, operands: Sequence[Any], target: Ref, dtype: DType, leader: Ref
) -> Statement:
    """The loop takes its axes in the order in which those of the `leader` lie in memory."""
    shape = leader.shape
    order = sorted(range(len(shape)), key=lambda axis: -abs(leader.strides[axis]))
    accesses = [access_of(x, shape, order) if type(x) is Ref else x for x in operands]
    written = access_of(target, shape, order)
    return Statement(name, accesses, written, dtype, math.prod(shape), step.call)


def _supported(name: str, operands: Sequence[Any], dtype: DType) -> bool:
    if dtype not in _DTYPES or dtype.kind not in KINDS.get(name, ""):
        return False
    if dtype == np.float16 and name != "assign":  # It is only loaded and stored.
        return False
    if name in SERIES and dtype != np.float32:
        return False
    if name == "right_shift" and operands[1] not in range(8 * dtype.itemsize):
        return False
    for x in operands:
        if type(x) is Ref:
            # A float that does not fit in an integer gives what NumPy gives only through NumPy.
            if x.dtype not in _DTYPES or (x.dtype.kind == "f" and dtype.kind in "iu"):
                return False
            if {x.dtype.char, dtype.char} & {"e"} and {x.dtype.char, dtype.char} - {"e", "f"}:
                return False
        elif type(x) is Number and dtype == np.float16:  # Few processors round float64 to it.
            return False
        elif dtype.kind in "iu":
            value = getattr(x, "value", x)
            if type(value) is float or not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
                return False
    return True
