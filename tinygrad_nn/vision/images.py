"""The three kinds of image, and the ways between them.

A tensor is [..., c, h, w]. An array is [h, w] or [h, w, c], as NumPy sees a PIL image.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import ShapeError, require
from ..tensors.tensor import Tensor


def pillow(name: str = "Image") -> Any:
    return require(f"PIL.{name}", "vision")


def size_of(image: Any) -> tuple[int, int]:
    """(height, width)."""
    if isinstance(image, Tensor) and image.ndim >= 2:
        return image.size(-2), image.size(-1)
    if isinstance(image, np.ndarray) and image.ndim in (2, 3):
        return image.shape[0], image.shape[1]
    if isinstance(image, Tensor | np.ndarray):
        raise ShapeError(
            "an image is a tensor [..., h, w], or an array [h, w] or [h, w, c], not of shape "
            f"{tuple(image.shape)}"
        )
    if not isinstance(image, pillow().Image):
        raise TypeError(
            f"an image is a tensor, an array or a PIL image, not {type(image).__name__}"
        )
    return image.height, image.width


def with_pillow(image: Any, change: Callable[[Any], Any]) -> Any:
    """Apply a function of PIL images to one, or to an array, which comes back as an array."""
    size_of(image)
    if not isinstance(image, np.ndarray):
        return change(image)
    if image.dtype != np.uint8:
        raise TypeError(
            f"this transform takes arrays of uint8, not of {image.dtype}; put ToTensor() before it"
        )
    if image.shape[2:] == (1,):
        return np.atleast_3d(with_pillow(image[..., 0], change))
    return np.array(change(pillow().fromarray(image)))


def open_image(path: str | os.PathLike[str], mode: str | None, upright: bool) -> Any:
    """Decode a file into a PIL image of this mode, or of its own.

    With `upright`, it is turned as the camera's EXIF tag says.
    """
    Image = pillow()
    with open(path, "rb") as file:
        try:
            image = Image.open(file)
            image.load()
            if upright:
                pillow("ImageOps").exif_transpose(image, in_place=True)
            return image if mode in (None, image.mode) else _converted(image, mode)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            unknown = isinstance(error, Image.UnidentifiedImageError)
            reason = "it is in no format that Pillow knows" if unknown else error
            raise OSError(f"cannot read the image {os.fspath(path)}: {reason}") from error


def _converted(image: Any, mode: str | None) -> Any:
    if image.mode.startswith(("I", "F")):  # Pillow would make every value over 255 white.
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() >= 2**16:
            raise ValueError("its pixels have 32 bits and no set range; save it with 8 or 16")
        image = pillow().fromarray((values >> 8).astype(np.uint8))
    elif image.mode == "P":  # Pillow warns if a palette's transparency is dropped in one step.
        image = image.convert("RGBA")
    return image.convert(mode)


def as_array(image: Any) -> Any:
    """A PIL image's pixels, in a dtype that tensors have. In a bitmap, white is 255."""
    size_of(image)
    pixels = np.array(image.convert("L") if image.mode == "1" else image)
    return pixels.astype(np.int32) if image.mode.startswith("I") else pixels
