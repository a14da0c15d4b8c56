import numpy as np
import pytest

import tinygrad_nn as tn
from tests.ops.table import TABLE
from tinygrad_nn import study
from tinygrad_nn.testing import to_tensor


def tensors_in(outputs):
    if isinstance(outputs, tuple | list):
        return [y for part in outputs for y in tensors_in(part)]
    return [outputs]


def assert_parts(step, found):
    """`found` has what the step gives each of its inputs, worked out in another way."""
    for x in {step.inputs[key] for key in step.parts}:
        parts = [part.fitted.numbers for key, part in step.parts.items() if step.inputs[key] is x]
        np.testing.assert_allclose(found.get(x, 0), sum(parts).ravel(), rtol=1e-6, atol=1e-9)


def check_slopes(step):
    found = {}
    for y, x, rows, columns, values in step.slopes:
        total = found.setdefault(x, np.zeros(np.prod(x.shape, dtype=int)))
        np.add.at(total, columns, values * y.grad.numbers.ravel()[rows])
    assert_parts(step, found)


def check_definition(step):
    found, outer = {}, {getattr(x, "name", None): x for x in step.inputs.values()}
    for port in step.inside.leaves:
        x = outer[step.aliases[port.name]]
        found[x] = found.get(x, 0) + port.grad.numbers.ravel()
    assert_parts(step, found)


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row.name)
def test_each_op_is_drawn_traced_and_opened_with_the_gradients_of_backward(row):
    case = row.example()
    inputs = [to_tensor(array) for array in case.arrays]
    with study.record(), tn.autograd.detect_anomaly():
        outputs = [y for y in tensors_in(case.function(tn, *inputs)) if y.requires_grad]
        if not outputs:
            return
        loss = sum((y * y).sum() for y in outputs)
        graph = study.graph(loss)
        loss.backward()
    page, record = graph.html(), graph._record
    for i, x in enumerate(inputs):
        if getattr(x, "grad", None) is not None:
            np.testing.assert_array_equal(record.gradients[f"inputs[{i}]"].numpy(), x.grad.numpy())
            assert f'"name":"inputs[{i}]"' in page
    assert record.steps[0].slopes is not None
    for step in record.steps:
        if step.slopes is not None:
            check_slopes(step)
        if step.inside:
            check_definition(step)
