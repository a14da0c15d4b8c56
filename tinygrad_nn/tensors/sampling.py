"""Making tensors at random."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ..arrays.dtypes import DType, as_dtype, float16, float32, float64, int64
from ..arrays.namespace import Array, Shape
from ..arrays.random import Generator, default_generator
from ..engine.hooks import on_host
from ..engine.state import TensorState
from ..errors import ShapeError
from ..ops.index import check_that
from ..ops.writes import write
from .creation import Options, create, like, shape_of, upload

if TYPE_CHECKING:
    from .tensor import Tensor


def _draw(generator: Generator | None, method: str, *args: Any) -> Array:
    return np.asarray(getattr((generator or default_generator).stream, method)(*args))


def _floats(method: str, shape: Shape, generator: Generator | None, options: Options) -> Tensor:
    dtype: DType = as_dtype(options.get("dtype") or float32)
    if dtype.kind != "f":
        raise TypeError(f"cannot draw {dtype} values from a continuous distribution; use randint")
    values = on_host(_draw, generator, method, shape, float64 if dtype == float64 else float32)
    return create(upload, float32, values, **options)


def rand(
    *sizes: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Uniform on [0, 1)."""
    x = _floats("random", shape_of(sizes, size), generator, options)
    if x.dtype == float16:  # Rounding from float32 can reach 1.
        x.data.clamp_(max=1 - 2**-11)
    return x


def randn(
    *sizes: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal, with mean 0 and variance 1."""
    return _floats("standard_normal", shape_of(sizes, size), generator, options)


def rand_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return rand(input.shape, **like(input, options))


def randn_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    return randn(input.shape, **like(input, options))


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
    if not isinstance(size, Sequence) or low >= high:
        raise ValueError(
            f"randint: needs low < high and a tuple of sizes, not {low}, {high}, {size}"
        )
    values = on_host(_draw, generator, "integers", int(low), int(high), shape_of((size,)))
    return create(upload, int64, values, **options)


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    values = on_host(_draw, generator, "permutation", *shape_of((n,)))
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


def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    """1 with the probability in each element, and otherwise 0."""
    check_that((input >= 0) & (input <= 1), "bernoulli: probabilities must be between 0 and 1")
    return (rand(input.shape, generator=generator, device=input.device) < input).to(input.dtype)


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
    if needed > 1:  # A race of exponential clocks, each running at its weight.
        waits = -(1 - rand(weights.shape, generator=generator, **options)).log()
        return (waits / weights).topk(num_samples, largest=False).indices  # type: ignore[no-any-return]
    totals = weights.cumsum(-1)
    marks = rand(*input.shape[:-1], num_samples, generator=generator, **options) * totals[..., -1:]
    return _first_above(totals, marks)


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
    values = normal(mean, std, tensor.shape, generator=generator, **like(tensor, {}))
    return write("normal_", tensor, values)


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    check_that(a <= b, f"uniform_: the range from {a} to {b} is empty")
    values = rand(tensor.shape, generator=generator, **like(tensor, {}))
    return write("uniform_", tensor, values * (b - a) + a)


def bernoulli_(tensor: Tensor, p: Any = 0.5, *, generator: Generator | None = None) -> Tensor:
    chances = tensor.new_zeros(tensor.shape, dtype=float32) + p
    return write("bernoulli_", tensor, bernoulli(chances, generator=generator))
