"""Rows of the table end in the dtype and on the device they began with, so two faults cancel."""

import tinygrad_nn as tn


def test_one_cast_passes_the_gradient_back():
    x = tn.ones(2, requires_grad=True)
    x.double().backward(tn.tensor([2.0, -3.0], dtype=tn.float64))
    assert (x.grad.dtype, x.grad.tolist()) == (tn.float32, [2, -3])


def test_one_transfer_passes_the_gradient_back(cuda):
    x = tn.ones(2, requires_grad=True)
    x.to(cuda).backward(tn.tensor([2.0, -3.0], device=cuda))
    assert (x.grad.device, x.grad.tolist()) == (x.device, [2, -3])
