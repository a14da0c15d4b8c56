"""`FloatTensor` and its kin, and `range`, which older PyTorch code makes its tensors with."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ..arrays import devices, dtypes
from ..engine.state import TensorState
from . import creation
from .size import Size

if TYPE_CHECKING:
    from .tensor import Tensor

_DTYPES = {
    "HalfTensor": "float16", "FloatTensor": "float32", "DoubleTensor": "float64",
    "CharTensor": "int8", "ShortTensor": "int16", "IntTensor": "int32", "LongTensor": "int64",
    "ByteTensor": "uint8", "BoolTensor": "bool", "BFloat16Tensor": "bfloat16",
}  # fmt: skip


def tensor_type(input: Tensor, dtype: Any = None) -> Any:
    """This tensor as `FloatTensor`, `"torch.FloatTensor"` or a dtype. Alone, such a name."""
    if dtype is None:
        name = next(name for name, kind in _DTYPES.items() if kind == input.dtype.name)
        return f"torch{'.cuda' * input.is_cuda}.{name}"
    if isinstance(dtype, str):
        home, _, name = dtype.rpartition(".")
        if home in ("torch", "torch.cuda") and name in _DTYPES:
            return input.to("cpu" if home == "torch" else "cuda", dtype=_DTYPES[name])
    return input.to(dtype=dtype)


class legacy_constructor:
    """Called with data, or with sizes for zeros. An array or tensor of its dtype is shared."""

    def __init__(self, dtype: dtypes.DType) -> None:
        self.dtype = dtype

    def __call__(self, *args: Any, device: devices.DeviceLike = None) -> Tensor:
        if all(isinstance(arg, int | np.integer | Size) for arg in args):
            return creation.zeros(*args or (0,), dtype=self.dtype, device=device)
        if len(args) == 1 and isinstance(args[0], np.ndarray | TensorState):
            x = creation.as_tensor(args[0], self.dtype, device)
            return x[...] if x is args[0] else x  # A view, so that the gradient still reaches it.
        return creation.tensor(*args, dtype=self.dtype, device=device)

    def __instancecheck__(self, x: Any) -> bool:
        return isinstance(x, TensorState) and x._array.dtype == self.dtype


FloatTensor = legacy_constructor(dtypes.float32)
DoubleTensor = legacy_constructor(dtypes.float64)
LongTensor = legacy_constructor(dtypes.int64)
IntTensor = legacy_constructor(dtypes.int32)
ByteTensor = legacy_constructor(dtypes.uint8)
BoolTensor = legacy_constructor(dtypes.bool)


def range(start: float, end: float, step: float = 1, **options: Unpack[creation.Options]) -> Tensor:
    """`arange` that includes `end`, and gives floats."""
    if step == 0 or (end - start) * step < 0:
        raise ValueError(f"range: steps of {step} do not lead from {start} to {end}")
    steps = int((end - start) / step)
    return creation.linspace(start, start + steps * step, steps + 1, **options)
