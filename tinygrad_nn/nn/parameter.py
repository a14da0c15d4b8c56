"""Parameter: a tensor that a module learns."""

from __future__ import annotations

import math

from ..engine.state import wrap
from ..engine.views import share_storage
from ..tensors.creation import zeros
from ..tensors.tensor import Tensor
from .init import uniform_


class Parameter(Tensor):
    """A leaf on the memory of `data`. As an attribute of a Module, it is in `parameters()`."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        data = zeros(0) if data is None else data
        if not isinstance(data, Tensor):
            raise TypeError(
                f"Parameter: expected a tensor, got {type(data).__name__}; convert it with "
                "tensor(...)"
            )
        storage = share_storage(data)  # This may move the values, so it comes first.
        wrap(data._array, None, storage, into=self)
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def start_uniform(fan_in: int, *parameters: Tensor | None) -> None:
    """Fill each of these that is not None from ±1 / √fan_in, as most layers start."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0
    for parameter in parameters:
        if parameter is not None:
            uniform_(parameter, -bound, bound)
