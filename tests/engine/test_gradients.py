"""Gradients whose zeros are left unsaid: patches that pass views, and writes cleared in place."""

import tracemalloc

import pytest

import tinygrad_nn as tn
from tests.helpers import check, leaf

VIEWS = {
    "slice": lambda x: x[1:],
    "transpose": lambda x: x.T,
    "reshape": lambda x: x.reshape(3, 2),
    "reshape of a transpose": lambda x: x.T.reshape(2, 3),
    "a long chain": lambda x: x[None].transpose(1, 2)[0][:, :][None][0].T,
}


@pytest.mark.parametrize("cut", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("index", [0, (-1, slice(1, None)), [0, 0]])
def test_a_view_that_is_watched_sees_the_gradient_of_its_slices(cut, index):
    x, seen = leaf([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]), []
    kept, hooked, asked, plain = (cut(x) for _ in range(4))
    kept.retain_grad()
    hooked.register_hook(seen.append)
    alone = asked.detach().clone().requires_grad_()
    alone[index].square().sum().backward()

    (found,) = tn.autograd.grad(asked[index].square().sum(), asked)
    # The transpose of the last term leaves a total that is not in C order.
    terms = [view[index].square().sum() for view in (kept, hooked, plain)]
    (sum(terms) + (x.T.clone() * 0).sum()).backward()
    for grad in (found, kept.grad, *seen):
        check(grad, alone.grad.tolist())
    check(x.grad, tn.autograd.grad(cut(x), x, 3 * alone.grad)[0].tolist())


def test_a_write_clears_no_gradient_that_something_else_holds():
    x, seed = leaf([1.0, 2.0, 3.0]), tn.tensor([1.0, 2.0, 4.0])
    written, other = x * 1, x * 10
    written[1] = 0
    written.retain_grad()
    (other + written).backward(seed)  # Addition hands one array to both.
    check(seed, [1, 2, 4])
    check(written.grad, [1, 2, 4])
    check(x.grad, [11, 20, 44])


@pytest.mark.parametrize("index", [3, [3], (3, slice(2))])
def test_a_recorded_write_does_not_copy_the_tensor(index):
    out, value = tn.zeros(1000, 1000), leaf(2.0)
    out.clone()[index] = value  # Imports come first.
    tracemalloc.start()
    out[index] = value
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.numel() and out.requires_grad
