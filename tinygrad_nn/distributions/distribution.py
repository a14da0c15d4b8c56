"""What all distributions share."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..engine.mode import no_grad
from ..errors import ShapeError
from ..ops.index import check_that
from ..tensors.creation import full, get_default_dtype
from ..tensors.size import Size
from ..tensors.tensor import Tensor


class Distribution:
    """A batch of distributions. A sample is [*sample_shape, *batch_shape, *event_shape].

    Parameters and values are checked unless `validate_args` is False.
    """

    has_rsample = False  # Whether a gradient can pass through a draw, to the parameters.
    _parameters: tuple[str, ...] = ()  # The tensors whose first axes are the batch's.

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        self._validate_args = validate_args is not False

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """A sample that is a differentiable function of the parameters and of plain noise."""
        raise NotImplementedError(
            f"{type(self).__name__} has no rsample; use sample, and differentiate its log_prob"
        )

    def log_prob(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no log_prob")

    def entropy(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no entropy")

    def perplexity(self) -> Tensor:
        return self.entropy().exp()

    @property
    def variance(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def expand(self, batch_shape: Sequence[int]) -> Self:
        """The same distributions, repeated over a larger batch."""
        if not self._parameters:
            raise NotImplementedError(f"{type(self).__name__} has no expand")
        wider = copy.copy(self)
        wider.batch_shape = Size(batch_shape)
        for name in self._parameters:
            x = getattr(self, name)
            setattr(wider, name, x.expand((*batch_shape, *x.shape[len(self.batch_shape) :])))
        return wider

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _check(self, rule: str, holds: Any) -> None:
        """`holds` is a function, so that no work is done for a check that is turned off."""
        if self._validate_args:
            with no_grad():
                check_that(holds(), f"{type(self).__name__}: {rule}")

    def _shape_with(self, value: Tensor) -> tuple[int, ...]:
        """The shape to which a value and a sample broadcast."""
        name, own = type(self).__name__, self._extended_shape()
        if not isinstance(value, Tensor):
            raise TypeError(f"{name}: the value must be a tensor, not {type(value).__name__}")
        try:
            if value.shape[max(value.ndim - len(self.event_shape), 0) :] == self.event_shape:
                return np.broadcast_shapes(value.shape, own)
        except ValueError:
            pass
        raise ShapeError(
            f"{name}: values of shape {tuple(value.shape)} do not fit samples of shape {tuple(own)}"
        )

    def __repr__(self) -> str:
        values = {name: getattr(self, name) for name in self._parameters}
        shown = (f"{name}: {x.item() if x.numel() == 1 else x.shape}" for name, x in values.items())
        return f"{type(self).__name__}({', '.join(shown)})"


def broadcast_all(*values: Any) -> list[Tensor]:
    """Tensors and numbers as tensors of one shape. A number takes after the first tensor."""
    first = next((x for x in values if isinstance(x, Tensor)), None)
    dtype = first.dtype if first is not None and first.is_floating_point() else get_default_dtype()
    device = None if first is None else first.device
    if not all(isinstance(x, Tensor | int | float | np.number) for x in values):
        given = ", ".join(type(x).__name__ for x in values)
        raise TypeError(f"a distribution takes tensors or numbers, not {given}; use tensor(...)")
    tensors = [
        x if isinstance(x, Tensor) else full((), x, dtype=dtype, device=device) for x in values
    ]
    shapes = [tuple(x.shape) for x in tensors]
    if len(set(shapes)) == 1:
        return tensors
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ShapeError(f"a distribution's parameters have shapes {shapes}, which clash") from None
    return [x.expand(shape) for x in tensors]


def one_of(name: str, probs: Any, logits: Any) -> Any:
    if (probs is None) == (logits is None):
        raise ValueError(f"{name}: give either probs or logits, and not both")
    return logits if probs is None else probs
