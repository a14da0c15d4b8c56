import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn


def test_linear_starts_uniform_within_one_over_root_fan_in(device):
    layer = nn.Linear(100, 300, device=device, dtype=tn.float64)
    assert layer.weight.shape == (300, 100) and layer.weight.dtype == tn.float64
    for x in layer.parameters():
        assert -0.1 <= x.min() < -0.09 and 0.09 < x.max() <= 0.1


def test_flatten_keeps_the_batch():
    assert nn.Flatten()(tn.zeros(2, 3, 4)).shape == (2, 12)
    assert nn.Flatten(0, 1)(tn.zeros(2, 3, 4)).shape == (6, 4)


def test_dropout_keeps_the_mean_in_training_and_does_nothing_in_eval(device):
    layer, x = nn.Dropout(0.75), tn.ones(10_000, device=device)
    y = layer(x)
    assert y.unique().tolist() == [0, 4] and abs(y.mean() - 1) < 0.06
    assert layer.eval()(x).equal(x)


def test_dropout2d_drops_whole_channels():
    y = nn.Dropout2d()(tn.ones(4, 8, 3, 3))
    assert y.sum((2, 3)).unique().tolist() == [0, 18]


@pytest.mark.parametrize("p", [-0.1, 1.5, float("nan")])
def test_dropout_needs_a_probability(p):
    with pytest.raises(ValueError, match="between 0 and 1"):
        nn.Dropout(p)


def test_xor_defeats_a_linear_model_but_not_a_hidden_layer():
    x, y = tn.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]), tn.tensor([[0.0], [1], [1], [0]])

    def fit(*layers):
        model = nn.Sequential(*layers)
        for _ in range(300):
            model.zero_grad()
            loss = nn.BCEWithLogitsLoss()(model(x), y)
            loss.backward()
            for weight in model.parameters():
                weight.data -= weight.grad
        return loss.item()

    assert fit(nn.Linear(2, 1)) > 0.69
    assert fit(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1)) < 0.05
