import functools

import numpy as np
import pytest
from hypothesis import example, given, settings

import tinygrad_nn as tn
from tests.ops.rows import to_torch
from tests.ops.table import TABLE
from tinygrad_nn.testing import check, to_tensor


def every(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def for_cases(row, share):
    """Run a test on the row's usual case, and on a share of the profile's number of drawn ones."""
    count = max(int(settings.default.max_examples * share), 1)
    return lambda test: settings(max_examples=count)(
        example(row.example())(given(row.cases())(test))
    )()


def flatten(outputs):
    if isinstance(outputs, tuple | list):
        return [y for part in outputs for y in flatten(part)]
    return [outputs]


def outputs_and_gradients(framework, case, tensors):
    outputs = flatten(case.function(framework, *tensors))
    random = np.random.default_rng(0)
    terms = [(y * y.new_tensor(random.random(y.shape))).sum() for y in outputs if y.requires_grad]
    if terms:
        sum(terms).backward()
    varied = [x for x in tensors if x.requires_grad]
    grads = [framework.zeros_like(x) if x.grad is None else x.grad for x in varied]
    return [y.detach().cpu().numpy() for y in outputs + grads]


@every(TABLE)
def test_values_and_two_orders_of_derivatives_are_right(row, device):
    @for_cases(row, 0.4 if device == "cpu" else 0.1)
    def _(case):
        function = functools.partial(case.function, tn)
        check(function, *case.arrays, reference=case.reference, device=device)


@every([row for row in TABLE if row.in_torch])
def test_values_gradients_and_dtypes_are_pytorchs(row):
    torch = pytest.importorskip("torch")

    @for_cases(row, 0.4)
    def _(case):
        for name, tolerance in (("float64", 1e-9), ("float32", 1e-3)):
            ours = [to_tensor(array, getattr(tn, name)) for array in case.arrays]
            theirs = [to_torch(array, getattr(torch, name)) for array in case.arrays]
            expected = outputs_and_gradients(torch, case, theirs)
            for a, b in zip(outputs_and_gradients(tn, case, ours), expected, strict=True):
                np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)
