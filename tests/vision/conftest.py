import sys
from types import ModuleType

import pytest


@pytest.fixture(scope="session")
def torchvision():
    """The real one, as an oracle."""
    # This part serves its C++ ops, which load only beside the very same build of PyTorch.
    sys.modules.setdefault("torchvision._meta_registrations", ModuleType("unused"))
    pytest.importorskip("torchvision.transforms.v2")
    return sys.modules["torchvision"]
