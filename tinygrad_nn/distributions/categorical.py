"""The categorical distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..arrays.dtypes import finfo
from ..errors import ShapeError
from ..ops.index import check_that
from ..tensors.sampling import multinomial
from ..tensors.tensor import Tensor
from .distribution import Distribution, one_of


class Categorical(Distribution):
    """A choice among the classes along the last axis, given by weights or by logits.

    `probs` is normalised to sum to 1 and `logits` is its logarithm. A logit of -inf rules a
    class out.
    """

    _parameters = ("probs", "logits")

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given: Tensor = one_of("Categorical", probs, logits)
        if not given.ndim or not given.size(-1):
            raise ShapeError(f"Categorical: shape {tuple(given.shape)} has no axis of classes")
        if probs is None:
            self.logits = given.log_softmax(-1)
            self.probs = self.logits.exp()
            valid, rule = self.probs >= 0, "logits must be finite or -inf, and not all -inf"
        else:
            self.probs = probs / probs.sum(-1, keepdim=True)
            # The floor keeps the gradient finite at a probability of 0.
            self.logits = self.probs.clamp(min=finfo(self.probs.dtype).eps).log()
            valid, rule = (probs >= 0) & (self.probs >= 0), "probs must be finite, >= 0, not all 0"
        super().__init__(given.shape[:-1], (), validate_args)
        self._check(rule, lambda: valid)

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
        shape, index = self._shape_with(value), value.long()
        if value.is_floating_point():
            check_that(index == value, "Categorical.log_prob: a class must be a whole number")
        return self.logits.expand(*shape, -1).gather(-1, index.expand(shape)[..., None])[..., 0]

    def entropy(self) -> Tensor:
        """-Σ p·log p, with 0·log 0 = 0."""
        return -(self.probs * self.logits.masked_fill(self.probs == 0, 0)).sum(-1)

    def __repr__(self) -> str:
        return f"Categorical(probs: {self.probs.shape})"
