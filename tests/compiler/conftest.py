"""Kernels go to a folder of the tests' own, unless TINYGRAD_NN_CACHE names one."""

import os
import warnings

import pytest

from tinygrad_nn.errors import CompileWarning


@pytest.fixture(autouse=True, scope="session")
def kernel_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if "TINYGRAD_NN_CACHE" not in os.environ:
            base = tmp_path_factory.getbasetemp()
            run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base  # Workers share it.
            patch.setenv("TINYGRAD_NN_CACHE", str(run / "kernels"))
        yield


@pytest.fixture(params=[False, True], ids=["unfused", "fused"])
def fuse(request):
    if request.param:
        pytest.importorskip("llvmlite")
    return request.param


@pytest.fixture
def must_replay():
    """Falling back to eager is a failure."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", CompileWarning)
        yield
