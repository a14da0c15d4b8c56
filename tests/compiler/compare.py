"""Running a function compiled and eagerly, and comparing what each gives."""

import warnings

import numpy as np
import numpy.testing  # Now: its first use adds an attribute to `np`, which has a step traced again.
from numpy import arange, cos  # By name, which spares each trace a search of all of NumPy.

import tinygrad_nn as tn
from tinygrad_nn.errors import CompileWarning
from tinygrad_nn.testing import Constant, to_tensor


def flatten(tree):
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in flatten(branch)]
    return [tree]


def values(tree):
    """A copy of each tensor in a tree, as an array. Other leaves stay as they are."""
    return [
        np.array(x.detach().clone().cpu().numpy()) if tn.is_tensor(x) else x for x in flatten(tree)
    ]


def assert_same(got, expected):
    """Equal to rounding, on the scale of an array's largest value. NaN matches only NaN."""
    for a, b in zip(values(got), values(expected), strict=True):
        if isinstance(b, np.ndarray) and b.dtype.kind == "f":
            tolerance = 200 * np.finfo(b.dtype).eps
            scale = np.abs(b[np.isfinite(b)]).max(initial=1)
            np.testing.assert_allclose(a, b, tolerance, tolerance * scale, strict=True)
        else:
            np.testing.assert_array_equal(a, b, strict=True)


def with_gradients(function):
    """A step that returns a function's outputs, and leaves gradients in its arguments."""

    def step(*tensors):
        outputs = flatten(function(*tensors))
        terms = [y for y in outputs if y.requires_grad]
        seeds = [cos(arange(y.numel())).reshape(y.shape) for y in terms]
        if terms:
            tn.autograd.backward(terms, [y.new_tensor(seed) for y, seed in zip(terms, seeds)])
        return [y.detach().clone() for y in outputs]

    return step


def shuffled(array, scale=0.97):
    """The same range and layout, with other values in each place."""
    if isinstance(array, Constant):
        return Constant(shuffled(array.values, 1))
    new = np.empty_like(array)
    new[...] = np.roll(array, 1) * (scale if array.dtype.kind == "f" else True)
    return new


def replay_and_compare(function, arrays, fuse, dtype=tn.float32, device="cpu"):
    """Trace on other values than `arrays`, replay on those, and compare. Returns the stats."""
    step = with_gradients(function)
    compiled = tn.compile(step, fuse=fuse)

    def call(run, changed):
        tn.manual_seed(int(changed))
        tensors = [to_tensor(array, dtype, device) for array in arrays]
        for x, array in zip(tensors, arrays) if changed else ():
            x.detach().copy_(to_tensor(shuffled(array), dtype, device).detach())
        return run(*tensors), [x.grad for x in tensors], tensors

    try:
        call(step, changed := True)
    except (ValueError, IndexError, RuntimeError):  # As for offsets, which must be in order.
        changed = False
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CompileWarning)
        for _ in range(2):
            assert_same(call(compiled, changed), call(step, changed))
        assert_same(call(compiled, False), call(step, False))
    warned = sum(warning.category is CompileWarning for warning in caught)
    assert warned == (compiled.stats.reason is not None)
    return compiled.stats
