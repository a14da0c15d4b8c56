"""Assertions that several test files share."""

import contextlib
import gc
import io

import numpy as np
import pytest

import tinygrad_nn as tn

CLEAR_ERRORS = (RuntimeError, ValueError, IndexError, TypeError)
# Both derive from RuntimeError, but neither is a deliberate rejection of bad input.
ACCIDENTS = (NotImplementedError, RecursionError)


@contextlib.contextmanager
def rejected(*also):
    """The block must raise a clear error."""
    with pytest.raises(CLEAR_ERRORS + also) as caught:
        yield
    assert not isinstance(caught.value, ACCIDENTS), repr(caught.value)


@contextlib.contextmanager
def no_cycle_collector():
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def through_a_file(value):
    file = io.BytesIO()
    tn.save(value, file)
    return tn.load(io.BytesIO(file.getvalue()))


def leaf(values):
    return tn.tensor(values, dtype=tn.float32, requires_grad=True)


def array(t):
    return np.array(t.detach().numpy())


def check(t, expected, rtol=1e-5, atol=1e-6):
    """Same shape and same values; NaN never matches."""
    got, expected = array(t), np.asarray(expected)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=rtol, atol=atol, equal_nan=False)
