"""Making tensors from data or from a shape."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from ..arrays.devices import CPU, NAMESPACES, DeviceLike, device, namespace
from ..arrays.dtypes import DEFAULTS, DType, as_dtype, float32, float64, int64, named
from ..arrays.namespace import XP, Array
from ..engine.hooks import escape
from ..engine.mode import mode
from ..engine.state import TensorState, exposed, wrap
from ..errors import ShapeError
from ..ops.arguments import sizes_of

if TYPE_CHECKING:
    from .tensor import Tensor

# DLPack's device types. 3 and 11 are pinned host memory, and 13 is CUDA's managed memory.
_DLPACK_DEVICES = {1: "cpu", 2: "cuda", 3: "cpu", 11: "cpu", 13: "cuda"}
_default_device: DeviceLike = None


def set_default_dtype(d: DType) -> None:
    """Choose float32 or float64 as the dtype of Python's floats, new tensors and new layers."""
    if as_dtype(d) not in (float32, float64):
        raise TypeError(f"set_default_dtype: needs float32 or float64, not {d}; use .to({d})")
    escape("set_default_dtype")
    DEFAULTS[float] = as_dtype(d)


def get_default_dtype() -> DType:
    return named(DEFAULTS[float])


def set_default_device(device: DeviceLike) -> None:
    """Choose where tensors and layers are made when no device is named. None is the CPU."""
    global _default_device
    escape("set_default_device")
    _default_device = namespace(device).device


def get_default_device() -> device:
    return namespace(_default_device).device  # type: ignore[no-any-return]


class Options(TypedDict, total=False):
    """The keyword arguments of every function that makes a tensor."""

    dtype: DType | None
    device: DeviceLike
    requires_grad: bool
    pin_memory: bool


