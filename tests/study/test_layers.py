import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, study


def noisy_model(device):
    inner = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout())
    return nn.Sequential(nn.Linear(3, 4), inner, nn.Linear(4, 2)).to(device)


def state(model):
    values = {name: x.tolist() for name, x in model.state_dict().items()}
    return values, [m.training for m in model.modules()], [p.grad for p in model.parameters()]


def test_summary_lists_layers_shapes_and_counts(device):
    model = noisy_model(device)
    model[0].bias.requires_grad = False
    lines = repr(study.summary(model, tn.ones(5, 3, device=device))).splitlines()
    assert [" ".join(line.split()) for line in lines[2:]] == [
        "model Sequential (5, 2) 34",
        "0 Linear (5, 4) 16",
        "1 Sequential (5, 4) 8",
        "0 BatchNorm1d (5, 4) 8",
        "1 Dropout (5, 4) 0",
        "2 Linear (5, 2) 10",
        "",
        "34 parameters, of which 30 are trainable",
    ]
    assert "Dropout" not in study.summary(model, tn.ones(5, 3, device=device), depth=1)


def test_summary_counts_a_shared_layer_once():
    layer = nn.Linear(2, 2)
    text = study.summary(nn.Sequential(layer, layer), tn.ones(1, 2))
    assert "(1, 2) (2 calls)" in text and text.endswith("6 parameters, of which 6 are trainable")


def test_the_model_is_left_as_it_was_even_after_an_error(device):
    model, x = noisy_model(device), tn.randn(5, 3, device=device)
    model[2].eval()
    before, random = state(model), tn.get_rng_state()
    study.summary(model, x)
    with pytest.raises(RuntimeError):
        study.summary(model, x.T)
    drawn = tn.rand(1)
    tn.set_rng_state(random)
    assert drawn == tn.rand(1)
    study.layer_statistics(model, lambda: model(x).sum())
    assert state(model) == before


def test_statistics_give_sizes_and_dead_and_saturated_shares(device):
    first, second = nn.Linear(1, 4), nn.Linear(4, 2, bias=False)
    model = nn.Sequential(first, nn.ReLU(inplace=True), second).to(device)
    with tn.no_grad():
        first.weight.copy_(tn.tensor([[1.0], [-1.0], [1.0], [1.0]]))
        first.bias.copy_(tn.tensor([0.0, 0.0, -1.5, 0.0]))
        second.weight.copy_(tn.tensor([[9.0] * 4, [0.1] * 4]))
    x = tn.tensor([[1.0], [2.0]], device=device)
    a, b = study.layer_statistics(model, lambda: model(x).tanh().sum())
    assert (a.name, a.dead, a.saturated) == ("0", 0.25, None)
    assert (b.name, b.dead, b.saturated) == ("2", None, 0.5)

    h = first(x)
    h.retain_grad()
    second(h.relu()).tanh().sum().backward()
    expected = [t.square().mean().sqrt().item() for t in (h, h.grad, second.weight.grad)]
    assert [a.activation, a.gradient, b.weight_gradient] == pytest.approx(expected)
    with pytest.raises(TypeError, match="lambda"):
        study.layer_statistics(model, h)
