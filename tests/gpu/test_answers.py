"""Where CuPy's answer is not NumPy's, a tensor on the GPU gives the CPU's."""

import itertools
import math
import operator

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.gpu.steps import prepared

EDGES = [-math.inf, -7.5, -1, -0.1, -0.0, 0, 0.1, 0.3, 1, 3, 5, 2**23 + 1, 1e10, math.inf, math.nan]


def on_both(function, *data, how="eager"):
    """The results of the last of a few calls, which by then is a replay."""
    results = []
    for device, run in (("cuda", prepared(function, how)), ("cpu", function)):
        for _ in range(4):
            result = run(*(tn.tensor(x, device=device) for x in data))
        results.append(result.cpu().numpy())
    return results


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("op", [operator.floordiv, operator.mod])
def test_floats_are_divided_exactly(op, dtype, how):
    with np.errstate(over="ignore"):
        pairs = np.array(list(itertools.product(EDGES, repeat=2)), dtype)
    got, expected = on_both(
        lambda a, b: tn.cat([op(a, b), op(a, 0.1), op(5, b)]), *pairs.T, how=how
    )
    np.testing.assert_array_equal(got, expected, strict=True)
    numbers = ~np.isnan(expected)
    assert (np.signbit(got) == np.signbit(expected))[numbers].all()


def test_integers_are_divided_as_integers(cuda):
    x = tn.tensor([-7, 2**60 + 1], device=cuda)
    assert (x // 2).tolist() == [-4, 2**59] and (x % 2).tolist() == [1, 1]


@pytest.mark.parametrize("shift", [1, -1])
def test_a_write_from_overlapping_memory_copies_the_old_values(shift, how):
    def slide(x):
        target, source = (x[1:], x[:-1])[::shift]
        target.copy_(source)
        return x

    got, expected = on_both(slide, np.arange(6.0), how=how)
    assert got.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "search",
    [
        lambda x: x.argmax(),
        lambda x: x.argmax(1),
        lambda x: x.argmin(0, keepdim=True),
        lambda x: x.max(1).indices,
    ],
)
def test_the_first_nan_is_the_one_found(search, how):
    nan = math.nan
    got, expected = on_both(search, [[1, nan, nan], [3, 2, 3], [nan, nan, 0]], how=how)
    np.testing.assert_array_equal(got, expected, strict=True)


def test_positions_have_the_very_dtype_int64(cuda):
    assert tn.ones(2, 2, dtype=tn.int32, device=cuda).argmax(1).dtype is tn.int64


@pytest.mark.parametrize("power", [lambda x: x**-1, lambda x: x**x, lambda x: 2**x])
def test_an_integer_to_a_negative_power_is_refused(power, device):
    with pytest.raises(ValueError, match="negative integer powers"):
        power(tn.tensor([2, -1], device=device)).tolist()


def test_a_replay_refuses_a_negative_power_too(how):
    power = prepared(lambda x: x**x, how)
    for _ in range(4):
        assert power(tn.tensor([2, 3], device="cuda")).tolist() == [4, 27]
    with pytest.raises(ValueError, match="negative integer powers"):
        power(tn.tensor([2, -3], device="cuda")).tolist()
