import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.helpers import check, leaf
from tests.nn.oracle import same
from tinygrad_nn import nn
from tinygrad_nn.nn.utils import clip_grad_norm_, clip_grad_value_, l1_penalty, l2_penalty


def with_gradients(lib, device="cpu"):
    """Three parameters with gradients, and one without."""
    rng, shapes = np.random.default_rng(0), [(2, 3), (4,), (), (1,)]
    parameters = [lib.zeros(shape, dtype=lib.float64, device=device) for shape in shapes]
    for x in parameters[:3]:
        x.grad = lib.tensor(np.asarray(rng.normal(size=tuple(x.shape))), device=device)
    return parameters


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *(("clip_grad_norm_", (limit, p)) for limit in (0.5, 100) for p in (1, 2, 3, "inf")),
        ("clip_grad_value_", (0.4,)),
    ],
)
def test_clipping_matches_pytorch(name, arguments, device):
    torch = pytest.importorskip("torch")
    ours, theirs = with_gradients(tn, device), with_gradients(torch)
    norm = getattr(nn.utils, name)(iter(ours), *arguments)
    expected = getattr(torch.nn.utils, name)(theirs, *arguments)
    if expected is not None:
        same(norm, expected)
    for a, b in zip(ours[:3], theirs):
        same(a.grad, b.grad)


def test_clipping_reads_nothing_back_from_the_device(traffic):
    parameters = with_gradients(tn, "cuda")
    traffic.clear()
    clip_grad_norm_(parameters, 1)
    clip_grad_value_(parameters, 1)
    assert not traffic["downloads"] and not traffic["waits"]


def test_clipping_one_tensor_keeps_its_direction():
    w = leaf([0.0, 0.0])
    check(clip_grad_norm_(w, 1), 0)
    w.grad = tn.tensor([30.0, 40.0])
    check(clip_grad_norm_(w, 1), 50)
    check(w.grad, [0.6, 0.8])


def test_an_infinite_norm_can_be_an_error_that_changes_nothing():
    w = leaf([0.0, 0.0])
    w.grad = tn.tensor([math.inf, 1.0])
    with pytest.raises(RuntimeError, match="norm of the gradients is inf"):
        clip_grad_norm_(w, 1, error_if_nonfinite=True)
    check(w.grad, [math.inf, 1])


@pytest.mark.parametrize("clip", [clip_grad_norm_, clip_grad_value_])
def test_a_negative_limit_is_refused(clip):
    with pytest.raises(ValueError, match="negative"):
        clip(leaf([1.0]), -1)


@pytest.mark.parametrize(
    ("penalty", "value", "slopes"), [(l1_penalty, 9, [1, 0, -1]), (l2_penalty, 29, [4, 0, -6])]
)
def test_penalty_sums_over_all_the_parameters(penalty, value, slopes):
    w = leaf([2.0, 0.0, -3.0])
    total = penalty([w, leaf([[4.0]])])
    total.backward()
    check(total, value)
    check(w.grad, slopes)


def test_a_used_up_iterator_or_a_model_is_not_taken_for_no_parameters():
    model = nn.Linear(1, 1)
    parameters = model.parameters()
    l2_penalty(parameters)
    with pytest.raises(ValueError, match="only once"):
        l2_penalty(parameters)
    with pytest.raises(TypeError, match=r"\.parameters\(\)"):
        clip_grad_norm_(model, 1)
