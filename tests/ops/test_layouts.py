"""Memory is shared where PyTorch shares it, whichever layout an op has chosen."""

import numpy as np
import pytest

import tinygrad_nn as tn
import tinygrad_nn.nn.functional as F
from tests.helpers import check, leaf
from tests.ops.rows import to_torch
from tests.ops.table import TABLE
from tinygrad_nn.testing import to_tensor

RESULTS = {
    "convolution": lambda x: F.conv2d(x, x.new_ones(4, 3, 3, 3)),
    "convolution and more": lambda x: F.conv2d(x, x.new_ones(4, 3, 3, 3)).double() + 1,
    "1-d convolution": lambda x: F.conv1d(x[0], x.new_ones(2, 4, 2)),
    "pool": lambda x: F.avg_pool2d(x, 2) * 1,
    "softmax of a transpose": lambda x: x.mT.softmax(1) * 1,
}
ALIASES = {
    "flatten": lambda y: y.flatten(1),
    "reshape": lambda y: y.reshape(-1),
    "contiguous": lambda y: y.contiguous(),
    "a slice, then a reshape": lambda y: y[:].reshape(-1),
    "unfold": lambda y: y.unfold(1, 2, 2),
    "plus": lambda y: +y,
}


@pytest.mark.parametrize("alias", ALIASES.values(), ids=ALIASES)
@pytest.mark.parametrize("result", RESULTS.values(), ids=RESULTS)
def test_a_write_and_its_gradient_reach_both_tensors(result, alias, device):
    x = tn.rand(2, 3, 4, 4, device=device, requires_grad=True)
    y = result(x)
    assert y.is_contiguous()
    z = alias(y)
    z.mul_(2)
    y.add_(1)
    expected = result(x) * 2 + 1
    covered = alias(expected)
    assert tn.allclose(z, covered)
    got, wanted = (tn.autograd.grad(t.square().sum(), x)[0] for t in (alias(y), covered))
    assert tn.allclose(got, wanted)


def test_what_pytorch_copies_is_a_copy():
    y = RESULTS["convolution"](tn.ones(2, 3, 4, 4))
    y.permute(0, 2, 3, 1).contiguous().zero_()
    y.permute(0, 2, 3, 1).reshape(-1, 4).zero_()
    doubled = y.mT * 2
    doubled.flatten().zero_()
    assert y.all() and doubled.all()


def test_a_diagonal_from_einsum_is_a_view():
    x = leaf([[1, 2], [3, 4]])
    y = x * 1
    tn.einsum("ii->i", y).mul_(5)
    y.sum().backward()
    check(y, [[5, 2], [3, 20]])
    check(x.grad, [[5, 1], [1, 5]])


def test_windows_that_overlap_refuse_a_write():
    with pytest.raises(RuntimeError, match="one place in memory"):
        tn.ones(4).unfold(0, 2, 1).add_(1)


def test_an_array_and_a_gradient_are_contiguous_too():
    w = tn.ones(4, 3, 3, 3, requires_grad=True)
    y = F.conv2d(tn.ones(2, 3, 4, 4), w)
    y.sum().backward()
    w.grad.flatten().zero_()
    y.detach().numpy().reshape(-1)[:] = 0
    assert not w.grad.any() and not y.any()


@pytest.mark.parametrize("turned", [False, True], ids=["contiguous", "transposed"])
def test_every_op_is_contiguous_and_shares_memory_wherever_pytorchs_is(turned):
    torch = pytest.importorskip("torch")

    def outcomes(library, case, convert):
        tensors = [convert(array).detach() for array in case.arrays]
        tensors = [x.mT.contiguous().mT if turned and x.ndim > 1 else x for x in tensors]
        outputs = case.function(library, *tensors)
        y = outputs[0] if isinstance(outputs, tuple | list) else outputs
        shared = any(np.shares_memory(y.detach().numpy(), x.numpy()) for x in tensors)
        return y.is_contiguous(), shared

    differ = []
    for row in (row for row in TABLE if row.in_torch and not (turned and ".view" in row.name)):
        case = row.example(4)
        ours = outcomes(tn, case, lambda array: to_tensor(array, tn.float32))
        theirs = outcomes(torch, case, to_torch)
        if ours[0] < theirs[0] or ours[1] != theirs[1]:
            differ.append((row.name, ours, theirs))
    assert not differ
