import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.layers.peer import assert_agrees, normal
from tinygrad_nn.distributions import Categorical


@pytest.mark.parametrize("given_as", ["probs", "logits"])
@given(batch=st.sampled_from([(), (2,), (2, 3)]), draws=st.sampled_from([(), (4,)]))
def test_log_prob_and_entropy_agree_with_pytorch(device, given_as, batch, draws):
    def describe(fw, _, x, value):
        choice = (Categorical if fw is tn else fw.distributions.Categorical)(**{given_as: x})
        return choice.log_prob(value), choice.entropy(), choice.probs, choice.logits, choice.mode

    value = np.asarray(np.random.default_rng(0).integers(0, 3, (*draws, *batch)))
    assert_agrees(device, lambda nn: nn.Identity(), [np.exp(normal(*batch, 3)), value], describe)


def test_samples_follow_each_row(device):
    choice = Categorical(tn.tensor([[1.0, 0.0, 3.0], [0.0, 2.0, 0.0]], device=device))
    draws = choice.sample((4000,))
    assert (choice.sample().shape, draws.shape, draws.dtype) == ((2,), (4000, 2), tn.int64)
    assert (draws[:, 0] == 2).float().mean().item() == pytest.approx(0.75, abs=0.03)
    assert (draws == 1).sum(0).tolist() == [0, 4000]


@pytest.mark.parametrize(
    ("given_as", "numbers"), [("logits", [0.0, -math.inf, 0.0]), ("probs", [1.0, 0.0, 1.0])]
)
def test_an_impossible_class_leaves_values_and_gradients_finite(given_as, numbers):
    x = tn.tensor(numbers, requires_grad=True)
    choice = Categorical(**{given_as: x})
    assert choice.entropy().item() == pytest.approx(math.log(2))
    (choice.entropy() + choice.log_prob(choice.sample())).backward()
    assert x.grad.isfinite().all()


fair = tn.ones(2, 3)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: Categorical(), "either"),
        (lambda: Categorical(fair, fair), "not both"),
        (lambda: Categorical(fair.sum()), "no axis"),
        (lambda: Categorical(-fair), "probs must"),
        (lambda: Categorical(fair * 0), "probs must"),
        (lambda: Categorical(logits=fair * math.nan), "logits must"),
        (lambda: Categorical(fair).log_prob(tn.tensor([0, 3])), "0 to 2"),
        (lambda: Categorical(fair).log_prob(tn.tensor(0.5)), "whole number"),
        (lambda: Categorical(fair).log_prob(tn.tensor([0, 1, 2])), "do not fit"),
    ],
)
def test_a_mistake_gets_advice(mistake, advice):
    with pytest.raises((ValueError, IndexError), match=advice):
        mistake()
