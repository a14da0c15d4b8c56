import inspect
import math

import pytest

import tinygrad_nn as tn
from tinygrad_nn.autograd import AnomalyError, detect_anomaly, set_detect_anomaly
from tinygrad_nn.engine.mode import mode
from tinygrad_nn.nn import functional as F


def leaf(values, device="cpu"):
    return tn.tensor(values, device=device, requires_grad=True)


def test_the_first_op_to_make_a_nan_is_named_with_its_line_and_inputs(device):
    x = tn.arange(100.0, device=device).requires_grad_()
    with pytest.raises(AnomalyError) as error, detect_anomaly():
        (x - 2.5).log().exp()
    line, text = inspect.currentframe().f_lineno - 1, str(error.value)
    assert "Log made nan in the forward pass" in text
    assert f'test_anomaly.py", line {line}\n    (x - 2.5).log().exp()' in text
    assert "input 0: shape (100,): from -2.5 to 96.5" in text and "3 × nan" in text
    assert mode.hooks == ()


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_gradient_that_turns_infinite_is_blamed_on_its_op_and_no_grad_changes(
    device, create_graph
):
    x = leaf([0.0, 4.0], device)
    with detect_anomaly():
        root = x.sqrt()
        with pytest.raises(AnomalyError, match="made inf") as error:
            root.sum().backward(create_graph=create_graph)
    assert x.grad is None
    if not create_graph:
        assert "Sqrt made inf in the backward pass" in str(error.value)
        assert "root = x.sqrt()\n  input 0: [0, 4]" in str(error.value)


def test_the_nan_that_where_hides_from_the_forward_pass_is_found_in_the_backward_pass():
    x = leaf([-1.0, 1.0])
    loss = tn.where(x > 0, x.sqrt(), 0).sum()
    with (
        pytest.raises(AnomalyError, match=r"Sqrt made nan(.|\n)*run the forward"),
        detect_anomaly(),
    ):
        loss.backward()


def test_a_custom_function_is_checked():
    class Broken(tn.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: tn.full_like(grad, math.nan))

    with detect_anomaly(), pytest.raises(AnomalyError, match=r"Broken made nan(.|\n)*Broken.apply"):
        Broken.apply(leaf(1.0)).backward()


def filled_in_place(scores, keep):
    return scores.clone().masked_fill_(~keep, -math.inf)


@pytest.mark.parametrize(
    "mask",
    [
        lambda scores, keep: scores.masked_fill(~keep, -math.inf),
        lambda scores, keep: scores + scores.new_full((3, 3), -math.inf).triu(1),
        lambda scores, keep: (scores + keep.float().log()).T.T / 2,
        lambda scores, keep: scores - tn.where(keep, 0, math.inf),
        filled_in_place,
    ],
)
def test_a_deliberate_mask_is_no_anomaly(mask, device):
    scores, keep = tn.randn(3, 3, device=device).requires_grad_(), tn.ones(3, 3).tril().bool()
    labels = tn.zeros(3, dtype=tn.int64, device=device)
    with detect_anomaly():
        masked = mask(scores, keep.to(device))
        (masked.softmax(1)[:, 0].sum() + F.cross_entropy(masked, labels)).backward()
        masked = mask(scores, keep.to(device))
        (masked.logsumexp(1).sum() - masked.log_softmax(1)[:, 0].sum()).backward()
    assert scores.grad.isfinite().all()


@pytest.mark.parametrize(
    ("compute", "message"),
    [
        (lambda masked: masked[:1].softmax(0), "Softmax made nan"),
        (lambda masked: masked * 0, "Mul made nan"),
        (lambda masked: masked.exp(), "Exp made inf"),
        (lambda masked: F.cross_entropy(masked[None], tn.tensor([0])), "CrossEntropy made inf"),
        (lambda masked: masked[1] / 0, "Div made inf"),
        (lambda masked: (masked[1] - 100).log(), "Log made -inf"),
    ],
)
def test_a_mask_hides_no_real_anomaly(compute, message):
    with detect_anomaly():
        masked = leaf([1.0, 100.0]).masked_fill(tn.tensor([True, False]), -math.inf)
        with pytest.raises(AnomalyError, match=message):
            compute(masked)


def test_a_nan_in_the_data_is_reported_where_it_enters_the_graph():
    data, w = tn.tensor([[1.0, math.nan]]), leaf(2.0)
    with detect_anomaly():
        row = data[0]
        (w * tn.where(row.isnan(), 0, row)).sum().backward()
        with pytest.raises(AnomalyError, match="Mul was given nan"):
            w * row


def test_it_can_be_left_on_and_turned_off_for_a_block():
    x = tn.tensor(-1.0)
    detect_anomaly()
    assert x.sqrt().isnan()
    set_detect_anomaly(True)
    try:
        with set_detect_anomaly(False):
            assert x.sqrt().isnan()
        with pytest.raises(AnomalyError):
            x.sqrt()
    finally:
        set_detect_anomaly(False)
    assert mode.hooks == ()
    with pytest.raises(ValueError, match="check_nan"):
        detect_anomaly(check_nan=False)
