"""Lets the examples import their neighbours, as they do when run, and catches their plots."""

import functools
import sys
from pathlib import Path

import pytest

import tinygrad_nn as tn

sys.path.append(str(Path(__file__).parents[2] / "examples"))


@pytest.fixture
def eager(monkeypatch):
    """Spares a test the time to build kernels, where another runs the same step compiled."""
    monkeypatch.setattr(tn, "compile", lambda step: step)


@pytest.fixture
def unfused(monkeypatch):
    """Replays a step on NumPy, where the compiler's own tests fuse the same kind of model."""
    monkeypatch.setattr(tn, "compile", functools.partial(tn.compile, fuse=False))


@pytest.fixture
def run(tmp_path):
    """Calls an example's `main` with these arguments, and checks that it saved a picture."""

    def call(example, *arguments):
        plot = tmp_path / "plot.svg"
        plot.unlink(missing_ok=True)
        result = example.main([*map(str, arguments), "--plot", str(plot)])
        assert "<svg" in plot.read_text(encoding="utf-8")
        return result

    return call
