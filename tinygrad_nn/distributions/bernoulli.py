"""The Bernoulli distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..arrays.dtypes import finfo
from ..ops.activation import LogSigmoid
from ..ops.apply import apply
from ..ops.shape import stack
from ..tensors.tensor import Tensor
from .distribution import Distribution, broadcast_all, one_of


class Bernoulli(Distribution):
    """1 with probability `probs`, which is sigmoid(logits), and otherwise 0."""

    _parameters = ("probs", "logits")

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (given,) = broadcast_all(one_of("Bernoulli", probs, logits))
        super().__init__(given.shape, (), validate_args)
        if probs is None:
            self.probs, self.logits = given.sigmoid(), given
        else:
            eps = finfo(given.dtype).eps
            inner = given.clamp(eps, 1 - eps)  # This keeps the logits and their gradient finite.
            self.probs, self.logits = given, inner.log() - (-inner).log1p()
        rule = "probs must be between 0 and 1, and no logit may be NaN"
        self._check(rule, lambda: (self.probs >= 0) & (self.probs <= 1))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def _log_probs(self) -> Tensor:
        """log P(0) and log P(1), along a new last axis."""
        return apply(LogSigmoid, stack([-self.logits, self.logits], -1))

    def _expected_log_prob(self, ones: Tensor) -> Tensor:
        of_zero, of_one = self._log_probs().unbind(-1)
        # An outcome that never happens adds nothing, even if its log is -inf.
        of_zero = of_zero.where((ones != 1) | of_zero.isfinite(), 0)
        of_one = of_one.where((ones != 0) | of_one.isfinite(), 0)
        return (1 - ones) * of_zero + ones * of_one

    def log_prob(self, value: Tensor) -> Tensor:
        self._shape_with(value)
        self._check("a value must be 0 or 1", lambda: (value == 0) | (value == 1))
        return self._expected_log_prob(value.to(self.probs.dtype))

    def entropy(self) -> Tensor:
        return -self._expected_log_prob(self.probs)
