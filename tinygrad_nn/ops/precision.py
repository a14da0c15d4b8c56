"""Computing in a wider dtype than the result has.

float16 ends at 65504, and 2048 + 1 is 2048 in it. So it only stores values: arithmetic is done in
float32, and the result is rounded once. An op gets that from `apply`, if it `widens`. A function of
several ops gets it from `in_float32`, or each value on the way would be rounded too. All of
this holds for bfloat16 as well, in which 256 + 1 is 256.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from ..arrays.dtypes import NARROW, DType, Named, float32, result_type
from ..arrays.namespace import XP
from ..engine.state import TensorState
from .op import Op

P = ParamSpec("P")
T = TypeVar("T")


def _wide_array(xp: XP, x: Any) -> Any:
    if type(x) is tuple:  # The gradients of several outputs.
        return tuple([_wide_array(xp, part) for part in x])
    narrow = getattr(x, "dtype", None) in NARROW and type(x) is not Named
    return xp.astype(x, float32) if narrow else x


def _on_wide_arrays(function: Callable[..., T]) -> Callable[..., T]:
    @functools.wraps(function)
    def call(xp: XP, *args: Any) -> T:
        return function(xp, *_wide_array(xp, args))

    return call


@functools.cache
def rounding_to(op: type[Op], dtype: DType) -> type[Op]:
    """`op`, with float16 arrays widened on the way in, and its outputs rounded to `dtype`.

    Its node saves the float16 arrays. The engine rounds each gradient, after any sum over axes.
    """

    def rounded(xp: XP, y: Any) -> Any:
        return y if y.dtype.kind == "b" else xp.astype(y, dtype)

    @functools.wraps(op.forward)
    def forward(xp: XP, *args: Any) -> Any:
        y = op.forward(xp, *_wide_array(xp, args))
        if type(y) is not tuple:
            return rounded(xp, y)
        return *[rounded(xp, output) for output in y[: op.outputs]], *y[op.outputs :]

    rules = [name for name in dir(op) if name.startswith("backward")]
    members: dict[str, Any] = {name: _on_wide_arrays(getattr(op, name)) for name in rules}
    members.update(forward=forward, definition=op.definition and in_float32(op.definition))
    return type(op.__name__, (op,), members | {"__doc__": op.__doc__})


def widened(x: Any) -> Any:
    """A float16 tensor in float32. Anything else stays as it is."""
    return x.float() if isinstance(x, TensorState) and x._array.dtype in NARROW else x  # type: ignore[attr-defined]


def in_float32(function: Callable[P, T]) -> Callable[P, T]:
    """Give a function its float16 tensors in float32, and round its result to their dtype."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Any:
        given = (*args, *kwargs.values()) if kwargs else args
        for x in given:
            if isinstance(x, TensorState) and x._array.dtype in NARROW:
                break
        else:
            return function(*args, **kwargs)
        wide: Any = function
        y = wide(*map(widened, args), **{name: widened(x) for name, x in kwargs.items()})
        dtype = result_type(x._array for x in given if isinstance(x, TensorState))
        return tuple([part.to(dtype) for part in y]) if type(y) is tuple else y.to(dtype)

    return call
