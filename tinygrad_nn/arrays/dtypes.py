"""The dtypes, which are NumPy's, and the rules for mixing them, which are PyTorch's."""

from __future__ import annotations

import builtins
from collections.abc import Iterable
from functools import reduce
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from ..errors import require

DType: TypeAlias = np.dtype[Any]

bool: DType = np.dtype("bool")
uint8: DType = np.dtype("uint8")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
float16: DType = np.dtype("float16")
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")

SUPPORTED = {d: d for d in (bool, uint8, int8, int16, int32, int64, float16, float32, float64)}
DEFAULTS = {builtins.bool: bool, int: int64, float: float32}
NARROW = {float16}  # Floats that only store values. Their arithmetic is in float32.
FLOATS = "fV"  # The `kind` of a float dtype. NumPy gives "V" for bfloat16, which is not its own.
LONG = 1024  # Adding this many float32 terms one by one is off by at most 3 parts in 100,000.
_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2, "V": 2}


def as_dtype(dtype: Any) -> DType:
    """Check that tensors can have this dtype."""
    try:
        return SUPPORTED[np.dtype(dtype)]
    except (KeyError, TypeError):
        if getattr(dtype, "__name__", str(dtype)) == "bfloat16":
            return bfloat16()
        names = ", ".join(map(str, SUPPORTED))
        raise TypeError(f"tensors cannot have dtype {dtype}; convert to one of {names}") from None


def bfloat16() -> DType:
    """The upper half of a float32. It comes from ml_dtypes, and joins the others at first use."""
    dtype = np.dtype(require("ml_dtypes", "bfloat16").bfloat16)
    NARROW.add(dtype)
    return SUPPORTED.setdefault(dtype, dtype)


class Named:
    """A dtype as users see it. It prints as PyTorch's does, and otherwise acts as NumPy's."""

    __slots__ = ("dtype", "__numpy_dtype__", "kind")  # NumPy takes what has one of the first two.

    def __init__(self, dtype: DType) -> None:
        self.dtype = self.__numpy_dtype__ = dtype
        self.kind = "f" if dtype.kind in FLOATS else dtype.kind

    @property
    def is_floating_point(self) -> builtins.bool:
        return self.kind == "f"

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dtype, name)

    def __eq__(self, other: object) -> builtins.bool:
        return self is other or (other is not None and self.dtype == other)

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)

    def __repr__(self) -> str:
        return f"torch.{self.dtype}"


_NAMED = {dtype: Named(dtype) for dtype in SUPPORTED}


def named(dtype: Any) -> DType:
    """The one `Named` of a dtype, so that `is` works too."""
    found = _NAMED.get(dtype) or _NAMED.setdefault(dtype := as_dtype(dtype), Named(dtype))
    return found  # type: ignore[return-value]


def finfo(type: Any = float32) -> SimpleNamespace:
    """A float dtype's `bits`, `min`, `max`, `eps`, `tiny`, `smallest_normal` and `resolution`."""
    dtype = as_dtype(type)
    if dtype.kind not in FLOATS:
        raise TypeError(f"finfo: {type} is not a floating-point dtype; use iinfo")
    info = (np if dtype.kind == "f" else require("ml_dtypes", "bfloat16")).finfo(dtype)
    names = ("min", "max", "eps", "tiny", "smallest_normal", "resolution")
    # Python's floats, since arithmetic on NumPy's would round to the dtype.
    limits = {name: float(getattr(info, name)) for name in names}
    return SimpleNamespace(**limits, bits=info.bits, dtype=str(info.dtype))


def iinfo(type: Any) -> SimpleNamespace:
    """An integer dtype's `bits`, `min` and `max`."""
    if as_dtype(type).kind not in "iu":
        raise TypeError(f"iinfo: {type} is not an integer dtype; for floats, use finfo")
    info = np.iinfo(as_dtype(type))
    return SimpleNamespace(min=info.min, max=info.max, bits=info.bits, dtype=str(info.dtype))


def accumulator(dtype: DType, terms: int) -> DType:
    """The dtype of a running total of so many terms.

    Each addition rounds to the precision of the total, so a million times 0.1 is 1% off in float32.
    """
    if dtype == float32 or dtype in NARROW:
        return float64 if terms > LONG else float32
    return dtype


def outranks(a: DType, b: DType) -> builtins.bool:
    """Whether a is of a higher category than b: bool < integer < floating point."""
    return _CATEGORY[a.kind] > _CATEGORY[b.kind]


def promote(a: DType, b: DType) -> DType:
    """The dtype of the higher category wins outright, so float32 with int64 is float32."""
    if a != b and a in NARROW and b in NARROW:
        return float32
    return a if outranks(a, b) else b if outranks(b, a) else np.promote_types(a, b)


def result_type(operands: Iterable[Any]) -> DType:
    """The dtype in which arrays and Python numbers are combined.

    A 0-d array, and after that a number, has a say only if it is of a higher category.
    """
    ranks: tuple[list[DType], ...] = ([], [], [])
    for x in operands:
        if type(x) in DEFAULTS:
            ranks[2].append(DEFAULTS[type(x)])
        else:
            ranks[x.ndim == 0].append(x.dtype)
    candidates = [reduce(promote, rank) for rank in ranks if rank]
    return max(candidates, key=lambda dtype: _CATEGORY[dtype.kind])
