"""Running the same code here and in PyTorch, in float64, and comparing all that comes of it."""

import numpy as np
import pytest
from hypothesis import reject
from hypothesis import strategies as st

import tinygrad_nn as tn
from tinygrad_nn import nn

flags = st.booleans()


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def sizes(low, high, axes=2):
    """One size for all axes, or one for each."""
    return st.integers(low, high) | st.tuples(*[st.integers(low, high)] * axes)


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]


def values(x):
    return None if x is None else np.array(x.tolist()).reshape(tuple(x.shape))


def outcome(fw, device, call, arrays, layer):
    """Outputs, gradients and state by name. The loss weights each output element differently."""
    inputs = [
        x if x is None else fw.tensor(x, device=device, requires_grad=x.dtype.kind == "f")
        for x in arrays
    ]
    outputs = leaves(call(fw, layer, *inputs))
    found = {f"output {i}": y for i, y in enumerate(outputs)}
    loss = sum(
        (y * fw.tensor(normal(*y.shape, seed=i + 10), device=device)).sum()
        for i, y in enumerate(outputs)
        if y.requires_grad
    )
    loss.backward()
    for name, x in [*enumerate(leaves(inputs)), *layer.named_parameters()]:
        sparse = getattr(x.grad, "is_sparse", False)
        found[f"gradient of {name}"] = x.grad.to_dense() if sparse else x.grad
    return {name: values(x) for name, x in (found | layer.state_dict()).items()}


def assert_agrees(device, build, arrays, call=lambda fw, layer, *xs: layer(*xs), training=True):
    """`call(framework, build(nn), *tensors)` must do what it does in PyTorch.

    An example that PyTorch refuses is dropped.
    """
    torch = pytest.importorskip("torch")
    try:
        theirs = build(torch.nn).double().train(training)
        state = {
            key: np.abs(normal(*x.shape)) if "var" in key else normal(*x.shape, seed=i) / 2
            for i, (key, x) in enumerate(theirs.state_dict().items())
            if x.is_floating_point()
        }
        theirs.load_state_dict({key: torch.tensor(x) for key, x in state.items()}, strict=False)
        expected = outcome(torch, "cpu", call, arrays, theirs)
    except (RuntimeError, ValueError):
        reject()
    ours = build(nn).double().to(device).train(training)
    ours.load_state_dict(state, strict=False)
    found = outcome(tn, device, call, arrays, ours)
    assert list(found) == list(expected)
    for name, x in expected.items():
        assert (found[name] is None) == (x is None), name
        if x is not None:
            np.testing.assert_allclose(found[name], x, 1e-8, 1e-9, err_msg=name, strict=True)
