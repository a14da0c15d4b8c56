"""What PyTorch scripts ask of `torch.backends`. The array libraries are in `arrays`."""

from typing import TYPE_CHECKING

from ..errors import on_first_use
from . import cudnn, kernels, mps

__all__ = ["cudnn", "kernels", "mps"]


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
