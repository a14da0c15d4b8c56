"""Running one piece of code on this package and on PyTorch, and comparing what comes out."""

import numpy as np
import pytest
from hypothesis import strategies as st

import tinygrad_nn as tn
import tinygrad_nn.nn

generators = st.integers(0, 2**16).map(np.random.default_rng)
shapes = st.lists(st.integers(1, 4), max_size=3).map(tuple)
reductions = st.sampled_from(["mean", "sum", "none"])


def host(x):
    return x.detach().clone().cpu().numpy()


def same(ours, theirs, rtol=1e-9, atol=1e-10):
    np.testing.assert_allclose(host(ours), host(theirs), rtol=rtol, atol=atol, strict=True)


def _derivatives(lib, function, arrays, device, learned, order):
    """The value of the function, then its gradients of each order along fixed directions."""
    inputs = [None if a is None else lib.tensor(np.asarray(a), device=device) for a in arrays]
    leaves = [x.requires_grad_() for x in inputs[:learned]]
    rng, found = np.random.default_rng(0), [function(lib, *inputs)]
    results = list(found)
    for left in reversed(range(order)):
        total = 0
        for y in found:
            direction = lib.tensor(np.asarray(rng.normal(size=tuple(y.shape))), dtype=y.dtype)
            total = total + (y * direction.to(device)).sum()
        found = [None] * len(leaves)
        if total.requires_grad:
            if left:  # Without create_graph an op may use another rule, so check both.
                results += lib.autograd.grad(total, leaves, retain_graph=True)
            found = lib.autograd.grad(total, leaves, create_graph=left > 0, allow_unused=True)
        found = [lib.zeros_like(x) if g is None else g for x, g in zip(leaves, found)]
        results += found
    return results


def compare(function, *arrays, device="cpu", learned=1, order=2, **tolerances):
    """`function(lib, *tensors)` must match in value, and in gradients for the first `learned`."""
    torch = pytest.importorskip("torch")
    ours = _derivatives(tn, function, arrays, device, learned, order)
    theirs = _derivatives(torch, function, arrays, "cpu", learned, order)
    for a, b in zip(ours, theirs, strict=True):
        assert a.device.type == device
        same(a, b, **tolerances)
