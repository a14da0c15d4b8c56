"""Making tensors at random. Each function takes the words from the stream that PyTorch's does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ..arrays.dtypes import NARROW, DType, as_dtype, finfo, float32, float64, int64
from ..arrays.namespace import Array, Shape
from ..arrays.random import Generator, default_generator
from ..engine.hooks import on_host
from ..engine.state import TensorState
from ..errors import ShapeError
from ..ops.index import check_that
from ..ops.writes import write
from .creation import Options, create, get_default_dtype, like, shape_of, upload

if TYPE_CHECKING:
    from .tensor import Tensor


def _draw(generator: Generator | None, method: str, shape: Shape, *args: Any) -> Array:
    stream = (generator or default_generator).stream
    return getattr(stream, method)(math.prod(shape), *args).reshape(shape)


def _uniform(
    generator: Generator | None, shape: Shape, dtype: DType, low: float, high: float
) -> Array:
    values = _draw(generator, "uniform", shape, dtype, low, high).astype(dtype, copy=False)
    if dtype in NARROW or (low, high) != (0, 1):  # Rounding can reach the end of the range.
        values[values == dtype.type(high)] = low
    return values


def _normal(
    generator: Generator | None, shape: Shape, dtype: DType, mean: float, std: float, dense: bool
) -> Array:
    values = _draw(generator, "normal", shape, dtype, dense)
    if (mean, std) != (0, 1):
        values *= std
        values += mean
    return values


def _floats(
    draw: Any, generator: Generator | None, shape: Shape, options: Options, *args: Any
) -> Tensor:
    dtype = as_dtype(options.get("dtype") or get_default_dtype())
    if dtype.kind in "biu":
        raise TypeError(f"cannot draw {dtype} values from a continuous distribution; use randint")
    return create(upload, dtype, on_host(draw, generator, shape, dtype, *args), **options)


def rand(
    *sizes: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Uniform on [0, 1)."""
    return _floats(_uniform, generator, shape_of(sizes, size), options, 0.0, 1.0)


