"""The examples and study tools that no other test runs on the device."""

import importlib
from pathlib import Path

import pytest

import tinygrad_nn as tn
from tests.compiler.compare import flatten
from tinygrad_nn import study

EXAMPLES = {
    "approximation": "--epochs 3",
    "optimizers": "--steps 20",
    "overfitting": "--epochs 3",
    "vanishing_gradients": "--epochs 1",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs an example eagerly, and returns the numbers that it reports."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    monkeypatch.setattr(tn, "compile", lambda step: step)

    def call(name, options, device):
        options = [*options.split(), "--plot", str(tmp_path / "plot.svg"), "--device", device]
        return flatten(importlib.import_module(f"examples.{name}").main(options))

    return call


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.slow
def test_an_example_gives_the_cpus_results(name, run, cuda):
    got, expected = (run(name, EXAMPLES[name], device) for device in (cuda, "cpu"))
    assert got == pytest.approx(expected, rel=0.02, abs=1e-3)


def test_segmentation_runs(run, cuda):
    """It cannot match the CPU: Adam magnifies the rounding in a bias that batch norm cancels."""
    overlaps = run("segmentation", "--steps 2", cuda)
    assert len(overlaps) == 4 and 0 < max(overlaps) <= 1


def test_a_graph_is_drawn_as_on_the_cpu(cuda):
    pages = []
    for device in ("cpu", cuda):
        w = tn.tensor([1.0, -2.0], device=device, requires_grad=True)
        with study.record():
            loss = (w * 3).relu().sum()
        pages.append(study.graph(loss)._repr_html_())
    assert pages[0] == pages[1]
