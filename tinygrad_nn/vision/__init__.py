"""Images: data sets, transforms and trained models, with torchvision's names."""

from . import datasets, io, models, transforms, utils

__version__ = "0.28.0"  # The release of torchvision that we follow.

__all__ = ["datasets", "io", "models", "transforms", "utils"]
