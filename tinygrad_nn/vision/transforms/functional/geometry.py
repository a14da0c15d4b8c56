"""Cutting, padding and mirroring, which move whole pixels."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ....ops.elementwise import where
from ....tensors.creation import tensor
from ....tensors.tensor import Tensor
from ...images import pillow, size_of

Size = int | Sequence[int]


def _integers(values: Size) -> list[int]:
    """One or more whole numbers as a list, and anything else as an empty one."""
    found: Any = [values] if isinstance(values, int) else np.ravel(values).tolist()
    return list(found) if all(isinstance(n, Integral) for n in found) else []


def lengths(size: Size) -> list[int]:
    found = _integers(size)
    if len(found) not in (1, 2) or min(found) < 1:
        raise ValueError(f"size must be 1 or 2 positive whole numbers, not {size!r}")
    return found


def pair(size: Size) -> tuple[int, int]:
    found = lengths(size)
    return found[0], found[-1]


def check_padding(padding: Size, mode: str) -> list[int]:
    """The widths: left, top, right and bottom."""
    widths = _integers(padding)
    if len(widths) not in (1, 2, 4) or min(widths) < 0:
        raise ValueError(f"padding must be 1, 2 or 4 whole widths of 0 or more, not {padding!r}")
    if mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(
            f"padding_mode must be 'constant', 'edge', 'reflect' or 'symmetric', not {mode!r}"
        )
    return (widths * 4)[:4]


def check_fill(fill: Any, channels: int) -> list[Any]:
    """A value for each channel."""
    values = list(fill) if isinstance(fill, tuple | list) else [fill or 0]
    if len(values) not in (1, channels):
        raise ValueError(f"fill must be one number or one for each of {channels} channels: {fill}")
    return (values * channels)[:channels]


def fill_like(x: Tensor, fill: Any) -> Tensor:
    """The fill as a tensor that broadcasts against x."""
    values = x.new_tensor(check_fill(fill, x.size(-3) if x.ndim > 2 else 1))
    return values[:, None, None] if x.ndim > 2 else values


def pad(img: Any, padding: Size, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """Add a border: one width, (left and right, top and bottom), or (left, top, right, bottom)."""
    (h, w), (left, top, right, bottom) = size_of(img), check_padding(padding, padding_mode)
    mode: Any = padding_mode
    if isinstance(img, Tensor):
        # Pad the numbers of the rows and columns, counted from 1, so that 0 marks the fill.
        rows = tensor(np.pad(np.arange(1, h + 1), (top, bottom), mode), device=img.device)[:, None]
        columns = tensor(np.pad(np.arange(1, w + 1), (left, right), mode), device=img.device)
        padded = img[..., rows - 1, columns - 1]
        return where((rows == 0) | (columns == 0), fill_like(img, fill), padded)
    pixels = np.asarray(img)
    if mode == "constant":
        result = np.empty((top + h + bottom, left + w + right, *pixels.shape[2:]), pixels.dtype)
        values = check_fill(fill, np.atleast_3d(pixels).shape[2])
        result[...] = values if len(set(values)) > 1 else values[0]
        result[top : top + h, left : left + w] = pixels
    else:
        result = np.pad(pixels, [(top, bottom), (left, right), (0, 0)][: pixels.ndim], mode)
    if isinstance(img, np.ndarray):
        return result
    canvas = img.crop((-left, -top, w + right, h + bottom))  # It keeps the mode and the palette.
    canvas.frombytes(pillow().fromarray(result).tobytes())
    return canvas


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """The window with this corner and size. Whatever lies outside the image is black."""
    h, w = size_of(img)
    if min(height, width) < 0:
        raise ValueError(f"crop: height and width must be 0 or more, not {height} and {width}")
    if not isinstance(img, Tensor | np.ndarray):
        return img.crop((left, top, left + width, top + height))
    lacking = [int(max(n, 0)) for n in (-left, -top, left + width - w, top + height - h)]
    if any(lacking):
        img, top, left = pad(img, lacking), max(top, 0), max(left, 0)
    rows, columns = slice(top, top + height), slice(left, left + width)
    return img[..., rows, columns] if isinstance(img, Tensor) else img[rows, columns]


def center_crop(img: Any, output_size: Size) -> Any:
    """The window of this size in the middle. A smaller image is padded with black."""
    size = pair(output_size)
    spare = (have - want for have, want in zip(size_of(img), size))
    top, left = (round(n / 2) if n > 0 else int(n / 2) for n in spare)  # As torchvision rounds.
    return crop(img, top, left, *size)


def hflip(img: Any) -> Any:
    """Swap left and right."""
    size_of(img)
    if isinstance(img, Tensor):
        return img.flip(-1)
    return img[:, ::-1] if isinstance(img, np.ndarray) else pillow("ImageOps").mirror(img)


def vflip(img: Any) -> Any:
    """Swap top and bottom."""
    size_of(img)
    if isinstance(img, Tensor):
        return img.flip(-2)
    return img[::-1] if isinstance(img, np.ndarray) else pillow("ImageOps").flip(img)
