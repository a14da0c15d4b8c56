import numpy as np
import pytest

import tinygrad_nn as tn

N = 20_000
DRAWS = {
    "rand": (lambda **k: tn.rand(N, **k), 1 / 2, 1 / 12),
    "randn": (lambda **k: tn.randn(N, **k), 0, 1),
    "randint": (lambda **k: tn.randint(2, 5, (N,), **k), 3, 2 / 3),
    "randperm": (lambda **k: tn.randperm(N, **k) / N, 1 / 2, 1 / 12),
    "normal": (lambda **k: tn.normal(3, 2, (N,), **k), 3, 4),
    "bernoulli": (lambda **k: tn.bernoulli(tn.full((N,), 0.2), **k), 0.2, 0.16),
    "multinomial": (lambda **k: tn.multinomial(tn.tensor([1.0, 0, 3]), N, True, **k), 1.5, 0.75),
    "normal_": (lambda **k: tn.empty(N).normal_(-1, 0.5, **k), -1, 1 / 4),
    "uniform_": (lambda **k: tn.empty(N).uniform_(-1, 3, **k), 1, 4 / 3),
    "bernoulli_": (lambda **k: tn.empty(N).bernoulli_(0.7, **k), 0.7, 0.21),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_have_the_right_mean_and_variance(name):
    draw, mean, variance = DRAWS[name]
    x = draw().double()
    assert abs(x.mean() - mean) < 4 * (variance / N) ** 0.5
    assert abs(x.var() / variance - 1) < 0.05


@pytest.mark.parametrize("name", DRAWS)
def test_a_generator_repeats_its_draws_and_leaves_the_default_stream_alone(name):
    draw, state = DRAWS[name][0], tn.get_rng_state()
    a, b, c = (draw(generator=tn.Generator().manual_seed(seed)) for seed in (1, 1, 2))
    assert a.equal(b) and not a.equal(c) and tn.get_rng_state() == state


def test_a_seed_or_a_saved_state_repeats_the_draws():
    tn.manual_seed(7)
    first, state, second = tn.rand(3), tn.get_rng_state(), tn.rand(3)
    tn.set_rng_state(state)
    assert tn.rand(3).equal(second) and not first.equal(second)
    tn.manual_seed(7)
    assert tn.rand(3).equal(first)


def test_multinomial_without_replacement_follows_the_weights_and_never_repeats(device):
    weights = tn.tensor([1.0, 0.0, 2.0, 5.0], device=device).expand(4000, 4)
    drawn = np.array(weights.multinomial(3).tolist())
    assert (np.sort(drawn) == [0, 2, 3]).all()
    np.testing.assert_allclose(np.bincount(drawn[:, 0]) / 4000, [1 / 8, 0, 2 / 8, 5 / 8], atol=0.03)


def test_half_precision_draws_stay_under_one():
    assert tn.rand(N, dtype=tn.float16).max() < 1
