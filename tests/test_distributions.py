import importlib
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.nn.layers.peer import assert_agrees, normal
from tests.tensors.test_seeds import agree
from tinygrad_nn import distributions as D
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


# Each is made from the `distributions` module and two tensors of any values.
KINDS = {
    "normal": lambda d, a, b: d.Normal(a, b.exp()),
    "normal with a number": lambda d, a, b: d.Normal(a, 2),
    "uniform": lambda d, a, b: d.Uniform(-a.exp(), b.exp()),
    "bernoulli": lambda d, a, b: d.Bernoulli(a.sigmoid()),
    "bernoulli of logits": lambda d, a, b: d.Bernoulli(logits=a * b),
    "categorical": lambda d, a, b: d.Categorical(logits=a + b),
    "multinomial": lambda d, a, b: d.Multinomial(6, (a + b).exp()),
    "independent": lambda d, a, b: d.Independent(d.Normal(a, b.exp()), 1),
    "expanded": lambda d, a, b: d.Independent(d.Bernoulli(logits=a), 1).expand((4, 2)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_gives_pytorchs_samples(kind):
    def program(fw):
        for shape in [(2, 3), (2, 20)]:
            x = KINDS[kind](fw.distributions, fw.randn(shape), fw.randn(shape[1]))
            yield from (x.sample(), x.sample((2, 3)), *([x.rsample((2,))] if x.has_rsample else []))

    agree(program)


@pytest.mark.parametrize("kind", KINDS)
def test_values_and_gradients_are_pytorchs(device, kind):
    def describe(fw, _, a, b):
        fw.manual_seed(0)
        x = KINDS[kind](fw.distributions, a, b)
        value = x.rsample((2,)) if x.has_rsample else x.sample((2,))
        found = [value, x.log_prob(value), a.new_tensor([*x.batch_shape, 0, *x.event_shape])]
        found += [] if kind == "categorical" else [x.mean, x.variance, x.stddev]
        found += [] if kind == "multinomial" else [x.entropy()]
        return found + ([x.cdf(value)] if kind in ("normal", "uniform") else [])

    assert_agrees(device, lambda nn: nn.Identity(), [normal(2, 3), normal(3)], describe)


@pytest.mark.parametrize(
    "kinds", [*((kind, kind) for kind in KINDS if kind != "multinomial"), ("uniform", "normal")]
)
def test_divergences_are_pytorchs(device, kinds):
    def divergence(fw, _, a, b):
        p, q = (KINDS[kind](fw.distributions, a + i, b + i * i) for i, kind in enumerate(kinds))
        return fw.distributions.kl_divergence(p, q)

    assert_agrees(device, lambda nn: nn.Identity(), [normal(2, 3), normal(3)], divergence)


def test_a_multinomials_entropy_is_that_of_its_outcomes():
    x = D.Multinomial(4, tn.tensor([0.2, 0.8, 0.0]))
    logs = x.log_prob(tn.tensor([[k, 4 - k, 0] for k in range(5)]))
    assert logs.exp().sum().item() == pytest.approx(1)
    assert x.entropy().item() == pytest.approx(-(logs.exp() * logs).sum().item())


def test_what_cannot_happen_counts_for_nothing_or_for_everything():
    sure, coin = D.Bernoulli(logits=math.inf), D.Bernoulli(0.5)
    assert sure.log_prob(tn.tensor([1.0, 0.0])).tolist() == [0, -math.inf] and sure.entropy() == 0
    assert D.kl_divergence(sure, coin).item() == pytest.approx(math.log(2))
    assert (
        D.kl_divergence(coin, sure) == D.kl_divergence(D.Uniform(0, 2), D.Uniform(0, 1)) == math.inf
    )
    assert D.Uniform(0, 1, validate_args=False).log_prob(tn.tensor(2.0)) == -math.inf


def test_a_divergence_without_a_formula_can_be_given_one():
    class Point(D.Distribution):
        pass

    with pytest.raises(NotImplementedError, match="Point and Normal"):
        D.kl_divergence(Point(), D.Normal(0, 1))
    D.register_kl(Point, D.Distribution)(lambda p, q: q.mean)
    assert D.kl_divergence(Point(), D.Normal(3, 1)) == 3


def test_each_distribution_has_a_module_of_its_own():
    for name in ("Bernoulli", "Distribution", "Independent", "Multinomial", "Normal", "Uniform"):
        module = importlib.import_module(f"tinygrad_nn.distributions.{name.lower()}")
        assert getattr(module, name) is getattr(D, name)
    assert repr(D.normal.Normal(0, 1)) == "Normal(loc: 0.0, scale: 1.0)"


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "multinomial"])
def test_a_compiled_step_draws_afresh_what_an_eager_one_does(kind):
    def step(a):
        x = KINDS[kind](D, a, a[0])
        return x.log_prob(x.sample()) + D.kl_divergence(x, x) + tn.empty(1).uniform_().normal_()

    a, compiled, results = tn.randn(2, 3), tn.compile(step), []
    for function in (step, compiled):
        tn.manual_seed(1)
        results.append(tn.stack([function(a) for _ in range(4)]))
    assert tn.allclose(*results, atol=1e-5) and compiled.stats.replays == 3, compiled.stats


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
        (lambda: D.Normal(0, -fair), "scale must"),
        (lambda: D.Normal(fair * math.nan, 1), "NaN"),
        (lambda: D.Normal(fair, fair.T), "clash"),
        (lambda: D.Normal(fair, 1).log_prob(fair.T), "do not fit"),
        (lambda: D.Uniform(1, 1), "below high"),
        (lambda: D.Uniform(0, 0.5).log_prob(fair), "outside the range"),
        (lambda: D.Bernoulli(1.5), "between 0 and 1"),
        (lambda: D.Bernoulli(0.5).log_prob(fair / 2), "0 or 1"),
        (lambda: D.Multinomial(0, fair), "at least 1"),
        (lambda: D.Multinomial(2, fair).log_prob(fair), "over total_count"),
        (lambda: D.Multinomial(2, fair).log_prob(fair / 2), "a count must"),
        (lambda: D.Multinomial(2, fair).log_prob(fair[:, :1]), "do not fit"),
        (lambda: D.Independent(D.Normal(0, 1), 1), "no 1 axes"),
    ],
)
def test_a_mistake_gets_advice(mistake, advice):
    with pytest.raises((ValueError, IndexError), match=advice):
        mistake()
