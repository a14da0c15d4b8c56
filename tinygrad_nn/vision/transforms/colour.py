"""Transforms that change colours."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...tensors.sampling import randperm
from . import functional as F
from .compose import Transform
from .draws import uniform

Range = float | Sequence[float]


class Grayscale(Transform):
    """The brightness of each pixel, in one channel or in three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        self.num_output_channels = num_output_channels

    def __call__(self, img: Any) -> Any:
        return F.rgb_to_grayscale(img, self.num_output_channels)


class ColorJitter(Transform):
    """Changes these four at random, in a random order.

    A number x gives a factor within 1 ± x or, for `hue`, a shift within ±x of a full turn. A pair
    gives the lowest and the highest.
    """

    def __init__(
        self, brightness: Range = 0, contrast: Range = 0, saturation: Range = 0, hue: Range = 0
    ) -> None:
        self.brightness = _bounds("brightness", brightness, 1, 0, math.inf)
        self.contrast = _bounds("contrast", contrast, 1, 0, math.inf)
        self.saturation = _bounds("saturation", saturation, 1, 0, math.inf)
        self.hue = _bounds("hue", hue, 0, -0.5, 0.5)

    def __call__(self, img: Any) -> Any:
        changes = (F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue)
        ranges = (self.brightness, self.contrast, self.saturation, self.hue)
        order = randperm(4).tolist()
        amounts = {i: uniform(*bounds) for i, bounds in enumerate(ranges) if bounds}
        for i in order:
            if i in amounts:
                img = changes[i](img, amounts[i])
        return img


def _bounds(
    name: str, value: Range, neutral: float, least: float, most: float
) -> tuple[float, ...] | None:
    """(lowest, highest), or None where that would change nothing."""
    pair = value if isinstance(value, Sequence) else (max(neutral - value, least), neutral + value)
    if len(pair) != 2 or not least <= pair[0] <= pair[1] <= most:
        raise ValueError(f"ColorJitter: {name}={value} is not a range within {least} to {most}")
    return None if pair[0] == pair[1] == neutral else tuple(pair)
