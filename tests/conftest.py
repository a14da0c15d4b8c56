"""Fixtures for every test: a seed, and the devices."""

import sys

import pytest
from hypothesis import HealthCheck, settings

import tinygrad_nn as tn
from tests import standin

settings.register_profile(
    "quick",
    max_examples=20,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=300, derandomize=False
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=("stand-in", "cuda"),
        default="stand-in",
        help='what serves "cuda": the stand-in for CuPy, or CuPy itself on a GPU',
    )


@pytest.fixture(autouse=True)
def seed():
    tn.manual_seed(0)


@pytest.fixture
def cuda(request, monkeypatch):
    """The name "cuda", which the stand-in serves during this test unless `--device cuda`."""
    if request.config.getoption("--device") == "stand-in":
        for name, module in standin.modules.items():
            monkeypatch.setitem(sys.modules, name, module)
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Runs a test once on each device."""
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


@pytest.fixture
def traffic(request, cuda):
    """The stand-in's counts of "uploads", "downloads" and "waits". `clear()` starts again."""
    if request.config.getoption("--device") == "cuda":
        pytest.skip("only the stand-in counts transfers")
    standin.counts.clear()
    return standin.counts
