"""Transforms of an image: an array or a PIL image before `ToTensor`, a tensor [c, h, w] after.

`functional` has what each does to an image. The classes here hold settings, and draw random ones
from the global generator in torchvision's order, so a seed gives the images that it gives there.
"""

from typing import TYPE_CHECKING

from ...errors import on_first_use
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


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
