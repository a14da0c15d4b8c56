"""PyTorch's other name for seeding."""

from .arrays.random import manual_seed

__all__ = ["manual_seed"]
