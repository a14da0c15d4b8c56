"""The categorical distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..errors import ShapeError
from ..ops.index import check_that
from ..tensors.sampling import multinomial
from ..tensors.size import Size
from ..tensors.tensor import Tensor


class Categorical:
    """A choice among the classes along the last axis, given by weights or by logits.

    `probs` is normalised to sum to 1 and `logits` is its logarithm. A logit of -inf rules a
    class out. The arguments are checked unless `validate_args` is False.
    """

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = logits if probs is None else probs
        if given is None or (probs is not None and logits is not None):
            raise ValueError("Categorical: give either probs or logits, and not both")
        if not given.ndim or not given.size(-1):
            raise ShapeError(f"Categorical: shape {tuple(given.shape)} has no axis of classes")
        if probs is None:
            self.logits = given.log_softmax(-1)
            self.probs = self.logits.exp()
            valid, rule = self.probs >= 0, "logits must be finite or -inf, and not all -inf"
        else:
            self.probs = probs / probs.sum(-1, keepdim=True)
            # The floor keeps the gradient finite at a probability of 0.
            self.logits = self.probs.clamp(min=float(np.finfo(self.probs.dtype).eps)).log()
            valid, rule = (probs >= 0) & (self.probs >= 0), "probs must be finite, >= 0, not all 0"
        if validate_args is not False:
            check_that(valid, f"Categorical: {rule}")
        self.batch_shape = Size(given.shape[:-1])

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Class indices of shape (*sample_shape, *batch_shape)."""
        rows = self.probs.detach().reshape(-1, self.probs.size(-1))
        draws = multinomial(rows, math.prod(sample_shape), replacement=True)
        return draws.T.reshape((*sample_shape, *self.batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        """log P(value), for class indices that broadcast against `batch_shape`."""
        index = value.long()
        if value.is_floating_point():
            check_that(index == value, "Categorical.log_prob: a class must be a whole number")
        try:
            shape = np.broadcast_shapes(value.shape, self.batch_shape)
        except ValueError:
            raise ShapeError(
                f"Categorical.log_prob: values of shape {tuple(value.shape)} do not fit a batch "
                f"of shape {tuple(self.batch_shape)}"
            ) from None
        return self.logits.expand(*shape, -1).gather(-1, index.expand(shape)[..., None])[..., 0]

    def entropy(self) -> Tensor:
        """-Σ p·log p, with 0·log 0 = 0."""
        return -(self.probs * self.logits.masked_fill(self.probs == 0, 0)).sum(-1)

    def __repr__(self) -> str:
        return f"Categorical(probs: {self.probs.shape})"
