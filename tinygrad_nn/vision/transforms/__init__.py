"""Transforms of an image: an array or a PIL image before `ToTensor`, a tensor [c, h, w] after.

`functional` has what each does to an image. The classes here hold settings, and draw random ones
from the global generator in torchvision's order, so a seed gives the images that it gives there.
"""

from . import functional, v2
from .colour import ColorJitter, Grayscale
from .compose import Compose, Lambda
from .convert import Normalize, PILToTensor, ToPILImage, ToTensor
from .functional import InterpolationMode
from .geometry import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomRotation,
    RandomVerticalFlip,
    Resize,
)

__all__ = [
    "functional", "v2", "Compose", "Lambda", "ToTensor", "PILToTensor", "ToPILImage", "Normalize",
    "Resize", "CenterCrop", "Pad", "RandomCrop", "RandomResizedCrop", "RandomHorizontalFlip",
    "RandomVerticalFlip", "RandomRotation", "ColorJitter", "Grayscale", "InterpolationMode",
]  # fmt: skip
