"""The two ways to give a gradient back to its windows agree, whichever is chosen."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tinygrad_nn.arrays import convolution
from tinygrad_nn.arrays.devices import CPU
from tinygrad_nn.arrays.images import Window


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@pytest.mark.parametrize("workspace", [1, 2**20])
@pytest.mark.parametrize(("inputs", "depthwise"), [(3, False), (9, False), (1, True)])
def test_windows_and_phases_give_the_same_image(inputs, depthwise, workspace, monkeypatch):
    monkeypatch.setattr(convolution, "_WORKSPACE", workspace)

    @given(pairs(1, 7), pairs(1, 3), pairs(1, 2), st.tuples(pairs(0, 2), pairs(0, 2)), pairs(0, 6))
    def _(size, stride, dilation, padding, room):
        window, random = Window(size, stride, dilation, padding), np.random.default_rng(0)
        sides = tuple(d * (k - 1) + 1 + more for k, d, more in zip(size, dilation, room))
        y = random.normal(size=(3, *window.counts(sides), 4))
        weight = random.normal(size=(4, inputs, *size))
        expected = convolution._by_phases(CPU, y, weight, window, sides, depthwise)
        found = convolution._by_windows(CPU, y, weight, window, sides, depthwise)
        np.testing.assert_allclose(found, expected, atol=1e-12, strict=True)

    _()
