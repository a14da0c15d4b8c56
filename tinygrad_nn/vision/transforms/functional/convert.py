"""Changing how pixels are held."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....arrays.dtypes import uint8
from ....errors import ShapeError
from ....tensors.creation import from_numpy
from ....tensors.tensor import Tensor
from ...images import as_array, pillow


def as_batch(image: Any) -> Any:
    return (image if isinstance(image, Tensor | np.ndarray) else as_array(image))[None]


def channels_first(images: Any) -> Tensor:
    """An array [n, h, w] or [n, h, w, c] as a new tensor [n, c, h, w]."""
    if isinstance(images, Tensor):
        raise TypeError("to_tensor: the image is a tensor already; leave this transform out")
    if images.ndim not in (3, 4):
        raise ShapeError(f"to_tensor: an image is [h, w] or [h, w, c], not {images.shape[1:]}")
    x = from_numpy(images[:, None] if images.ndim == 3 else images.transpose(0, 3, 1, 2))
    return x.clone() if x.is_contiguous() else x.contiguous()


def scaled(x: Tensor) -> Tensor:
    return x / 255 if x.dtype == uint8 else x


def pil_to_tensor(pic: Any) -> Tensor:
    """An array or a PIL image as a tensor [c, h, w], with its values as they are."""
    return channels_first(as_batch(pic))[0]


def to_tensor(pic: Any) -> Tensor:
    """An array or a PIL image as a tensor [c, h, w]. Bytes are scaled to floats from 0 to 1."""
    return scaled(pil_to_tensor(pic))


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    """A tensor [c, h, w] or an array as a PIL image. Floats from 0 to 1 become bytes."""
    if not isinstance(pic, Tensor | np.ndarray):
        raise TypeError(f"to_pil_image: needs a tensor or an array, not {type(pic).__name__}")
    shape = tuple(pic.shape)
    if isinstance(pic, Tensor):
        pic = (pic.movedim(0, -1) if pic.ndim == 3 else pic).detach().cpu().numpy()
    if pic.ndim not in (2, 3) or np.atleast_3d(pic).shape[2] > 4:
        raise ShapeError(
            "to_pil_image: needs a tensor [c, h, w] or an array [h, w, c] with up to 4 channels, "
            f"not shape {shape}"
        )
    if pic.dtype.kind == "f" and mode != "F":
        pic = (pic.clip(0, 1) * 255).astype(np.uint8)
    image = pillow().fromarray(np.array(pic[..., 0] if pic.shape[2:] == (1,) else pic))
    if mode in (None, image.mode):
        return image
    if pic.dtype != uint8 or len(pillow("ImageMode").getmode(mode).bands) != len(image.getbands()):
        raise ValueError(f"to_pil_image: mode {mode!r} does not fit {pic.dtype} of shape {shape}")
    return pillow().frombytes(mode, image.size, image.tobytes())


def check_std(std: Any) -> None:
    if not np.all(np.asarray(std) != 0):
        raise ValueError(f"normalize: cannot divide by std={std}; every value must be non-zero")


def normalize(tensor: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    """(x - mean) / std, with one value of each for every channel, or one for all."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        raise TypeError("normalize: needs a floating-point tensor; put ToTensor() before it")
    check_std(std)
    shift, scale = (np.reshape(np.asarray(x), (-1, 1, 1)) for x in (mean, std))
    if tensor.ndim < 3 or not {len(shift), len(scale)} <= {1, tensor.size(-3)}:
        raise ShapeError(
            f"normalize: mean={mean} and std={std} need a value for each channel of [c, h, w], "
            f"but the image has shape {tuple(tensor.shape[-3:])}"
        )
    y: Tensor = (tensor - tensor.new_tensor(shift)) / tensor.new_tensor(scale)
    return tensor.copy_(y) if inplace else y
