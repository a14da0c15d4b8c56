import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn


def test_a_highway_layer_mixes_its_transform_with_its_input(device):
    layer = nn.Highway(3, activation=tn.tanh, gate_bias=-2.0).to(device)
    x = tn.randn(4, 3, device=device)
    assert layer.gate.bias.tolist() == [-2, -2, -2]
    t, h = layer.gate(x).sigmoid(), layer.transform(x).tanh()
    np.testing.assert_allclose(layer(x).tolist(), (t * h + (1 - t) * x).tolist(), atol=1e-6)


def test_a_closed_gate_carries_values_and_gradients_through_fifty_layers():
    model = nn.Sequential(*(nn.Highway(3, gate_bias=-20.0) for _ in range(50)))
    x = tn.randn(2, 3, requires_grad=True)
    y = model(x)
    y.sum().backward()
    assert y.allclose(x, atol=1e-5)
    assert x.grad.allclose(tn.ones(2, 3))


def test_a_reset_draws_new_weights_and_restores_the_gate_bias():
    layer = nn.Highway(3, gate_bias=-2.0)
    for modules in ([layer], list(layer.modules())):
        for p in layer.parameters():
            nn.init.constant_(p, 7)
        for module in modules:
            module.reset_parameters()
        assert layer.gate.bias.tolist() == [-2, -2, -2]
        assert all((p != 7).all() for p in layer.parameters())
