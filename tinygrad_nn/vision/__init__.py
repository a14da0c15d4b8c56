"""Images: data sets, transforms and trained models, with torchvision's names."""

from typing import TYPE_CHECKING

from ..errors import on_first_use
from . import datasets, io, models, transforms, utils

__version__ = "0.28.0"  # The release of torchvision that we follow.

__all__ = ["datasets", "io", "models", "transforms", "utils"]


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
