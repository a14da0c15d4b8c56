"""Gradient clipping, penalties, and tools for sequences of unequal length."""

from typing import TYPE_CHECKING

from ...errors import on_first_use
from . import rnn
from .weights import (
    clip_grad_norm_,
    clip_grad_value_,
    l1_penalty,
    l2_penalty,
    parameters_to_vector,
    vector_to_parameters,
)

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "l1_penalty",
    "l2_penalty",
    "parameters_to_vector",
    "vector_to_parameters",
    "rnn",
]


if not TYPE_CHECKING:
    __getattr__ = on_first_use(__name__, {})
