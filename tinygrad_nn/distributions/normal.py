"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..tensors.sampling import randn
from ..tensors.tensor import Tensor
from .distribution import Distribution, broadcast_all

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Normal(Distribution):
    """p(x) = exp(-z² / 2) / (scale·√(2π)), with z = (x - loc) / scale."""

    has_rsample = True
    _parameters = ("loc", "scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        rule = "scale must be above 0, and neither it nor loc may be NaN"
        self._check(rule, lambda: (self.scale > 0) & (self.loc == self.loc))

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """loc + scale·noise."""
        shape, loc = self._extended_shape(sample_shape), self.loc
        return loc + self.scale * randn(shape, dtype=loc.dtype, device=loc.device)

    def _standardised(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._shape_with(value)
        self._check("a value is NaN", lambda: value == value)
        return (value - self.loc) / self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * self._standardised(value).square() - self.scale.log() - _LOG_ROOT_TAU

    def cdf(self, value: Tensor) -> Tensor:
        return (1 + (self._standardised(value) / math.sqrt(2)).erf()) / 2

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + _LOG_ROOT_TAU)
