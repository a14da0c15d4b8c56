"""Bringing an op's operands to one dtype, by PyTorch's rules."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..arrays.devices import CPU
from ..arrays.namespace import XP, Shape, by_name
from ..engine.mode import mode
from ..engine.state import TensorState, exposed, wrap

if TYPE_CHECKING:
    from ..tensors.tensor import Tensor

import numpy as np

from ..arrays import dtypes
from ..arrays.dtypes import FLOATS, NARROW, DType, float32, float64
from .op import Op
from .precision import rounding_to


def promote(op: type[Op], inputs: Sequence[Any]) -> tuple[type[Op], list[Any], XP]:
    """The op to run, its inputs, and the array functions of their device."""
    positions = [i for i, x in enumerate(inputs) if op.is_operand(i) and x is not None]
    ready = list(inputs)
    for i in positions:
        if not isinstance(ready[i], TensorState) and type(ready[i]) not in dtypes.DEFAULTS:
            ready[i] = _operand(op, ready[i], inputs)
    devices = {x._xp for x in ready if isinstance(x, TensorState)} or {CPU}
    if len(devices) > 1:
        names = " and ".join(sorted(str(xp.device) for xp in devices))
        raise RuntimeError(f"{op.__name__}: got tensors on {names}; move one with .to(device)")
    xp, operands = devices.pop(), [getattr(ready[i], "_array", ready[i]) for i in positions]

    arrays = [x for x in operands if type(x) not in dtypes.DEFAULTS]
    dtype = dtypes.result_type(operands) if operands else float32
    if op.floating and dtype.kind not in FLOATS:
        dtype = dtypes.DEFAULTS[float]
    # The result's dtype may be too narrow for an operand: uint8 for tensor(256), float16 for 1e5.
    wide = float32 if op.widens and dtype in NARROW else dtype
    if dtype.kind in "iu":
        wide = functools.reduce(dtypes.promote, [x.dtype for x in arrays], dtype)
    for i, x in zip(positions, operands):
        # Beside a number, NumPy may widen a dtype that is not its own, as bfloat16 is not.
        if not arrays or (wide.kind == "V" and type(x) in dtypes.DEFAULTS):
            ready[i] = constant(x, wide, xp)
        elif type(x) not in dtypes.DEFAULTS and not (x.dtype == dtype and dtype in NARROW):
            ready[i] = ready[i]._cast(wide)
    return op if wide == dtype else rounding_to(op, dtype), ready, xp  # type: ignore[arg-type]


def constant(value: Any, dtype: DType, xp: XP, shape: Shape = ()) -> Tensor:
    """A number as a Tensor."""
    return wrap(mode.run(by_name, xp, "full", shape, value, dtype))


def _operand(op: type[Op], x: Any, inputs: Sequence[Any]) -> Any:
    """A NumPy array as a tensor, and a NumPy scalar as a number."""
    if not isinstance(x, np.ndarray | np.generic) or x.dtype.kind not in "biuf":
        raise TypeError(
            f"{op.__name__}: expected a tensor or a number, got {type(x).__name__}; convert it "
            "with tensor(...)"
        )
    if isinstance(x, np.generic):
        return x.item()
    dtype = x.dtype
    if dtype == float64:  # NumPy's default dtype should not turn a float32 model into float64.
        operands = [t for i, t in enumerate(inputs) if op.is_operand(i)]
        beside = [t._array.dtype for t in operands if isinstance(t, TensorState)]
        if functools.reduce(dtypes.promote, beside or [dtypes.DEFAULTS[float]]) in (
            float32,
            *NARROW,
        ):
            dtype = float32
    return wrap(np.array(x, dtype), None, exposed())
