"""What the table cannot show. Its rows end in the dtype and on the device they began with, so two
faults would cancel."""

import tinygrad_nn as tn
from tinygrad_nn.engine.hooks import Hook, watching


def test_one_cast_passes_the_gradient_back():
    x = tn.ones(2, requires_grad=True)
    x.double().backward(tn.tensor([2.0, -3.0], dtype=tn.float64))
    assert (x.grad.dtype, x.grad.tolist()) == (tn.float32, [2, -3])


def test_one_transfer_passes_the_gradient_back(cuda):
    x = tn.ones(2, requires_grad=True)
    x.to(cuda).backward(tn.tensor([2.0, -3.0], device=cuda))
    assert (x.grad.device, x.grad.tolist()) == (x.device, [2, -3])


def test_a_watched_0d_index_passes_the_gradient_back():
    """Unless a tool is watching, as `compile` is, such an index is just read as a number."""
    x = tn.ones(3, requires_grad=True)
    with watching(Hook()):
        (x[tn.tensor(1)] * 2).backward()
    assert x.grad.tolist() == [0, 2, 0]
