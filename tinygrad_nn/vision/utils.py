"""Looking at a batch of images."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..arrays.dtypes import uint8
from ..errors import ShapeError, on_first_use
from ..ops.shape import stack
from ..tensors.tensor import Tensor
from .transforms.functional import to_pil_image


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Images [n, c, h, w] side by side in one, `nrow` to a row. Grey ones get three channels.

    `normalize` maps `value_range` to 0 to 1. By default that is the range of all the images or,
    with `scale_each`, of each.
    """
    x = (tensor if isinstance(tensor, Tensor) else stack(tensor)).detach()
    if not 2 <= x.ndim <= 4 or not x.numel() or nrow < 1 or padding < 0:
        raise ShapeError(
            "make_grid: needs images [n, c, h, w], nrow of 1 or more and padding of 0 or more, "
            f"not shape {tuple(x.shape)}, {nrow} and {padding}"
        )
    x = x[(None,) * (4 - x.ndim)]
    x = x.repeat(1, 3, 1, 1) if x.size(1) == 1 else x
    if normalize:
        x = (
            stack([_stretch(one, value_range) for one in x])
            if scale_each
            else _stretch(x, value_range)
        )
    n, channels, h, w = x.shape
    if n == 1:
        return x[0]
    columns, down, across = min(nrow, n), h + padding, w + padding
    size = (channels, math.ceil(n / columns) * down + padding, columns * across + padding)
    grid: Tensor = x.new_full(size, pad_value)
    for i, image in enumerate(x):
        top, left = i // columns * down + padding, i % columns * across + padding
        grid[:, top : top + h, left : left + w] = image
    return grid


def _stretch(x: Tensor, value_range: tuple[float, float] | None) -> Any:
    low, high = value_range or (x.min().item(), x.max().item())
    return (x.clamp(low, high) - low) / max(high - low, 1e-5)


def save_image(
    tensor: Tensor | Sequence[Tensor], fp: Any, format: str | None = None, **kwargs: Any
) -> None:
    """Write `make_grid(tensor, **kwargs)` to a path or a file. Pixels are floats from 0 to 1."""
    grid = make_grid(tensor, **kwargs)
    if not grid.is_floating_point() and grid.max() > 1:
        raise TypeError(f"save_image: pixels run from 0 to 1; divide this {grid.dtype} by 255")
    to_pil_image((grid.float() * 255 + 0.5).clamp(0, 255).to(uint8)).save(fp, format)


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
