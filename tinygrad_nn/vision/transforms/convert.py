"""Transforms that change how pixels are held. Most can take a loader's whole batch at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...arrays.dtypes import as_dtype, uint8
from ...tensors.tensor import Tensor
from . import functional as F
from .compose import Transform
from .functional.convert import as_batch, channels_first, check_std, scaled


class _Batched(Transform):
    _batch: Callable[..., Any]

    def __call__(self, img: Any) -> Any:
        return self._batch(as_batch(img))[0]

    def _batchable(self) -> bool:
        return True


class ToTensor(_Batched):
    """An array or a PIL image as a tensor [c, h, w]. Bytes are scaled to floats from 0 to 1."""

    def _batch(self, images: Any) -> Tensor:
        return scaled(channels_first(images))


class PILToTensor(_Batched):
    """An array or a PIL image as a tensor [c, h, w], with its values as they are."""

    def _batch(self, images: Any) -> Tensor:
        return channels_first(images)


class ToImage(_Batched):
    """Any image as a tensor [c, h, w], with its values as they are."""

    def _batch(self, images: Any) -> Tensor:
        if not isinstance(images, Tensor):
            return channels_first(images)
        return images[:, None] if images.ndim == 3 else images


class ToDtype(_Batched):
    """Converts a tensor. With `scale`, white is 255 in uint8 and 1 in floats."""

    def __init__(self, dtype: Any, scale: bool = False) -> None:
        if isinstance(dtype, dict):
            raise TypeError("ToDtype: dtype must be one dtype, not a dict")
        self.dtype, self.scale = as_dtype(dtype), scale

    def _batch(self, images: Any) -> Any:
        if not isinstance(images, Tensor):
            raise TypeError("ToDtype: needs a tensor; put ToImage() before it")
        converted = images.to(self.dtype)
        floats = images.is_floating_point(), converted.is_floating_point()
        if not self.scale or all(floats) or images.dtype == self.dtype:
            return converted
        if not any(floats) or uint8 not in (images.dtype, self.dtype):
            raise TypeError(
                f"ToDtype: scale=True goes between uint8 and floats, not {images.dtype} and "
                f"{self.dtype}"
            )
        # Each of the 256 levels gets an equal share of 0 to 1, and 1 itself stays in the last.
        return (images.float() * 255.999).to(uint8) if floats[0] else converted * (1 / 255)


class Normalize(Transform):
    """(x - mean) / std, with one value of each for every channel, or one for all.

    With `inplace`, the result is written into the image.
    """

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        check_std(std)
        self.mean, self.std, self.inplace = mean, std, inplace

    def __call__(self, tensor: Any) -> Tensor:
        return F.normalize(tensor, self.mean, self.std, self.inplace)

    _batch = __call__

    def _batchable(self) -> bool:
        return True


class ToPILImage(Transform):
    """A tensor [c, h, w] or an array as a PIL image. Floats from 0 to 1 become bytes."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Any) -> Any:
        return F.to_pil_image(pic, self.mode)
