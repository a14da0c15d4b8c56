"""torchvision's newer names. Each transform takes one image: there are no boxes or masks."""

from typing import TYPE_CHECKING

from ...errors import on_first_use
from .colour import ColorJitter, Grayscale
from .compose import Compose, Lambda
from .convert import Normalize, PILToTensor, ToDtype, ToImage, ToPILImage, ToTensor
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
    "ToImage", "ToDtype", "Compose", "Lambda", "ToTensor", "PILToTensor", "ToPILImage", "Normalize",
    "Resize", "CenterCrop", "Pad", "RandomCrop", "RandomResizedCrop", "RandomHorizontalFlip",
    "RandomVerticalFlip", "RandomRotation", "ColorJitter", "Grayscale", "InterpolationMode",
]  # fmt: skip


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
