"""Transforms of an image: an array [h, w] or [h, w, c] before `ToTensor`, a tensor [c, h, w] after.

Each is written for a batch of images, so that a loader can apply it to a whole batch at once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays.dtypes import uint8
from ..errors import ShapeError
from ..ops.elementwise import where
from ..tensors.creation import arange, from_numpy, tensor
from ..tensors.sampling import rand, randint
from ..tensors.tensor import Tensor
from ..utils.data.dataset import takes_batches


class _Transform:
    _batch: Callable[..., Any]

    def __call__(self, image: Any) -> Any:
        return self._batch((image if isinstance(image, Tensor) else np.asarray(image))[None])[0]

    def _batchable(self) -> bool:
        return True

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"


class Compose(_Transform):
    """Several transforms, or any functions, one after another."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        self.transforms = transforms

    def __call__(self, image: Any) -> Any:
        for transform in self.transforms:
            image = transform(image)
        return image

    def _batchable(self) -> bool:
        return all(takes_batches(transform, "__call__") for transform in self.transforms)

    def _batch(self, images: Any) -> Any:
        for transform in self.transforms:
            images = transform._batch(images)
        return images


class Lambda:
    """A function of one image."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        self.lambd = lambd

    def __call__(self, image: Any) -> Any:
        return self.lambd(image)


def _channels_first(owner: _Transform, images: Any) -> Tensor:
    """An array [n, h, w] or [n, h, w, c] as a tensor [n, c, h, w] on the same memory."""
    if images.ndim not in (3, 4):
        raise ShapeError(
            f"{type(owner).__name__}: an image is [h, w] or [h, w, c], not shape {images.shape[1:]}"
        )
    return from_numpy(images[:, None] if images.ndim == 3 else images.transpose(0, 3, 1, 2))


class ToTensor(_Transform):
    """An array or a PIL image as a tensor [c, h, w]. Bytes are scaled to floats from 0 to 1."""

    def _batch(self, images: Any) -> Tensor:
        if isinstance(images, Tensor):
            raise TypeError("ToTensor: the image is a tensor already; leave this transform out")
        x = _channels_first(self, images).contiguous()
        return x / 255 if x.dtype == uint8 else x.clone()


class Normalize(_Transform):
    """(x - mean) / std, with one value of each for every channel, or one for all.

    With `inplace`, the result is written into the image.
    """

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        if not np.all(np.asarray(std) != 0):
            raise ValueError(f"Normalize: cannot divide by std={std}; every value must be non-zero")
        self.mean, self.std, self.inplace = mean, std, inplace

    def _batch(self, images: Any) -> Tensor:
        if not isinstance(images, Tensor) or not images.is_floating_point():
            raise TypeError("Normalize: needs a floating-point tensor; put ToTensor() before it")
        mean, std = (np.reshape(np.asarray(x), (-1, 1, 1)) for x in (self.mean, self.std))
        if images.ndim < 4 or not {len(mean), len(std)} <= {1, images.size(-3)}:
            raise ShapeError(
                f"Normalize: mean={self.mean} and std={self.std} need a value for each channel of "
                f"[c, h, w], but the image has shape {tuple(images.shape[1:])}"
            )
        y = (images - images.new_tensor(mean)) / images.new_tensor(std)
        return images.copy_(y) if self.inplace else y


class _Geometric(_Transform):
    """A transform that moves pixels, and gives back the kind of image that it was given."""

    _move: Callable[..., Tensor]

    def _batch(self, images: Any) -> Any:
        if isinstance(images, Tensor):
            return self._move(images)
        moved = self._move(_channels_first(self, images)).numpy()
        return moved[:, 0] if images.ndim == 3 else moved.transpose(0, 2, 3, 1)


class RandomHorizontalFlip(_Geometric):
    """Mirrors each image with probability p."""

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"RandomHorizontalFlip: p must be between 0 and 1, not {p}")
        self.p = p

    def _move(self, x: Tensor) -> Tensor:
        chosen = rand(len(x), *[1] * (x.ndim - 1), device=x.device) < self.p
        return where(chosen, x.flip(-1), x)  # type: ignore[no-any-return]


class RandomCrop(_Geometric):
    """A window of `size` at a random place in each image, which is padded first.

    `padding` is one width, (left and right, top and bottom), or (left, top, right, bottom).
    """

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: float = 0,
        padding_mode: str = "constant",
    ) -> None:
        sizes, widths = np.ravel(size).tolist(), np.ravel(padding or 0).tolist()
        if len(sizes) not in (1, 2) or len(widths) not in (1, 2, 4) or min(sizes) < 1:
            raise ValueError(
                f"RandomCrop: needs 1 or 2 positive sizes and 1, 2 or 4 widths of padding, not "
                f"{size} and {padding}"
            )
        if padding_mode not in ("constant", "edge", "reflect", "symmetric") or min(widths) < 0:
            raise ValueError(
                f"RandomCrop: cannot pad by {padding} in mode {padding_mode!r}; use widths of 0 or "
                "more, and 'constant', 'edge', 'reflect' or 'symmetric'"
            )
        if not isinstance(fill, int | float):
            raise TypeError(f"RandomCrop: fill must be one number for all channels, not {fill!r}")
        self.size, self.padding = tuple(sizes * 2)[:2], tuple(widths * 4)[:4]
        self.pad_if_needed, self.fill, self.padding_mode = pad_if_needed, fill, padding_mode

    def _lines(self, x: Tensor, axis: int, size: int, before: int, after: int) -> Tensor:
        """For each image, the rows or the columns in its window, counted from 1. Fill is 0."""
        n = x.size(axis)
        lacking = max(size - (before + n + after), 0)
        if lacking and not self.pad_if_needed:
            raise ShapeError(
                f"RandomCrop: size {self.size} does not fit in an image of {tuple(x.shape[-2:])} "
                f"with padding {self.padding}; pass pad_if_needed=True"
            )
        mode: Any = self.padding_mode
        padded = np.pad(np.arange(1, n + 1), (before + lacking, after + lacking), mode)
        windows = tensor(np.lib.stride_tricks.sliding_window_view(padded, size), device=x.device)
        return windows[randint(len(windows), (len(x),), device=x.device)]

    def _move(self, x: Tensor) -> Tensor:
        left, top, right, bottom = self.padding
        rows = self._lines(x, -2, self.size[0], top, bottom)[:, :, None, None]
        columns = self._lines(x, -1, self.size[1], left, right)[:, None, :, None]
        (n, *channels, h, w) = x.shape
        pixels = x.reshape(n, -1, h * w).transpose(1, 2).reshape(n * h * w, -1)
        first = arange(n, device=x.device).reshape(n, 1, 1, 1) * (h * w)
        places = first + (rows - 1).clamp(min=0) * w + (columns - 1).clamp(min=0)
        y = pixels[places[..., 0]].masked_fill((rows == 0) | (columns == 0), self.fill)
        return y.movedim(3, 1).reshape(n, *channels, *self.size)
