"""What the transforms do to one image, with no randomness."""

from typing import TYPE_CHECKING

from ....errors import on_first_use
from .colour import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_saturation,
    rgb_to_grayscale,
)
from .convert import normalize, pil_to_tensor, to_pil_image, to_tensor
from .geometry import center_crop, crop, hflip, pad, vflip
from .resample import InterpolationMode, resize, rotate

__all__ = [
    "to_tensor", "pil_to_tensor", "to_pil_image", "normalize", "crop", "center_crop", "pad",
    "hflip", "vflip", "resize", "rotate", "rgb_to_grayscale", "adjust_brightness",
    "adjust_contrast", "adjust_saturation", "adjust_hue", "InterpolationMode",
]  # fmt: skip


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
