import warnings

import pytest

from tinygrad_nn.errors import CompileWarning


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
