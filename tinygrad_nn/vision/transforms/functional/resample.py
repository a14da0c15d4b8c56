"""Scaling and turning, which find values between pixels. Pillow does it for all but tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

from ....arrays.dtypes import uint8
from ....nn import functional
from ....tensors.creation import tensor
from ....tensors.tensor import Tensor
from ...images import size_of, with_pillow
from .geometry import Size, check_fill, fill_like, lengths, pad


class InterpolationMode(Enum):
    """How to find a value between pixels. Pillow's constants serve too."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"

    @classmethod
    def _missing_(cls, value: object) -> InterpolationMode | None:
        return next((cls(name) for name, code in _PILLOW.items() if code == value), None)


_PILLOW = {
    "nearest": 0, "nearest-exact": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3, "box": 4,
    "hamming": 5,
}  # fmt: skip


def _floats(x: Tensor) -> Any:
    return x if x.is_floating_point() else x.float()


def _as_before(y: Tensor, x: Tensor) -> Any:
    """y in the dtype of x. Bicubic weights can overshoot, which bytes must not wrap."""
    if x.is_floating_point():
        return y
    return (y.clamp(0, 255) if x.dtype == uint8 else y).round().to(x.dtype)


def resize(
    img: Any,
    size: Size,
    interpolation: Any = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """Scale to `size`: (height, width), or the length of the shorter side.

    Then `max_size` limits the longer side. Only a tensor can be shrunk without `antialias`.
    """
    mode, (height, width) = InterpolationMode(interpolation).value, _scaled(img, size, max_size)
    if (height, width) == size_of(img):
        return img
    if not isinstance(img, Tensor):
        return with_pillow(img, lambda image: image.resize((width, height), _PILLOW[mode]))
    x = _floats(img).reshape(1, -1, *size_of(img))
    antialias = bool(antialias) and mode in ("bilinear", "bicubic")
    y = functional.interpolate(x, (height, width), mode=mode, antialias=antialias)
    return _as_before(y.reshape(*img.shape[:-2], height, width), img)


def _scaled(img: Any, size: Size, max_size: int | None) -> Sequence[int]:
    (h, w), wanted = size_of(img), lengths(size)
    if not h * w:
        raise ValueError(f"resize: an image of {h} by {w} has no pixels")
    if max_size is not None and (len(wanted) == 2 or max_size <= wanted[0]):
        raise ValueError(f"resize: max_size={max_size} needs one smaller size, not {size}")
    if len(wanted) == 2:
        return wanted
    short, long = wanted[0], int(wanted[0] * max(h, w) / min(h, w))
    if max_size is not None and long > max_size:
        short, long = int(max_size * short / long), max_size
    return (long, short) if w <= h else (short, long)


def rotate(
    img: Any,
    angle: float,
    interpolation: Any = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Any = None,
) -> Any:
    """Turn anticlockwise by `angle` degrees about the middle, or about `center`, which is (x, y).

    With `expand`, the image grows to hold its corners.
    """
    mode, (h, w) = InterpolationMode(interpolation).value, size_of(img)

    def turn(image: Any) -> Any:
        values = check_fill(fill, len(image.getbands()))
        colour = values[0] if image.mode == "F" else tuple(map(int, values))
        return image.rotate(angle, _PILLOW[mode], expand, center, fillcolor=colour)

    if not isinstance(img, Tensor):
        return with_pillow(img, turn)
    if mode not in ("nearest", "bilinear"):
        raise ValueError(f"rotate: a tensor's interpolation is nearest or bilinear, not {mode}")
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    # Each pixel of the result, measured from the middle, is turned back to find its source.
    cx, cy = (0.0, 0.0) if center is None else (center[0] - w / 2, center[1] - h / 2)
    dx, dy = cx - cos * cx + sin * cy, cy - sin * cx - cos * cy
    height, width = h, w
    if expand:
        width = _span(w / 2 + dx, (abs(cos) * w + abs(sin) * h) / 2)
        height = _span(h / 2 + dy, (abs(sin) * w + abs(cos) * h) / 2)
    y, x = np.arange(height)[:, None] - (height - 1) / 2, np.arange(width) - (width - 1) / 2
    rows, columns = sin * x + cos * y + dy + (h - 1) / 2, cos * x - sin * y + dx + (w - 1) / 2
    pixels = _floats(img)
    turned = _sample(pixels, rows, columns, mode)
    if fill is not None:
        inside = _sample(pixels.new_ones(h, w), rows, columns, mode)
        turned = turned * inside + (1 - inside) * fill_like(pixels, fill)
    return _as_before(turned, img)


def _span(middle: float, reach: float) -> int:
    """How many whole pixels it takes to cover middle ± reach."""
    return math.ceil(round(middle + reach, 4)) - math.floor(round(middle - reach, 4))


def _sample(image: Tensor, rows: Any, columns: Any, mode: str) -> Any:
    """The values at these fractional places. Outside the image they are 0."""
    framed, (h, w) = pad(image, 1), size_of(image)

    def at(i: Any, j: Any) -> Any:
        places = np.clip(i + 1, 0, h + 1), np.clip(j + 1, 0, w + 1)
        i, j = (tensor(place.astype(np.int64), device=image.device) for place in places)
        return framed[..., i, j]

    if mode == "nearest":
        return at(np.rint(rows), np.rint(columns))
    top, left = np.floor(rows), np.floor(columns)
    return sum(
        at(i, j) * image.new_tensor((1 - abs(rows - i)) * (1 - abs(columns - j)))
        for i in (top, top + 1)
        for j in (left, left + 1)
    )
