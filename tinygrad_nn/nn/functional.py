"""Layers, activations and losses as functions."""

from ..ops.elementwise import relu
from ..ops.linalg import linear
from ..ops.softmax import log_softmax, softmax

__all__ = ["linear", "log_softmax", "relu", "softmax"]
