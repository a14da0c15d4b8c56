"""Property tests for ops: Hypothesis strategies for their inputs, and a checker for their rules.

@given(arrays())
def test_cube(x):
    check(Cube.apply, x, reference=lambda x: x**3)
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .arrays.devices import DeviceLike
from .arrays.dtypes import DType, float32, float64
from .arrays.namespace import Array, Shape
from .arrays.random import get_rng_state, manual_seed, set_rng_state
from .autograd.check import floats, pull_back, requiring_grad
from .engine.mode import enable_grad, no_grad
from .errors import on_first_use, require
from .tensors.creation import tensor, zeros
from .tensors.tensor import Tensor

if TYPE_CHECKING:
    from hypothesis import strategies as st
else:
    st = require("hypothesis.strategies", "testing")

__all__ = ["shapes", "broadcastable", "arrays", "Constant", "to_tensor", "check"]

STEP = 1e-6  # Of the finite differences.


def shapes(
    min_dims: int = 0, max_dims: int = 3, min_side: int = 0, max_side: int = 4
) -> st.SearchStrategy[Shape]:
    """Small shapes, with 0-d and empty ones among them."""
    # Hypothesis favours the front of a list, and an empty tensor has no values to get wrong.
    sides = sorted(range(min_side, max_side + 1), key=lambda n: n < 2)
    side = st.sampled_from(sides[:-2] * 2 + [n for n in sides[-2:] if n] * 2 + sides)
    ranks = st.sampled_from(range(max_dims, min_dims - 1, -1))
    return ranks.flatmap(lambda rank: st.tuples(*[side] * rank))


@st.composite
def broadcastable(draw: st.DrawFn, shape: Shape) -> Shape:
    """Shapes that broadcast to `shape`: some leading axes are left out, and some sizes are 1."""
    kept = shape[draw(st.integers(0, len(shape))) :]
    return tuple(draw(st.sampled_from((n, n, 1))) for n in kept)


@st.composite
def arrays(
    draw: st.DrawFn,
    shape: Shape | st.SearchStrategy[Shape] | None = None,
    low: float = -2.0,
    high: float = 2.0,
) -> Array:
    """float64 arrays with values between low and high, some permuted, strided or reversed.

    The values are spread at random, so they miss ties and kinks, where finite differences fail.
    """
    sizes = shape if isinstance(shape, Sequence) else draw(shapes() if shape is None else shape)
    # Hypothesis likes to repeat a number, so count the arrays too, or two would often be equal.
    counter = draw(st.shared(st.builds(itertools.count), key=__name__))
    random = np.random.default_rng((draw(st.integers(0, 2**16)), next(counter)))
    step = draw(st.sampled_from((1, None, 2, -1)))
    order = np.arange(len(sizes)) if step == 1 else random.permutation(len(sizes))
    memory = np.zeros([sizes[axis] * abs(step or 1) for axis in order])
    array = memory[(*[slice(None, None, step)] * len(sizes), ...)].transpose(np.argsort(order))
    array[...] = random.uniform(low, high, sizes).astype(float32)  # Exact in either precision.
    return array


class Constant(NamedTuple):
    """Marks a floating-point argument of `check` that takes no gradient, such as a target."""

    values: Array


def to_tensor(argument: Any, dtype: DType = float64, device: DeviceLike = None) -> Any:
    """An array as a tensor with the same kind of layout. Any other argument stays as it is.

    Floating-point values take `dtype`, and require grad unless they are a `Constant`.
    """
    if isinstance(argument, Constant):
        return to_tensor(argument.values, dtype, device).detach()
    if not isinstance(argument, np.ndarray):
        return argument
    if argument.dtype.kind != "f":
        return tensor(argument, device=device)
    order = np.argsort([-abs(stride) for stride in argument.strides], kind="stable")
    dense = argument.transpose(order)
    x = tensor(dense, dtype=dtype, device=device)
    if not dense.flags.c_contiguous:
        step = -1 if dense.strides[-1] < 0 else 2
        spaced = zeros(*x.shape[:-1], x.shape[-1] * abs(step), dtype=dtype, device=device)
        x = spaced[..., ::step].copy_(x)
    return x.permute(np.argsort(order).tolist()).detach().requires_grad_()


def check(
    function: Callable[..., Any],
    *arguments: Any,
    reference: Callable[..., Any] | None = None,
    order: int = 2,
    device: DeviceLike = None,
) -> None:
    """Raise AssertionError unless `function` is right on `to_tensor` of these arguments.

    Its values must match `reference`, which is called on the arrays; its derivatives up to `order`
    must match float64 finite differences; and float32 inputs must give nearly the same, in float32.
    Every call starts from one seed, so the function may draw at random.
    """

    def call(*inputs: Any) -> list[Tensor]:
        manual_seed(0)
        return _flatten(function(*inputs))

    state = get_rng_state()
    try:
        with enable_grad():
            inputs = [to_tensor(x, float64, device) for x in arguments]
            outputs = call(*inputs)
            if reference is not None:
                expected = reference(*(x.values if type(x) is Constant else x for x in arguments))
                for i, (y, values) in enumerate(zip(outputs, _flatten(expected), strict=True)):
                    _assert_close(f"output {i}", y, values, "the reference", 1e-9)
            _check_derivatives(call, inputs, 1, order)
            _check_float32(call, inputs, [to_tensor(x, float32, device) for x in arguments])
    finally:
        set_rng_state(state)


def _flatten(outputs: Any) -> list[Any]:
    if isinstance(outputs, tuple | list):
        return [y for part in outputs for y in _flatten(part)]
    return [outputs]


def _values(x: Any) -> Array:
    return np.array(x._read("check") if isinstance(x, Tensor) else x)


def _assert_close(what: str, found: Any, expected: Any, source: str, tolerance: float) -> None:
    a, b = _values(found), _values(expected)
    margin = tolerance * (1 + np.abs(b[np.isfinite(b)].astype(float64)).max(initial=0))
    if a.shape != b.shape or not np.allclose(a, b, 0, margin, equal_nan=True):
        raise AssertionError(f"{what} is\n{a!r}\nbut {source} gives\n{b!r}")


def _noise(tensors: Sequence[Tensor], seed: int) -> list[Tensor]:
    random = np.random.default_rng(seed)
    return [x.new_tensor(random.uniform(-1, 1, x.shape)) for x in tensors]


def _check_derivatives(
    function: Callable[..., Sequence[Tensor]], inputs: list[Any], order: int, highest: int
) -> None:
    """Compare slopes along a random direction for each input, then do so for the gradient."""
    if order > highest:
        return
    varied, outputs = requiring_grad(inputs), function(*inputs)
    weights = _noise(floats(outputs), order)
    before = [_values(x) for x in (*varied.values(), *weights, *outputs)]
    grads = pull_back(outputs, inputs, weights, False)
    for x, values in zip((*varied.values(), *weights, *outputs), before):
        _assert_close("after backward, an input, an output or its gradient", x, values, "before", 0)

    for (i, x), g, direction in zip(varied.items(), grads, _noise(grads, 100 + order)):
        sides = []
        for step in (STEP, -STEP):
            with no_grad():
                moved = (x + step * direction).requires_grad_()
            sides.append(floats(function(*inputs[:i], moved, *inputs[i + 1 :])))
        rise = sum(_values(((a - b) * w).sum()) for a, b, w in zip(*sides, weights))
        what = f"the derivative of order {order} for argument {i}, along a random direction,"
        _assert_close(what, (g * direction).sum(), rise / (2 * STEP), "a finite difference", 1e-5)

    def gradient(*args: Any) -> Sequence[Tensor]:
        xs = args[: len(inputs)]
        return pull_back(function(*xs), xs, args[len(inputs) :], True)

    if order < highest:
        extended = [*inputs, *(w.requires_grad_() for w in weights)]
        for i, recorded, g in zip(varied, gradient(*extended), grads):
            what = f"with create_graph, the derivative of order {order} for argument {i}"
            _assert_close(what, recorded, g, "a plain backward pass", 1e-9)
        _check_derivatives(gradient, extended, order + 1, highest)


def _check_float32(
    function: Callable[..., Sequence[Tensor]], wide: list[Any], narrow: list[Any]
) -> None:
    results = []
    for inputs in (wide, narrow):
        outputs = function(*inputs)
        results.append([*outputs, *pull_back(outputs, inputs, _noise(floats(outputs), 0), False)])
    names = [f"output {i}" for i in range(len(outputs))]
    names += [f"the gradient of argument {i}" for i in requiring_grad(wide)]
    for name, expected, found in zip(names, *results):
        if found.dtype == float64 or found.is_floating_point() != expected.is_floating_point():
            raise AssertionError(f"from float32 inputs, {name} is {found.dtype}")
        _assert_close(f"in float32, {name}", found, expected, "float64", 1e-3)


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
