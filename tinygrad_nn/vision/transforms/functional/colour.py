"""Changing colours. Pillow does it for all but tensors, where white is 1 or, in uint8, 255."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....arrays.dtypes import uint8
from ....errors import ShapeError
from ....ops.elementwise import minimum, where
from ....ops.shape import cat
from ....tensors.tensor import Tensor
from ...images import pillow, with_pillow


def _is_grey(x: Tensor) -> bool:
    if x.ndim < 3 or x.size(-3) not in (1, 3):
        raise ShapeError(f"colours need a tensor [..., 1 or 3, h, w], not shape {tuple(x.shape)}")
    if not x.is_floating_point() and x.dtype != uint8:
        raise TypeError(f"colours need a tensor of floats or uint8, not of {x.dtype}")
    return bool(x.size(-3) == 1)


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """0.299 red + 0.587 green + 0.114 blue, in one channel or in three equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, not {num_output_channels}")
    if not isinstance(img, Tensor):
        mode = "L" if num_output_channels == 1 else "RGB"
        return with_pillow(img, lambda image: image.convert("L").convert(mode))
    if not _is_grey(img):
        red, green, blue = img.split(1, -3)
        img = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    return cat([img] * num_output_channels, -3)


def _blend(img: Any, factor: float, name: str, neutral: Any) -> Any:
    """factor·image + (1 - factor)·neutral(image), which Pillow's enhancer of this name is too."""
    if not factor >= 0:
        raise ValueError(f"the factor must be 0 or more, not {factor}")
    if not isinstance(img, Tensor):
        enhancer = getattr(pillow("ImageEnhance"), name)
        return with_pillow(img, lambda image: enhancer(image).enhance(factor))
    _is_grey(img)
    mixed = float(factor) * img + (1.0 - factor) * neutral(img)
    return mixed.clamp(0, 255 if img.dtype == uint8 else 1).to(img.dtype)


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """A factor of 0 gives black, 1 the image, and more a brighter one."""
    return _blend(img, brightness_factor, "Brightness", lambda x: 0)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """A factor of 0 gives the mean grey everywhere, 1 the image, and more a starker one."""

    def mean(x: Tensor) -> Any:
        return (rgb_to_grayscale(x) * 1.0).mean((-3, -2, -1), keepdim=True)

    return _blend(img, contrast_factor, "Contrast", mean)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """A factor of 0 gives shades of grey, 1 the image, and more stronger colours."""
    if isinstance(img, Tensor) and _is_grey(img):
        return img
    return _blend(img, saturation_factor, "Color", rgb_to_grayscale)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Move every colour round the colour wheel by this share of a turn, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"hue_factor must be from -0.5 to 0.5, not {hue_factor}")

    def shift(image: Any) -> Any:
        if pillow().getmodebase(image.mode) == "L":
            return image
        hue, *rest = image.convert("HSV").split()
        hue = pillow().fromarray(np.asarray(hue) + np.uint8(int(hue_factor * 255) % 256))
        return pillow().merge("HSV", (hue, *rest)).convert(image.mode)

    if not isinstance(img, Tensor):
        return with_pillow(img, shift)
    if _is_grey(img):
        return img
    x = img / 255 if img.dtype == uint8 else img
    (r, g, b), value = x.split(1, -3), x.amax(-3, keepdim=True)
    chroma = value - x.amin(-3, keepdim=True)
    c = where(chroma == 0, 1, chroma)
    # The hue, in sixths of a turn: red is at 0, green at 2 and blue at 4.
    hue = where(value == r, (g - b) / c, where(value == g, (b - r) / c + 2, (r - g) / c + 4))
    k = (hue + 6 * hue_factor + x.new_tensor([5, 3, 1])[:, None, None]) % 6
    y = value - chroma * minimum(k, 4 - k).clamp(0, 1)
    return (y * 255.999).to(uint8) if img.dtype == uint8 else y
