"""Reading an image file into a tensor."""

from __future__ import annotations

import os
from enum import Enum
from typing import TYPE_CHECKING

from ..errors import on_first_use
from ..tensors.tensor import Tensor
from .images import open_image
from .transforms.functional import pil_to_tensor

__all__ = ["ImageReadMode", "decode_image", "read_image"]


class ImageReadMode(Enum):
    """The channels to give: `UNCHANGED`, `GRAY`, `GRAY_ALPHA`, `RGB` or `RGB_ALPHA`."""

    UNCHANGED = None
    GRAY = "L"
    GRAY_ALPHA = "LA"
    RGB = "RGB"
    RGB_ALPHA = RGBA = "RGBA"


def read_image(
    path: str | os.PathLike[str],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """An image file as a uint8 tensor [c, h, w].

    With the mode unchanged, a palette image gives its indices, and 16-bit grey gives int32.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"read_image: needs the path of a file, not {type(path).__name__}")
    if not isinstance(mode, ImageReadMode):
        if (name := str(mode).upper()) not in (names := ImageReadMode.__members__):
            raise ValueError(f"read_image: mode must be one of {', '.join(names)}, not {mode!r}")
        mode = names[name]
    return pil_to_tensor(open_image(path, mode.value, apply_exif_orientation))


decode_image = read_image


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