def randn(
    *sizes: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal, with mean 0 and variance 1."""
    return _floats(_normal, generator, shape_of(sizes, size), options, 0.0, 1.0, True)


def rand_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    return rand(input.shape, generator=generator, **like(input, options))


def randn_like(
    input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    return randn(input.shape, generator=generator, **like(input, options))


def _whole_numbers(dtype: DType) -> range:
    """The integers that a dtype holds with none missing."""
    if dtype.kind in "iu":
        return range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
    if dtype.kind == "b":
        return range(2)
    most = round(2 / finfo(dtype).eps)
    return range(-most, most + 1)


def randint(
    low: Any = 0,
    high: Any = None,
    size: Any = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`; `high` itself is never drawn."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    if not isinstance(size, Sequence) or int(low) >= int(high):
        raise ValueError(
            f"randint: needs low < high and a tuple of sizes, not {low}, {high}, {size}"
        )
    low, high, dtype = int(low), int(high), as_dtype(options.get("dtype") or int64)
    held = _whole_numbers(dtype if dtype.kind in "biu" else int64)
    if low not in held or high - 1 not in held:
        raise ValueError(f"randint: {dtype} cannot hold the numbers from {low} to {high - 1}")
    values = on_host(_draw, generator, "integers", shape_of((size,)), low, high)
    return create(upload, int64, values, **options)


def randint_like(
    input: Tensor,
    low: Any = 0,
    high: Any = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint_like(input, high)` or `randint_like(input, low, high)`."""
    return randint(low, high, input.shape, generator=generator, **like(input, options))


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    values = on_host(_draw, generator, "permutation", shape_of((n,)))
    return create(upload, int64, values, **options)


def normal(
    mean: Any,
    std: Any = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """mean + std·randn. Either may be a tensor; a draw passes no gradient back to it."""
    mean, std = (x.detach() if hasattr(x, "detach") else x for x in (mean, std))
    check_that(std >= 0, "normal: std must not be negative")
    if size is None:
        template = mean + std
        if not isinstance(template, TensorState):
            raise TypeError("normal: give a size, or a tensor for mean or std")
        size, options = template.shape, like(template, options)  # type: ignore[attr-defined, arg-type]
    wanted = options.pop("requires_grad", False)
    x: Tensor = randn(size, generator=generator, **options) * std + mean
    return x.requires_grad_(wanted)


def bernoulli(input: Tensor, p: Any = None, *, generator: Generator | None = None) -> Tensor:
    """1 with the probability in each element, or with probability p, and otherwise 0."""
    p = input if p is None else p
    check_that((p >= 0) & (p <= 1), "bernoulli: probabilities must be between 0 and 1")
    double = getattr(p, "dtype", float64) == float64 and not _is_version1(generator)
    dtype = float64 if double else float32
    marks = rand(input.shape, generator=generator, dtype=dtype, device=input.device)
    return (marks < p).to(input.dtype)  # type: ignore[no-any-return]


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Indices drawn in proportion to a vector of weights, or to each row of a matrix."""
    if input.ndim not in (1, 2) or not input.size(-1) or num_samples < 1:
        raise ShapeError(f"multinomial: cannot draw {num_samples} from shape {tuple(input.shape)}")
    weights = input.detach().double()
    check_that(weights.isfinite() & (weights >= 0), "multinomial: weights must be finite and >= 0")
    needed = 1 if replacement else num_samples
    check_that((weights > 0).sum(-1) >= needed, f"multinomial: fewer than {needed} weights are > 0")
    options = like(weights, {})
    if needed > 1 or (num_samples == 1 and not _is_version1(generator)):
        # A race of exponential clocks, each running at its weight.
        speeds = weights / -(-rand(weights.shape, generator=generator, **options)).log1p()
        return speeds.topk(needed).indices if needed > 1 else speeds.argmax(-1, keepdim=True)
    totals = weights.cumsum(-1)
    marks = rand(*input.shape[:-1], num_samples, generator=generator, **options) * totals[..., -1:]
    return _first_above(totals, marks)


def _is_version1(generator: Generator | None) -> bool:
    return (generator or default_generator).version1


def _first_above(totals: Tensor, marks: Tensor) -> Tensor:
    """For each mark, the index of the first of these rising totals that is above it."""
    n, count = totals.size(-1), marks.size(-1)
    if count * n <= 2**12 or count == 1:  # Few enough to compare every pair.
        return (totals[..., None, :] <= marks[..., None]).sum(-1)
    found = marks.new_zeros(marks.shape, dtype=int64)
    for bit in reversed(range(n.bit_length())):  # Bisect, for all the marks at once.
        found += (totals.gather(-1, (found + 2**bit - 1).clamp(max=n - 1)) <= marks) * 2**bit
    return found


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    check_that(std >= 0, "normal_: std must not be negative")
    arguments = float(mean), float(std), tensor.is_contiguous()
    values = _floats(_normal, generator, tuple(tensor.shape), like(tensor, {}), *arguments)
    return write("normal_", tensor, values)


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    check_that(0 <= b - a < math.inf, f"uniform_: the range from {a} to {b} is empty or endless")
    values = _floats(_uniform, generator, tuple(tensor.shape), like(tensor, {}), float(a), float(b))
    return write("uniform_", tensor, values)


def bernoulli_(tensor: Tensor, p: Any = 0.5, *, generator: Generator | None = None) -> Tensor:
    p = p.to(tensor.device) if isinstance(p, TensorState) else p  # type: ignore[attr-defined]
    return write("bernoulli_", tensor, bernoulli(tensor, p, generator=generator))


def random_(
    tensor: Tensor, *ends: int | None, to: int | None = None, generator: Generator | None = None
) -> Tensor:
    """Whole numbers: `random_(to)`, `random_(low, to)`, or any from 0 that the dtype holds."""
    ends += () if to is None else (to,)
    limit = _whole_numbers(tensor.dtype).stop
    if ends:
        values = randint_like(
            tensor, *(limit if x is None else x for x in ends), generator=generator
        )
    else:
        wide = tensor.dtype.itemsize == 8
        drawn = on_host(_draw, generator, "integers", tuple(tensor.shape), 0, limit, wide)
        values = create(upload, int64, drawn, **like(tensor, {}))
    return write("random_", tensor, values)
