"""The uniform distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..tensors.sampling import rand
from ..tensors.tensor import Tensor
from .distribution import Distribution, broadcast_all


class Uniform(Distribution):
    """p(x) = 1 / (high - low), on [low, high)."""

    has_rsample = True
    _parameters = ("low", "high")

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)
        self._check("low must be below high", lambda: self.low < self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, low = self._extended_shape(sample_shape), self.low
        return self.icdf(rand(shape, dtype=low.dtype, device=low.device))

    def _check_value(self, value: Tensor) -> None:
        self._shape_with(value)
        rule = "a value is outside the range; with validate_args=False its log_prob is -inf"
        self._check(rule, lambda: (self.low <= value) & (value <= self.high))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        inside = (self.low <= value) & (value < self.high)
        return (-self.entropy()).where(inside, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
