import numpy as np
import pytest

import tinygrad_nn as tn
from tests.helpers import check
from tests.nn.oracle import host
from tinygrad_nn import nn
from tinygrad_nn.nn import init


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("zeros_", {}),
        ("ones_", {}),
        ("constant_", {"val": 0.3}),
        ("uniform_", {"a": -1, "b": 3}),
        ("normal_", {"mean": 2, "std": 0.5}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 5**0.5}),
        ("kaiming_normal_", {}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("orthogonal_", {"gain": 3}),
    ],
)
def test_initialiser_draws_from_pytorchs_distribution(name, options, device):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    weight = nn.Parameter(tn.zeros(128, 32, 3, 3, device=device))
    assert getattr(init, name)(weight, **options) is weight and weight.is_leaf
    theirs = getattr(torch.nn.init, name)(torch.zeros(128, 32, 3, 3), **options).numpy()
    points = [0.05, 0.25, 0.5, 0.75, 0.95]
    expected = np.quantile(theirs, points)
    np.testing.assert_allclose(np.quantile(host(weight), points), expected, atol=theirs.std() / 20)


@pytest.mark.parametrize("name", ["linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu"])
def test_gain_is_pytorchs(name):
    theirs = pytest.importorskip("torch").nn.init.calculate_gain
    for slope in (None, 0.2):
        assert init.calculate_gain(name, slope) == pytest.approx(theirs(name, slope))


def test_orthogonal_has_orthogonal_rows_or_columns():
    wide, tall = init.orthogonal_(tn.zeros(3, 5), gain=2), init.orthogonal_(tn.zeros(5, 3))
    check(wide @ wide.T, 4 * np.eye(3))
    check(tall.T @ tall, np.eye(3))


@pytest.mark.parametrize("fill", [init.xavier_normal_, init.kaiming_uniform_, init.orthogonal_])
def test_a_generator_makes_the_draw_repeatable(fill):
    a, b = (fill(tn.zeros(3, 3), generator=tn.Generator().manual_seed(1)) for _ in range(2))
    assert a.equal(b)
    with pytest.raises(ValueError, match="fan-in"):
        fill(tn.zeros(3))


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match="swish"):
        init.calculate_gain("swish")
    with pytest.raises(ValueError, match="fan_avg"):
        init.kaiming_normal_(tn.zeros(2, 2), mode="fan_avg")
