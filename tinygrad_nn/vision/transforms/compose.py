"""Chains of transforms, for one image or for a loader's whole batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ops.shape import stack
from ...tensors.tensor import Tensor
from ...utils.data.dataset import takes_batches


class Transform:
    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"


class Compose(Transform):
    """Several transforms, or any functions, one after another."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        self.transforms = transforms

    def __call__(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img

    def _batchable(self) -> bool:
        """Ours give images that can be stacked. A user's function may give anything."""
        chains = (Compose, Lambda)
        return all(
            type(t).__module__.startswith(__package__) and not isinstance(t, chains)
            for t in self.transforms
        )

    def _batch(self, images: Any) -> Any:
        """Image by image, which keeps the order of the draws, until the rest can take them all."""
        split = len(self.transforms)
        while split and takes_batches(self.transforms[split - 1], "__call__"):
            split -= 1
        if split:
            images = list(map(Compose(self.transforms[:split]), images))
            images = stack(images) if isinstance(images[0], Tensor) else np.stack(images)
        for transform in self.transforms[split:]:
            images = transform._batch(images)
        return images


class Lambda(Transform):
    """A function of one image."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)
