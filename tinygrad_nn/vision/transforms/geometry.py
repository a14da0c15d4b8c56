"""Transforms that move pixels. Each gives back the kind of image that it was given."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import ShapeError
from ..images import size_of
from . import functional as F
from .compose import Transform
from .draws import below, uniform
from .functional import InterpolationMode
from .functional.geometry import Size, check_padding, lengths, pair


class Resize(Transform):
    """Scales to `size`: (height, width), or the length of the shorter side."""

    def __init__(
        self,
        size: Size,
        interpolation: Any = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        lengths(size)
        self.size, self.interpolation = size, InterpolationMode(interpolation)
        self.max_size, self.antialias = max_size, antialias

    def __call__(self, img: Any) -> Any:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class CenterCrop(Transform):
    """The window of `size` in the middle. A smaller image is padded with black."""

    def __init__(self, size: Size) -> None:
        self.size = pair(size)

    def __call__(self, img: Any) -> Any:
        return F.center_crop(img, self.size)


class Pad(Transform):
    """Adds a border: one width, (left and right, top and bottom), or (left, top, right, bottom)."""

    def __init__(self, padding: Size, fill: Any = 0, padding_mode: str = "constant") -> None:
        check_padding(padding, padding_mode)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def __call__(self, img: Any) -> Any:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class _Flip(Transform):
    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"{type(self).__name__}: p must be between 0 and 1, not {p}")
        self.p = p


class RandomHorizontalFlip(_Flip):
    """Mirrors the image with probability p."""

    def __call__(self, img: Any) -> Any:
        return F.hflip(img) if uniform() < self.p else img


class RandomVerticalFlip(_Flip):
    """Turns the image upside down, as in a lake, with probability p."""

    def __call__(self, img: Any) -> Any:
        return F.vflip(img) if uniform() < self.p else img


class RandomCrop(Transform):
    """A window of `size` at a random place in the image, which is first padded as by `Pad`."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
    ) -> None:
        check_padding(padding or 0, padding_mode)
        self.size, self.padding = pair(size), padding
        self.pad_if_needed, self.fill, self.padding_mode = pad_if_needed, fill, padding_mode

    @staticmethod
    def get_params(img: Any, output_size: Sequence[int]) -> tuple[int, int, int, int]:
        """A random (top, left, height, width), for `functional.crop`."""
        (h, w), (height, width) = size_of(img), output_size
        if height > h or width > w:
            raise ShapeError(
                f"RandomCrop: size {(height, width)} does not fit in an image of {(h, w)}, "
                "counting its padding; pass pad_if_needed=True"
            )
        if (h, w) == (height, width):
            return 0, 0, h, w
        return below(h - height + 1), below(w - width + 1), height, width

    def __call__(self, img: Any) -> Any:
        if self.padding:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            rows, columns = (max(a - b, 0) for a, b in zip(self.size, size_of(img)))
            img = F.pad(img, (columns, rows), self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))


class RandomResizedCrop(Transform):
    """A random window, scaled to `size`.

    Its share of the image's area is drawn from `scale`, and its width over its height from `ratio`.
    """

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Any = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        paired = np.shape(scale) == np.shape(ratio) == (2,)
        if not (paired and 0 <= scale[0] <= scale[1] and 0 < ratio[0] <= ratio[1]):
            raise ValueError(
                f"RandomResizedCrop: scale and ratio must be positive (lowest, highest), not "
                f"{scale} and {ratio}"
            )
        self.size, self.scale, self.ratio = pair(size), scale, ratio
        self.interpolation, self.antialias = InterpolationMode(interpolation), antialias

    @staticmethod
    def get_params(
        img: Any, scale: Sequence[float], ratio: Sequence[float]
    ) -> tuple[int, int, int, int]:
        """A random (top, left, height, width), for `functional.crop`."""
        h, w = size_of(img)
        for _ in range(10):
            area, aspect = h * w * uniform(*scale), math.exp(uniform(*map(math.log, ratio)))
            height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < height <= h and 0 < width <= w:
                return below(h - height + 1), below(w - width + 1), height, width
        # None fitted, so take the largest window in the middle that has an allowed shape.
        height, width = min(h, round(w / ratio[0])), min(w, round(h * ratio[1]))
        return (h - height) // 2, (w - width) // 2, height, width

    def __call__(self, img: Any) -> Any:
        window = F.crop(img, *self.get_params(img, self.scale, self.ratio))
        return F.resize(window, self.size, self.interpolation, antialias=self.antialias)


class RandomRotation(Transform):
    """Turns the image by an angle within ±`degrees`, or within (lowest, highest)."""

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: Any = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Any = 0,
    ) -> None:
        bounds = list(degrees) if isinstance(degrees, Sequence) else [-degrees, degrees]
        if len(bounds) != 2 or not bounds[0] <= bounds[1]:
            raise ValueError(
                f"RandomRotation: degrees must be 0 or more, or (lowest, highest), not {degrees}"
            )
        self.degrees, self.interpolation = bounds, InterpolationMode(interpolation)
        self.expand, self.center, self.fill = expand, center, fill

    def __call__(self, img: Any) -> Any:
        angle = uniform(*self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)