def create(
    make: Callable[..., Array],
    default: DType,
    *args: Any,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A leaf that holds `make(xp, dtype, *args)`."""
    dtype = default if dtype is None else as_dtype(dtype)
    x = wrap(mode.run(make, namespace(_default_device if device is None else device), dtype, *args))
    return x.requires_grad_() if requires_grad else x


def upload(xp: XP, dtype: DType, values: Array) -> Array:
    """A copy of a NumPy array on xp's device."""
    return xp.copy(xp.from_host(values), dtype=dtype)


def like(x: Tensor, options: Options) -> Options:
    """x's dtype and device, where the options name no others."""
    given: Any = {key: value for key, value in options.items() if value is not None}
    return {"dtype": x.dtype, "device": x.device, **given}  # type: ignore[typeddict-item]


def shape_of(sizes: Sequence[Any], size: Sequence[int] | None = None) -> tuple[int, ...]:
    shape = sizes_of(sizes if size is None else (size,))
    if min(shape, default=0) < 0:
        raise ShapeError(f"cannot make a tensor of shape {shape}: a size is negative")
    return shape


def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A copy of numbers, nested lists or an array. Python floats get the default dtype.

    In a list, a tensor of one element is a number, whatever its shape.
    """
    if isinstance(data, TensorState) or type(data) in NAMESPACES.keys() - {np.ndarray}:
        source: Any = data if isinstance(data, TensorState) else wrap(data)
        options = like(source, options)
        copy = source.detach().to(options["device"], options["dtype"], copy=True)
        return copy.requires_grad_(options.get("requires_grad", False))  # type: ignore[no-any-return]
    stated: set[DType] = set()
    for as_numbers in (True, False):  # Beside a row such as [1.0], one element is a row too.
        plain = _plain(data, stated, as_numbers)
        try:
            values = np.asarray(plain)
            break
        except ValueError as error:
            if not as_numbers:
                raise ShapeError("tensor: the rows of the data differ in length") from error
    if values.dtype.kind not in "biuf" and values.dtype.name != "bfloat16":
        raise TypeError(f"tensor: the data must be numbers, not {values.dtype}")
    unstated = values.dtype == float64 and float64 not in stated
    inferred = DEFAULTS[float] if unstated else values.dtype
    dtype = as_dtype(options.get("dtype") or inferred)
    if dtype.kind in "iu" and dtype != values.dtype and not hasattr(data, "__array__"):
        # Unlike a cast, this refuses a number that does not fit.
        values = np.asarray(values.tolist() if stated else plain, dtype).reshape(values.shape)
    return create(upload, dtype, values, **options)


def _plain(data: Any, stated: set[DType], as_numbers: bool) -> Any:
    """Nested lists, with any tensors in them read out. `stated` collects the dtypes it meets."""
    if isinstance(data, list | tuple) and not set(map(type, data)) <= {int, float}:
        return [_plain(item, stated, as_numbers) for item in data]
    if isinstance(data, TensorState):
        data = data._read("tensor() of a list of tensors")  # type: ignore[attr-defined]
        data = data.reshape(()) if as_numbers and data.size == 1 else data
    if hasattr(data, "__array__"):
        data = np.asarray(data)
        stated.add(data.dtype)
    return data


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike = None) -> Tensor:
    """`tensor`, without the copy where none is needed."""
    if isinstance(data, np.ndarray) and dtype in (None, data.dtype):
        data, device = from_numpy(data), _default_device if device is None else device
    if isinstance(data, TensorState):
        return data.to(device, dtype)  # type: ignore[attr-defined, no-any-return]
    return tensor(data, dtype=dtype, device=device)


def from_numpy(array: Array) -> Tensor:
    """A tensor on the array's own memory: a write to either shows in both."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"from_numpy: expected an array, got {type(array).__name__}; use tensor()")
    return wrap(np.asarray(array).view(as_dtype(array.dtype)), None, exposed())


def from_dlpack(source: Any) -> Tensor:
    """A tensor on the memory of another library's array."""
    if isinstance(source, np.ndarray):  # Before 2.2.5, NumPy would import it read-only.
        return from_numpy(source)
    escape("from_dlpack")
    kind, index = source.__dlpack_device__()
    if kind not in _DLPACK_DEVICES:
        raise BufferError(f"from_dlpack: cannot use DLPack device type {kind}; move it to the CPU")
    xp = CPU if _DLPACK_DEVICES[kind] == "cpu" else namespace(index)
    array = xp.library.from_dlpack(source)
    as_dtype(array.dtype)
    return wrap(array, None, exposed())


def is_tensor(obj: Any) -> bool:
    return isinstance(obj, TensorState)


def full(size: Sequence[int], fill_value: Any, **options: Unpack[Options]) -> Tensor:
    value = fill_value.item() if hasattr(fill_value, "item") else fill_value
    default = DEFAULTS[float] if isinstance(value, float) else as_dtype(type(value))
    return create(lambda xp, dtype: xp.full(shape_of((size,)), value, dtype), default, **options)


def zeros(*sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    shape = shape_of(sizes, size)
    return create(lambda xp, dtype: xp.zeros(shape, dtype), DEFAULTS[float], **options)


def ones(*sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
    return full(shape_of(sizes, size), 1.0, **options)


empty = zeros  # Fresh memory from the system is zero anyway, and runs repeat.


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    return create(upload, DEFAULTS[float], np.eye(n, m, dtype=builtins.bool), **options)


def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Unpack[Options]) -> Tensor:
    start, end = (0, start) if end is None else (start, end)
    start, end, step = (x.item() if hasattr(x, "item") else x for x in (start, end, step))
    if step == 0 or (end - start) * step < 0:
        raise ValueError(f"arange: steps of {step} do not lead from {start} to {end}")
    whole = all(isinstance(x, int) for x in (start, end, step))
    count = len(range(start, end, step)) if whole else math.ceil((end - start) / step)

    def make(xp: XP, dtype: DType) -> Array:
        return xp.astype(xp.arange(count, dtype=int64 if whole else float64) * step + start, dtype)

    return create(make, int64 if whole else DEFAULTS[float], **options)


def linspace(start: float, end: float, steps: int, **options: Unpack[Options]) -> Tensor:
    return create(upload, DEFAULTS[float], np.linspace(float(start), float(end), steps), **options)


def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return zeros(input.shape, **like(input, options))


def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return ones(input.shape, **like(input, options))


def full_like(input: Tensor, fill_value: Any, **options: Unpack[Options]) -> Tensor:
    return full(input.shape, fill_value, **like(input, options))


empty_like = zeros_like


def meshgrid(*tensors: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    """Each vector expanded over the grid that they span. "xy" swaps the first two axes."""
    if indexing not in ("ij", "xy"):
        raise ValueError(f"meshgrid: indexing must be 'ij' or 'xy', not {indexing!r}")
    lines = tensors[0] if isinstance(tensors[0], Sequence) else tensors
    if any(line.ndim > 1 for line in lines):
        raise ShapeError(f"meshgrid: needs vectors, not shapes {[tuple(x.shape) for x in lines]}")
    shape = [line.numel() for line in lines]
    grids = [
        x.reshape(n, *[1] * (len(shape) - i)).expand(shape)
        for i, (x, n) in enumerate(zip(lines, shape), 1)
    ]
    return tuple(g.transpose(0, 1) if indexing == "xy" and shape[1:] else g for g in grids)
