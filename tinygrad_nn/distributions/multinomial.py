"""The multinomial distribution."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from ..arrays.dtypes import float64
from ..ops.index import check_that
from ..ops.shape import cat
from ..tensors.creation import arange
from ..tensors.tensor import Tensor
from .categorical import Categorical
from .distribution import Distribution


class Multinomial(Distribution):
    """How often each class comes up in `total_count` draws from a `Categorical`."""

    _parameters = ("probs", "logits")

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.total_count = operator.index(total_count)
        if self.total_count < 1:
            raise ValueError(f"Multinomial: total_count must be at least 1, not {total_count}")
        self._choice = choice = Categorical(probs, logits, validate_args)
        self.probs, self.logits = choice.probs, choice.logits
        super().__init__(choice.batch_shape, choice.probs.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self._choice.expand(self.batch_shape).sample((self.total_count, *sample_shape))
        shape = self._extended_shape(sample_shape)
        # Each sample has a run of bins to itself.
        starts = arange(0, math.prod(shape), shape[-1], device=draws.device).reshape(shape[:-1])
        counts = (draws + starts).flatten().bincount(minlength=math.prod(shape))
        return counts.reshape(shape).to(self.probs.dtype)

    def _log_factorials(self, n: int) -> Tensor:
        """log 0! to log n!, in float64, since large ones nearly cancel."""
        logs = arange(1, n + 1, dtype=float64, device=self.probs.device).log()
        return cat([logs.new_zeros(1), logs.cumsum(0)])

    def log_prob(self, value: Tensor) -> Tensor:
        """log n! - Σ log kᵢ! + Σ kᵢ·log pᵢ, for counts k that sum to n."""
        self._shape_with(value)
        counts = value.long()
        check_that((counts == value) & (counts >= 0), "Multinomial: a count must be 0, 1, 2, ...")
        totals = counts.sum(-1)
        self._check("the counts sum to over total_count", lambda: totals <= self.total_count)
        table = self._log_factorials(self.total_count if self._validate_args else int(totals.max()))
        logits = self.logits.double().where((counts > 0) | self.logits.isfinite(), 0)
        result = table[totals] + (counts * logits - table[counts]).sum(-1)
        return result.to(self.probs.dtype)

    def entropy(self) -> Tensor:
        """n·H(one draw) - log n! + Σ E[log kᵢ!], where each count kᵢ is binomial."""
        n, table = self.total_count, self._log_factorials(self.total_count)
        k = arange(n + 1, device=table.device)
        p = self.probs.double().clamp(1e-300, 1 - 2**-53)[..., None]
        binomial = (table[n] - table - table.flip(0) + k * p.log() + (n - k) * (-p).log1p()).exp()
        result = (binomial * table).sum((-2, -1)) - table[n] - n * (p * p.log()).sum((-2, -1))
        return result.to(self.probs.dtype)
