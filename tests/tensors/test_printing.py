import copy
import itertools
import pickle

import numpy as np
import pytest

import tinygrad_nn as tn


def test_a_forced_notation_lasts_until_the_next_call_of_set_printoptions():
    x = tn.tensor([0.5, 2.0])
    try:
        tn.set_printoptions(sci_mode=True)
        assert repr(x) == "tensor([5.0000e-01, 2.0000e+00])"
    finally:
        tn.set_printoptions(sci_mode=None)
    assert repr(x) == "tensor([0.5000, 2.0000])"


def test_tensors_print_as_pytorchs_do():
    torch, random = pytest.importorskip("torch"), np.random.default_rng(0)
    shapes = (), (3,), (40,), (0,), (2, 0), (3, 12), (2, 2, 3), (1500,), (40, 30), (7, 2, 90)
    dtypes = "float32", "float64", "float16", "int64", "uint8", "bool"
    for shape, dtype, scale in itertools.product(shapes, dtypes, (1, 30, 1e-5, 1e4)):
        values = np.array(random.normal(size=shape) * scale)
        if "float" in dtype and random.random() < 0.5:
            values = np.array(values.round() if scale > 1 else values)
            values.flat[:3] = [np.nan, -np.inf, 0][: values.size]
        trained = "float" in dtype and random.random() < 0.5
        ours, theirs = (T.tensor(values.astype(dtype), requires_grad=trained) for T in (tn, torch))
        assert f"{ours!r} {ours.shape} {ours.dtype}" == f"{theirs!r} {theirs.shape} {theirs.dtype}"


def test_a_dtype_prints_as_pytorchs_and_acts_as_numpys():
    dtype = tn.ones(1).dtype
    assert (str(dtype), dtype.name, dtype.itemsize) == ("torch.float32", "float32", 4)
    assert dtype is tn.float32 is pickle.loads(pickle.dumps(dtype)) is copy.deepcopy(dtype)
    assert dtype is tn.get_default_dtype() and isinstance(dtype, tn.dtype)
    assert dtype == np.float32 and np.zeros(1, dtype).dtype == dtype != tn.float64
    assert {np.dtype("f4"): 1}[dtype] and dtype.is_floating_point and not tn.long.is_floating_point
