"""Fixtures for every test: a seed, and the devices."""

import gc
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

import tinygrad_nn as tn
from tests import standin
from tinygrad_nn.arrays.devices import CPU, NAMESPACES
from tinygrad_nn.engine.mode import Kernels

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
        choices=("standin", "cuda"),
        default="standin",
        help='what serves "cuda": the stand-in for CuPy, or CuPy itself on a GPU',
    )


def pytest_configure(config):
    config.addinivalue_line("markers", 'gpu: uses "cuda". The fixtures imply it.')
    if config.getoption("--device") == "cuda" and not tn.cuda.is_available():
        raise pytest.UsageError("--device cuda needs CuPy and a GPU; use --device standin")
    if getattr(config.option, "numprocesses", None):  # The test processes fill the cores already.
        for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ.setdefault(name, "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "cuda" in item.fixturenames or parameters.get("device") == "cuda":
            item.add_marker("gpu")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would go through PyTorch and every test again.


@pytest.fixture(autouse=True, scope="session")
def kernel_cache(tmp_path_factory):
    """Kernels go to a folder of the tests' own, unless TINYGRAD_NN_CACHE names one."""
    with pytest.MonkeyPatch.context() as patch:
        if "TINYGRAD_NN_CACHE" not in os.environ:
            base = tmp_path_factory.getbasetemp()
            run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base  # Workers share it.
            patch.setenv("TINYGRAD_NN_CACHE", str(run / "kernels"))
        yield


@pytest.fixture
def kernels(monkeypatch):
    """Eager ops of every size run on kernels."""
    pytest.importorskip("llvmlite")
    for name in ("LEAST", "LEAST_FOR_ONE_PASS"):
        monkeypatch.setattr(tn.backends.kernels, name, 0)
    monkeypatch.setattr(Kernels, "least_size", 0)
    tn.backends.kernels._least_size.cache_clear()
    yield
    tn.backends.kernels._least_size.cache_clear()


@pytest.fixture
def no_kernels(monkeypatch):
    """For tests of what the engine frees. The kernels' pool would keep it for the next step."""
    monkeypatch.setattr(Kernels, "least_size", float("inf"))


@pytest.fixture(autouse=True)
def seed():
    tn.manual_seed(0)


@pytest.fixture
def cuda(request, monkeypatch):
    """The name "cuda", which the stand-in serves during this test unless `--device cuda`."""
    if request.config.getoption("--device") == "standin":
        for name, module in standin.modules.items():
            monkeypatch.setitem(sys.modules, name, module)
    yield "cuda"
    # A check that failed unread would raise in some later test.
    for xp in NAMESPACES.values():
        if xp is not CPU:
            xp.synchronize()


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
