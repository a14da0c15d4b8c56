"""Each of the small demonstrations shows what it says that it does."""

import math

import pytest

from examples import (
    approximation,
    optimizers,
    overfitting,
    perceptron,
    vanishing_gradients,
    xor,
)


def test_the_perceptron_keeps_to_its_bound_and_settles_only_if_it_can(run):
    result = run(perceptron, "--epochs", 30)
    assert all(0 < made <= most for made, most in zip(result["updates"], result["bounds"]))
    assert result["settled"] == [True, False]


def test_xor_defeats_only_the_linear_model(run, device):
    losses = run(xor, "--epochs", 200, "--device", device)
    assert losses["linear"] == pytest.approx(math.log(2), abs=1e-3)
    # Under log 2 / 4, no one of the four points can be wrong.
    assert max(losses["hand-made map"], losses["MLP"]) < math.log(2) / 4


def test_width_fits_a_curve_and_depth_multiplies_pieces(run):
    result = run(approximation, "--epochs", 400)
    assert result["errors"][32] < 0.005 < result["errors"][4] < result["errors"][2]
    assert result["pieces"] == {1: 10, 2: 5**2, 5: 2**5}


def test_optimizers_agree_on_a_convex_surface_and_part_on_the_other(run):
    result = run(optimizers)
    assert max(result["convex"].values()) < 0.01
    assert result["non-convex"]["Adam"] < 0.01 and result["non-convex"]["SGD"] > 0.5


def test_each_remedy_lowers_the_test_loss_and_l1_zeroes_the_most_weights(run):
    result = run(overfitting, "--epochs", 300)
    plain = result.pop("none")
    for remedy in result.values():
        assert remedy["test loss"] < plain["test loss"] / 2
        assert 0.8 < remedy["train"] < plain["train"]
    assert result["L1"]["zeros"] > result["L2"]["zeros"] > plain["zeros"]


@pytest.mark.slow
def test_deep_networks_learn_where_the_gradient_reaches_the_first_layer(run):
    result = run(vanishing_gradients, "--epochs", 3)
    for case in ("sigmoid", 8), ("ReLU", 40):
        assert result[case]["gradient"] < 1e-6 and result[case]["loss"] > 2.25
    for case in ("ReLU", 8), ("highway", 40), ("residual", 40):
        assert result[case]["gradient"] > 1e-4 and result[case]["loss"] < 2
