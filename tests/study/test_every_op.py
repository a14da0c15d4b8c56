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


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row.name)
def test_each_op_is_drawn_with_the_gradients_of_backward_and_is_no_anomaly(row):
    case = row.example()
    inputs = [to_tensor(array) for array in case.arrays]
    with study.record(), tn.autograd.detect_anomaly():
        outputs = [y for y in tensors_in(case.function(tn, *inputs)) if y.requires_grad]
        if not outputs:
            return
        loss = sum((y * y).sum() for y in outputs)
        page, found = study.graph(loss).html(), study.explain(loss).gradients
        loss.backward()
    for i, x in enumerate(inputs):
        if getattr(x, "grad", None) is not None:
            np.testing.assert_array_equal(found[f"inputs[{i}]"].numpy(), x.grad.numpy())
            assert f"grad inputs[{i}] = " in page
