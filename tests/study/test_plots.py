import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim, study

pytest.importorskip("matplotlib").use("Agg")
pyplot = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_the_layer_plot_shows_the_statistics():
    model, x = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1)), 9 * tn.randn(6, 2)
    layers = study.layer_statistics(model, lambda: model(x).sum())
    sizes, gradients, shares = study.plot_layers(model, lambda: model(x).sum())
    assert list(sizes.lines[0].get_ydata()) == [layer.activation for layer in layers]
    assert list(gradients.lines[0].get_ydata()) == [layer.gradient for layer in layers]
    assert [bar.get_height() for bar in shares.patches] == [0, 0, layers[0].saturated, 0]


@pytest.mark.parametrize(
    ("model", "threshold"),
    [
        (lambda p: p, 0),
        (lambda p: p[:, 1] - p[:, 0], 0),
        (lambda p: (p[:, 1:] - p[:, :1]).sigmoid(), 0.5),
    ],
)
def test_the_boundary_parts_the_plane_as_the_model_does(model, threshold, device):
    x = tn.tensor([[0.0, 1.0], [1.0, 0.0]], device=device)
    ax = study.plot_boundary(model, x, [1, 0], threshold=threshold, resolution=5)
    np.testing.assert_array_equal(ax.collections[0].get_array(), np.tri(5, k=-1))


def test_the_surface_shows_each_path_and_is_not_stretched_by_one_that_diverges(device):
    scale = tn.tensor(1.0, device=device, requires_grad=True)
    optimizers = {"slow": lambda w: optim.SGD(w, lr=0.25), "wild": lambda w: optim.SGD(w, lr=9)}
    start = tn.tensor([4.0, 8.0], device=device)
    ax = study.plot_surface(
        lambda w: scale * (w * w).sum(), start, optimizers, steps=2, resolution=8
    )
    assert ax.lines[0].get_xydata().tolist() == [[4, 8], [2, 4], [1, 2]]
    assert [line.get_label() for line in ax.lines] == ["slow", "wild (diverges)", "start"]
    assert ax.get_xlim()[1] < 6 and scale.grad is None and start.tolist() == [4, 8]


def test_points_that_are_not_in_a_plane_are_refused():
    with pytest.raises(ValueError, match=r"\(n, 2\)"):
        study.plot_boundary(nn.Linear(3, 2), tn.ones(4, 3), tn.zeros(4))
    with pytest.raises(ValueError, match="two numbers"):
        study.plot_surface(tn.sum, [1, 2, 3], {})
