import shutil
import warnings

import pytest

from tinygrad_nn.errors import CompileWarning


@pytest.fixture(autouse=True)
def must_replay():
    with warnings.catch_warnings():
        warnings.simplefilter("error", CompileWarning)
        yield


@pytest.fixture
def kernels_run(request, cuda):
    if request.config.getoption("--device") == "standin" and not shutil.which("g++"):
        pytest.skip("the stand-in builds kernels with g++")


@pytest.fixture(params=["eager", "compiled", "fused"])
def how(request, cuda):
    """How to run a step. See `steps.prepared`."""
    if request.param == "fused":
        request.getfixturevalue("kernels_run")
    return request.param
